"""What the user has stated about a run, checked against its draws and turned into a Bernstein interval."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import CONFIDENCE
from backtilt.samplers import audit, frames
from backtilt.samplers.chains import Bench, shown
from backtilt.samplers.course import Look
from backtilt.samplers.dynamics import Sampler
from backtilt.samplers.pilot import Pilot
from backtilt.samplers.plans import BernsteinInterval, RunPlan
from backtilt.samplers.starts import GaussianStart, Start, log_ratio_at_mode
from backtilt.samplers.target import Bounded

_UNBOUNDED = "the observable's tails, since its range and variance are those seen (state its limits in a Bounded)"
_CUT = "the choice of the run's length, which the time limit made"
_NO_LIMITS = "The observable needs limits: write Bounded(function, low, high)."
#: Sampling error refutes a stated bound only past this many standard errors.
_SURE = 6.0


class Claims:
    """`plan` is None unless the constants suffice. `rate` is γ, if the user or a guarantee has fixed it."""

    def __init__(self, bench: Bench, sampler: Sampler, observable: Any, start: Start | None) -> None:
        self._bench, self.start, self._off_mode = bench, start, 0.0
        self._bounded = observable if isinstance(observable, Bounded) else None
        self.plan: RunPlan | None = None
        self._missing = "It needs the Target's constants, and a Bounded observable."
        if self._bounded or bench.target.states_constants:
            limits, ratio = self._bounded or Bounded(observable, 0, 1), start.density_ratio if start else None
            try:
                self.plan = RunPlan(bench.target, sampler, limits, chains=bench.chains, density_ratio=ratio)
            except InputError as error:
                self._missing = f"The {error.key} {error.problem}"
        self.rate = self.plan.rate if self.plan and self._bounded else sampler.rate

    def starting_points(self, pilot: Pilot) -> np.ndarray | None:
        """None if the chains are to go on from where the warm-up left them."""
        if self.start:
            key, points = "start", self.start.points
        elif self.plan and self._bench.target.has_gaussian_start:
            start = GaussianStart.near_mode(self._bench, pilot.draws.mean(axis=(0, 1)))
            self._off_mode = start.log_ratio - log_ratio_at_mode(self._bench.target)
            key, points = "smoothness", start.draw(self._bench)
        else:
            return None
        if (outside := ~np.isfinite(self._bench.programs.evaluate(points)[0])).any():
            raise InputError(key, f"needs a potential that is finite at {shown(points[outside][0])}, but it is not.")
        return points

    def conclude(
        self, look: Look, draws: np.ndarray, rate: float, flaw: str | None
    ) -> tuple[RunPlan | str, BernsteinInterval]:
        """The plan, or why there is none; and the interval. `flaw` is what a check of the potential has found."""
        bounded, (low, high) = self._bounded, look.seen
        if self.plan is None or not (bounded or low < high):
            return _none([_NO_LIMITS if self.plan else self._missing])
        plan = self.plan.as_run(rate, self._off_mode, None if bounded else (high - low, look.moments.variance[0]))
        if reasons := [*audit.false_curvature(self._bench, draws), *self._too_spread(plan, look, draws)]:
            return _none(reasons)
        others = None if bounded else _UNBOUNDED, _CUT if look.cut else None, flaw and f"this finding: {flaw}"
        # A run with no fixed length might have stopped at any look, so they share the risk.
        risk = (1 - CONFIDENCE) / (1 if look.fixed else look.number * (look.number + 1))
        reach, value = plan.reach(look.duration, risk), look.average.value
        least, most = (bounded.low, bounded.high) if bounded else (-math.inf, math.inf)
        left_out = *plan.left_out, *filter(None, others)
        return plan if bounded else _NO_LIMITS, BernsteinInterval(
            max(value - reach, least), min(value + reach, most), left_out
        )

    def _too_spread(self, plan: RunPlan, look: Look, draws: np.ndarray) -> Iterator[str]:
        """Chains that disagree are tried too, since a false constant is one cause of that."""
        verdict = "is false" + (", unless the chains have yet to forget their start" if look.mixing else "")
        if _exceeds(variances := frames.widest(draws)[1], plan.poincare):
            yield f"The Poincaré constant, {plan.poincare:g}, {verdict}: a variance of {variances.mean():.3g} was met."
        if not (self._bounded and self._bench.programs.observe):
            return
        if stated := self._bounded.variance:
            values = self._bench.programs.observe(draws)
            if _exceeds(variances := np.mean((values - values.mean()) ** 2, axis=1), stated):
                yield f"The stated variance, {stated:g}, {verdict}: that of the draws is {variances.mean():.3g}."
        # The tail of one chain's error is thin enough that its mean square is under that of its 95% bound.
        means = look.moments.means.mean(axis=0).ravel()
        if _exceeds((means - means.mean()) ** 2, plan.reach(look.duration, 0.05, chains=1) ** 2):
            yield f"The chains' averages differ by {np.ptp(means):.3g}, so a constant or the density ratio is false."


def _none(reasons: list[str]) -> tuple[str, BernsteinInterval]:
    return " ".join(reasons), BernsteinInterval(None, None, tuple(reasons))


def _exceeds(by_chain: np.ndarray, bound: float) -> bool:
    """Whether the mean of independent chains' figures is surely above the bound."""
    error = by_chain.std(ddof=1) / math.sqrt(len(by_chain))
    return bool(by_chain.mean() - _SURE * (1 + 10 / len(by_chain)) * error > bound)
