"""The two forms in which a solution is known. Each holds at every (t, x), so a residual can check it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import numpy as np

import backtilt as bt
from benchmarks.calibration.truths.line import Line

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Truth:
    """u and ∇u at the start. Each uncertainty is absolute; the gradient's is for its worst coordinate."""

    value: float
    gradient: np.ndarray
    uncertainty: float
    gradient_uncertainty: float


@dataclass(frozen=True)
class Formula:
    """u(t, x) on the user's clock. Where it is numerical, its distance from `coarser` is its uncertainty."""

    u: Callable
    coarser: Callable | None = None

    @classmethod
    def numerical(cls, u: Callable, nodes: int) -> Self:
        """From u(t, x, nodes), which converges as the nodes grow in number."""
        return cls(partial(u, nodes=nodes), partial(u, nodes=nodes // 2))

    def truth(self, problem: bt.PDE) -> Truth:
        def at_start(u):
            value, gradient = jax.jit(jax.value_and_grad(u, 1))(problem.clock(0.0), problem.process.x0)
            return np.append(value, gradient)

        fine = at_start(self.u)
        doubt = _ROUNDING * np.abs(fine) + (np.abs(fine - at_start(self.coarser)) if self.coarser else 0)
        return Truth(float(fine[0]), fine[1:], float(doubt[0]), float(doubt[1:].max()))


@dataclass(frozen=True)
class Reduction:
    """u(t, x) = v(t, project(x)), where v solves `line`."""

    project: Callable
    line: Line

    def truth(self, problem: bt.PDE) -> Truth:
        start, direction = map(np.asarray, jax.jit(jax.value_and_grad(self.project))(problem.process.x0))
        (value, slope), (doubt, slope_doubt) = self.line.solve(problem.horizon, float(start))
        return Truth(float(value), slope * direction, float(doubt), float(slope_doubt * abs(direction).max()))


Answer = Formula | Reduction
