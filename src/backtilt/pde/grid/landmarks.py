"""Where the equation changes its nature: walls that the process cannot cross, and moments at which it jumps."""

from dataclasses import replace

import numpy as np

from backtilt.pde.grid.equation import Equation
from backtilt.pde.grid.lattice import Span
from backtilt.pde.grid.reach import Reach

_MAX_BREAKS = 400


def with_walls(equation: Equation, reach: Reach, box: tuple[Span, ...], level: float) -> tuple[Span, ...]:
    """The box, with an end moved to any nearby plane where the noise across it vanishes and no drift leads out."""
    spans = list(box)
    for axis, side in np.ndindex(len(box), 2):
        span = spans[axis]
        if span.still or span.edges[side] == "wall" or equation.problem.process.order == 2:
            continue
        wall = _wall(equation, reach, axis, span.widened().ends[side], level)
        if wall is not None:
            spans[axis] = replace(
                span,
                ends=(span.ends[0], wall) if side else (wall, span.ends[1]),
                edges=(span.edges[0], "wall") if side else ("wall", span.edges[1]),
                width=float(np.clip(abs(wall), span.width / 3, span.width)),
            )
    return tuple(spans)


def _wall(equation: Equation, reach: Reach, axis: int, end: float, level: float) -> float | None:
    dim, count = equation.problem.dim, len(reach.times)

    def across(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On each plane, the largest variance across it and the fastest drift out through it."""
        places = np.tile(reach.places, (len(heights), 1))
        places[:, axis] = np.repeat(heights, count)
        rows = equation.coefficients(np.tile(reach.times, len(heights)), places, level, 0 * places)
        largest = lambda column: column.reshape(-1, count).max(axis=1)
        return largest(rows[:, 2 + dim + axis * (dim + 1)]), largest(np.sign(end) * np.nan_to_num(rows[:, 2 + axis]))

    usual = np.nanmax(across(reach.places[:, axis])[0])
    near, far = 0.0, end
    for _ in range(16):
        heights = np.linspace(near, far, 65)
        least = int(np.argmin(np.nan_to_num(across(heights)[0])))
        near, far = heights[max(least - 1, 0)], heights[min(least + 1, 64)]
    variance, outward = across(np.array([near]))
    sealed = variance[0] < 1e-10 * usual and outward[0] * equation.problem.horizon <= 1e-9 * abs(end)
    return near if sealed else None


def breaks(equation: Equation, reach: Reach, level: float) -> np.ndarray:
    """Times that fence in each jump, kink or pulse of the coefficients in t, so that no step can pass over one."""
    places, horizon = reach.places[::8], equation.problem.horizon
    found, pending, scale = [0.0], [(0.0, horizon, 4097)], None
    while pending and len(found) < _MAX_BREAKS:
        start, end, count = pending.pop(0)
        times = np.linspace(start, end, count)
        y = np.tile(places, (count, 1))
        rows = equation.coefficients(np.repeat(times, len(places)), y, level, 0 * y).reshape(count, -1)
        rows = np.nan_to_num(rows, posinf=0, neginf=0)
        scale = np.abs(rows).max(axis=0) if scale is None else scale
        bends = np.abs(np.diff(rows, 4, axis=0))
        rough = (bends > 1e-9 * scale + 100 * np.median(bends, axis=0)).any(axis=1)
        for first, last in np.flatnonzero(np.diff(rough, prepend=False, append=False)).reshape(-1, 2):
            found += [times[first], times[last + 3]]
            if 1e-9 * horizon < times[last + 3] - times[first] < (end - start) / 2:
                pending.append((times[first], times[last + 3], 513))
    return np.unique(found)
