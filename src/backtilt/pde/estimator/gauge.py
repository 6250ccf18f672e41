"""A network's error over a region, measured at fresh times and points by fresh paths.

From each point two independent sets of paths estimate the truth. The product of their two distances from the
network has the squared error as its mean, with none of the paths' own variance.
"""

import math
from typing import Literal

import numpy as np

from backtilt.estimate import QUANTILE, Estimate, Parts
from backtilt.pde.estimator.gradient import Differentiator
from backtilt.pde.estimator.paths import RATIO, Batch
from backtilt.pde.estimator.scheme import Tilt
from backtilt.pde.estimator.surface import NetworkSurface
from backtilt.tally import Tally

_LEAST_POINTS = 256


class Gauge:
    """`inner` paths start from each point, on a grid of `cells` and a finer one, which are extrapolated."""

    def __init__(
        self,
        quantity: Literal["value", "gradient"],
        surface: NetworkSurface,
        differentiator: Differentiator,
        cells: int,
        inner: int,
    ) -> None:
        self._quantity, self._surface, self._differentiator = quantity, surface, differentiator
        self._simulator = simulator = differentiator.simulator
        self._cells, self.inner = cells, min(inner, simulator.size // 4)
        self._gain = 1 / (RATIO**simulator.problem.order - 1)
        #: By point: the squares of the error, of the change between the grids, of the truth, and of each grid's noise.
        self.tally, self.work = Tally(), 0.0
        self.extend(math.ceil(_LEAST_POINTS * self.inner / simulator.size))

    def extend(self, batches: int) -> None:
        simulator = self._simulator
        for part in simulator.run.batches(self._batch, simulator.run.rounded(batches)):
            self.tally.merge(part)
            self.work += simulator.size * (self._cells * (1 + RATIO) + 2) * self._differentiator.cost

    def _batch(self, rng: np.random.Generator) -> Tally:
        simulator, problem, count = self._simulator, self._simulator.problem, self._simulator.size // self.inner
        times = (np.arange(count) + rng.random(count)) / count * problem.horizon * (1 - 1e-5) * (not problem.steady)
        states = problem.starts(count, lambda: rng)
        start, begins = np.repeat(states, self.inner, axis=0).astype(simulator.dtype), np.repeat(times, self.inner)
        grid = simulator.grid if self._quantity == "value" else lambda cells, t: self._differentiator.grid(t, cells)
        grids = [grid(self._cells * ratio, begins) for ratio in (1, RATIO)]
        batches = simulator.walk(self._surface.weights, grids, rng, start=start, taped=self._quantity == "gradient")
        (coarse, loud), (fine, noise) = (self._halves(batch, start) for batch in batches)
        truth, change = fine + self._gain * (fine - coarse), fine - coarse
        error = truth - self._surface(self._quantity, times, states).reshape(count, 1, -1)
        return Tally(
            np.column_stack([*(np.sum(x[:, 0] * x[:, 1], axis=1) for x in (error, change, truth)), noise, loud])
        )

    def _halves(self, batch: Batch, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two estimates at each point, and the variance of one path there."""
        scheme, values = self._simulator.scheme, batch.value.reshape(-1, 2, self.inner // 2, 1)
        samples, c = values, scheme.c if isinstance(scheme, Tilt) else 0.0
        if self._quantity == "gradient":
            samples = scheme.problem.process.gradient_in_x(start.astype(float), self._differentiator.unweighted(batch))
            samples = samples.reshape(*values.shape[:3], -1)
        top = np.max(c * values, axis=2, keepdims=True)
        weights, noise = np.exp(c * values - top), samples.var(axis=2).mean(axis=1).sum(axis=1)
        if c and self._quantity == "value":
            return (top[:, :, 0] + np.log(weights.mean(axis=2))) / c, noise
        return np.sum(weights * samples, axis=2) / weights.sum(axis=2), noise

    @property
    def size(self) -> float:
        """The truth's root mean square."""
        return math.sqrt(max(self.tally.mean[2], 0))

    @property
    def noise(self) -> float:
        """That of one path, in root mean square."""
        return math.sqrt(self.tally.mean[3])

    @property
    def coarse_noise(self) -> float:
        """The same on the grid of `cells`."""
        return math.sqrt(self.tally.mean[4])

    def error(self, deviations: float = 0.0) -> float:
        """In root mean square, at this many standard errors from the best figure."""
        return self._root(0, deviations)

    def change(self, deviations: float = 0.0) -> float:
        """The same for the change from the grid of `cells` to the finer one."""
        return self._root(1, deviations)

    def _root(self, column: int, deviations: float) -> float:
        # Squares are skewed: a sample that misses the worst points is low, and looks precise.
        skewed = deviations * (1.25 if deviations > 0 else 1)
        return float(np.sqrt(np.maximum(self.tally.mean[column] + skewed * self.tally.error[column], 0)))

    @property
    def step(self) -> float:
        """What the extrapolation may leave."""
        return self._gain * self.change() / 2

    def estimate(self, allowed: float, more: Parts) -> Estimate:
        """As a share of the size. `more` is what else may be wrong with the paths' own answer."""
        best, low, high = (self.error(deviations) for deviations in (0, -QUANTILE, QUANTILE))
        parts, size = more + Parts(time_step=self.step), self.size or 1.0
        low, high = max(low - parts.total, 0), high + parts.total
        parts = (parts + Parts(sampling=high - best - parts.total)) * (1 / size)
        return Estimate(best / size, low / size, high / size, "converged" if high <= allowed else "limit", parts)
