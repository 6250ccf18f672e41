"""What `solve` returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.estimate import Estimate
from backtilt.models.arguments import numbers
from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.problem import PDE

Problem = PDE | HamiltonJacobi
Quantity = Literal["value", "z", "gradient"]
#: Evaluates a quantity at times on the backward clock and states, one a row.
Surface = Callable[[Quantity, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class GradientEstimate:
    """∇u at x0, with a 95% interval for each coordinate."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Checkpoint:
    """Training at one moment. `value` is the network's own u at x0, which has no error bar."""

    iteration: int
    seconds: float
    loss: float | None
    value: float | None


@dataclass(frozen=True)
class Solution:
    """The answer at x0 with its interval, and the learned solution along the way.

    Attributes:
        estimate: u(0, x0), or u(horizon, x0) for a forward problem.
        gradient_estimate: ∇u there, or None if it cannot be had.
        history: the course of training.
        trained_value: the parameter u₀ of `deep-classic`; None for other methods.
        choice: why `auto` chose `method`; None if the caller named one.
    """

    estimate: Estimate
    method: str
    seconds: float
    gradient_estimate: GradientEstimate | None = field(repr=False)
    history: tuple[Checkpoint, ...] = field(repr=False)
    trained_value: float | None = field(repr=False)
    problem: Problem = field(repr=False)
    _surface: Surface | None = field(repr=False)
    choice: str | None = field(default=None, repr=False)

    def value(self, t: Any, x: Any) -> np.ndarray:
        """u(t, x), for one point or for points in rows, at one time or a time a point. It has no interval.

        `grid` and `hopf` give their own. Otherwise it is a network's, learned only where the paths from x0 go;
        after a method that has none, the first call trains one.
        """
        return self._evaluate("value", t, x)

    def z(self, t: Any, x: Any) -> np.ndarray:
        """σᵀ∇u(t, x), in the coordinates of the noise. See `value`."""
        return self._evaluate("z", t, x)

    def gradient(self, t: Any, x: Any) -> np.ndarray:
        """∇u(t, x): the hedge or the control. See `value`."""
        return self._evaluate("gradient", t, x)

    def _evaluate(self, quantity: Quantity, t: Any, x: Any) -> np.ndarray:
        times, states, shape = times_and_states(self.problem, t, x)
        result = self._read(quantity, times, states)
        return result.reshape(shape + result.shape[1:])

    def _read(self, quantity: Quantity, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        if self._surface is None:
            raise InputError("solution", f"has nothing to evaluate: {self.estimate.reason}")
        return self._surface(quantity, times, states)

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and strings, with no NaN."""
        gradient = self.gradient_estimate
        return self.estimate.to_dict() | {
            "method": self.method,
            "choice": self.choice,
            "seconds": self.seconds,
            "gradient": gradient and gradient.value.tolist(),
            "gradient_low": gradient and gradient.low.tolist(),
            "gradient_high": gradient and gradient.high.tolist(),
            "trained_value": self.trained_value,
            "history": [asdict(checkpoint) for checkpoint in self.history],
        }


def times_and_states(problem: Problem, t: Any, x: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """A user's times and points as times on the backward clock and states, one a row; and the shape they came in."""
    times, points, dim = numbers("t", t), np.atleast_1d(numbers("x", x)), problem.dim
    if points.shape[-1] != dim:
        raise InputError("x", f"must have {dim} coordinates on its last axis, got {describe(points.shape)}.")
    if ((times < 0) | (times > problem.horizon * (1 + 1e-6))).any():
        raise InputError("t", f"must lie between 0 and the horizon, {problem.horizon:g}.")
    try:
        shape = np.broadcast_shapes(times.shape, points.shape[:-1])
    except ValueError:
        raise InputError("t", f"must be one time, or one for each point, got {describe(times.shape)}.") from None
    times = np.clip(problem.clock(np.broadcast_to(times, shape).ravel()), 0, problem.horizon)
    return times, problem.state(np.broadcast_to(points, (*shape, dim)).reshape(-1, dim)), shape


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `solve`. `solution` holds what was known by then."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(str(solution.estimate))
        self.solution = solution
