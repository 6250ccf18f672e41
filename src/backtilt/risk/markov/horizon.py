"""Sums and integrals over a fixed time."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from backtilt.errors import InputError
from backtilt.models.arguments import number
from backtilt.models.chains import Chain, VaryingChain
from backtilt.models.graphs import reached
from backtilt.models.paths import Horizon
from backtilt.risk.atoms import Side, log_sum
from backtilt.risk.balls import Ball
from backtilt.risk.family import Centre, Family, Tilted, total
from backtilt.risk.markov.ergodic import Averages
from backtilt.risk.markov.logs import Weighted
from backtilt.risk.markov.steps import PathWeights
from backtilt.risk.markov.systems import EPS
from backtilt.risk.markov.walks import Walk

_MAX_STORED = 50_000_000


class HorizonFamily(Averages):
    def __init__(self, quantity: Horizon, check: Callable[[], None]) -> None:
        super().__init__(quantity.values, quantity.visited, quantity.horizon)
        self.model, self._horizon = quantity.chain, quantity.horizon
        states = reached(quantity.chain.jumps, quantity.start > 0)  # some only after the end, where no value counts
        self._walk, self._start = Walk(quantity.chain, states, check), quantity.start[states]
        self._values = np.where(np.isin(states, quantity.visited), self.values[states], 0)
        self.unit = 1 + self._horizon * self._walk.pace
        self.spread = self.span / math.sqrt(1 + self._horizon * float(self._walk.exits.mean())) / 2
        self._summits: dict[Side, Tilted | None] = {}

    def within(self, ball: Ball) -> tuple[Family, float]:
        return self, total(ball, self._horizon)

    @cached_property
    def centre(self) -> Centre:
        parts = (np.maximum(sign * self._values, 0) for sign in (1, -1))
        up, down = (
            self._whole(PathWeights(self._walk, y, 0.0), self._start) if y.any() else Tilted(0.0, 0.0) for y in parts
        )
        noise = max(up.error, down.error)
        return Centre(up.mean - down.mean, 2 * noise * (up.mean + down.mean), 2 * min(up.mean, down.mean), noise)

    def tilt(self, c: float) -> Tilted:
        return self._whole(PathWeights(self._walk, self._values, c), self._start)

    def summit(self, side: Side) -> Tilted | None:
        """In continuous time, the chain given that it never leaves the best states. The work of a tilt grows with c."""
        if side not in self._summits:
            best = side * self._values == (side * self._values).max()
            self._summits[side] = None
            if not self._walk.discrete and self._start[best].any():
                walk = Walk(self.model, self._walk.states[best], self._walk.check)
                self._summits[side] = self._whole(PathWeights(walk, np.zeros(walk.size), 0.0), self._start[best])
        return self._summits[side]

    def _whole(self, paths: PathWeights, start: np.ndarray) -> Tilted:
        logs, means = paths.over(self._horizon)
        logs = logs + np.log(start)
        weights = np.exp(logs - logs.max())
        mean, cumulant = float(weights @ means / weights.sum()), log_sum(logs)
        error = 12 * EPS * (paths.work(self._horizon) + abs(cumulant) + abs(paths.c * mean))
        return Tilted(paths.c * mean - cumulant, mean, error, (paths, logs))

    def worst(self, tilted: Tilted) -> VaryingChain:
        paths, start = tilted.state
        walk, horizon = paths.walk, self._horizon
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
