"""A budget in plain words."""

import math

import numpy as np

from backtilt.risk.balls import AllRenyi, Ball, Reweighting
from backtilt.risk.events import two_point


@np.errstate(all="ignore")
def read_budget(ball: Ball) -> str:
    if not isinstance(ball, Reweighting):
        farther = ball.budget * 100 ** (1 / ball.order)
        return f"enough to move every point by {ball.budget:.3g}, or 1% of them by {farther:.3g}"
    # A normal law shifted by s standard deviations has D_α = α s²/2.
    orders = np.geomspace(1e-2, 1e2, 17) if isinstance(ball, AllRenyi) else [ball.order]
    shift = math.sqrt(2 * min(ball.scaled_divergence(float(order)) for order in orders))
    chance = two_point(math.log(0.01), ball, 1).value
    distance = "one standard deviation" if abs(shift - 1) < 1e-3 else f"{shift:.3g} standard deviations"
    return f"enough to shift a normal law by {distance}, or to raise a 1% chance to {100 * chance:.3g}%"
