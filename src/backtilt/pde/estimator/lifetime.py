"""How long paths count for, when they stop at a boundary or the horizon is infinite.

A population of paths is followed with steps that adapt, and those that leave or fade are replaced by copies of
the others, so that it shows survival down to any depth. That says where to cut an infinite horizon, and where in
time a grid needs its cells.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.models.functions import guarded
from backtilt.pde.problem import PDE
from backtilt.pde.programs import Program
from backtilt.pde.run import Run, Unsolvable
from backtilt.pde.structure import Structure

_MAX_STEPS, _LONGEST = 6000, 1e14
_MOST_LOSS, _MOST_STRETCH = 0.3, 0.4  # in one step
_MAX_LENGTHENINGS = 3
_NO_END = (
    "the paths' weight does not fade, so the solution may be infinite or not unique: the driver, or a negative "
    "discount, adds to it as fast as exits and discounting take away. Weaken that term, shrink the domain, or give a "
    "finite horizon."
)


class TooShort(Exception):
    """Paths have too much weight left where an infinite horizon was cut."""


class Cut(NamedTuple):
    """An infinite horizon ends at a constant `level`, which paths reach with the `weight`, and from which u is then
    about `reach` away."""

    level: float
    weight: float
    reach: float


@dataclass(frozen=True)
class Lifetime:
    """By each of the `times`, a grid should have spent cells in proportion to `effort`.

    `span` is the time in which what is still to come falls to 1/e, and `cells` the fewest that follow the process.
    """

    times: np.ndarray
    effort: np.ndarray
    span: float
    cells: float
    cut: Cut | None
    lengthenings: int = 0

    def applied_to(self, problem: PDE) -> PDE:
        if (cut := self.cut) is None:
            return problem.changed(lifetime=self)
        level = lambda state: jnp.full((), cut.level, state.dtype)
        return problem.changed(lifetime=self, horizon=float(self.times[-1]), g=level)

    def lengthened(self) -> "Lifetime":
        assert self.cut is not None
        if self.lengthenings == _MAX_LENGTHENINGS:
            raise Unsolvable(_NO_END)
        cut = self.cut._replace(weight=self.cut.weight**2)
        return Lifetime(2 * self.times, self.effort, 1.5 * self.span, 2 * self.cells, cut, self.lengthenings + 1)

    def spread(self, shares: np.ndarray, duration: np.ndarray | float) -> np.ndarray:
        """The times, within a duration from a path's start, by which these shares of the effort are spent."""
        return np.interp(shares * np.interp(duration, self.times, self.effort), self.effort, self.times)


def timed(problem: PDE, structure: Structure, run: Run) -> PDE:
    if problem.wall is None and not problem.steady:
        return problem
    run.activity = "timing the paths"
    population = _Population(problem, structure, run)
    history = population.follow(0.0)
    for _ in range(1 if structure.affine else 2):
        history = population.follow(history.value)
    return history.lifetime(problem.steady).applied_to(problem)


@dataclass(frozen=True)
class _History:
    """By each time: the paths' `weights`, and the `masses` gathered, which are u − level with no cancellation.

    `strains` say how much of the longest step that the process allows each one took.
    """

    level: float
    value: float
    times: np.ndarray
    weights: np.ndarray
    masses: np.ndarray
    strains: np.ndarray
    tail: float

    def lifetime(self, steady: bool) -> Lifetime:
        total = self.masses[-1] + self.tail
        left = np.minimum(np.maximum(self.weights, 1 - self.masses / total if total else 0), 1)
        left = np.maximum(np.minimum.accumulate(left), 1e-30)
        span = float(np.interp(1, -np.log(left), self.times))
        progress = np.diff(-np.log(left)) + np.diff(self.times) / np.maximum(self.times[1:], span)
        # Steps that are too long for the process can make it unstable, so those are not thinned as the paths fade.
        strain = self.strains[1:] ** 2 * _MOST_STRETCH * (np.sqrt(left[1:]) + 0.3)
        effort = np.append(0, np.cumsum(progress * (np.sqrt(left[1:]) + 0.05) + strain))
        lifetime = Lifetime(self.times, effort, span, float(strain.sum()), None)
        if not steady:
            return lifetime
        weight = float(self.weights[-1])
        return replace(lifetime, cut=Cut(self.level, weight, max(self.tail / weight, float(total))))


class _Population:
    def __init__(self, problem: PDE, structure: Structure, run: Run) -> None:
        self._problem, self._structure, self._run, self._rng = problem, structure, run, run.generator()
        process = problem.process
        self._size = 512 if max(process.dim, process.varying_entries) <= 256 else 128
        self._start = problem.starts(self._size, run.generator)
        self._step = Program(jax.vmap(self._advance, (None, None, None, 0, 0)))
        self._g = Program(jax.vmap(problem.g))
        self._first = 1e-9 * min(problem.horizon, 1.0)

    def _advance(self, t: Array, step: Array, level: Array, state: Array, noise: Array) -> tuple:
        """The next state; the hazard of an exit and its payment; the driver and its slope in u; and how much the step
        stretches a displacement."""
        problem, process = self._problem, self._problem.process
        driver = lambda point: problem.f(t + step / 2, state, *guarded(point))
        source, (rate, drift) = jax.value_and_grad(driver)((level, jnp.zeros_like(noise)))
        advance = lambda state: process.advance(t, state, noise + step * drift, step)
        after, pull = jax.vjp(advance, state)
        probe = jnp.cos(1.0 + np.arange(state.size))
        stretch = jnp.linalg.norm(pull(probe)[0] - probe) / jnp.linalg.norm(probe)
        if problem.wall is None:
            return after, 0 * level, 0 * level, source, rate, stretch * (not process.exact)
        crossing, datum = problem.crossing(t, state, after, noise, step)
        return after, crossing.bridge.hazard, datum - level, source, rate, stretch

    def follow(self, level: float) -> _History:
        """With the driver linearised about u = level and z = 0."""
        problem, rng, states, step = self._problem, self._rng, self._start, self._first
        shares, value, staying = np.full(self._size, 1 / self._size), level, 1.0
        times, weights, masses, strains = [0.0], [1.0], [0.0], [0.0]
        for _ in range(_MAX_STEPS):
            self._run.check()
            step = min(step, problem.horizon - times[-1])
            noise = math.sqrt(step) * rng.standard_normal((self._size, problem.process.noises))
            found = self._step(*map(np.float64, (times[-1], step, level)), states, noise)
            after, hazard, paid, source, rate, stretch = map(np.asarray, found)
            rate = np.nan_to_num(rate if self._structure.affine else np.minimum(rate, 0))
            stay = np.where(hazard > 30, 0, np.exp(-np.nan_to_num(hazard)))
            leave, kept = np.where(hazard > 1e-9, 1 - stay, 0), shares * stay * np.exp(rate * step)
            loss = max(abs(np.log(kept.sum() / shares.sum())), shares @ leave / shares.sum())
            stretched = float(np.median(np.nan_to_num(stretch))) / _MOST_STRETCH
            strain = max(loss / _MOST_LOSS, stretched)
            if not strain < 1 and step > 1e-12 * max(times[-1], self._first):
                step /= 4
                continue
            self._check(after, hazard, paid[hazard > 1])
            gains = np.stack([step * np.nan_to_num(source) * (1 + stay) / 2, leave * np.nan_to_num(paid)])
            value, staying = value + shares @ gains.sum(axis=0), staying * (1 - shares @ leave / shares.sum())
            times.append(times[-1] + step)
            weights.append(kept.sum())
            strains.append(stretched)
            masses.append(masses[-1] + shares @ np.abs(gains).sum(axis=0))
            if not (kept.sum() > 1e-200 and weights[-1] < 1e100 and times[-1] < _LONGEST):
                break
            states, shares = self._resampled(after, kept, np.abs(np.nan_to_num(source)))
            if strain < 1e-3 and weights[-1] == 1:
                self._first = max(self._first, step / 8)
            # The masses are sums over the steps, so no step is long beside the time so far, once anything happens.
            step = min(step * min(0.7 / max(strain, 1e-9), 3), times[-1] * (2 if strain < 0.01 else 0.25))
            if not problem.steady:
                step = min(step, problem.horizon / 24)
                if times[-1] >= problem.horizon * (1 - 1e-9) or weights[-1] < 1e-10:
                    break
            elif (tail := self._tail(times, weights, masses, value)) is not None:
                return _History(level, value, *map(np.array, (times, weights, masses, strains)), tail)
        if problem.steady:
            raise self._refusal(times[-1], weights[-1], staying)
        ends = np.nan_to_num(np.asarray(self._g(states)) - level, posinf=0, neginf=0)
        columns = [np.append(column, column[-1]) for column in (times, weights, masses, strains)]
        columns[0][-1] = max(problem.horizon, times[-1] * (1 + 1e-12))
        return _History(level, value + shares @ ends, *columns, shares @ np.abs(ends))  # type: ignore[call-arg, arg-type]

    def _check(self, after: np.ndarray, hazard: np.ndarray, paid: np.ndarray) -> None:
        if np.isnan(hazard[np.isfinite(after).all(axis=1)]).any():
            raise InputError("inside", "gives NaN at points that a step reaches. It must be defined outside too.")
        if not np.isfinite(paid).all() and np.isfinite(after).all():
            raise InputError(
                "boundary",
                "gives NaN or infinity where the process leaves, or a rounding error beyond. Look for the log or the "
                "root of a negative number, and guard it with maximum.",
            )

    def _resampled(self, states: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Paths with a large source get more copies, or a mean that rare paths carry would seem to fade too soon."""
        weights = np.where(np.isfinite(states).all(axis=1), weights, 0)
        merits = 1 + 4 * sizes / (weights @ sizes / weights.sum() + 1e-300)
        wanted = np.cumsum(weights * merits)
        picks = np.searchsorted(wanted, (np.arange(self._size) + self._rng.random()) / self._size * wanted[-1])
        return states[picks], wanted[-1] / self._size / merits[picks]

    def _tail(self, times: list[float], weights: list[float], masses: list[float], value: float) -> float | None:
        """The mass that is still to come, once it and the weight are too small to matter."""
        size = masses[-1] or 1.0
        allowed = self._run.tolerance.at(value, size)[0] or self._run.tolerance.rtol * size
        depth = float(np.clip(allowed / size / 100, 1e-10, 1e-4))
        if weights[-1] > depth:
            return None
        earlier, late = np.diff(np.interp(times[-1] * np.array([0.5, 0.75, 1]), times, masses))
        ratio = min(late / (earlier + 1e-300), 0.99)
        tail = float(late * ratio / (1 - ratio))
        return tail if tail <= depth * size else None

    def _refusal(self, time: float, weight: float, staying: float) -> Exception:
        if self._problem.wall and staying > 1e-4 and weight > staying / 2:
            return InputError(
                "domain",
                f"the process does not leave it: {staying:.0%} of paths are still inside at t = {time:.2g}. Close the "
                "domain, add a discount, or give a finite horizon.",
            )
        if weight < 1e-4:
            return Unsolvable(
                "the source grows as fast as the paths fade, so the solution may be infinite. Raise the discount, "
                "close the domain, or give a finite horizon."
            )
        if self._problem.wall is None and self._structure.affine and weight >= 1:
            return InputError("discount", "must be positive for an infinite horizon, or nothing ends the sum.")
        return Unsolvable(_NO_END)
