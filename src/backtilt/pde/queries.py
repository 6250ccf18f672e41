"""Users' times and points, as rows that a surface can read."""

from typing import Any, NamedTuple

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.models.arguments import numbers
from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.problem import PDE

Problem = PDE | HamiltonJacobi


class Query(NamedTuple):
    """Times on the backward clock and points, one a row; and the shape that they came in.

    Where u is not `defined`, being past the horizon or outside the domain, a row holds 0 and x0.
    """

    times: np.ndarray
    points: np.ndarray
    defined: np.ndarray
    shape: tuple[int, ...]

    def shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self.shape + rows.shape[1:])

    def marked(self, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Shaped, with NaN in the rows that are not known."""
        return self.shaped(rows if known.all() else np.where(known, rows.T, np.nan).T)

    def require_defined(self) -> None:
        if not self.defined.all():
            raise InputError(
                "t, x",
                "must be where u is defined: between 0 and the horizon, in the domain, and positive for a geometric "
                "process.",
            )


def query(problem: Problem, t: Any, x: Any) -> Query:
    times, points, dim = numbers("t", t), np.atleast_1d(numbers("x", x, copy=False)), problem.dim
    if points.shape[-1] != dim:
        raise InputError("x", f"must have {dim} coordinates on its last axis, got {describe(points.shape)}.")
    try:
        shape = np.broadcast_shapes(times.shape, points.shape[:-1])
    except ValueError:
        raise InputError("t", f"must be one time, or one for each point, got {describe(times.shape)}.") from None
    times, points = np.broadcast_to(times, shape).ravel(), np.broadcast_to(points, (*shape, dim)).reshape(-1, dim)
    defined = (times >= 0) & (times <= problem.horizon * (1 + 1e-6))
    if isinstance(problem, HamiltonJacobi):
        return Query(np.clip(times, 0, problem.horizon) * defined, points, defined, shape)
    defined = (defined | problem.steady) & problem.admits(points)
    if not defined.all():
        points = np.where(defined[:, None], points, problem.process.x0)
    return Query(
        np.clip(problem.clock(times), 0, problem.horizon) * (defined & (not problem.steady)), points, defined, shape
    )
