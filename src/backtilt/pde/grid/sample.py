"""Times and points all over a region, at which the solutions on different lattices are compared."""

import math

import numpy as np

from backtilt.estimate import QUANTILE
from backtilt.pde.problem import PDE

_POINTS = {1: 2**16, 2: 2**15, 3: 2**15}
_CROWDING = 4


class Sample:
    """Times crowd towards the horizon, where a kink leaves most of its error. Weights make them count as uniform."""

    def __init__(self, problem: PDE, rng: np.random.Generator) -> None:
        count = _POINTS[problem.dim]
        self.states, shares = problem.starts(count, lambda: rng), (np.arange(count) + rng.random(count)) / count
        self.times = problem.horizon * np.minimum(1 - shares**_CROWDING, 1 - 1e-15) * (not problem.steady)
        self._weights = np.ones(count) if problem.steady else _CROWDING * shares ** (_CROWDING - 1)

    def sizes(self, rows: np.ndarray, deviations: float = 0.0) -> np.ndarray:
        """From rows of u and ∇u, the root mean square of each, at this many standard errors above the best figure."""
        units = np.array([np.abs(part).max() or 1.0 for part in (rows[:, 0], rows[:, 1:])])
        squares = self._weights * [(rows[:, 0] / units[0]) ** 2, np.sum((rows[:, 1:] / units[1]) ** 2, axis=1)]
        return units * np.sqrt(squares.mean(axis=1) + deviations * squares.std(axis=1) / math.sqrt(len(rows)))

    def distances(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The most that two solutions may differ by, in u and in ∇u."""
        return self.sizes(one - other, QUANTILE)
