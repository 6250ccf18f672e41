"""Arithmetic that needs more than one library call. `xp` is NumPy for constants, and jax.numpy otherwise.

A solver must take a comparison in a function's trace for a possible jump, so continuous functions are written
here without any.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@jax.custom_jvp
def _root(value: Any) -> Any:
    return jnp.sqrt(value)


@_root.defjvp
def _root_slope(values: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    # Paths often start at exactly 0, or are held there, where an infinite slope would turn into NaN.
    root = _root(values[0])
    flat = root == 0
    return root, tangents[0] * jnp.where(flat, 0, 0.5 / jnp.where(flat, 1, root))


def sqrt(xp: Any, value: Any) -> Any:
    return np.sqrt(value) if xp is np else _root(value)


def norm(xp: Any, value: Any) -> Any:
    return sqrt(xp, xp.sum(value**2))


def sigmoid(xp: Any, value: Any) -> Any:
    return 1 / (1 + np.exp(-value)) if xp is np else jax.nn.sigmoid(value)


def logsumexp(xp: Any, value: Any) -> Any:
    top = xp.max(value if xp is np else jax.lax.stop_gradient(value))
    return top + xp.log(xp.sum(xp.exp(value - top)))


def clip(xp: Any, value: Any, low: Any, high: Any) -> Any:
    return xp.minimum(xp.maximum(value, low), high)


def interp(xp: Any, value: Any, knots: np.ndarray, heights: Any) -> Any:
    """A sum of ramps, one between each pair of knots."""
    left, right = knots[:-1], knots[1:]
    slopes = (heights[1:] - heights[:-1]) / (right - left)
    column = xp.expand_dims(xp.asarray(value, knots.dtype), -1)
    return heights[0] + xp.sum(slopes * (clip(xp, column, left, right) - left), axis=-1)
