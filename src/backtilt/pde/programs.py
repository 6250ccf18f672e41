"""Compiled functions, and running them on any number of rows."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from backtilt import code_cache


class Program:
    """A compiled function that any thread may call. It computes in the precision of its arguments.

    JAX's settings belong to a thread, so they are applied on each call. 64-bit floats are always allowed, since
    JAX remembers what it made of a NumPy array, and fails if it meets that array again in the other mode.
    Products are exact to the precision unless `training`: recent GPUs otherwise keep ten bits.
    """

    def __init__(self, function: Callable[..., Any], *, training: bool = False) -> None:
        self._function = jax.jit(function)
        self._products = "default" if training else "highest"
        self._compiled, self._compiling = False, threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        with jax.enable_x64(True), jax.default_matmul_precision(self._products):
            if not self._compiled:
                with self._compiling:  # or two threads would both compile it
                    code_cache.attach()
                    result, self._compiled = self._function(*arguments), True
                    return result
            return self._function(*arguments)


def in_batches(function: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """A function of any number of rows, run on batches of one size so that one program serves every count."""
    count, results = len(arrays[0]), []
    for start in range(0, max(count, 1), size):
        rows = [array[start : start + size] for array in arrays]
        if missing := size - len(rows[0]):
            rows = [
                np.pad(part, [(0, missing)] + [(0, 0)] * (part.ndim - 1), "edge" if count else "constant")
                for part in rows
            ]
        results.append(function(*rows))
    join = lambda *parts: (np.concatenate(parts) if len(parts) > 1 else np.asarray(parts[0]))[:count]
    return jax.tree.map(join, *results)
