"""A budget in plain words."""

import math

import numpy as np

from backtilt.risk.balls import AllRenyi, Ball, KLRate, Reweighting
from backtilt.risk.events import two_point
from backtilt.risk.roots import crossing


@np.errstate(all="ignore")
def read_budget(ball: Ball) -> str:
    if isinstance(ball, KLRate):
        # Events at the rate r in place of 1 cost r log r − r + 1.
        rise = crossing(lambda x: (1 + x) * math.log1p(x) - x - ball.budget, 1.0)[1] if ball.budget else 0.0
        return f"enough to speed up by {100 * rise:.3g}% something that happens once in each unit"
    if not isinstance(ball, Reweighting):
        farther = ball.budget * 100 ** (1 / ball.order)
        return f"enough to move every point by {ball.budget:.3g}, or 1% of them by {farther:.3g}"
    # A normal law shifted by s standard deviations has D_α = α s²/2.
    orders = np.geomspace(1e-2, 1e2, 17) if isinstance(ball, AllRenyi) else [ball.order]
    shift = math.sqrt(2 * min(ball.scaled_divergence(float(order)) for order in orders))
    chance = two_point(math.log(0.01), ball, 1).value
    distance = "one standard deviation" if abs(shift - 1) < 1e-3 else f"{shift:.3g} standard deviations"
    return f"enough to shift a normal law by {distance}, or to raise a 1% chance to {100 * chance:.3g}%"
