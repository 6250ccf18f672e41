"""A trained network, as a function that takes any number of points."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.pde.deep.paths import Simulator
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
        self._weights, self._size, self._dtype, self._invertible = (
            weights,
            simulator.size,
            simulator.dtype,
            invertible,
        )

    def __call__(self, quantity: Quantity, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        if quantity == "gradient" and not self._invertible:
            raise InputError("gradient", "is not learned where the volatility is singular. Use z, which is.")
        rows = np.arange(self._size)  # whole batches, so that one program serves every count
        padded = lambda array: np.concatenate(
            [array, np.zeros_like(array, shape=(1, *array.shape[1:]))], dtype=self._dtype
        )
        times, states = padded(times), padded(states)
        chunks = [
            self._read(self._weights, *(array.take(start + rows, 0, mode="clip") for array in (times, states)))[
                quantity
            ]
            for start in range(0, len(times), self._size)
        ]
        return np.concatenate(chunks, dtype=np.float64)[: len(times) - 1]
