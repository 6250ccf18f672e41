"""Grids in time."""

from typing import Any

import numpy as np

from backtilt.pde.estimator.lifetime import Lifetime


def skew(decay: Any) -> Any:
    """The logarithm of the ratio of a grid's last cell to its first, for a total decay of e^−decay."""
    return np.log(np.maximum(decay / 2, 1))


def grid(
    start: Any, end: float, cells: int, *, graded: bool = True, decay: float = 0.0, lifetime: Lifetime | None = None
) -> np.ndarray:
    """The fields of a `Node` in each row: `start`, then the middle of each cell. A vector of starts adds a last axis.

    Graded cells are finer at both ends, where the data and the starting point make things sharp. Under a strong
    `decay` only the first stretch counts, so cells grow geometrically; with a `lifetime` they follow the paths' weight.
    """
    duration = end - np.asarray(start, float)
    even = np.multiply.outer(np.arange(2 * cells + 1) / (2 * cells), np.ones_like(duration))
    share = 0.25 * even + 0.75 * even**2 * (3 - 2 * even) if graded else even
    if np.any(rate := skew(decay * duration)):
        share = np.expm1((rate + 1e-12) * share) / np.expm1(rate + 1e-12)
    times = start + (lifetime.spread(share, duration) if lifetime else duration * share)
    edges, t = times[::2], np.concatenate([times[:1], times[1::2]])
    starts = np.concatenate([times[:1], edges[:-1]])
    return np.stack([t, starts, np.diff(edges, axis=0, prepend=times[:1]), np.diff(t, axis=0, append=end)], 1)
