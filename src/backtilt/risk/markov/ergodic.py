"""Long-run means. K is the growth rate of E exp(c Σ f), and a budget is a rate."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from backtilt.models.chains import Chain
from backtilt.models.paths import Ergodic
from backtilt.risk.family import Centre, Family, Tilted, grain_of
from backtilt.risk.markov.growth import Growth, Regime
from backtilt.risk.markov.laws import long_run
from backtilt.risk.markov.walks import Motion, Walk


class Averages(Family):
    """A family for some average of an observable over these states, or for `length` times such an average."""

    def __init__(self, values: np.ndarray, states: np.ndarray, length: float = 1.0) -> None:
        low, high = float(values[states].min()), float(values[states].max())
        nearest = min(max(0.0, low), high)
        self.grain = grain_of(values[states]) * min(length, 1)
        self.values, self.origin = values - nearest, length * nearest
        self.limits, self.span = (length * (low - nearest), length * (high - nearest)), length * (high - low)


class StationaryFamily(Averages):
    """The stationary chains on some states, for paths that have the weight exp(Σ `potential`) to begin with."""

    def __init__(
        self, chain: Chain, states: np.ndarray, values: np.ndarray, potential: np.ndarray, check: Callable[[], None]
    ) -> None:
        super().__init__(values, states)
        self.unit = 1.0 if chain.discrete else float(chain.exits[states].max()) or 1.0
        self.spread = self.span / math.sqrt(self.unit) / 2
        self._potential, self._build = potential, lambda: Growth(chain, states, check)
        self._sides: dict[bool, Growth] = {}  # each keeps its own starting points
        self._typical = {True: 0.0, False: 0.0}

    def regime(self, c: float, level: float = 0.0) -> Regime:
        """For the observable less `level`."""
        if (c >= 0) not in self._sides:
            self._sides[c >= 0] = self._build()
        return self._sides[c >= 0].fastest(self._potential + c * (self.values - level))

    def tilt(self, c: float) -> Tilted:
        # From the value where the chain mostly is, the growth rate is small and keeps its digits.
        found = self.regime(c, level := self._typical[c > 0])
        self._typical[c > 0] = float(self.values[found.walk.states[found.root.law.argmax()]])
        entropy, mean, error = found.entropy() - found.mean(self._potential), found.mean(self.values), found.root.error
        implied = level + (found.root.growth + entropy) / c  # K is surer than its derivative
        if abs(mean - implied) * abs(c) > error:
            return Tilted(entropy, implied, error, found)
        return Tilted(entropy, mean, error + abs((mean - implied) * c), found)


class ErgodicFamily(StationaryFamily):
    per = "unit of time"

    def __init__(self, quantity: Ergodic, check: Callable[[], None]) -> None:
        chain = quantity.chain
        super().__init__(chain, quantity.lasting, quantity.values, np.zeros(chain.states), check)
        self.model, self.note, self._recurrent, self._check = chain, quantity.note, quantity.recurrent, check

    @cached_property
    def centre(self) -> Centre:
        return long_run(Walk(self.model, self._recurrent, self._check), self.values[self._recurrent])

    def worst(self, tilted: Tilted) -> Chain:
        walk, root = tilted.state
        return walk.as_chain(walk.motion(root.weights), root.law)

    def mixture(self, first: Tilted, second: Tilted, share: float) -> Any:
        """The chain whose stationary flows are the mixture of theirs. Its mean is too, and its rate is no more."""
        walk = Walk(self.model, np.union1d(first.state.walk.states, second.state.walk.states), self._check)
        law, stays, flows = (np.full(size, -np.inf) for size in (walk.size, walk.size, walk.kernel.matrix.nnz))
        for tilted, weight in ((first, 1 - share), (second, share)):
            places = np.searchsorted(walk.states, tilted.state.walk.states)
            weights, time = np.full((2, walk.size), -np.inf)
            weights[places], time[places] = tilted.state.root.weights, tilted.state.root.law + np.log(weight)
            motion = walk.motion(weights)
            leaving = np.nan_to_num(time[walk.kernel.rows] + motion.jumps, nan=-np.inf, neginf=-np.inf)
            stays = np.logaddexp(stays, np.nan_to_num(time + motion.stay, nan=-np.inf, neginf=-np.inf))
            law, flows = np.logaddexp(law, time), np.logaddexp(flows, leaving)
        if not np.isfinite(law).all():  # the link between the two has underflowed
            return None
        return walk.as_chain(Motion(flows - law[walk.kernel.rows], stays - law), law)
