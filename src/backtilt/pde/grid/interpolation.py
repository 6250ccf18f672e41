"""Values between nodes, by the polynomial through the nearest few along each axis."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_IN_TIME = 4
_BATCH, _NUMBERS = 8192, 2**19  # so that a batch's patches stay in the cache


def interpolate(nodes: Sequence[np.ndarray], values: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """For each point, a row of the value and its slopes in space, from `count` nodes along each axis of space.

    Time comes first in `nodes`, in the axes of `values` and in each point. Nodes rise.
    """
    axes = [_Windows(nodes[0], min(_IN_TIME, len(nodes[0]))), *(_Windows(each, count) for each in nodes[1:])]
    patches = sliding_window_view(values, tuple(axis.count for axis in axes))
    rows, wanted = np.empty(points.shape), [0, *2 ** np.arange(len(nodes) - 1)[::-1]]
    size = min(_BATCH, _NUMBERS // patches[(0,) * len(nodes)].size)
    for start in range(0, len(points), size):
        batch = points[start : start + size]
        firsts, weights = zip(*(axis.weights(at) for axis, at in zip(axes, batch.T, strict=True)), strict=True)
        found, kinds = patches[firsts], 1
        for each in (weights[0][:, :1], *weights[1:]):
            found = each[:, None] @ found.reshape(len(batch), kinds, each.shape[2], -1)
            kinds *= each.shape[1]
        rows[start : start + size] = found.reshape(len(batch), -1)[:, wanted]
    return rows


class _Windows:
    """Every run of `count` nodes on one axis."""

    def __init__(self, nodes: np.ndarray, count: int) -> None:
        self._nodes, self.count = nodes, count
        runs = sliding_window_view(nodes, count)
        self._lengths = np.ptp(runs, axis=1) if count > 1 else np.ones(len(runs))
        gaps = (runs[:, :, None] - runs[:, None]) / self._lengths[:, None, None]
        self._factors = 1 / np.prod(gaps + np.eye(count), axis=2)

    def weights(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each place: its window's first node, and the nodes' weights in the value and in the slope."""
        first = np.clip(np.searchsorted(self._nodes, at) - self.count // 2, 0, len(self._nodes) - self.count)
        lengths = self._lengths[first]
        offsets = (at - self._nodes[first + np.arange(self.count)[:, None]]) / lengths
        before, after = _running_products(offsets), _running_products(offsets[::-1])[:, ::-1]
        pair = before[0] * after[0], (before[0] * after[1] + before[1] * after[0]) / lengths
        return first, np.stack([each.T * self._factors[first] for each in pair], axis=1)


def _running_products(offsets: np.ndarray) -> np.ndarray:
    """For each offset, the product of those before it; and then that product's slope."""
    value, slope = products = np.empty((2, *offsets.shape))
    value[0], slope[0] = 1, 0
    for k, offset in enumerate(offsets[:-1]):
        value[k + 1], slope[k + 1] = value[k] * offset, slope[k] * offset + value[k]
    return products
