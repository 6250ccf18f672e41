"""Risk-sensitive values and rare events, from Rényi divergences (Atar, Chowdhary and Dupuis, 2015).

With ρ(γ) = log E exp(γ f)/γ under the baseline, R_α = D_α(Q‖P)/α and α = γ/(γ − β), an alternative's ρ(β) is at
most ρ(γ) + R_α/(γ − β) for every γ > β, and at least that for every γ < β.
"""

import math
from collections.abc import Callable

import numpy as np

from backtilt.risk.atoms import Side
from backtilt.risk.balls import Reweighting
from backtilt.risk.roots import least


def penalty(beta: float, gamma: float, ball: Reweighting) -> float:
    """R_α/(γ − β)."""
    return ball.scaled_divergence(gamma / (gamma - beta)) / (gamma - beta)


def best_aversion(
    value_at: Callable[[float], float], beta: float, spread: float, ball: Reweighting, side: Side
) -> tuple[float, float]:
    """The sharpest of those bounds, and its γ. `value_at` is ρ, and `spread` about f's standard deviation."""

    def outward(log_gap: float) -> float:
        gamma = beta + side * math.exp(log_gap)
        cost = side * penalty(beta, gamma, ball) if gamma not in (0, beta) else math.inf
        return cost + side * value_at(gamma) if cost < math.inf else math.inf

    grid = np.concatenate([np.arange(-12.0, 12.5) - math.log(spread), np.arange(-8.5, 4) + math.log(abs(beta))])
    if ball.order > 1:  # where α is the ball's own order
        grid = np.append(grid, math.log(abs(beta) / (ball.order - 1)))
    value, log_gap = least(outward, np.unique(grid))
    return side * value, beta + side * math.exp(log_gap)


def rare_event(log_p: float, ball: Reweighting, side: Side) -> float:
    """A bound on log Q(A), from log P(A)."""

    def outward(log_gap: float) -> float:
        gap = math.exp(log_gap)  # α − 1
        if side > 0:
            return gap / (1 + gap) * log_p + gap * ball.scaled_divergence(1 + gap)
        return (1 + gap) * (ball.scaled_divergence(-gap) - log_p / gap)

    return min(side * least(outward, np.arange(-14.0, 15, 2))[0], 0.0)
