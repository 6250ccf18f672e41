"""Bounds on the probability that a payoff passes a threshold. They rest on that one probability."""

import math
from dataclasses import replace

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import Tolerance
from backtilt.path_risk.inquiry import Inquiry
from backtilt.path_risk.rare import Gain, RareMean
from backtilt.risk.atoms import Side, Statistic, Unknowable
from backtilt.risk.balls import Reweighting
from backtilt.risk.events import two_point
from backtilt.risk.quantities import Probability
from backtilt.risk.results import Bound


class ChanceBounds:
    def __init__(self, inquiry: Inquiry, event: Probability) -> None:
        if event.event is not None:
            raise InputError("event", "of a diffusion must be given by thresholds on its payoff: use above or below.")
        self._inquiry, self._event = inquiry, event
        self._rare: RareMean | None = None
        self._known = self._estimate(inquiry.tolerance, 0.7)

    def _estimate(self, tolerance: Tolerance, share: float) -> Bound:
        inquiry, event = self._inquiry, self._event
        counted: Statistic = lambda payoffs: event.holds(payoffs).astype(float)

        def estimate() -> Bound:
            high = event.above > np.median(inquiry.payoffs) or event.below == math.inf
            gain = Gain(counted, event.above, 1) if high else Gain(counted, event.below, -1)
            self._rare = self._rare or RareMean(inquiry.tilter, gain)
            return self._rare.estimate(tolerance)

        try:
            return inquiry.task(estimate, share)
        except Unknowable as error:
            return Bound.unreliable(str(error))

    def bound(self, ball: Reweighting, side: Side) -> Bound:
        """A bound can be more sensitive than the probability, which is then sampled further, up to a point."""
        found = self.as_known(ball, side)
        factor = 0.9 * self._inquiry.allowed(found.value) / (found.half_width + 1e-300) if found.value else 1.0
        if 0.2 < factor < 0.9 and self._inquiry.seconds_left > 0:
            self._known = self._estimate(Tolerance(0, factor * self._known.half_width, True), 0.6)
        return self.as_known(ball, side)

    def as_known(self, ball: Reweighting, side: Side) -> Bound:
        known = self._known
        if known.value is None or known.low is None or known.high is None or known.parts is None:
            return known
        found, low, high = (
            two_point(float(np.log(max(p, 0))), ball, side) for p in (known.value, known.low, known.high)
        )
        parts = known.parts * ((high.value - low.value) / 2 / (known.half_width or 1))
        return replace(
            known, value=found.value, low=low.value, high=high.value, parts=parts, kind=found.kind, regime=found.regime
        )
