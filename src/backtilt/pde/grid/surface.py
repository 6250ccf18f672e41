"""The finest lattice's solution, as a function on the part of the box that the cuts do not disturb."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.pde.findings import Quantity, Surface
from backtilt.pde.grid.equation import Equation, Pointwise
from backtilt.pde.grid.lattice import Lattice, lagrange, product
from backtilt.pde.grid.march import History

_BATCH = 4096


class GridSurface(Surface):
    def __init__(self, equation: Equation, lattice: Lattice, history: History, trusted: np.ndarray) -> None:
        """`trusted` holds the lowest y and the highest."""
        self._equation, self._lattice, self._history, self._trusted = equation, lattice, history, trusted

        def to_z(t: Array, y: Array, slope: Array) -> Array:
            return jnp.dot(slope, equation.volatility(t, y))

        self._to_z = Pointwise(to_z, _BATCH)

    def __call__(self, quantity: Quantity, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        problem, frame = self._equation.problem, self._equation.frame
        places, slack = frame.place(times, states), 1e-9 * np.ptp(self._trusted, axis=0)
        outside = ((places < self._trusted[0] - slack) | (places > self._trusted[1] + slack)).any(axis=1)
        if outside.any():
            raise InputError("x", self._complaint(times[outside][0], states[outside][0]))
        rows = self._interpolate(times, places)
        if quantity == "value":
            rows[:, 0] = np.where(times < problem.horizon, rows[:, 0], self._equation.data(places))
        rows = self._equation.to_u(rows)
        if quantity == "value":
            return rows[:, 0]
        if quantity == "z":
            return self._to_z(times, places, rows[:, 1:])
        return problem.process.gradient_in_x(states, rows[:, 1:] @ frame.inverse)

    def saved(self) -> dict:
        raise NotImplementedError

    def _interpolate(self, times: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Cubic in time."""
        known, rows = self._history.times, np.zeros((len(times), 1 + self._lattice.dim))
        firsts = np.clip(np.searchsorted(-known, -times) - 2, 0, len(known) - 4)
        for first in np.unique(firsts):
            chosen = np.flatnonzero(firsts == first)
            for batch in np.array_split(chosen, len(chosen) // _BATCH + 1):
                weights = lagrange(known[first : first + 4], times[batch]).T
                for weight, u in zip(weights, self._history.values[first : first + 4], strict=True):
                    rows[batch] += weight[:, None] * self._lattice.interpolate(u, places[batch])
        return rows

    def _complaint(self, t: float, state: np.ndarray) -> str:
        problem, frame = self._equation.problem, self._equation.frame
        corners = frame.origin + (product(list(self._trusted.T)) + t * frame.velocity) @ frame.basis.T
        corners = problem.process.position(corners)
        corners[np.abs(corners) < 1e-12 * np.ptp(corners, axis=0)] = 0
        box = " × ".join(f"[{x.min():.4g}, {x.max():.4g}]" for x in corners.T)
        if np.count_nonzero(frame.basis) > problem.dim:
            box += ", less the corners that the correlation makes unlikely"
        point = ", ".join(f"{x:.4g}" for x in problem.process.position(state))
        return (
            f"({point}) is outside the box that the grid can be trusted in at t = {problem.clock(t):g}: {box}. "
            "Solve again with x0 nearer to it."
        )


def undisturbed(lattice: Lattice, disturbed: np.ndarray) -> np.ndarray:
    """The corners of a box about y = 0 that is free of disturbed nodes, found by peeling off the worst face."""
    ends = [[0, size - 1] for size in lattice.shape]
    while (inside := disturbed[tuple(slice(low, high + 1) for low, high in ends)]).any():
        shares = {
            (k, side): inside.take(-side, axis=k).mean()
            for k, axis in enumerate(lattice.axes)
            for side, inward in enumerate((1, -1))
            if inward * axis.nodes[ends[k][side] + inward] <= 0
        }
        if not shares:
            break
        k, side = max(shares, key=shares.__getitem__)
        ends[k][side] += 1 - 2 * side
    return np.array([axis.nodes[pair] for axis, pair in zip(lattice.axes, ends, strict=True)]).T
