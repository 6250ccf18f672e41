"""Samples of ∇u from paths, and its estimate at the starting point."""

import math
from typing import Any

import numpy as np

from backtilt.estimate import QUANTILE
from backtilt.pde.deep.paths import RATIO, Batch, Simulator, grid
from backtilt.pde.deep.scheme import Tilt
from backtilt.tally import Tally

_GOAL, _FAIR = 0.005, 0.012  # relative standard errors: worth a little work, and worth a lot


class Differentiator:
    """Gradients by the derivative along each path, as far as the problem's jumps allow.

    Where only the data may jump, the derivative is traded step by step for a likelihood ratio, so that none of
    it is left at the horizon. Where more may jump, or σ is singular, it is all traded at the first step, which
    gives only the part of the gradient that z determines.
    """

    def __init__(self, simulator: Simulator, weights: Any, *, invertible: bool) -> None:
        self.simulator, self.weights = simulator, weights
        scheme = simulator.scheme
        inside = (scheme.structure.driver.jumps | scheme.structure.process.jumps) - {"t"}
        self._at_once = scheme.rough and (bool(inside) or not invertible)
        self.complete = invertible or not scheme.rough

    def grid(self, start: float, cells: int) -> np.ndarray:
        return grid(start, self.simulator.problem.horizon, cells, graded=not self._at_once)

    def __call__(self, batch: Batch) -> np.ndarray:
        steps = np.array([entry.node[3] for entry in batch.tape], np.float64)
        shares = steps / np.cumsum(steps[::-1])[::-1] * self.simulator.scheme.rough
        if self._at_once:
            shares[:] = 1
        samples = self.simulator.differentiate(self.weights, batch, shares)
        if not isinstance(scheme := self.simulator.scheme, Tilt):
            return samples
        weights = np.exp(scheme.c * batch.value - np.max(scheme.c * batch.value))[:, None]
        mean = np.sum(weights * samples, axis=0) / weights.sum()
        return mean + weights / weights.mean() * (samples - mean)


def estimate_gradient(
    differentiator: Differentiator, cells: int, scale: np.ndarray, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient in the starting state, and half-widths for its sampling and time-step errors.

    `scale` is each coordinate's unit, and `budget` the work that is a lot, in steps of one path.
    """
    simulator = differentiator.simulator
    run, order, dim = simulator.run, simulator.problem.process.order, len(scale)
    gain, work = 1 / (RATIO**order - 1), 0.0
    norm = lambda vector: np.linalg.norm(vector * scale)

    def pair(rng: np.random.Generator) -> Tally:
        coarse, fine = map(differentiator, simulator.walk(differentiator.weights, grids, rng, taped=True))
        return Tally(np.hstack([fine + gain * (fine - coarse), (fine - coarse) / order**2]))

    grids, tally = [differentiator.grid(0, cells * ratio) for ratio in (1, RATIO)], Tally()
    while True:
        started, before = run.seconds, tally.count
        for part in run.batches(pair, 2):
            tally.merge(part)
        cost = 3 * sum(map(len, grids))
        work += (tally.count - before) * cost
        (value, change), (error, change_error) = tally.mean.reshape(2, dim), tally.error.reshape(2, dim)
        signal = math.sqrt(max(norm(value) ** 2 - norm(error) ** 2, 0))
        bias = math.sqrt(max(norm(change) ** 2 - 4 * norm(change_error) ** 2, 0)) / 2
        room = run.remaining / (run.seconds - started)  # in rounds like the last
        finer = 3 * RATIO * cells
        if bias > max(2 * _FAIR * signal, norm(error)) and room > 6 and finer <= simulator.max_cells:
            cells, tally = cells * RATIO, Tally()
            grids = [grids[1], differentiator.grid(0, cells * RATIO)]
            continue
        needed = lambda goal: tally.count * cost * ((norm(error) / max(goal * signal, 1e-300)) ** 2 - 1)  # noqa: B023
        worthwhile = (needed(_GOAL) > 0 and work < budget / 12) or (
            0 < needed(_FAIR) < 8 * budget and work < budget and signal > 0.7 * norm(error)
        )
        if not worthwhile or room < 1:
            return value, QUANTILE * error + np.abs(change) / 2
