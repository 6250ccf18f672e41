"""A search for places that decide the answer although paths hardly go there.

No sample can reveal a second, deeper well of the cost, or a huge payoff far out. So particles climb from wide
starting points to the peaks of what the answer integrates, plain paths are pushed to each peak, and their
likelihood ratios tell how much lies beyond the estimator's reach. Finding nothing proves nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.models.arguments import guarded
from backtilt.pde.deep.pilot import fly
from backtilt.pde.deep.plain import KNOTS, PlainPaths
from backtilt.pde.problem import PDE
from backtilt.pde.run import Program, Run
from backtilt.pde.structure import Structure

_SITES = 8
_CLIMBS = 40


@dataclass(frozen=True)
class Site:
    """Paths whose total noise, in standard deviations, was pushed by `push`; and how far each went that way."""

    push: np.ndarray
    progress: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    @property
    def log_ratios(self) -> np.ndarray:
        length = np.linalg.norm(self.push)
        return length * (length / 2 - self.progress)


class Scout:
    """Looks at the mean of the payoff if the driver has no z, and at that of e^{c·payoff} if it has (c/2)|z|²."""

    def __init__(self, problem: PDE, structure: Structure, run: Run) -> None:
        self._plain, self._exact = PlainPaths(problem, structure, run), structure.curvature is not None
        self.pilot = fly(self._plain, structure)
        degrees = {term.z for term in structure.driver.terms} - {0}
        self._c = (structure.curvature or self.pilot.curvature) if degrees == {2} else 0.0
        self._applies, self._rng = structure.data.uses and (self._c or not degrees), run.generator()

    @cached_property
    def _sites(self) -> list[Site]:
        return self._visit(self._peaks(self._rng), self._rng) if self._applies else []

    def _peaks(self, rng: np.random.Generator) -> list[np.ndarray]:
        problem, pilot = self._plain.problem, self.pilot
        process, steps = problem.process, 1 if problem.process.order == 2 else (KNOTS - 1) * pilot.substeps
        step, typical = problem.horizon / steps, np.median(pilot.end.g)

        def gain(push: Array) -> Array:
            noise = push * problem.horizon**0.5 / steps
            advance = lambda index, state: process.advance(index * step, state, noise, jnp.asarray(step))
            g = problem.g(guarded(jax.lax.fori_loop(0, steps, advance, jnp.asarray(process.state(process.x0)))))
            return self._c * g if self._c else jnp.log(jnp.abs(g - typical) + 1e-300)

        evaluate = Program(jax.vmap(jax.value_and_grad(lambda push: gain(guarded(push)))))

        def heights(pushes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self._plain.run.check()
            gains, slopes = map(np.asarray, evaluate(pushes))
            return np.where(np.isfinite(gains), gains, -np.inf) - np.sum(pushes**2, axis=1) / 2, slopes - pushes

        count = min(self._plain.size, 256)
        starts = [rng.standard_normal((count, process.noises)) * np.linspace(1, 5, count)[:, None] for _ in range(2)]
        gains = np.concatenate([heights(start)[0] + np.sum(start**2, axis=1) / 2 for start in starts])
        best = np.concatenate(starts)[np.argsort(-gains)[: count // 2]]
        pushes = np.vstack([best, starts[0][1::2]])
        pushes[-3:] = [best[:size].mean(axis=0) for size in (4, 12, 36)]  # a jump has no slope to show the way
        (height, slope), strides = heights(pushes), np.full(count, 0.3)
        for climb in range(_CLIMBS):
            partial = climb % 4 == 3  # moving only some coordinates lets a particle slide along a jump
            trial = pushes + slope * (strides[:, None] if not partial else 0.7 * (rng.random(pushes.shape) < 0.4))
            new_height, new_slope = heights(trial)
            better = new_height > height
            pushes[better], height[better], slope[better] = (
                trial[better],
                new_height[better],
                new_slope[better],
            )
            if not partial:
                strides = np.where(better, np.minimum(1.5 * strides, 1), strides / 3)
        peaks: list[np.ndarray] = []
        for push in pushes[np.argsort(-height)]:
            if len(peaks) < _SITES and all(np.linalg.norm(push - other) > 1.5 for other in [0 * push, *peaks]):
                peaks.append(push)
        return peaks

    def _visit(self, peaks: list[np.ndarray], rng: np.random.Generator) -> list[Site]:
        if not peaks:
            return []
        owners = np.arange(self._plain.size) % len(peaks)
        states, totals = self._plain.simulate(self.pilot.substeps, rng, np.array(peaks)[owners])
        values = self._plain.react(states).values[0]
        usable = np.isfinite(values)
        return [
            Site(push, totals[mine] @ push / np.linalg.norm(push), states[-1, mine], values[mine])
            for index, push in enumerate(peaks)
            if (mine := usable & (owners == index)).any()
        ]

    def missed(self, value: float, ends: Array, count: int) -> float:
        """How far the answer would move for what `count` paths do not reach. `ends` is where some of them ended."""
        reach = math.sqrt(2 * math.log(count))  # in standard deviations
        return max((self._beyond(site, value, np.asarray(ends), reach) for site in self._sites), default=0.0)

    def _beyond(self, site: Site, value: float, ends: np.ndarray, reach: float) -> float:
        if not self._c:
            excess = np.abs(site.values - np.median(self.pilot.values[0]))
            return float(np.mean(excess * np.exp(site.log_ratios) * (site.progress > reach)))
        centre = ends.mean(axis=0)
        direction = (site.ends.mean(axis=0) - centre) / self.pilot.scale**2
        outside = (site.ends - centre) @ direction > np.max((ends - centre) @ direction) * reach / 2.8
        mass = np.sum(np.exp(self._c * (site.values - value) + site.log_ratios)[outside]) / len(outside)
        # For any other driver than the exact one this is rough, so it counts only if it outweighs all the rest.
        return float(np.log1p(mass) / abs(self._c)) if self._exact or mass > 10 else 0.0
