"""Coefficients without symmetry, and the projections along which problems reduce to one dimension."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np


def scattered(seed: int, shape: int | tuple[int, ...], low: float = -1.0, high: float = 1.0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape)


def mixing(seed: int, rows: int, columns: int) -> np.ndarray:
    """A dense matrix whose rows have unit length."""
    matrix = np.random.default_rng(seed).normal(size=(rows, columns))
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def banded(dim: int, neighbours: float) -> np.ndarray:
    """A correlation that fades with the distance between indices."""
    return neighbours ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))


def uniform(dim: int, pairs: float) -> np.ndarray:
    """The same correlation for all pairs."""
    return pairs + (1 - pairs) * np.eye(dim)


def covariance(volatility: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    return np.outer(volatility, volatility) * correlation


def ridge(seed: int, x0: np.ndarray, cov: np.ndarray, start: float) -> tuple[Callable, np.ndarray]:
    """y = start + a·(x − x0), and a, scaled so that y has unit volatility and hence |z| = |v_y|."""
    direction = scattered(seed, len(x0), -0.5, 1.0)
    direction /= np.sqrt(direction @ cov @ direction)
    return lambda x: start + (x - x0) @ direction, direction


def mean_square(x):
    """y = |x|² / d. Under dX = σ dW it has drift σ² and variance 4σ²y / d, and |z|² = 4σ²y v_y² / d."""
    return jnp.mean(x**2)


def log_index(weights: np.ndarray, drift, cov: np.ndarray) -> tuple[Callable, float, float]:
    """y = Σ wᵢ log xᵢ, with its drift and its variance under a geometric process."""
    return lambda x: jnp.log(x) @ weights, weights @ (drift - np.diag(cov) / 2), weights @ cov @ weights
