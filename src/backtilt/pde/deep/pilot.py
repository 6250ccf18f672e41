"""A first look along plain paths, in double precision: it checks the problem and finds its scales."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.pde.deep.paths import Look, batch_size, looker
from backtilt.pde.problem import PDE
from backtilt.pde.run import Program, Run, Unsolvable
from backtilt.pde.structure import Structure

KNOTS = 13
_MAX_SUBSTEPS = 256


@dataclass(frozen=True)
class Pilot:
    """Plain paths at `KNOTS` even times, and along each the solution `values` of y′ = −f(t, X, y, 0).

    Attributes:
        states: by time, path and coordinate.
        values: by time and path.
        end: the functions at the horizon.
        slopes: rough samples of the gradient of u in the state, one a row.
        substeps: the steps between two knots that the forward process needs to be stable.
        single_error: how far single precision moves g and the integral of f, on average.
        reach: if g is flat on all these paths, how much it changes farther out; otherwise None.
        invertible: whether z determines the gradient at most points.
        flat_source: whether the driver has x in it, and yet all these paths, which differ, give one value.
        strength: how far the driver's curvature in z moves u, in units of u's own spread.
    """

    states: np.ndarray
    values: np.ndarray
    end: Look
    slopes: np.ndarray
    substeps: int
    single_error: float
    reach: float | None
    invertible: bool
    flat_source: bool
    strength: float

    @property
    def spread(self) -> float:
        return float(self.values[0].std())

    @cached_property
    def scale(self) -> np.ndarray:
        """How far each coordinate of the state spreads; for one without noise, its size."""
        deviation, size = self.states.std(axis=1).max(axis=0), np.abs(self.states[:, 0]).max(axis=0)
        return np.where(deviation > 1e-12 * size, deviation, np.where(size > 0, size, 1))

    @property
    def dtype(self) -> type:
        """Single precision, unless its rounding would drown what there is to learn, or its range is too small."""
        size = np.abs(self.values).max()
        noise = self.single_error + np.finfo(np.float32).eps * (self.sensitivity + size)
        coarse = (np.abs(self.states[:, 0]).max(axis=0) > 1e3 * self.scale).any()
        extreme = any(0 < x < 1e-12 or x > 1e12 for x in (size, self.scale.min(), self.scale.max()))
        return np.float64 if coarse or extreme or noise > 1e-3 * (self.spread or size) else np.float32

    @cached_property
    def sensitivity(self) -> float:
        """The change in u, were every coordinate of the state to change by its own size."""
        return float(np.abs(self.slopes).mean(axis=0) @ np.abs(self.states[-1]).mean(axis=0))


def fly(problem: PDE, structure: Structure, run: Run) -> Pilot:
    process, rng = problem.process, run.generator()
    size = batch_size(problem) // (1 if process.dim <= 2048 else 2)
    if structure.data.jumps or structure.jumps_inside:  # a jump has no slope: only numbers show where it lies
        size = max(size, min(8 * size, 400_000 // process.dim))
    programs = {dtype: looker(problem, structure) for dtype in (np.float64, np.float32)}
    no_u, no_z = np.zeros(size), np.zeros((size, process.noises))

    def look(t: float, state: np.ndarray, u: np.ndarray, dtype: type = np.float64, z: Any = no_z) -> Look:
        run.check()
        found = programs[dtype](dtype(t), *(part.astype(dtype) for part in (state, u, z)))
        return Look(*(np.asarray(part, np.float64) for part in found))

    for dtype in programs:  # compile beside the forward step
        run.submit(look, 0.0, np.zeros((size, process.dim)), no_u, dtype)
    states, substeps = _stable_paths(problem, run, size, rng)
    end = look(problem.horizon, states[-1], no_u)
    _require_finite(problem.data.key, end.g, "at the horizon")
    invertible = _check_gradient(problem, states, end.g, rng)
    values, slopes, explodes = _react(problem, look, states, end)
    if explodes and "z" not in structure.driver.uses:
        raise Unsolvable(
            "the solution appears to blow up before the horizon: the driver alone takes u to infinity. "
            "Check the driver's sign, or shorten the horizon."
        )
    middle = problem.horizon / 2, states[KNOTS // 2], values[KNOTS // 2]
    single_error = np.abs(look(problem.horizon, states[-1], no_u, np.float32).g - end.g).mean()
    single_error += problem.horizon * np.nanmean(np.append(np.abs(look(*middle, np.float32).f - look(*middle).f), 0))
    spread = values[0].std()
    z = rng.standard_normal(no_z.shape) * spread / np.sqrt(problem.horizon * process.noises)
    bend = look(*middle, z=z).f + look(*middle, z=-z).f - 2 * look(*middle).f
    strength = float(np.nan_to_num(problem.horizon * np.median(np.abs(bend)) / spread, posinf=0))
    reach, random = None, np.ptp(states[-1], axis=0).any()
    flat_source = bool("x" in structure.driver.uses and random and np.ptp(values[0]) == 0 and not slopes.any())
    if structure.data.uses and np.ptp(end.g) == 0 and not end.g_slope.any() and random:
        centre = states[-1].mean(axis=0)
        farther = (look(problem.horizon, centre + by * (states[-1] - centre), no_u).g for by in (1.5, 2, 3, 5, 9))
        reach = next(filter(None, (float(np.nan_to_num(np.abs(g - end.g)).max()) for g in farther)), 0.0)
    return Pilot(states, values, end, slopes, substeps, float(np.nan_to_num(single_error, nan=1e300)), reach, invertible, flat_source, strength)


def _require_finite(key: str, values: np.ndarray, where: str) -> None:
    if bad := np.count_nonzero(~np.isfinite(values)):
        kind = "NaN" if np.isnan(values).any() else "infinity"
        raise InputError(
            key,
            f"gives {kind} at {bad} of {values.size} points that the process reaches {where}. "
            "Look for the log or the root of a negative number, a division by zero, or an overflow.",
        )


def _check_gradient(problem: PDE, states: np.ndarray, g: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether z determines ∇u. Refuses a driver that needs a part of ∇u which it does not."""
    process = problem.process
    if process.plainly_invertible:
        return True

    def probe(t: Array, state: Array, u: Array, gradient: Array, size: Array) -> tuple[Array, Array]:
        hidden = problem.unseen(t, state, gradient)
        singular = jnp.abs(hidden).max() > 1e-6
        if not problem.driver.takes("grad"):
            return singular, jnp.zeros((), bool)
        z = process.volatility_at(t, state).to_z(size * gradient)
        given = {"t": problem.clock(t), "x": process.position(state), "u": u, "z": z}
        driver = lambda gradient: problem.driver(**given, grad=process.gradient_in_x(state, gradient)).sum()
        slope = jax.grad(driver)(size * gradient)
        return singular, singular & (jnp.abs(slope @ hidden) > 1e-6 * jnp.abs(slope) @ jnp.abs(gradient))

    count = 60
    knots, sizes = 1 + np.arange(count) % (KNOTS - 1), 10.0 ** np.linspace(-6, 9, count)
    points = knots / (KNOTS - 1) * problem.horizon, states[knots, np.arange(count)], g[:count]
    found = Program(jax.vmap(probe))(*points, rng.standard_normal((count, process.dim)), sizes)
    singular, needed = map(np.asarray, found)
    if singular.mean() > 0.5 and needed.any():
        raise InputError(
            "driver",
            "needs a part of grad that z does not determine, because the volatility is singular. "
            "Write the driver in z, or give every direction that it uses some noise.",
        )
    return bool(singular.mean() <= 0.5)


def _stable_paths(problem: PDE, run: Run, size: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Paths at the knots, by the fewest steps whose spread agrees with that of twice as many."""
    process = problem.process
    advance = Program(jax.vmap(process.advance, (None, 0, 0, None)))
    start = np.tile(process.state(process.x0), (size, 1))

    def simulate(substeps: int) -> np.ndarray:
        state, knots, step = start, [start], np.float64(problem.horizon / (KNOTS - 1) / substeps)
        for index in range((KNOTS - 1) * substeps):
            run.check()
            state = advance(index * step, state, np.sqrt(step) * rng.standard_normal((size, process.noises)), step)
            if (index + 1) % substeps == 0:
                knots.append(np.asarray(state))
        return np.stack(knots)

    states, substeps = simulate(1), 1
    if process.order == 1:
        if not np.isfinite(states[1]).all():
            noiseless = advance(np.float64(0), start, np.zeros((size, process.noises)), np.float64(0))
            _require_finite("process", np.asarray(noiseless)[:, 0] + np.sum(noiseless), "at its start")
        extent = lambda paths: np.quantile(np.abs(paths - start).max(axis=0), 0.9, axis=0)
        while substeps < _MAX_SUBSTEPS:
            finer = simulate(2 * substeps)
            stable = np.isfinite(states).all() and (extent(states) <= 1.5 * extent(finer)).all()
            if stable and np.abs(states - start).max() <= 100 * np.abs(finer - start).max():
                break
            states, substeps = finer, 2 * substeps
    if not np.isfinite(states).all():
        raise Unsolvable(
            f"the forward process gives non-finite values, even with {(KNOTS - 1) * substeps} steps. It may explode, "
            "or step where its drift or volatility is undefined: write sqrt(maximum(x, 0)) for sqrt(x)."
        )
    return states, substeps


def _react(problem: PDE, look: Callable[..., Look], states: np.ndarray, end: Look) -> tuple[np.ndarray, np.ndarray, bool]:
    """Integrate y′ = −f(t, X, y, 0) backward along each path: y, samples of its gradient, and whether it ran away."""
    y, cell = end.g, problem.horizon / (KNOTS - 1)
    values, slopes, explodes = [y], [end.g_slope], False
    for knot in range(KNOTS - 2, -1, -1):
        left, t, before = cell, (knot + 0.5) * cell, y
        for _ in range(_MAX_SUBSTEPS):
            found = look(t, states[knot + knot % 2], y)
            if y is end.g and not np.isfinite(found.f).any():
                _require_finite("driver", look(t, states[-1], y).f, "with u at its final value and z = 0")
            rate = np.nan_to_num(found.rate)
            step = min(left, 0.2 / max(float(np.median(rate)), 1e-300))
            exponent = np.minimum(rate * step, 1)
            y = y + step * np.nan_to_num(found.f) * np.where(exponent == 0, 1, np.expm1(exponent) / exponent)
            left -= step
            if left <= 0 or not np.isfinite(np.median(y)):
                break
        if left > 0 or not np.abs(np.median(y)) < 1e30:
            y, explodes = before, True
        low, high = np.nanquantile(y, [0.1, 0.9])
        if high > low:  # a few paths may run away while the solution itself is tame
            y = np.clip(np.nan_to_num(y), low - 30 * (high - low), high + 30 * (high - low))
        values.append(y)
        decay = np.exp(np.minimum(rate.mean() * cell, 1))
        slopes = [slope * decay for slope in slopes]
        if knot % 4 == 2:
            slopes.append(found.f_slope * 4 * cell / (1 + 4 * cell * max(-rate.mean(), 0)))
    return np.stack(values[::-1]), np.nan_to_num(np.concatenate(slopes)), explodes
