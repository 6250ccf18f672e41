"""The first-order problem: mathematics only, no numerics."""

from typing import Any

import numpy as np

from backtilt.models.arguments import number
from backtilt.models.diffusions import starting_point
from backtilt.models.functions import Function


class HamiltonJacobi:
    """φ_t + H(∇φ) = 0 with φ(0, x) = J(x), in the viscosity sense. The answer is φ(horizon, x0)."""

    forward = True

    def __init__(self, x0: Any, horizon: float, *, hamiltonian: Any, initial: Any) -> None:
        self.x0, self.horizon = starting_point(x0), number("horizon", horizon)
        self.dim = self.x0.size
        self.hamiltonian = Function("hamiltonian", hamiltonian, {"p": (self.dim,)})
        self.data = Function("initial", initial, {"x": (self.dim,)})
        for function in (self.hamiltonian, self.data):
            function.require_scalar()

    def clock(self, t: Any) -> Any:
        return t

    def state(self, x: np.ndarray) -> np.ndarray:
        return x
