"""The reference solver in one dimension: central differences, stiff time steps and Richardson's rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import odeint
from scipy.interpolate import CubicSpline

_TIME_TOLERANCE = 1e-9
#: Relative error that Richardson's rule does not show: the time steps', and that of kinks between nodes.
_UNSEEN_ERROR = 2e-7
#: Cells at the ends of the span are about this many times as wide as those at the centre.
_STRETCH = 8.0


@dataclass(frozen=True)
class Line:
    """v_t + ½ variance(t, y) v_yy + rest(t, y, v, v_y) = 0 with v(T, y) = data(y), in NumPy functions.

    Time is the backward clock's, also for a forward problem.

    Attributes:
        span: wide enough that its ends have no effect, or ending where the variance vanishes.
        breaks: where `data` has a kink or a jump.
        centre: a node of every grid, around which the cells are finest; the start, if None. A jump in `rest`
            must lie here and take its mid value, or the error is of first order.
        cells: in the coarsest of three grids.
    """

    variance: Callable
    rest: Callable
    data: Callable
    span: tuple[float, float]
    breaks: tuple[float, ...] = ()
    centre: float | None = None
    cells: int = 400

    def solve(self, horizon: float, start: float) -> tuple[np.ndarray, np.ndarray]:
        """(v, v_y) at time 0 and `start`, and the uncertainty of each."""
        levels = np.array([self._on_grid(self._grid(start, split), horizon, start) for split in (1, 2, 4)])
        rough, fine = (4 * levels[1:] - levels[:-1]) / 3
        return fine, np.abs(fine - rough) + _UNSEEN_ERROR * np.abs(fine)

    def _grid(self, start: float, split: int) -> np.ndarray:
        centre = start if self.centre is None else self.centre
        width = np.ptp(self.span) / (2 * _STRETCH)
        ends = np.arcsinh((np.array(self.span) - centre) / width)
        below = round(self.cells * -ends[0] / np.ptp(ends))
        # The lower end is met exactly, since that is where a variance vanishes.
        step = -ends[0] / (below * split)
        grid = centre + width * np.sinh(step * np.arange(-below * split, (self.cells - below) * split + 1))
        return np.maximum(grid, self.span[0])

    def _averaged_data(self, y: np.ndarray) -> np.ndarray:
        """Means under hat functions: point values would make the error depend on where a break falls."""
        edges = np.union1d(y, self.breaks)
        nodes, weights = np.polynomial.legendre.leggauss(3)
        half = np.diff(edges)[:, None] / 2
        points, weights = (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()
        cell = np.searchsorted(y, points) - 1
        right = (points - y[cell]) / np.diff(y)[cell]

        def gather(mass):
            return np.bincount(cell, mass * (1 - right), len(y)) + np.bincount(cell + 1, mass * right, len(y))

        means = gather(weights * self.data(points)) / gather(weights)
        means[[0, -1]] = self.data(y[[0, -1]])  # half a hat is off centre
        return means

    def _on_grid(self, y: np.ndarray, horizon: float, start: float) -> np.ndarray:
        gaps = np.diff(y)
        pairs = gaps[1:] + gaps[:-1]
        slope, curvature = np.empty_like(y), np.zeros_like(y)

        def rate(v, elapsed):
            chords = np.diff(v) / gaps
            curvature[1:-1] = 2 * np.diff(chords) / pairs
            slope[1:-1] = chords[:-1] + curvature[1:-1] * gaps[:-1] / 2
            slope[0], slope[-1] = chords[0], chords[-1]
            t = horizon - elapsed
            return self.variance(t, y) * curvature / 2 + self.rest(t, y, v, slope)

        data = self._averaged_data(y)
        floor = _TIME_TOLERANCE * (np.abs(data).mean() or 1.0) / 10
        v = odeint(rate, data, [0, horizon], ml=1, mu=1, rtol=_TIME_TOLERANCE, atol=floor, mxstep=100_000)[-1]
        spline = CubicSpline(y, v)
        return np.array([spline(start), spline(start, 1)])
