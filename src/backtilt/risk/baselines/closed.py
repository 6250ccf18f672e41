"""Models that are known by their cumulant function."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from backtilt.errors import InputError
from backtilt.models.laws import Cumulant
from backtilt.risk.atoms import Extremum, Side, sign
from backtilt.risk.balls import AllRenyi, Ball, Reweighting
from backtilt.risk.baselines.base import Baseline, bound_from
from backtilt.risk.baselines.differences import DifferencedTilts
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
        loose = ball.order > 1 or isinstance(ball, AllRenyi)
        if regime in ("boundary", "mixture") and 1.1 * c < tilts.limit:
            loose |= math.isinf(tilts.at(1.1 * c).entropy)
        return Extremum(side * value, regime=regime, c=side * c, kind="outer" if loose and ball.budget else "tight")

    def _averse(self, beta: float, ball: Reweighting, side: Side) -> Extremum:
        def value_at(gamma: float) -> float:
            tilts = self.tilts(sign(gamma))
            tilt = tilts.at(abs(gamma)) if abs(gamma) <= tilts.limit else Tilt(math.inf, math.inf)
            return sign(gamma) * (tilt.mean - tilt.entropy / abs(gamma) if tilt.entropy < math.inf else math.inf)

        found = Extremum(value_at(beta))
        if ball.budget:
            value = best_aversion(value_at, beta, self.tilts(side).spread, ball, side)[0]
            found = Extremum(side * min(side * value, self.tilts(side).top.mean), kind="outer")
        return replace(found, regime="infinite") if math.isinf(found.value) else found


class CumulantBaseline(ClosedBaseline):
    def __init__(self, model: Cumulant) -> None:
        self._model = model
        self._tilts = {side: DifferencedTilts(model, side) for side in (1, -1)}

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
        return self._tilts[1].moments
