"""The network's remainder: what one Newton step leaves out.

It is the mean, along the steered and discounted paths, of the gap between the driver and its linearisation at
the true (u, z). Inner paths from points on outer ones stand in for the truth.
"""

import math

import numpy as np

from backtilt.pde.estimator.gradient import Differentiator, Route
from backtilt.pde.estimator.paths import Entry
from backtilt.tally import Tally

_TIMES, _PERIODS = 12, 3
_LEAST_ROWS = 16


class Remainder:
    """Rounds of nested simulation for fixed weights. `inner` paths start from each point.

    If `scattered`, the outer paths start all over the problem's region.
    """

    def __init__(self, differentiator: Differentiator, cells: int, inner: int, *, scattered: bool = False) -> None:
        self._scattered = scattered
        self.differentiator, self.cells, self.inner = differentiator, cells, inner
        self.simulator = differentiator.simulator
        #: The remainder over each period of time, then the totals of the columns of `_gaps`.
        self.tally = Tally()
        self.work = 0.0
        while self.tally.count < _LEAST_ROWS:
            self.extend()
        self.first_work = self.work

    def extend(self) -> None:
        simulator, run = self.simulator, self.simulator.run
        rng = run.generator()
        nodes = simulator.grid(min(2 * self.cells, simulator.max_cells))
        start = (
            simulator.problem.starts(simulator.size, lambda: rng).astype(simulator.dtype) if self._scattered else None
        )
        (outer,) = simulator.walk(self.differentiator.weights, [nodes], rng, start=start, taped=True)
        growths = [np.asarray(entry.growth, np.float64) * np.asarray(entry.visit.half) for entry in outer.tape]
        # Times are drawn by their weight, and in part evenly among the cells, where a gap can be large.
        mass = nodes[:, 2] * np.nan_to_num([growth.mean() for growth in growths], nan=1, posinf=1) + 1e-300
        chances = 0.7 * mass / mass.sum() + 0.3 * (nodes[:, 2] > 0) / (len(nodes) - 1)
        picks = np.searchsorted(np.cumsum(chances)[:-1], (np.arange(_TIMES) + rng.random()) / _TIMES)
        count = simulator.size // self.inner

        def probe(task: tuple[int, np.random.Generator]) -> np.ndarray:
            index, rng = task
            paths, inside = rng.choice(simulator.size, count, replace=False), 1.0
            if simulator.problem.wall and (alive := np.flatnonzero(growths[index])).size:
                paths, inside = rng.choice(alive, count), alive.size / simulator.size
            weight = inside * growths[index][paths] * nodes[index, 2] / chances[index] / _TIMES
            return weight[:, None] * self._gaps(outer.tape[index], paths, rng)

        gaps = np.stack(run.deal(probe, [(index, run.generator()) for index in picks]), axis=1)
        periods = gaps[..., 0].reshape(count, _PERIODS, -1).sum(axis=2)
        self.tally.add(np.column_stack([periods, gaps.sum(axis=1)]))
        differentiated = self._needs_z and self.differentiator.route is not Route.SCORE
        self.work += simulator.size * (2 + _TIMES * (3 if differentiated else 1)) * (self.cells + 2)

    @property
    def _needs_z(self) -> bool:
        return self.simulator.scheme.structure.degree_in_z > 0

    def _gaps(self, entry: Entry, paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """At some paths' points: the gap, jackknifed for the inner paths' noise; that correction; and how much
        the gap would differ with half the inner paths.
        """
        simulator, problem = self.simulator, self.simulator.problem
        t, start, cell, _ = map(float, entry.node)
        repeated = lambda array: np.repeat(np.asarray(array)[paths], self.inner, axis=0)
        states, u, z = map(repeated, (entry.visit.state, entry.visit.value, entry.visit.z))
        nodes = self.differentiator.grid(t, 2 + math.ceil(2 * self.cells * (1 - t / problem.horizon)))
        (batch,) = simulator.walk(self.differentiator.weights, [nodes], rng, start=states, taped=self._needs_z)
        samples = z
        if self._needs_z:
            samples = simulator.to_z(t, states, self.differentiator(batch))
        time = start + cell * rng.random()
        linear = simulator.look(time, states, u, z)

        def gap(group: int) -> np.ndarray:
            pooled = lambda array: np.repeat(array.reshape(-1, group, *array.shape[1:]).mean(axis=1), group, axis=0)
            true_u, true_z = pooled(batch.value).astype(u.dtype), pooled(samples).astype(u.dtype)
            change = linear.rate * (true_u - u) + np.sum(linear.drift * (true_z - z), axis=1)
            gaps = simulator.look(time, states, true_u, true_z).f - linear.f - change
            return gaps.reshape(-1, self.inner).mean(axis=1)

        whole, halves, quarters = (gap(self.inner // parts) for parts in (1, 2, 4))
        return np.column_stack([2 * whole - halves, halves - whole, (2 * halves - quarters) - (2 * whole - halves)])

    @property
    def value(self) -> float:
        return float(self.tally.mean[_PERIODS])

    @property
    def size(self) -> float:
        """The remainder without cancellation between periods."""
        return float(np.abs(self.tally.mean[:_PERIODS]).sum())

    @property
    def error(self) -> float:
        return float(self.tally.error[_PERIODS])

    @property
    def leftover(self) -> float:
        """The bias that the jackknife leaves. It is nil for a quadratic; at a kink it falls as 1/√inner."""
        return max(abs(self.tally.mean[-1]) - self.tally.error[-1], 0) / (math.sqrt(2) - 1)

    @property
    def wants_more_inner_paths(self) -> bool:
        noisy = abs(self.tally.mean[-2]) > 3 * self.size or self.leftover > self.size / 3
        return noisy and 16 * self.inner <= self.simulator.size
