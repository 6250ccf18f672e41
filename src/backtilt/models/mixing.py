"""Constant matrices that mix independent noises into correlated ones. All act on a last axis."""

from abc import ABC, abstractmethod
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.models.functions import like

#: Up to this dimension a product with the whole factor is faster than running sums.
DENSE_DIM = 64
_BLOCK = 32
_SINGULAR = 1e-12  # the least eigenvalue of a correlation that counts, beside the greatest


class Mixing(ABC):
    """A d × m matrix L whose rows have unit length, or are zero."""

    shape: tuple[int, ...]

    @abstractmethod
    def apply(self, noise: Array) -> Array:
        """L w."""

    @abstractmethod
    def to_z(self, gradient: Array) -> Array:
        """Lᵀ p."""

    @abstractmethod
    def from_z(self, z: Array) -> Array:
        """The shortest p for which Lᵀ p is nearest to z."""


class Dense(Mixing):
    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self.shape = matrix, matrix.shape

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.pinv(self._matrix, rtol=_SINGULAR**0.5)

    def apply(self, noise: Array) -> Array:
        return noise @ like(self._matrix, noise).T

    def to_z(self, gradient: Array) -> Array:
        return gradient @ like(self._matrix, gradient)

    def from_z(self, z: Array) -> Array:
        return z @ like(self._inverse, z)


class OneFactor(Mixing):
    """The lower Cholesky factor of one correlation ρ for all pairs, in time and memory linear in d.

    Given the j coordinates before it, coordinate j has the mean βⱼ times their sum, with βⱼ = ρ / (1 + (j − 1)ρ), and
    the variance aⱼ² = (1 − ρ)(1 + βⱼ). Column j is aⱼ on the diagonal, and (1 − ρ)βⱼ / aⱼ all the way below.
    """

    def __init__(self, correlation: float, dim: int) -> None:
        self.shape = dim, dim
        apart, together = 1 - correlation, 1 + (dim - 1) * correlation  # the two eigenvalues
        self._all_equal, self._sum_to_zero = apart < _SINGULAR * together, together < _SINGULAR * apart
        rho = 1.0 if self._all_equal else -1 / (dim - 1) if self._sum_to_zero else correlation
        self._slopes = np.append(0, rho / (1 + np.arange(dim - 1) * rho))
        covariances = np.append(rho, (1 - rho) * self._slopes[1:])
        self._diagonal = np.sqrt(np.maximum(1 - rho + covariances, 0))
        self._diagonal[-1] *= not self._sum_to_zero
        self._reciprocal = np.divide(1, self._diagonal, out=np.zeros(dim), where=self._diagonal > 0)
        self._below = covariances * self._reciprocal

    def dense(self) -> Dense:
        return Dense(np.diag(self._diagonal) + np.tri(self.shape[0], k=-1) * self._below)

    def apply(self, noise: Array) -> Array:
        return like(self._diagonal, noise) * noise + _sums(like(self._below, noise) * noise, after=False)

    def to_z(self, gradient: Array) -> Array:
        return like(self._diagonal, gradient) * gradient + like(self._below, gradient) * _sums(gradient, after=True)

    def from_z(self, z: Array) -> Array:
        scaled = like(self._reciprocal, z) * z
        if self._all_equal:
            return jnp.broadcast_to(scaled.mean(axis=-1, keepdims=True), z.shape)
        gradient = scaled - _sums(like(self._slopes, z) * scaled, after=True)
        return gradient - gradient.mean(axis=-1, keepdims=True) if self._sum_to_zero else gradient


class Padded(Mixing):
    """With a last row of zeros."""

    def __init__(self, inner: Mixing) -> None:
        self._inner, self.shape = inner, (inner.shape[0] + 1, inner.shape[1])

    def apply(self, noise: Array) -> Array:
        return _pad(self._inner.apply(noise), 1)

    def to_z(self, gradient: Array) -> Array:
        return self._inner.to_z(gradient[..., :-1])

    def from_z(self, z: Array) -> Array:
        return _pad(self._inner.from_z(z), 1)


def one_factor(correlation: float, dim: int) -> Mixing:
    factor = OneFactor(correlation, dim)
    return factor.dense() if dim <= DENSE_DIM else factor


def _pad(array: Array, zeros: int) -> Array:
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, zeros)])


def _sums(terms: Array, *, after: bool) -> Array:
    """For each entry, the sum of those before it, or after it. Small products in blocks beat XLA's own `cumsum`."""
    *rows, size = terms.shape
    order = np.tri(min(size, _BLOCK), k=-1, dtype=terms.dtype)
    if size <= _BLOCK:
        return terms @ (order if after else order.T)
    blocks = _pad(terms, -size % _BLOCK).reshape(*rows, -1, _BLOCK)
    sums = _sums(blocks, after=after) + _sums(blocks.sum(axis=-1), after=after)[..., None]
    return jax.lax.slice_in_dim(sums.reshape(*rows, -1), 0, size, axis=-1)
