"""Arithmetic that needs more than one library call. `xp` is the array library: NumPy, or jax.numpy in a trace.

A solver must take a comparison in a function's trace for a possible jump, so continuous functions are written
here without any.
"""

import sys
from typing import Any

import numpy as np


def _jax(xp: Any) -> Any:
    """JAX if it is tracing, and otherwise None: NumPy's callers never pay for importing it."""
    return sys.modules["jax"] if xp is sys.modules.get("jax.numpy") else None


def norm(xp: Any, value: Any) -> Any:
    return xp.sqrt(xp.sum(value**2))


def sigmoid(xp: Any, value: Any) -> Any:
    return jax.nn.sigmoid(value) if (jax := _jax(xp)) else 1 / (1 + np.exp(-value))


def logsumexp(xp: Any, value: Any) -> Any:
    top = xp.max(jax.lax.stop_gradient(value) if (jax := _jax(xp)) else value)
    return top + xp.log(xp.sum(xp.exp(value - top)))


def clip(xp: Any, value: Any, low: Any, high: Any) -> Any:
    return xp.minimum(xp.maximum(value, low), high)


def interp(xp: Any, value: Any, knots: np.ndarray, heights: Any) -> Any:
    """A sum of ramps, one between each pair of knots."""
    left, right = knots[:-1], knots[1:]
    slopes = (heights[1:] - heights[:-1]) / (right - left)
    column = xp.expand_dims(xp.asarray(value, knots.dtype), -1)
    return heights[0] + xp.sum(slopes * (clip(xp, column, left, right) - left), axis=-1)
