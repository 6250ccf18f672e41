"""Sums and integrals over a fixed time. The weight h of what is still to come is carried back from the end.

Beside h goes the mean of what is still to come under the tilt, which gives K′. In continuous time a step is the
Taylor series of exp(Δ (G + c f + s)), with s so large that no term is negative.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from backtilt.errors import InputError
from backtilt.models.arguments import number
from backtilt.models.chains import Chain, VaryingChain
from backtilt.models.graphs import reached
from backtilt.models.paths import Horizon
from backtilt.risk.atoms import log_sum
from backtilt.risk.balls import Ball
from backtilt.risk.family import Centre, Family, Tilted, total
from backtilt.risk.markov.ergodic import Averages
from backtilt.risk.markov.logs import Weighted, chained
from backtilt.risk.markov.systems import EPS
from backtilt.risk.markov.walks import Walk

#: A step changes log h by at most `_STRIDE`, and in discrete time has at most `_BLOCK` moves.
_STRIDE, _BLOCK = 300, 32
#: The terms in the series for the short step that is squared.
_TERMS = 20
_MAX_SQUARED, _MAX_STORED = 2000, 50_000_000


class HorizonFamily(Averages):
    def __init__(self, quantity: Horizon, check: Callable[[], None]) -> None:
        super().__init__(quantity.values, quantity.visited, quantity.horizon)
        self.model, self._horizon = quantity.chain, quantity.horizon
        states = reached(quantity.chain.jumps, quantity.start > 0)  # some only after the end, where no value counts
        self._walk, self._start = Walk(quantity.chain, states, check), quantity.start[states]
        self._values = np.where(np.isin(states, quantity.visited), self.values[states], 0)
        self.spread = self.span / math.sqrt(1 + self._horizon * float(self._walk.exits.mean())) / 2

    def within(self, ball: Ball) -> tuple[Family, float]:
        return self, total(ball, self._horizon)

    @cached_property
    def centre(self) -> Centre:
        up, down = (self._whole(np.maximum(sign * self._values, 0), 0.0) for sign in (1, -1))
        noise = max(up.error, down.error)
        return Centre(up.mean - down.mean, 2 * noise * (up.mean + down.mean), 2 * min(up.mean, down.mean), noise)

    def tilt(self, c: float) -> Tilted:
        return self._whole(self._values, c)

    def _whole(self, values: np.ndarray, c: float) -> Tilted:
        if not values.any():
            return Tilted(0.0, 0.0, 0.0, c)
        paths = _Paths(self._walk, values, c)
        logs, means = paths.over(self._horizon)
        logs = logs + np.log(self._start)
        weights = np.exp(logs - logs.max())
        mean, cumulant = float(weights @ means / weights.sum()), log_sum(logs)
        return Tilted(c * mean - cumulant, mean, 12 * EPS * (paths.work(self._horizon) + abs(cumulant)), c)

    def worst(self, tilted: Tilted) -> VaryingChain:
        walk, horizon, paths = self._walk, self._horizon, _Paths(self._walk, self._values, tilted.state)
        start = np.log(self._start) + paths.over(horizon).logs
        end = Weighted(*np.zeros((2, walk.size)))
        steps = lambda: accumulate(range(int(horizon)), lambda after, _: paths.step(after, 1), initial=end)
        history = cache(lambda: [each.logs for each in steps()])

        @np.errstate(all="ignore")
        def at(time: float) -> Chain:
            left = horizon - number("time", time, zero=True) - walk.discrete
            if left < 0 or (walk.discrete and not left.is_integer()):
                kind = "a whole number" if walk.discrete else "a number"
                raise InputError("time", f"must be {kind} from 0 to {horizon - walk.discrete:.15g}, got {time!r}.")
            if left == 0:  # the quantity does not see this move
                return self.model
            stored = walk.discrete and horizon * (walk.size + 1000) < _MAX_STORED
            weights = history()[int(left)] if stored else paths.over(left).logs
            return walk.as_chain(walk.motion(weights), start)

        return VaryingChain(walk.whole_law(start), horizon, at)


class _Paths:
    """The weights exp(c Y) of the paths from each state, and the tilted mean of Y."""

    def __init__(self, walk: Walk, values: np.ndarray, c: float) -> None:
        self._walk, self._values, self._potential = walk, values, c * values
        own = self._potential + walk.log_stay
        if walk.discrete:
            self._pace, self._own = 1 + float(np.abs(self._potential).max()), Weighted(own, values)
            return
        self._shift = 0.05 * (np.ptp(own) + walk.pace) - float(own.min())
        self._pace = float(self._potential.max()) + self._shift
        # The derivative of a diagonal entry in c, over that entry, is what a path gains from meeting it.
        self._own = Weighted(np.log(own + self._shift), values / (own + self._shift))

    def work(self, time: float) -> float:
        """The size of what is added up in a logarithm."""
        return 8 + time * self._pace

    def over(self, time: float) -> Weighted:
        walk, terms = self._walk, time if self._walk.discrete else 1.3 * time * self._pace + 30
        products = math.log2(terms + walk.size) + (0 if walk.discrete else _TERMS)
        # Roughly, the times of the two ways in nanoseconds.
        squaring = products * (0.2 * walk.size**3 + 80 * walk.size**2 + 1e5)
        if walk.size <= _MAX_SQUARED and squaring < terms * (3 * walk.kernel.matrix.nnz + 10 * walk.size + 2e4):
            return self._squared(time)
        return self._stepped(time)

    def _stepped(self, time: float) -> Weighted:
        now = Weighted(*np.zeros((2, self._walk.size)))
        if self._walk.discrete:
            length: float = max(int(min(_STRIDE / (np.ptp(self._potential) + 1e-9), _BLOCK)), 1)
            count, now = int(time // length), self.step(now, time % length)
        else:
            count = math.ceil(time * self._pace / _STRIDE)
            length = time / count
        level, allowed = 0.0, 4 * EPS * self.work(time)
        for left in reversed(range(count)):
            level += (top := float(now.logs.max()))
            before = Weighted(now.logs - top, now.means)
            now = self.step(before, length)
            growth, gain = now.logs - before.logs, now.means - before.means
            # Once a step does the same in every state, so do all the others.
            if left * np.ptp(growth) <= allowed:
                means = now.means + left * gain.mean()
                size = time * np.abs(self._values).max() if self._potential.any() else means.min()
                if left * np.ptp(gain) <= allowed * size:
                    return Weighted(now.logs + level + left * growth.mean(), means)
        return Weighted(now.logs + level, now.means)

    def step(self, after: Weighted, length: float) -> Weighted:
        """In floats, on the ratio of h to what it was, which a step of the length in use keeps in range."""
        walk, kernel = self._walk, self._walk.kernel
        walk.check()
        if length == 0:
            return after
        if walk.discrete and length == 1:
            moved = kernel.weigh(*after) + Weighted(after.logs + walk.log_stay, after.means)
            return Weighted(moved.logs + self._potential, moved.means + self._values)
        entries, top = kernel.logs + after.logs[kernel.columns] - after.logs[kernel.rows], float(self._potential.max())
        if not walk.discrete:
            matrix = kernel.holding(np.exp(entries)) + sparse.diags_array(np.exp(self._own.logs))
            weights, slopes = self._series(matrix * length, after.means, length)
            return Weighted(after.logs + np.log(weights) - length * self._shift, slopes / weights)
        entries += self._potential[kernel.rows] - top
        matrix = kernel.holding(np.exp(entries)) + sparse.diags_array(np.exp(self._own.logs - top))
        weights, slopes = np.ones(walk.size), after.means
        for _ in range(int(length)):
            walk.check()
            weights = matrix @ weights
            slopes = matrix @ slopes + self._values * weights
        return Weighted(after.logs + np.log(weights) + length * top, slopes / weights)

    def _series(self, matrix: sparse.csr_array, means: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
        """The exponential of a matrix times a vector of ones, and its derivative in c."""
        term, slope, gains, order = np.ones(len(means)), means, length * self._values, 0
        weights, slopes = term.copy(), slope.copy()
        while (
            order < length * self._pace or order % 8 or (term / weights).max() > 1e-18 or self._spreads(slope, slopes)
        ):
            self._walk.check()
            order += 1
            term, slope = matrix @ term / order, (matrix @ slope + gains * term) / order
            weights += term
            slopes += slope
        return weights, slopes

    def _spreads(self, slope: np.ndarray, slopes: np.ndarray) -> bool:
        """Whether the baseline's mean still lacks a part that is small, but is all there is in some state."""
        return not self._potential.any() and bool((slope > 1e-18 * slopes + 1e-300).any())

    def _squared(self, time: float) -> Weighted:
        walk, size = self._walk, self._walk.size
        power = Weighted(np.log(walk.kernel.matrix.toarray()), np.zeros((size, size)))
        if walk.discrete:
            power = Weighted(power.logs + self._potential[:, None], power.means + self._values[:, None])
        for matrix, diagonal in zip(power, self._own, strict=True):
            np.fill_diagonal(matrix, diagonal)
        count, found = int(time), Weighted(*np.zeros((2, size, 1)))
        if not walk.discrete:
            count = 2 ** math.ceil(math.log2(max(2 * time * self._pace, 2 * size)))
            power = self._exponential(power, time / count)
        while count:
            walk.check()
            count, odd = divmod(count, 2)
            found = chained(power, found) if odd else found
            power = chained(power, power) if count else power
        return Weighted(found.logs[:, 0], found.means[:, 0])

    def _exponential(self, matrix: Weighted, length: float) -> Weighted:
        whole = term = Weighted(np.log(np.eye(self._walk.size)), np.zeros_like(matrix.means))
        for order in range(1, _TERMS):
            self._walk.check()
            term = chained(matrix, term)
            term.logs[:] += math.log(length / order)
            whole += term
        return Weighted(whole.logs - length * self._shift, whole.means)
