"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas and others, 2024)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.pde.deep.network import Parameters

_MOMENTUM, _MEMORY = 0.9, 0.98
_SIDES = range(4, 140)  # shorter sides gain nothing from a rotation, and longer ones cost too much


class Moments(NamedTuple):
    """For one matrix: running means of the gradient, of its rotated square, and of its Gram matrix on each side."""

    mean: Any
    square: Any
    grams: tuple


Bases = dict[str, tuple]


def start(parameters: Parameters) -> tuple[dict[str, Moments], Bases]:
    moments, bases = {}, {}
    for name, matrix in parameters.items():
        bases[name] = tuple(np.eye(side, dtype=matrix.dtype) if side in _SIDES else None for side in matrix.shape)
        grams = tuple(None if basis is None else 0 * basis for basis in bases[name])
        moments[name] = Moments(np.zeros_like(matrix), np.zeros_like(matrix), grams)
    return moments, bases


def refresh(moments: dict[str, Moments]) -> Bases:
    """New eigenbases. They change slowly, so this runs now and then, outside the compiled step."""
    basis = lambda gram: None if gram is None else np.linalg.eigh(np.nan_to_num(np.asarray(gram)))[1]
    return {name: tuple(map(basis, entry.grams)) for name, entry in moments.items()}


def update(gradient: Array, moments: Moments, bases: tuple, count: Array) -> tuple[Array, Moments]:
    """The direction of step number `count`, from 1, for one matrix."""
    left, right = bases

    def rotate(matrix: Array, *, back: bool = False) -> Array:
        matrix = matrix if left is None else (left if back else left.T) @ matrix
        return matrix if right is None else matrix @ (right.T if back else right)

    blend = lambda old, new, keep=_MEMORY: keep * old + (1 - keep) * new
    mean, square = blend(moments.mean, gradient, _MOMENTUM), blend(moments.square, rotate(gradient) ** 2)
    grams = (
        None if left is None else blend(moments.grams[0], gradient @ gradient.T),
        None if right is None else blend(moments.grams[1], gradient.T @ gradient),
    )
    size = jnp.sqrt(square / (1 - _MEMORY**count)) + 1e-9
    return rotate(jnp.clip(rotate(mean) / size, -3, 3), back=True), Moments(mean, square, grams)
