"""A line cut into cells, on each of which exp(−W) and exp(W) are smooth enough to be integrated."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from backtilt.errors import InputError
from backtilt.models.steady import Potential

MOST_CELLS = 200_000
_ROUNDS, _AIM = 16, 1e-9


def _integrals(nodes: np.ndarray) -> np.ndarray:
    """The matrix that takes values at nodes of [0, 1] to the integrals from 0 up to each."""
    primitives = legendre.legval(2 * nodes - 1, legendre.legint(np.eye(len(nodes)), lbnd=-1)).T / 2
    return primitives @ np.linalg.inv(legendre.legvander(2 * nodes - 1, len(nodes) - 1))


# The ends are among the nodes, so no jump can hide beside them.
_NODES = (1 - np.cos(np.pi * np.arange(9) / 8)) / 2
_PARTIAL = _integrals(_NODES)
WEIGHTS = _PARTIAL[-1]
#: Those weights, less the ones of the rule on every other node.
DEFECTS = WEIGHTS - np.insert(_integrals(_NODES[::2])[-1], [1, 2, 3, 4], 0)


class Cells:
    """Attributes:
    points, heights: a row of nodes for each cell, and W at them.
    floors, densities: each cell's least W, and exp(floor − W) at its nodes.
    """

    def __init__(self, potential: Potential, points: np.ndarray, heights: np.ndarray) -> None:
        self.potential, self.points, self.heights = potential, points, heights
        self.widths, self.floors = points[:, -1] - points[:, 0], heights.min(axis=1)
        self.densities = np.exp(self.floors[:, None] - heights)
        self._inverses = np.exp(heights - heights.max(axis=1, keepdims=True))

    @classmethod
    def between(cls, potential: Potential, edges: np.ndarray) -> Self:
        cells = cls(potential, *_read(potential, edges[:-1], edges[1:])).refined(Cells._roughness)
        cells._require_no_pole()
        if cells.error > 1e-3:
            raise InputError(
                "potential",
                f"varies too much between {edges[0]:.6g} and {edges[-1]:.6g} to be followed by {MOST_CELLS:,} cells. "
                "Give a shorter interval, or give draws from the law and state its constants.",
            )
        return cells

    def _require_no_pole(self) -> None:
        """In a cell that cannot be cut, W at a jump stays between its values on either side, and at a pole does not."""
        stuck = ~self._divisible & (self._roughness() > _AIM)
        middles, heights = self.points[stuck, 4], self.heights[stuck]
        beside = middles[:, None] + self.widths[stuck, None] * [-1e5, 1e5]
        around = self.potential(np.clip(beside, self.points[0, 0], self.points[-1, -1]))
        excess = np.maximum(heights.max(axis=1) - around.max(axis=1), around.min(axis=1) - heights.min(axis=1))
        if (excess > 1).any():
            raise InputError(
                "potential",
                f"has a pole near {middles[excess.argmax()]:.6g}, but must be finite inside the interval. Give the "
                "interval on one side of it.",
            )

    def _roughness(self) -> np.ndarray:
        return np.maximum(*(np.abs(each @ DEFECTS) / (each @ WEIGHTS) for each in (self.densities, self._inverses)))

    @cached_property
    def _divisible(self) -> np.ndarray:
        """A cell around a jump stays rough, and is cut until it is too narrow to count."""
        middles = np.abs(self.points[:, 4])
        ends = np.abs(self.points[:, 4, None] - self.potential.interval).min(axis=1)
        return self.widths > np.maximum(1e-13 * middles, 1e-12 * np.minimum(ends, np.median(self.widths)))

    @property
    def error(self) -> float:
        """The largest relative error of a cell's integrals."""
        return float(self._roughness()[self._divisible].max(initial=0))

    def refined(self, errors: Callable[[Self], np.ndarray]) -> Self:
        """With cells cut until their errors are small, or there are too many."""
        cells = self
        for _ in range(_ROUNDS):
            found = errors(cells) * cells._divisible
            pieces = np.where(found > _AIM, np.where(found > 300 * _AIM, 8, 2), 1)
            if not len(pieces) < pieces.sum() <= MOST_CELLS:
                break
            cells = cells.split(pieces)
        return cells

    def split(self, pieces: np.ndarray) -> Self:
        owners = np.repeat(np.arange(len(pieces)), pieces)
        places = np.arange(len(owners)) - (np.cumsum(pieces) - pieces)[owners]
        starts = self.points[owners, 0] + self.widths[owners] * places / pieces[owners]
        stops, new = np.append(starts[1:], self.points[-1, -1]), pieces[owners] > 1
        points, heights = self.points[owners], self.heights[owners]
        points[new], heights[new] = _read(self.potential, starts[new], stops[new])
        return type(self)(self.potential, points, heights)

    @cached_property
    def log_masses(self) -> np.ndarray:
        return np.log(self.widths * (self.densities @ WEIGHTS)) - self.floors

    @cached_property
    def _climbs(self) -> np.ndarray:
        """The integral of exp(W − the cell's greatest W) up to each node, over the width."""
        return self._inverses @ _PARTIAL.T

    @cached_property
    def log_resistances(self) -> np.ndarray:
        """Of the integrals of exp(W)."""
        return np.log(self.widths * self._climbs[:, -1]) + self.heights.max(axis=1)

    def gathered(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """For each edge, log ∫ values·exp(−W) times the chance that a path from x meets that edge first."""
        chances = np.clip(self._climbs / self._climbs[:, -1:], 0, 1)
        left, right = (
            np.log(self.widths * ((values * self.densities * share) @ WEIGHTS)) - self.floors
            for share in (1 - chances, chances)
        )
        return np.logaddexp(np.append(left, -np.inf), np.append(-np.inf, right))

    @property
    def inner_constant(self) -> float:
        """A Poincaré constant for functions that are 0 at every edge."""
        return float(np.exp((self.log_masses + self.log_resistances).max())) / 4


def _read(potential: Potential, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = starts[:, None] + (stops - starts)[:, None] * _NODES
    points[:, -1] = stops
    heights = potential(points)
    if (wrong := ~np.isfinite(heights)).any():
        raise InputError(
            "potential",
            f"is {heights[wrong][0]} at {points[wrong][0]:.6g}, where the law has weight on both sides. It must be "
            "finite inside the interval.",
        )
    return points, heights
