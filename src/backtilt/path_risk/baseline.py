"""A diffusion's payoff as a baseline: which c each question needs, and the bound that K(c) then gives."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import QUANTILE, Parts, Tolerance
from backtilt.path_risk.draws import Draws
from backtilt.path_risk.payoff import undiscounted
from backtilt.path_risk.rare import Gain, RareMean
from backtilt.path_risk.tilting import Station, Tilter
from backtilt.path_risk.worst import WorstDrift
from backtilt.pde.problem import PDE
from backtilt.pde.run import Report, Run, Unsolvable
from backtilt.risk.atoms import Side, Statistic, Unknowable, sign
from backtilt.risk.balls import KL, Ball, Reweighting
from backtilt.risk.baselines.base import Baseline, cancelling
from backtilt.risk.baselines.pareto import tail_shape
from backtilt.risk.events import two_point
from backtilt.risk.quantities import Mean, Probability, Quantity, RiskSensitive
from backtilt.risk.renyi import best_aversion, penalty
from backtilt.risk.results import Bound
from backtilt.risk.roots import crossing

T = TypeVar("T")
_CAP = "Cap the payoff, or ask for the probability that it passes a threshold."


class PathBaseline(Baseline):
    note = "The ball holds errors of drift, not of volatility. It is not a range of arbitrage-free prices."

    def __init__(self, problem: PDE, tolerance: Tolerance, seconds: float, seed: int, progress: Report) -> None:
        self._problem, self._payoff = problem, undiscounted(problem)
        self._tolerance, self._seconds, self._progress = tolerance, seconds, progress
        self._run, self._tasks = Run(tolerance, seconds, seed), 1
        self._stations: list[Station] = []
        self._values: dict[float, Station] = {}
        self._probability: Bound | None = None
        self._rare: RareMean | None = None

    @cached_property
    def _tilter(self) -> Tilter:
        return Tilter(self._payoff, self._run)

    @property
    def size(self) -> float:
        draws = self._tilter.origin.draws if "_tilter" in vars(self) else None
        return cancelling(draws.payoffs, draws.weights) if draws else 0.0

    def expect(self, count: int) -> None:
        self._tasks = count

    def summary(self) -> None:
        return None

    def _task(self, work: Callable[[], T], share: float | None = None) -> T:
        """Each gets more than an even share of the time left, since most need less."""
        share = share or min(1.5 / max(self._tasks, 1), 1)
        self._run.allot(share * (self._seconds - self._run.seconds))
        self._tasks -= 1
        try:
            return self._run.supervise(work, self._progress)
        except Unsolvable as error:
            raise Unknowable(str(error)) from None

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        if not isinstance(ball, Reweighting):
            raise InputError("ball", "a diffusion has bounds in a ball of divergences, not in a Wasserstein ball.")
        if isinstance(quantity, Probability):
            return self._chance(quantity, ball, side)
        if isinstance(quantity, RiskSensitive):
            return self._task(lambda: self._averse(quantity.aversion, ball, side))
        if not isinstance(quantity, Mean):
            raise InputError(
                "quantity",
                f"a diffusion has no bounds on the {quantity}: only on the payoff's mean, its risk-sensitive value, "
                "and the probability that it is above or below a threshold.",
            )
        if ball.budget == 0:
            return self._task(self._baseline)
        return _labelled(self._task(lambda: self._mean(ball.divergence, side)), ball)

    def _allowed(self, value: float) -> float:
        return self._tolerance.at(value, self.size)[0]

    def _baseline(self) -> Bound:
        payoffs = self._tilter.origin.draws.payoffs
        usual = float(np.median(payoffs))
        side = sign(payoffs.max() - usual)
        one_way = np.min(side * payoffs) == side * usual and self._tilter.growth[sign(-side)].top <= -side * usual
        if usual == 0 and one_way and 0 < np.mean(payoffs != usual) < 0.03:  # as for an option far out of the money
            gain = Gain(lambda payoffs: np.maximum(side * payoffs, 0), 0.0, side)
            found = RareMean(self._tilter, gain).estimate(self._tolerance)
            return found if side > 0 or found.value is None else found.moved(-2 * found.value)
        return self._from(self._value_at(0.0))

    def _value_at(self, c: float) -> Station:
        if c not in self._values:
            tolerance = lambda draws: Tolerance(0, 0.97 * self._allowed(draws.risk_sensitive(c)), True)
            self._values[c] = self._tilter.settle(lambda draws: c, tolerance if c else lambda draws: self._tolerance)
        return self._values[c]

    def _from(self, station: Station, offset: float = 0.0, more: Parts | None = None) -> Bound:
        """The station's value, moved, and with more in its interval."""
        found, side = station.value, sign(station.c)
        assert found is not None
        seen = float(np.max(side * station.draws.payoffs))
        if (
            station.c
            and found.value is not None
            and self._tilter.growth[side].outweighs(abs(station.c), side * found.value, seen)
        ):
            return Bound.unreliable(
                "the payoff is so large on some paths too unlikely to be sampled, as near a far cap, that they decide "
                "the bound. Lower the budget, or bring the cap nearer."
            )
        if found.value is None or found.parts is None:
            return replace(Bound.unreliable(found.reason or ""), method=station.method)
        parts = found.parts + (more or Parts())
        return replace(Bound.around(found.value + offset, parts, math.inf), method=station.method)

    def _unbounded(self, side: Side, c: float = 0.0) -> Bound | None:
        """The answer, if exp(c F) has no mean from this c on."""
        growth, payoffs = self._tilter.growth[side], side * self._tilter.origin.draws.payoffs
        if growth.limit <= abs(c):
            cause = "The payoff grows too fast on unlikely paths, so a small chance of them moves it any distance."
            if not growth.sure:
                raise Unknowable(f"the bound appears to be infinite. {cause} {_CAP}")
            return replace(Bound.exact(side * math.inf, f"There is no bound. {cause} {_CAP}"), regime="infinite")
        fitted = tail_shape(payoffs - np.median(payoffs), None, len(payoffs))
        shape = min(fitted.value, fitted.hill)
        if shape > 0.2 and payoffs.max() > max(growth.top, 2 * np.quantile(payoffs, 0.999) - np.median(payoffs)):
            raise Unknowable(f"the payoff's tail looks too heavy (Pareto shape {shape:.2f}) for a finite bound. {_CAP}")
        return None

    def _mean(self, budget: float, side: Side) -> Bound:
        if unbounded := self._unbounded(side):
            return unbounded
        for station in self._stations:
            if side * station.c > 0 and self._suffices(found := self._at_station(station, budget, side)):
                return found

        def aim(draws: Draws) -> float:
            """Just short of saturation, where c is infinite."""
            return draws.peak(max(min(budget, draws.tilts(side).top.entropy - 1e-3), budget * 1e-6), side).c

        reaches = lambda draws: _saturates(draws, budget, side)
        if reaches(draws := self._tilter.origin.draws):
            return self._saturated(draws, side)
        if np.ptp(draws.payoffs) == 0:
            raise Unknowable(_FLAT)
        for _ in range(2):  # better draws may show that another c is the best
            station = self._tilter.settle(aim, lambda draws: self._aiming(draws, budget, side), reaches)
            if station.value is None:
                return self._saturated(station.draws, side)
            converged = station.value.status == "converged"
            station, found = self._narrowed(station, budget, side)
            if self._suffices(found) or not converged or self._run.remaining < 0:
                break
        self._stations.append(station)
        return self._checked(found, budget, side)

    def _suffices(self, found: Bound) -> bool:
        return found.value is not None and found.half_width <= self._allowed(found.value)

    def _narrowed(self, station: Station, budget: float, side: Side) -> tuple[Station, Bound]:
        """With more draws, for as long as their noise is in the way."""
        while True:
            found, value = self._at_station(station, budget, side), station.value
            noisy = value is not None and 2.4 * station.draws.gap(budget, side)[1] > 0.1 * value.half_width
            if self._suffices(found) or not noisy or self._run.remaining < 0 or len(station.draws.payoffs) > 500_000:
                return station, found
            station = self._tilter.sharpened(station)

    def _aiming(self, draws: Draws, budget: float, side: Side) -> Tolerance:
        value = draws.peak(budget, side).value
        # The draws' own value is rough, so the least that it could be sets the aim.
        rough = QUANTILE * float(np.std(draws.payoffs)) / math.sqrt(draws.share() * len(draws.payoffs))
        return Tolerance(0, 0.85 * self._allowed(max(abs(value) - rough, abs(value) / 2)), True)

    def _saturated(self, draws: Draws, side: Side) -> Bound:
        top, growth = float(np.max(side * draws.payoffs)), self._tilter.growth[side]
        exact = self._tilter.plain.exact or top == 0
        slack = (1e-6 if exact else 1e-3) * abs(top)
        if growth.top > top + slack + 1e-9 * np.ptp(draws.payoffs):
            raise Unknowable(_FLAT)
        parts = Parts(rounding=slack) if exact else Parts(time_step=slack)
        return replace(Bound.around(side * top + 0.0, parts, math.inf), regime="saturated", tilt=side * math.inf)

    def _at_station(self, station: Station, budget: float, side: Side) -> Bound:
        """K(c)/c + budget/c, which is valid at any c, and the small gap to its best, from the station's draws."""
        draws = station.draws
        (gap, error), best = draws.gap(budget, side), draws.peak(budget, side).c
        if not math.isfinite(gap + error):
            return Bound.unreliable("the paths do not show which tilt spends the budget. Raise the time limit.")
        # The draws are on one grid, whose entropy may be a few percent off.
        step = 0.0 if self._tilter.plain.exact else 0.03 * abs(budget / best - budget / station.c)
        unseen = 0.1 if draws.toward(best) == best or math.isinf(best) else 1.0
        found = self._from(station, budget / station.c + gap, Parts(2.4 * error + unseen * abs(gap), step))
        if found.status == "unreliable":
            return found
        top = max(self._tilter.growth[side].top, float(np.max(side * draws.payoffs)))
        flat = np.count_nonzero(side * draws.payoffs == top) > 20
        found = found.within(*sorted([side * top, -side * math.inf])) if flat else found
        return replace(found, tilt=best, find_worst=lambda: self._worst(station, budget, side))

    def _worst(self, station: Station, budget: float, side: Side) -> WorstDrift:
        def find() -> WorstDrift:
            there = station
            if station.trainer is None or not _close(station, budget):
                there = self._tilter.approach(lambda draws: draws.peak(budget, side).c)
            return WorstDrift(self._problem, self._tilter.polished(there), there.c, budget)

        self._run.allot(self._seconds)
        return self._run.supervise(find, self._progress)

    def _checked(self, found: Bound, budget: float, side: Side) -> Bound:
        """No model in the ball can pass the bound, so one that does shows a fault."""
        trainer = self._stations[-1].trainer
        if trainer is None or found.value is None or found.tilt is None or self._run.seconds > self._seconds:
            return found
        worst = WorstDrift(self._problem, trainer, self._stations[-1].c, budget)
        mean, entropy = worst.mean, worst.entropy
        assert mean.value is not None
        assert entropy.value is not None
        # Each nat over the budget is worth at most 1/c.
        excess = side * (mean.value - found.value) - (entropy.value - budget) / abs(found.tilt)
        if excess > 2 * (found.half_width + mean.half_width + entropy.half_width / abs(found.tilt)):
            reason = (
                f"a simulated model in the ball has the mean {mean.figures}, beyond the bound found, {found.figures}. "
                "The time steps may be too coarse for this payoff: tighten the tolerance or raise the time limit."
            )
            return replace(Bound.unreliable(reason), method=found.method)
        return replace(found, attained=mean)

    def _averse(self, beta: float, ball: Reweighting, side: Side) -> Bound:
        leaning = sign(beta)
        if ball.budget == 0 or leaning == side:
            if unbounded := self._unbounded(leaning, beta):
                return unbounded
            if ball.budget == 0:
                return self._from(self._value_at(beta))
        limits = -self._tilter.growth[-1].limit, self._tilter.growth[1].limit

        def best(draws: Draws) -> tuple[float, float]:
            value_at = lambda gamma: draws.risk_sensitive(gamma) if limits[0] < gamma < limits[1] else gamma * math.inf
            return best_aversion(value_at, beta, draws.tilts(1).spread, ball, side)

        if math.isinf(best(self._tilter.origin.draws)[0]):
            return replace(Bound.exact(side * math.inf), regime="infinite", kind="outer")
        tolerance = lambda draws: Tolerance(0, 0.9 * self._allowed(best(draws)[0]), True)
        station = self._tilter.settle(lambda draws: best(draws)[1], tolerance)
        return replace(self._from(station, penalty(beta, station.c, ball)), kind="outer", tilt=station.c)

    def _chance(self, event: Probability, ball: Reweighting, side: Side) -> Bound:
        if event.event is not None:
            raise InputError("event", "of a diffusion must be given by thresholds on its payoff: use above or below.")
        if self._probability is None:
            self._probability = self._estimate_chance(event, self._tolerance, 0.7)
        found = _through(self._probability, ball, side)
        # A bound can be more sensitive than the probability. Past a point, no number of paths would do.
        if found.value and self._probability.status != "unreliable":
            factor = 0.9 * self._allowed(found.value) / (found.half_width + 1e-300)
            if 0.2 < factor < 0.9 and self._run.seconds < self._seconds:
                narrower = Tolerance(0, factor * self._probability.half_width, True)
                self._probability = self._estimate_chance(event, narrower, 0.6)
                return _through(self._probability, ball, side)
        return found

    def _estimate_chance(self, event: Probability, tolerance: Tolerance, share: float) -> Bound:
        def estimate() -> Bound:
            if self._rare is None:
                high = event.above > np.median(self._tilter.origin.draws.payoffs) or event.below == math.inf
                counted: Statistic = lambda payoffs: event.holds(payoffs).astype(float)
                self._rare = RareMean(
                    self._tilter, Gain(counted, event.above, 1) if high else Gain(counted, event.below, -1)
                )
            return self._rare.estimate(tolerance)

        try:
            return self._task(estimate, share)
        except Unknowable as error:
            return Bound.unreliable(str(error))

    def near(self, quantity: Quantity, ball: Ball, value: float, side: Side) -> Baseline:
        if isinstance(quantity, Probability) and (known := self._probability):
            return _Fixed(lambda ball, side: _through(known, ball, side))
        if not isinstance(quantity, Mean):
            raise InputError("quantity", "a diffusion's reverse stress test is for a mean or a probability.")
        try:
            at = self._task(lambda: self._reaching(value, side))
        except Unknowable as error:
            found = Bound.unreliable(str(error))
            return _Fixed(lambda ball, side: found)
        return _Fixed(lambda ball, side: _labelled(at(ball.divergence), ball))

    def _reaching(self, value: float, side: Side) -> Callable[[float], Bound]:
        """The bound at each budget, from the one c whose tilt has this mean."""
        tilter = self._tilter
        if unbounded := self._unbounded(side):
            return lambda budget: unbounded
        top = max(tilter.growth[side].top, float(np.max(side * tilter.origin.draws.payoffs)))
        if side * value >= top:
            raise Unknowable(
                f"no path was found whose payoff passes {side * top:.6g}, so the mean may never reach {value:g}. "
                "At the end of the range, the budget is minus the log of that payoff's probability."
            )

        def aim(draws: Draws) -> float:
            tilts = draws.tilts(side)
            c = crossing(lambda c: tilts.at(c).mean - side * value, 1 / tilts.spread, 1e-4)[1]
            return side * max(c, 1e-3 / tilts.spread)

        def tolerance(draws: Draws) -> Tolerance:
            allowed = self._tolerance.at(max(draws.tilt.entropy, 1e-9), 0.0)[0]
            return Tolerance(0, 0.75 * allowed / abs(draws.c), True)

        station = tilter.settle(aim, tolerance)
        assert station.value is not None
        spent = max(station.c * (value - (station.value.value or 0.0)), 1e-12)
        found = self._at_station(station, spent, side)
        return lambda budget: found.moved((budget - spent) / (found.tilt or station.c))  # along the bound's tangent


_FLAT = (
    "the payoff changes in places that no sampled path reaches, and a small chance of them would decide the bound. "
    "Make the payoff a smooth score, and ask for the probability that it passes a threshold."
)


class _Fixed(Baseline):
    def __init__(self, at: Callable[[Reweighting, Side], Bound]) -> None:
        self._at = at

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        assert isinstance(ball, Reweighting)
        return self._at(ball, side)

    def summary(self) -> None:
        return None


def _through(known: Bound, ball: Reweighting, side: Side) -> Bound:
    """The bound on a probability, which rises with the probability."""
    if known.value is None or known.low is None or known.high is None or known.parts is None:
        return known
    found, low, high = (two_point(float(np.log(max(p, 0))), ball, side) for p in (known.value, known.low, known.high))
    parts = known.parts * ((high.value - low.value) / 2 / (known.half_width or 1))
    return replace(
        known, value=found.value, low=low.value, high=high.value, parts=parts, kind=found.kind, regime=found.regime
    )


def _labelled(found: Bound, ball: Reweighting) -> Bound:
    """Relative entropy is the least of the divergences, so its ball holds the others."""
    return (
        found if isinstance(ball, KL) or found.regime == "saturated" else replace(found, kind="outer", find_worst=None)
    )


def _close(station: Station, budget: float) -> bool:
    return abs(station.draws.tilt.entropy / budget - 1) < 0.2


def _saturates(draws: Draws, budget: float, side: Side) -> bool:
    """Whether many draws share the extreme payoff, and the budget surely buys it."""
    at_top = draws.weights[side * draws.payoffs == np.max(side * draws.payoffs)]
    count = at_top.sum() ** 2 / (at_top @ at_top + 1e-300)
    margin = 4 * math.sqrt(max(1 / count - 1 / len(draws.payoffs), 0) + (draws.c != 0) / len(draws.payoffs))
    return bool(count >= 30 and budget >= draws.tilts(side).top.entropy + margin)
