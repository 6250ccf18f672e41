"""What nodes miss of a function that has kinks, jumps or spikes.

Let r be the function less its interpolant. Adding to each node the integral of r against that node's own interpolation
weight gives nodal values that act on smooth functions as the function itself does, to the scheme's full order, wherever
a kink may fall. The integrals are sampled, and only in cells where r shows that the function is not smooth.
"""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from backtilt.pde.grid.lattice import ARM, ORDER, Lattice, lagrange, product
from backtilt.pde.run import Run

#: Takes points in rows to rows of values.
Field = Callable[[np.ndarray], np.ndarray]
_OFFSETS = np.arange(1 - ARM, ARM + 1)
_BATCH = 2**15
#: Steps of the Kronecker sequences that fill a cell beside an evenly spaced first coordinate.
_IRRATIONALS = {1: [], 2: [0.6180339887498949], 3: [0.7548776662466927, 0.5698402909980532]}


def corrections(field: Field, lattice: Lattice, samples: int, run: Run, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Two independent estimates of what to add to the field's values, by estimate, node and component; and the height
    of the tallest spike that no node sees.

    About `samples` points are spent on the rough cells, and a quarter as many on finding them.
    """
    pads = [[ORDER * (edge == "wall") for edge in axis.span.edges] for axis in lattice.axes]
    field = reduce(lambda inner, wall: _extended(inner, *wall), _walls(lattice), field)

    def at(indices: list[np.ndarray]) -> list[np.ndarray]:
        return [axis.at(index - pad[0]) for axis, index, pad in zip(lattice.axes, indices, pads, strict=True)]

    def on_product(indices: list[np.ndarray]) -> np.ndarray:
        run.check()
        return field(product(at(indices))).reshape(*map(len, indices), -1)

    nodal = on_product([np.arange(size + sum(pad)) for size, pad in zip(lattice.shape, pads, strict=True)])
    moving = np.array([not axis.span.still for axis in lattice.axes])
    cells = np.argwhere(_rough(nodal, on_product, moving, samples // 4, rng))
    found, spike = np.zeros((2, *nodal.shape)), 0.0
    count = int(np.clip(samples // (2 * len(cells) + 1), 8, 4 * _BATCH))
    batches = np.array_split(
        rng.permutation(cells), min(len(cells), math.ceil(len(cells) * max(count, 64) / _BATCH)) or 1
    )
    patch = product([np.arange(ORDER)] * lattice.dim)
    for estimate, batch in ((estimate, batch) for estimate in found for batch in batches if len(batch)):
        run.check()
        inside = (np.outer(np.arange(count), [1 / count, *_IRRATIONALS[lattice.dim]]) + rng.random(lattice.dim)) % 1
        inside *= moving
        weights = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(count, -1), lagrange(_OFFSETS, inside.T))
        points = np.stack(
            at([cell[:, None] + ARM - 1 + part for cell, part in zip(batch.T, inside.T, strict=True)]), -1
        )
        around = tuple(np.moveaxis(batch[:, None] + patch, 2, 0))
        values = field(points.reshape(-1, lattice.dim)).reshape(len(batch), count, -1)
        for k in range(nodal.shape[-1]):
            seen = nodal[..., k][around]
            residuals = np.nan_to_num(values[..., k] - seen @ weights.T, posinf=0, neginf=0)
            heights = np.abs(residuals).max(axis=1)
            spike = heights.max(where=heights > 2 * np.ptp(seen, axis=1), initial=spike)
            np.add.at(estimate[..., k], around, residuals @ weights / count)
    return found[:, *(slice(pad[0], pad[0] + size) for pad, size in zip(pads, lattice.shape, strict=True))], spike


def _rough(
    nodal: np.ndarray,
    on_product: Callable[[list[np.ndarray]], np.ndarray],
    moving: np.ndarray,
    samples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each cell with a full window of nodes around it, whether r is large beside the second differences there."""
    dim, cells = len(moving), [size - ORDER + 1 for size in nodal.shape[:-1]]
    split = max(round((samples / math.prod(cells)) ** (1 / dim)), 1)
    parts = [(np.arange(split) + rng.uniform(0.25, 0.75)) / split * moves for moves in moving]
    smooth, bends = nodal, 1e-9 * np.abs(nodal)
    for k, part in enumerate(parts):
        fine = np.moveaxis(sliding_window_view(smooth, ORDER, axis=k) @ lagrange(_OFFSETS, part).T, -1, k + 1)
        smooth = fine.reshape(*fine.shape[:k], -1, *fine.shape[k + 2 :])
        bends = bends + np.pad(np.abs(np.diff(nodal, 2, axis=k)), [(int(k == j),) * 2 for j in range(dim + 1)])
    indices = [(np.arange(size)[:, None] + ARM - 1 + part).ravel() for size, part in zip(cells, parts, strict=True)]
    residuals = np.abs(on_product(indices) - smooth)
    for k in range(dim):
        residuals = residuals.reshape(*residuals.shape[:k], -1, split, *residuals.shape[k + 1 :]).max(axis=k + 1)
        bends = reduce(np.maximum, np.moveaxis(sliding_window_view(bends, ORDER, axis=k), -1, 0))
    return (residuals > 3e-4 * bends).any(axis=-1)


def _walls(lattice: Lattice) -> list[tuple[int, float, int]]:
    sides = [(k, axis.span, side) for k, axis in enumerate(lattice.axes) for side in (0, 1)]
    return [(k, span.ends[side], 2 * side - 1) for k, span, side in sides if span.edges[side] == "wall"]


def _extended(field: Field, axis: int, wall: float, outward: int) -> Field:
    """The field, continued past a wall by odd reflection, which keeps its value and slope there."""

    def extended(points: np.ndarray) -> np.ndarray:
        beyond, mirrored = outward * (points[:, axis] - wall) > 0, points.copy()
        mirrored[beyond, axis] = 2 * wall - points[beyond, axis]
        values = field(mirrored)
        if beyond.any():
            values[beyond] = 2 * field((points[beyond] + mirrored[beyond]) / 2) - values[beyond]
        return values

    return extended
