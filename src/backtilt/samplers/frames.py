"""Linear changes of coordinates x = F y, in which a target is nearer to round. F is a matrix, or its diagonal."""

import math
from typing import Any

import numpy as np

#: Up to the first dimension F is always held as a matrix, so that nothing is compiled twice. Past the second a
#: matrix costs more to learn and to apply than it is likely to save.
_ALWAYS_MATRIX, LARGEST_MATRIX = 16, 256


def push(frame: Any, velocities: Any) -> Any:
    """Velocities in y, one a row, as velocities in x."""
    return velocities * frame if frame.ndim == 1 else velocities @ frame.T


def pull(frame: Any, gradients: Any) -> Any:
    """Gradients in x, one a row, as gradients in y."""
    return gradients * frame if frame.ndim == 1 else gradients @ frame


def diagonal(scales: np.ndarray) -> np.ndarray:
    return np.diag(scales) if len(scales) <= _ALWAYS_MATRIX else scales


def fitted(points: np.ndarray, noise: float) -> np.ndarray:
    """The frame that whitens these points. Correlations count only if they stand well out of the relative noise."""
    centred = points - points.mean(axis=0)
    scales = np.maximum(centred.std(axis=0), 1e-150)
    if len(scales) > LARGEST_MATRIX or noise >= 1:
        return diagonal(scales)
    standard = centred / scales
    values, vectors = np.linalg.eigh(standard.T @ standard / len(points))
    worthwhile = 1.5 if len(scales) <= _ALWAYS_MATRIX else 4.0
    if values[-1] <= values[0] * worthwhile * ((1 + noise) / (1 - noise)) ** 2:
        return diagonal(scales)
    return scales[:, None] * (vectors * np.sqrt(np.maximum(values, 1e-14))) @ vectors.T


def change(old: np.ndarray, new: np.ndarray) -> float:
    """The largest logarithm of a factor by which a direction is stretched or shrunk."""
    if old.ndim == new.ndim == 1:
        return float(np.abs(np.log(new / old)).max())
    old, new = (np.diag(frame) if frame.ndim == 1 else frame for frame in (old, new))
    return float(np.abs(np.log(np.linalg.svd(np.linalg.solve(old, new), compute_uv=False))).max())


def whitened(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points / frame if frame.ndim == 1 else points @ np.linalg.inv(frame).T


def widest(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For draws in (chain, draw, coordinate) order, the direction of most spread, and some chains' variances along it.

    The direction comes from the other chains, or in high dimension noise alone would make it look wide.
    """
    centred = draws - draws.mean(axis=(0, 1))
    rows = centred[::2].reshape(-1, draws.shape[-1])
    rows = rows / max(np.abs(rows).max(), 1e-300)
    direction = np.sqrt(np.mean(rows**2, axis=0)) + rows[0] + 1e-100
    for _ in range(12):
        direction = rows.T @ (rows @ direction) + 1e-100
        direction /= np.linalg.norm(direction)
    return direction, np.mean((centred[1::2] @ direction) ** 2, axis=1)


def shortest_scale(frame: np.ndarray) -> float:
    return float((frame if frame.ndim == 1 else np.linalg.svd(frame, compute_uv=False)).min())


def longest_scale(frame: np.ndarray, draws: np.ndarray) -> float:
    """The largest standard deviation of the draws in any direction of y."""
    draws = whitened(frame, draws)
    return math.sqrt(max(widest(draws)[1].mean(), draws.var(axis=(0, 1)).max(), 1e-300))
