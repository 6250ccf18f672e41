"""A first look at a domain's boundary: it checks a level set, and finds the scales of the faces and of the data."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.models.sets import LevelSet
from backtilt.pde.estimator.plain import KNOTS, PlainPaths, Walk
from backtilt.pde.programs import Program

_HALVINGS = 30


class Edges(NamedTuple):
    """`levels` are by point inside and face, `units` the volatility of each near its face, and `data` some boundary
    values, also from where paths do not go."""

    levels: np.ndarray
    units: np.ndarray
    data: np.ndarray
    #: How far inside a typical start is, in standard deviations over the paths' lifetime.
    clearance: float


def inspect(plain: PlainPaths, walk: Walk) -> Edges:
    problem, wall, paths = plain.problem, plain.problem.wall, np.arange(plain.size)
    assert wall is not None

    def look(t: Array, state: Array) -> tuple[Array, ...]:
        return wall.levels(state), wall.slopes(state, problem.process.volatility_at(t, state)), problem.b(t, state)

    knots = 1 + paths % (KNOTS - 1)
    times, inner, program = knots / (KNOTS - 1) * problem.horizon, walk.states[knots, paths], Program(jax.vmap(look))
    read = lambda states: [np.asarray(part) for part in program(times, states)]
    levels, slopes, _ = read(inner)
    # Rays from these points, away from their middle, are halved down to the boundary.
    rays, low, high = inner - inner.mean(axis=0), np.zeros(plain.size), np.full(plain.size, np.inf)
    depth = lambda lengths: read(inner + lengths[:, None] * rays)[0].max(axis=1)
    for length in (16.0, 4.0, 1.0, 0.25):
        high = np.where(depth(low + length) > 0, length, high)
    met, high = np.isfinite(high), np.where(np.isfinite(high), high, 0)
    for _ in range(_HALVINGS):
        outside = depth(middle := (low + high) / 2) > 0
        low, high = np.where(outside, low, middle), np.where(outside, middle, high)
    _, at_wall, data = read(inner + high[:, None] * rays)
    if isinstance(problem.domain, LevelSet) and met.any():
        powers = np.log2(depth(low - 2e-4) / depth(low - 1e-4))[met]
        if np.mean(np.abs(powers - 1) > 0.1) > 0.2:
            raise InputError(
                "inside",
                "must pass through 0 with a slope, so that its size tells how near the boundary is. Remove any power "
                "or root around it: write sum(x**2) - 1, not (sum(x**2) - 1)**3.",
            )
    units = np.nanmedian(at_wall[met] if met.any() else slopes, axis=0)
    seen = np.append(walk.data, data[met])
    clearance = np.median(np.min(-read(plain.start)[0] / units, axis=1)) / np.sqrt(problem.span)
    return Edges(levels, units, seen[np.isfinite(seen)], float(clearance))
