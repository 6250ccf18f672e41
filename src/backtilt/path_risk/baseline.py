"""A diffusion's payoff as a baseline: which route each question takes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from backtilt.errors import InputError
from backtilt.path_risk.aversion import risk_sensitive
from backtilt.path_risk.chances import ChanceBounds
from backtilt.path_risk.inquiry import Inquiry
from backtilt.path_risk.means import MeanBounds
from backtilt.path_risk.pooled import PooledBounds
from backtilt.risk.atoms import Side, Unknowable
from backtilt.risk.balls import AllRenyi, Ball, Reweighting
from backtilt.risk.baselines.base import Baseline
from backtilt.risk.quantities import Mean, Moments, Probability, Quantity, RiskSensitive
from backtilt.risk.results import Bound


class PathBaseline(Baseline):
    """It serves one quantity."""

    note = "The ball holds errors of drift, not of volatility. It is not a range of arbitrage-free prices."

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._means, self._pooled = inquiry, MeanBounds(inquiry), PooledBounds(inquiry)
        self._chances: ChanceBounds | None = None

    @property
    def size(self) -> float:
        return self._inquiry.size

    def prepare(self, quantity: Quantity, ball: Ball, count: int) -> None:
        if not isinstance(ball, Reweighting):
            raise InputError("ball", "a diffusion has bounds in a ball of divergences, not in a Wasserstein ball.")
        if isinstance(quantity, Moments):
            raise InputError("quantity", f"a diffusion has no bounds on the {quantity}. Bound samples of its payoff.")
        self._inquiry.tasks = count
        self._chances = ChanceBounds(self._inquiry, quantity) if isinstance(quantity, Probability) else None

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        assert isinstance(ball, Reweighting)
        task = self._inquiry.task
        if self._chances is not None:
            return self._chances.bound(ball, side)
        if isinstance(quantity, RiskSensitive):
            return task(lambda: self._averse(quantity, ball, side))
        if not isinstance(quantity, Mean) or ball.order > 1:
            return task(lambda: self._pooled.bound(quantity, ball, side))
        if ball.budget == 0:
            return task(self._means.baseline)
        return _labelled(task(lambda: self._means.bound(ball.divergence, side)), ball)

    def _averse(self, quantity: RiskSensitive, ball: Reweighting, side: Side) -> Bound:
        """Where K alone gives no bound, plain paths do, unless exp(β F) is unbounded on the side that is pushed."""
        found, payoffs = risk_sensitive(self._inquiry, quantity.aversion, ball, side), self._inquiry.payoffs
        tame = (
            side * quantity.aversion < 0
            or self._inquiry.tilter.growth[side].top <= np.max(side * payoffs) + np.ptp(payoffs) / 2
        )
        if found.regime == "infinite" and found.kind == "outer" and tame and not isinstance(ball, AllRenyi):
            return self._pooled.bound(quantity, ball, side)
        return found

    def near(self, quantity: Quantity, ball: Ball, value: float, side: Side) -> Baseline:
        if self._chances is not None:
            return _Fixed(self._chances.as_known)
        if not isinstance(quantity, Mean) or ball.order > 1:
            raise InputError(
                "quantity", "a diffusion's reverse stress test is for a probability, or a mean under relative entropy."
            )
        try:
            at = self._inquiry.task(lambda: self._means.reaching(value, side))
        except Unknowable as error:
            found = Bound.unreliable(str(error))
            return _Fixed(lambda ball, side: found)
        return _Fixed(lambda ball, side: _labelled(at(ball.divergence), ball))


class _Fixed(Baseline):
    def __init__(self, at: Callable[[Reweighting, Side], Bound]) -> None:
        self._at = at

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        assert isinstance(ball, Reweighting)
        return self._at(ball, side)


def _labelled(found: Bound, ball: Ball) -> Bound:
    """The ball of all orders lies inside that of relative entropy."""
    return replace(found, kind="outer", find_worst=None, note=None) if isinstance(ball, AllRenyi) else found
