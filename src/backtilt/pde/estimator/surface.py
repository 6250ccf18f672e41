"""A trained network, as a function that takes any number of points."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.pde.estimator.paths import Simulator
from backtilt.pde.run import Program
from backtilt.pde.solution import Quantity


class NetworkSurface:
    def __init__(self, simulator: Simulator, weights: Any, *, invertible: bool) -> None:
        problem, field = simulator.problem, simulator.scheme.field

        def read(weights: Any, t: Array, state: Array) -> dict[str, Array]:
            local = field(weights, t, state)
            value = jnp.where(t < problem.horizon, local.value, problem.g(state))
            return {"value": value, "z": local.z, "gradient": problem.gradient_from_z(t, state, local.z)}

        self._read = Program(jax.vmap(read, (None, 0, 0)))
        self._simulator, self._weights, self._invertible = simulator, weights, invertible

    def __call__(self, quantity: Quantity, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        if quantity == "gradient" and not self._invertible:
            raise InputError("gradient", "is not learned where the volatility is singular. Use z, which is.")
        return self._simulator.in_batches(lambda *rows: self._read(self._weights, *rows)[quantity], times, states)
