"""The first-order problem: mathematics only, no numerics."""

from typing import Any

import numpy as np

from backtilt.models.arguments import number
from backtilt.models.diffusions import starting_point
from backtilt.models.functions import Function

NO_NOISE = "is a first-order equation, with no noise, so it has no random model to bound."


class HamiltonJacobi:
    """φ_t + H(∇φ) = 0 with φ(0, x) = J(x), in the viscosity sense. The answer is φ(horizon, x0).

    Args:
        x0: the point, whose length is the dimension.
        horizon: the time.
        hamiltonian: H, a function of one vector p, in `jax.numpy`.
        initial: J, a function of one point x.
    """

    forward = True
    #: What a problem file said, as plain data; None for a problem that is given by Python functions.
    source: dict[str, Any] | None = None

    def __init__(self, x0: Any, horizon: float, *, hamiltonian: Any, initial: Any) -> None:
        self.x0, self.horizon = starting_point(x0), number("horizon", horizon)
        self.dim = self.x0.size
        self.hamiltonian = Function("hamiltonian", hamiltonian, {"p": (self.dim,)})
        self.data = Function("initial", initial, {"x": (self.dim,)})
        for function in (self.hamiltonian, self.data):
            function.require_scalar()

    def state(self, x: np.ndarray) -> np.ndarray:
        return x
