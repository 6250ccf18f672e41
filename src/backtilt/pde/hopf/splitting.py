"""Douglas-Rachford splitting for one convex piece of J and one of H, at many points at once.

The solution is the saddle value of J(y) + p·(x − y) − t H(p). The iteration alternates between the atoms, each by
its prox, and the linear relations among them. Nothing rests on its convergence: `bounds` holds at any stage.
"""

from typing import NamedTuple

import numpy as np

from backtilt.pde.hopf.algebra import EPSILON
from backtilt.pde.hopf.atoms import Array
from backtilt.pde.hopf.pieces import Piece, dot

import os

_RELAXATION = float(os.environ.get("RELAX", 1.6))
_MOST_CHANGE = float(os.environ.get("MOST", 10))
_DAMP = float(os.environ.get("DAMP", 0.5))
_NUDGE = 1e-7
_ITERATIONS = int(os.environ.get("ITER", 5))
_REG = float(os.environ.get("REG", 0.01))


class Bounds(NamedTuple):
    """low ≤ φ ≤ high at each point, of which `rounding` on each side allows for floating point.

    Attributes:
        resolution: the width below which rounding may stop the iteration.
        size: what φ would be if its terms did not cancel.
        variation: the part of that which the slope accounts for.
        slope: the p that gives `low`.
    """

    low: Array
    high: Array
    rounding: Array
    resolution: Array
    size: Array
    variation: Array
    slope: Array

    @classmethod
    def unknown(cls, pairs: int, points: int, dim: int) -> "Bounds":
        low, high, *rest = (np.full((pairs, points), fill) for fill in (-np.inf, np.inf, 0.0, 0.0, 0.0, 0.0))
        return cls._make([low, high, *rest, np.zeros((pairs, points, dim))])

    @property
    def middle(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def width(self) -> Array:
        return self.high - self.low

    @property
    def resolved(self) -> Array:
        return self.width <= self.resolution

    def improve(self, pair: int, rows: Array, new: "Bounds") -> None:
        """Keep the better bound on each side. The scales are those at the best foot, which `high` comes from."""
        for better, names in (
            (new.low > self.low[pair, rows], ("low", "slope")),
            (new.high < self.high[pair, rows], ("high", "rounding", "resolution", "size", "variation")),
        ):
            better &= np.isfinite(getattr(new, names[0]))
            for name in names:
                getattr(self, name)[pair, rows[better]] = getattr(new, name)[better]


class _Side:
    """The iteration's state for J or for H. Every array in it has a row for each point."""

    def __init__(self, piece: Piece, points: Array) -> None:
        self.piece = piece
        _, size, unknowns = piece.evaluate(points)
        self.variation = size - abs(piece.constant)
        self.unknowns = np.where(np.isfinite(unknowns), unknowns, 0)
        self.rows = self.primal = self.last_primal = piece.rows(self.unknowns)
        # Steps that would suit a quadratic of the same size here.
        step = dot(self.rows, self.rows) / (2 * self.variation)
        self.steps = np.where(np.isfinite(step) & (step > 0), step, 1)[:, None] * np.ones_like(self.rows)
        self.dual = self.last_dual = np.zeros_like(self.rows)
        self.targets = self.rows.copy()

    def keep(self, kept: Array) -> None:
        vars(self).update({name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)})

    def factor(self) -> None:
        """The model's curvature in the coordinates, once the nested atoms' unknowns are eliminated."""
        rows, dim = self.piece.rows, self.piece.dim
        if self.piece.separable:
            self.curvature = (rows.sparse.power(2).T @ (1 / self.steps).T).T.copy()
            return
        dense = rows.sparse.toarray()
        full = (dense.T / self.steps[:, None, :]) @ dense
        self.curvature = full[:, :dim, :dim]
        if self.piece.unknowns > dim:
            self.inner = _inverse(full[:, dim:, dim:])
            self.coupling = self.inner @ full[:, dim:, :dim]
            self.curvature = self.curvature - full[:, :dim, dim:] @ self.coupling

    def reflect(self) -> Array:
        """Take the atoms' half of a step, and return the model's slope."""
        piece = self.piece
        self.primal = piece.prox(self.targets, self.steps)
        self.dual = (self.targets - self.primal) / self.steps
        self.slope = piece.rows.pull(self.dual + (self.rows - self.primal) / self.steps) + piece.linear
        if piece.unknowns == piece.dim:
            return self.slope
        return self.slope[:, : piece.dim] - _times(self.coupling.mT, self.slope[:, piece.dim :])

    def move(self, change: Array) -> None:
        dim = self.piece.dim
        self.unknowns[:, :dim] += change
        if self.piece.unknowns > dim:
            self.unknowns[:, dim:] -= _times(self.inner, self.slope[:, dim:]) + _times(self.coupling, change)
        self.rows = self.piece.rows(self.unknowns)
        self.targets += _RELAXATION * (self.rows - self.primal)

    def adapt(self, reach: Array | float) -> None:
        """Move each step towards the inverse of the curvature that its atom has shown lately.

        A little of the rows' own sizes is added to their movements, so that rounding steers no step.
        """
        widths = self.piece.widths
        if not len(widths):
            return
        lengths = lambda rows: np.sqrt(np.add.reduceat(rows**2, np.cumsum(widths) - widths, axis=1))
        unknowns = np.abs(self.unknowns)
        unknowns[:, : self.piece.dim] += reach
        moved, turned = lengths(self.primal - self.last_primal), lengths(self.dual - self.last_dual)
        size, force = lengths(self.piece.rows.size(unknowns)), lengths(self.dual)
        size, force = size + 0.1 * size.mean(1, keepdims=True), force + 0.1 * force.mean(1, keepdims=True)
        pace = np.nan_to_num(np.fmax(moved / size, turned / force)).max(1, keepdims=True)
        share = _REG * np.minimum(pace, 1) + 1e-13
        ratio = np.repeat((moved + share * size) / (turned + share * force), widths, axis=1) / self.steps
        factor = np.clip(np.nan_to_num(ratio, nan=1) ** _DAMP, 1 / _MOST_CHANGE, _MOST_CHANGE)
        self.steps = self.steps * factor
        self.targets = self.primal + self.steps * self.dual
        self.last_primal, self.last_dual = self.primal, self.dual


class Splitting:
    def __init__(self, data: Piece, hamiltonian: Piece, times: Array, points: Array) -> None:
        self._times, self._points = times[:, None], points
        self._data = _Side(data, points)
        slope = data.rows.pull(self._data.rows / self._data.steps) + data.linear
        self._hamiltonian = _Side(hamiltonian, slope[:, : data.dim])

    def keep(self, kept: Array) -> None:
        self._times, self._points = self._times[kept], self._points[kept]
        self._data.keep(kept)
        self._hamiltonian.keep(kept)

    def advance(self) -> None:
        data, hamiltonian, t, dim = self._data, self._hamiltonian, self._times, self._points.shape[1]
        data.factor()
        hamiltonian.factor()
        inverse = _coupled(data.curvature, hamiltonian.curvature, t)
        for _ in range(_ITERATIONS):
            # Solving for corrections keeps the errors of the inverse from piling up.
            mismatch = hamiltonian.unknowns[:, :dim] - data.reflect()
            shortfall = self._points - data.unknowns[:, :dim] - t * hamiltonian.reflect()
            change = _times(inverse, shortfall + t * _times(hamiltonian.curvature, mismatch))
            data.move(change)
            hamiltonian.move(_times(data.curvature, change) - mismatch)
        data.adapt(np.abs(self._points))
        hamiltonian.adapt(0.0)

    def bounds(self) -> Bounds:
        """Hopf's formula at the slope of a minorant of J, and Lax-Oleinik's at that of a minorant of H."""
        data, hamiltonian, t, x = self._data, self._hamiltonian, self._times[:, 0], self._points
        slope, conjugate, data_sums = data.piece.minorant(data.dual, data.unknowns)
        velocity, cost, other_sums = hamiltonian.piece.minorant(hamiltonian.dual, hamiltonian.unknowns)
        foot, reach = x - self._times * velocity, np.abs(x) + self._times * np.abs(velocity)
        start, start_size, _ = data.piece.evaluate(foot)
        rate, rate_size, _ = hamiltonian.piece.evaluate(slope)
        sums = data_sums + start_size + dot(reach, np.abs(slope)) + t * (other_sums + rate_size)
        # At a kink or a minimum of J, the slope understates what rounding the foot can do.
        nudged = np.abs(data.piece.evaluate(foot + _NUDGE * reach)[0] - start)
        factored = (data.piece.condition - 1) * start_size + (hamiltonian.piece.condition - 1) * t * rate_size
        rounding = EPSILON * ((4 + np.sqrt(x.shape[1])) * sums + factored + 8 / _NUDGE * nudged)
        resolution = 4 * rounding + np.minimum(nudged, 64 * EPSILON * data.variation)
        low, high = dot(x, slope) - conjugate - t * rate - rounding, start + t * cost + rounding
        size = start_size + t * np.abs(cost)
        variation = np.minimum(size - abs(data.piece.constant), dot(reach, np.abs(slope)))
        return Bounds(low, high, rounding, resolution, size, variation, slope)


def _times(matrices: Array, vectors: Array) -> Array:
    """Matrices with two axes are diagonal."""
    return matrices * vectors if matrices.ndim == 2 else (matrices @ vectors[..., None])[..., 0]


def _coupled(data: Array, hamiltonian: Array, t: Array) -> Array:
    """The inverse of I + t·hamiltonian·data."""
    if data.ndim == hamiltonian.ndim == 2:
        return 1 / (1 + t * hamiltonian * data)
    if data.ndim == hamiltonian.ndim:
        product = hamiltonian @ data
    else:
        product = hamiltonian * data[:, None, :] if data.ndim == 2 else hamiltonian[..., None] * data
    return _inverse(np.eye(product.shape[1]) + t[..., None] * product)


def _inverse(matrices: Array) -> Array:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:  # singular only by rounding; one such point must not stop the others
        return np.linalg.pinv(np.nan_to_num(matrices))
