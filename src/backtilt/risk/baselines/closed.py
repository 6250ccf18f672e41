"""Models that are known by their cumulant function."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

from backtilt.errors import InputError
from backtilt.models.laws import Cumulant
from backtilt.risk.atoms import Extremum, Side
from backtilt.risk.balls import AllRenyi, Ball, Reweighting
from backtilt.risk.baselines.base import Baseline, bound_from
from backtilt.risk.quantities import Mean, Quantity, RiskSensitive
from backtilt.risk.renyi import best_aversion
from backtilt.risk.results import Bound
from backtilt.risk.search import Tilt, Tilts, climb
from backtilt.risk.simple import Summary


class ClosedBaseline(Baseline):
    """Means and risk-sensitive values, from a model's tilts alone."""

    @abstractmethod
    def tilts(self, side: Side) -> Tilts:
        """Of the observable times `side`."""

    @abstractmethod
    def tilted(self, c: float) -> Any:
        """The model under the tilt exp(c f)."""

    def error(self, value: float) -> float:
        return 0.0

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        if not (isinstance(quantity, Mean | RiskSensitive) and isinstance(ball, Reweighting)):
            raise InputError(
                "quantity",
                f"a cumulant function cannot give the {quantity} in this ball: only a mean or a risk-sensitive value, "
                "in a ball of divergences. Give a distribution or samples.",
            )
        found = self._mean(ball, side) if isinstance(quantity, Mean) else self._averse(quantity.aversion, ball, side)
        attained = found.kind == "tight" and found.regime == "interior" and found.c is not None
        worst = (lambda: self.tilted(found.c or 0.0)) if attained else None
        error = self.error(found.value) * (100 if found.regime == "mixture" else 1)
        return bound_from(found, found.value - error, found.value + error, "rounding", worst)

    def _mean(self, ball: Reweighting, side: Side) -> Extremum:
        tilts = self.tilts(side)
        value, c, regime = climb(tilts, ball.divergence)
        # Relative entropy is the least of these divergences. And a K that fails early may only have overflowed.
        loose = ball.order > 1 or isinstance(ball, AllRenyi) or (regime == "boundary" and c < tilts.limit * (1 - 1e-9))
        return Extremum(side * value, regime=regime, c=side * c, kind="outer" if loose and ball.budget else "tight")

    def _averse(self, beta: float, ball: Reweighting, side: Side) -> Extremum:
        def value_at(gamma: float) -> float:
            sign: Side = 1 if gamma > 0 else -1
            tilts = self.tilts(sign)
            tilt = tilts.at(abs(gamma)) if abs(gamma) <= tilts.limit else Tilt(math.inf, math.inf)
            return sign * (tilt.mean - tilt.entropy / abs(gamma) if tilt.entropy < math.inf else math.inf)

        found = Extremum(value_at(beta))
        if ball.budget:
            value = best_aversion(value_at, beta, self.tilts(side).spread, ball, side)[0]
            found = Extremum(side * min(side * value, self.tilts(side).top.mean), kind="outer")
        return replace(found, regime="infinite") if math.isinf(found.value) else found


class CumulantBaseline(ClosedBaseline):
    def __init__(self, model: Cumulant) -> None:
        self._model = model
        self._tilts = {side: _DifferencedTilts(model, side) for side in (1, -1)}

    def tilts(self, side: Side) -> Tilts:
        return self._tilts[side]

    @property
    def size(self) -> float:
        return self._tilts[1].spread

    def tilted(self, c: float) -> Cumulant:
        model = self._model
        return Cumulant(lambda s: model(c + s) - model(c), (model.low - c, model.high - c))

    def error(self, value: float) -> float:
        return 1e-9 * self._tilts[1].spread + 1e-12 * abs(value) + self._tilts[1].doubt

    def summary(self) -> Summary | None:
        model, step = self._model, 1e-2 / self._tilts[1].spread
        far_down, down, up, far_up = (model(count * step) for count in (-2, -1, 1, 2))
        if not math.isfinite(far_down + far_up):
            return None
        variance = (16 * (up + down) - far_up - far_down) / (12 * step**2)
        third = (far_up - far_down - 2 * (up - down)) / (2 * step**3)
        return Summary(self._tilts[1].at(0.0).mean, variance, third=third)


class _DifferencedTilts:
    """K′ by differences. The bound is flat in c, so their error moves it only at second order."""

    top = Tilt(math.inf, math.inf)

    def __init__(self, model: Cumulant, side: int) -> None:
        self._k = lambda c: model(side * c)
        self.limit = model.high if side > 0 else -model.low

    @cached_property
    def spread(self) -> float:
        """One over the c at which K first bends notably away from a straight line."""
        k = self._k
        for power in range(-100, 101):
            c = 2.0**power
            bends = [bend for s in (c, -c) if math.isfinite(bend := k(2 * s) - 2 * k(s))]
            if power > -100 and (not bends or max(bends) > 0.05 + 1e-12 * abs(k(c) if k(c) < math.inf else 0)):
                if bends or power > -60:
                    return 0.3 / c
                raise InputError("function", "is not finite near 0, so it is no cumulant function.")
        return 1e-30

    @property
    def doubt(self) -> float:
        """The error of the mean, which is a derivative, and one-sided under a heavy tail."""
        return 3 * abs(self._slope(0.0, 1e-4) - self._slope(0.0, 2e-4))

    def _slope(self, c: float, share: float) -> float:
        k, step = self._k, share * max(1 / self.spread, c)
        if c < self.limit:  # K may have a pole at its limit
            step = min(step, 10 * share * (self.limit - c))
        for attempt in range(4 if c else 1):  # a shorter step, if this one spans a kink or leaves the domain
            near, far = ((k(c + reach) - k(c - reach)) / (2 * reach) for reach in (step, 2 * step))
            smooth = abs(near - far) < 1e-5 * (self.spread + abs(near))
            if math.isfinite(far) and (smooth or attempt == 3 or not c):
                return (4 * near - far) / 3
            step /= 30 if c else 1
        step *= 1 if math.isfinite(k(c + 2 * step)) else -1
        return (4 * k(c + step) - k(c + 2 * step) - 3 * k(c)) / (2 * step)

    def at(self, c: float) -> Tilt:
        k = self._k(c)
        slope = self._slope(c, 1e-4) if k < math.inf else math.inf
        entropy = c * slope - k
        # Past a pole a formula may give numbers again, which are no longer convex.
        convex = c == 0 or (2 * self._k(c / 2) - k < 1e-9 * (1 + abs(k)) and entropy > -1e-6 * (1 + abs(k)))
        return Tilt(entropy, slope) if math.isfinite(entropy) and convex else Tilt(math.inf, math.inf)
