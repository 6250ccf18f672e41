"""Sums and integrals over a fixed time. The weight h of what is still to come is carried back from the end.

Beside h goes the mean of what is still to come under the tilt, which gives K′. In continuous time a step is the
Taylor series of exp(Δ (G + c f + s)), with s so large that no term is negative.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice

import numpy as np

from backtilt.errors import InputError
from backtilt.models.arguments import number
from backtilt.models.chains import Chain, VaryingChain
from backtilt.models.paths import Horizon
from backtilt.risk.atoms import log_sum
from backtilt.risk.balls import Ball
from backtilt.risk.family import Centre, Family, Tilted, total
from backtilt.risk.markov.ergodic import Averages
from backtilt.risk.markov.logs import Weighted, chained
from backtilt.risk.markov.systems import EPS
from backtilt.risk.markov.walks import Walk

#: The mean number of terms in a step of continuous time, and the number in the step that is squared.
_STRIDE, _TERMS = 400, 20
_MAX_SQUARED, _MAX_STORED = 2000, 50_000_000


class HorizonFamily(Averages):
    def __init__(self, quantity: Horizon, check: Callable[[], None]) -> None:
        super().__init__(quantity.values, quantity.visited, quantity.horizon)
        self.model, self._horizon = quantity.chain, quantity.horizon
        self._walk = Walk(quantity.chain, quantity.visited, check)
        self._values, self._start = self.values[quantity.visited], quantity.start[quantity.visited]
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
        return Tilted(c * mean - cumulant, mean, 8 * EPS * (paths.work(self._horizon) + abs(cumulant)), c)

    def worst(self, tilted: Tilted) -> VaryingChain:
        walk, horizon, paths = self._walk, self._horizon, _Paths(self._walk, self._values, tilted.state)
        start = np.log(self._start) + paths.over(horizon).logs
        history = cache(lambda: [each.logs for each, _ in islice(paths.steps(1.0), int(horizon))])

        @np.errstate(all="ignore")
        def at(time: float) -> Chain:
            left = horizon - number("time", time, zero=True) - walk.discrete
            if left < 0 or (walk.discrete and not left.is_integer()):
                kind = "a whole number" if walk.discrete else "a number"
                raise InputError("time", f"must be {kind} from 0 to {horizon - walk.discrete:.15g}, got {time!r}.")
            if left == 0:  # the quantity does not see this move
                return self.model
            stored = walk.discrete and horizon * (walk.size + 1000) < _MAX_STORED
            weights = history()[int(left) - 1] if stored else paths.over(left).logs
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
        if walk.size <= _MAX_SQUARED and squaring < terms * (3 * walk.kernel.matrix.nnz + 80 * walk.size + 5e4):
            return self._squared(time)
        count = int(time) if walk.discrete else math.ceil(time * self._pace / _STRIDE)
        return self._stepped(count, time / count)

    def _stepped(self, count: int, length: float) -> Weighted:
        level = gained = 0.0
        before = Weighted(*np.zeros((2, self._walk.size)))
        for done, (now, growth) in enumerate(self.steps(length), 1):
            level += growth
            if done == count:
                break
            # Once a step does the same in every state, so do all the others.
            if done % 16 == 0 and all(
                np.ptp(a - b) <= 4 * EPS * np.abs(a).max() for a, b in zip(now, before, strict=True)
            ):
                level, gained = (
                    level + (count - done) * growth,
                    (count - done) * float(np.mean(now.means - before.means)),
                )
                break
            before = now
        return Weighted(now.logs + level, now.means + gained)

    def steps(self, length: float) -> Iterator[tuple[Weighted, float]]:
        """For one step, two steps and so on: weights scaled to at most 1, and the logarithm of the last factor."""
        now = Weighted(self._potential, self._values)
        if not self._walk.discrete:
            now = self._step(Weighted(*np.zeros((2, self._walk.size))), length)
        while True:
            top = float(now.logs.max())
            now = Weighted(now.logs - top, now.means)
            yield now, top
            now = self._step(now, length)

    def _step(self, after: Weighted, length: float) -> Weighted:
        if self._walk.discrete:
            return self._term(after)
        whole, term, order = after, after, 0
        while order < length * self._pace or (term.logs - whole.logs).max() > -41:
            order += 1
            term = self._term(term)
            term.logs[:] += math.log(length / order)
            whole += term
        return Weighted(whole.logs - length * self._shift, whole.means)

    def _term(self, after: Weighted) -> Weighted:
        self._walk.check()
        moved = self._walk.kernel.weigh(*after)
        if self._walk.discrete:
            moved = Weighted(moved.logs + self._potential, moved.means + self._values)
        return moved + Weighted(after.logs + self._own.logs, after.means + self._own.means)

    def _squared(self, time: float) -> Weighted:
        walk, size = self._walk, self._walk.size
        power = Weighted(np.log(walk.kernel.matrix.toarray()), np.zeros((size, size)))
        if walk.discrete:
            power = Weighted(power.logs + self._potential[:, None], power.means + self._values[:, None])
        for matrix, diagonal in zip(power, self._own, strict=True):
            np.fill_diagonal(matrix, diagonal)
        if walk.discrete:
            count, found = int(time) - 1, Weighted(self._potential[:, None], self._values[:, None])
        else:
            count = 2 ** math.ceil(math.log2(max(2 * time * self._pace, 2 * size)))
            power, found = self._exponential(power, time / count), Weighted(np.zeros((size, 1)), np.zeros((size, 1)))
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
