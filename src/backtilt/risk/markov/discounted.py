"""Discounted averages, under a budget that is discounted likewise.

K(c) = log Σ ν exp(w), where w = (1 − β) c f + β log P exp(w), or ρ w = ρ c f + exp(−w) G exp(w). Solved for each
state's own w, either is a fixed point of a convex contraction, on which Newton's method converges from anywhere.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import wrightomega

from backtilt.models.chains import Chain
from backtilt.models.paths import Discounted
from backtilt.risk.atoms import Unknowable, log_sum, normalised
from backtilt.risk.balls import Ball
from backtilt.risk.family import Centre, Family, Tilted, total
from backtilt.risk.markov import laws
from backtilt.risk.markov.ergodic import Averages
from backtilt.risk.markov.logs import group_sums
from backtilt.risk.markov.reduction import Diagonal
from backtilt.risk.markov.systems import EPS, System
from backtilt.risk.markov.walks import Walk


class DiscountedFamily(Averages):
    def __init__(self, quantity: Discounted, check: Callable[[], None]) -> None:
        super().__init__(quantity.values, quantity.visited)
        self.model, self._rate, self._duration = quantity.chain, quantity.rate, float(quantity.duration)
        self._walk = Walk(quantity.chain, quantity.visited, check)
        self._values, self._start = self.values[quantity.visited], quantity.start[quantity.visited]
        self.unit = 1 + float(self._walk.exits.max()) * self._duration
        self.spread = self.span / math.sqrt(self.unit) / 2
        self._guesses: dict[bool, np.ndarray] = {}

    def within(self, ball: Ball) -> tuple[Family, float]:
        return self, total(ball, self._duration)

    @cached_property
    def centre(self) -> Centre:
        return laws.centre_of(laws.discounted(self._walk, self._start, self._rate), self._values, 16 * EPS * self.unit)

    def tilt(self, c: float) -> Tilted:
        # Measured from the best value, the weights stay small as c grows wherever that value can be had.
        best = self.limits[c > 0]
        gains, settled = c * (self._values - best), False
        weights = self._guesses.get(c > 0, np.zeros(self._walk.size))
        for _ in range(300):
            residuals, rounding, system, stopping = self._linearised(gains, weights)
            if (np.abs(residuals) <= (8 if settled else 1) * rounding).all():
                break
            settled = bool((np.abs(residuals) <= 1e3 * rounding).all())
            up, down = (np.maximum(sign * residuals, 0) + rounding / 64 for sign in (1, -1))
            weights = weights + np.exp(system.solve(np.log(up)).logs) - np.exp(system.solve(np.log(down)).logs)
        else:
            raise Unknowable("the discounted value did not settle.")
        self._guesses[c > 0] = weights
        start = np.log(self._start) + weights
        visits = system.solve(normalised(start), left=True).logs
        short = float(np.exp(normalised(visits + stopping)) @ (self._values - best))
        error = float(np.exp(visits) @ (np.abs(residuals) + rounding))
        return Tilted(c * short - log_sum(start), best + short, error, weights)

    def _linearised(self, gains: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, System, np.ndarray]:
        """The map's residuals and their rounding, one less its derivative, and the log of each row's sum in that."""
        walk, rate = self._walk, self._rate
        rows, onward, jumps = walk.kernel.rows, walk.kernel(weights), walk.motion(weights).jumps
        leaving = group_sums(jumps, rows, walk.size)
        if walk.discrete:
            share, growth = -math.expm1(-rate), walk.growth(weights, onward)
            residuals = share * (gains - weights) + math.exp(-rate) * growth
            busy = np.minimum(share + walk.exits + np.exp(leaving), 1)  # a state that is seldom left rounds less
            sizes = busy * (1 - np.log(busy) + 2 * np.abs(weights)) + np.abs(residuals)
            rates, stopping = jumps - rate, np.full(walk.size, math.log(share))
            hold = np.logaddexp(stopping, leaving - rate)
        else:
            least = gains - walk.exits / rate
            rise = wrightomega(onward - least - math.log(rate))  # the tilted rate of leaving, over ρ
            mapped = np.where(rise > 1, onward - np.log(rate * rise), least + rise)
            residuals, sizes = mapped - weights, 1 + np.abs(mapped) + np.abs(weights)
            stopping, hold = -np.log1p(rise), np.zeros(walk.size)
            rates = jumps - leaving[rows] - np.log1p(1 / rise)[rows]
        system = System(walk.network, rates, Diagonal(hold, stopping, np.full(walk.size, -np.inf)))
        return residuals, 8 * EPS * sizes, system, stopping

    def worst(self, tilted: Tilted) -> Chain:
        return self._walk.as_chain(self._walk.motion(tilted.state), np.log(self._start) + tilted.state)
