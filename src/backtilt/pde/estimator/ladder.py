"""The estimator's mean, extrapolated to a step of zero, with its sampling and time-step errors.

Three grids run on the same Brownian paths. That is dear, so it only measures a correction to one of them, the
base, which takes most of the samples alone.
"""

import math
from typing import Any

import numpy as np

from backtilt.estimate import QUANTILE
from backtilt.pde.estimator.paths import RATIO, Simulator
from backtilt.tally import TailTally, Tally

_FIRST_PATHS = 2048
_DIVERGING = 0.8  # the ratio of successive changes past which there is no convergence to speak of


def _regress(targets: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Least squares with a free intercept. Zero for a column that is constant, or if anything is not finite."""
    if not (np.isfinite(targets).all() and np.isfinite(columns).all()):
        return np.zeros(columns.shape[1:] + targets.shape[1:])
    centred = columns - columns.mean(axis=0)
    sizes = np.maximum(centred.std(axis=0), 1e-6 * np.abs(columns).max(axis=0)) + 1e-300
    return (np.linalg.lstsq(centred / sizes, targets - targets.mean(axis=0), rcond=1e-5)[0].T / sizes).T


class Ladder:
    """Samples for fixed weights, on grids of `cells` and finer.

    With c ≠ 0 the samples are (e^{c(y − origin)} − 1)/c, and `value` and `stretch` map back.

    Attributes:
        correction, base: the value is the sum of their means.
        changes: from the first grid to the second, from the second to the third, and between the two
            extrapolations that these give.
        deviations: the standard deviation of one sample, on each grid.
        carriers: the share of paths whose weight is about the mean or more.
        spread: the same without the network's help.
        extremes: the least and the greatest payoff.
        ends: where some of the last paths ended.
        varied_g, varied_payoff: whether any two paths have differed.
    """

    def __init__(self, simulator: Simulator, weights: Any, cells: int, c: float) -> None:
        self.simulator, self.weights, self.cells, self.c = simulator, weights, cells, c
        problem = simulator.problem
        self.order = problem.process.order
        levels = [1] if simulator.exact else [0, 1, 2]
        self.grids = [simulator.grid(cells * RATIO**level) for level in levels]
        self.correction, self.base, self.changes, self.size = TailTally(), TailTally(), Tally(), Tally()
        self.varied_g = self.varied_payoff = False
        self.work, self.extremes = 0.0, (math.inf, -math.inf)
        first = max(_FIRST_PATHS // simulator.size // (1 if problem.process.dim <= 256 else 2), 2)
        self._plan(self._walk(self.grids, first))  # these paths choose the weights below, so they do not count
        self.climb(first)
        self.sample(first)
        self.first_work = self.work

    def _walk(self, grids: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Payoffs and martingales, a row for each path and a column for each grid."""
        rounds = self.simulator.rounds(self.weights, grids, count)
        self.work += count * self.simulator.size * sum(map(len, grids))
        gather = lambda name: np.hstack([[getattr(batch, name) for batch in batches] for batches in rounds]).T
        payoffs = gather("payoff")
        self.extremes = min(self.extremes[0], payoffs.min()), max(self.extremes[1], payoffs.max())
        self.ends = np.asarray(rounds[0][-1].end)[:1024]
        self.size.add(gather("size")[:, -1])
        self.varied_g |= bool(np.ptp(gather("g")) != 0)
        self.varied_payoff |= bool(np.ptp(payoffs, axis=0).any())
        return payoffs, gather("martingale")

    def _controlled(self, payoffs: np.ndarray, martingales: np.ndarray, trust: np.ndarray) -> np.ndarray:
        if self.c:
            return np.expm1(self.c * (payoffs - martingales - self._origin)) / self.c
        return payoffs - trust * martingales

    def _plan(self, samples: tuple[np.ndarray, np.ndarray]) -> None:
        """Choose the base grid, and the multiples of the martingales that leave the least variance."""
        payoffs, martingales = samples
        self.spread = float(payoffs[:, -1].std())
        exponents = self.c * (payoffs - martingales)[:, -1]
        self._origin = (exponents.max() + np.log(np.mean(np.exp(exponents - exponents.max())))) / (self.c or 1)
        self.carriers = float(np.mean(exponents >= self.c * self._origin - 0.1))
        fitted = np.array([_regress(p, m[:, None])[0] for p, m in zip(payoffs.T, martingales.T, strict=True)])
        harmful = (payoffs - fitted * martingales).var(axis=0) < 0.7 * (payoffs - martingales).var(axis=0)
        self._trust = np.where(harmful, fitted, 1)
        values = self._controlled(payoffs, martingales, self._trust)
        self.deviations = (payoffs - martingales if self.c else values).std(axis=0)
        self._level, self._share = 0, 1.0
        if len(self.grids) == 1:
            return
        gain = 1 / (RATIO**self.order - 1)
        self._extrapolation = np.array([0, -gain, 1 + gain])
        self._differences = np.array([[-1, 1, 0], [0, -1, 1], [gain, -1 - 2 * gain, 1 + gain]]).T
        controls = martingales * (self.c == 0)
        self._change_controls = _regress(values @ self._differences, controls)
        options = []
        for level, base in enumerate(values.T):
            target, columns = values @ self._extrapolation - base, np.column_stack([base, controls])
            fit = _regress(target, columns)
            cost = (target - columns @ fit).std() * math.sqrt(self.climb_cost)
            cost += abs(1 + fit[0]) * base.std() * math.sqrt(len(self.grids[level]))
            options.append((np.nan_to_num(cost, nan=np.inf), level, 1 + fit[0], fit[1:]))
        _, self._level, self._share, self._controls = min(options, key=lambda option: option[:2])

    @property
    def climb_cost(self) -> int:
        return sum(map(len, self.grids))

    @property
    def sample_cost(self) -> int:
        return len(self.grids[self._level])

    def climb(self, batches: int) -> None:
        """More paths on all three grids."""
        if len(self.grids) == 1:
            self.correction.add(np.zeros(2))
            self.changes.add(np.zeros((2, 3)))
            return
        payoffs, martingales = self._walk(self.grids, batches)
        values = self._controlled(payoffs, martingales, self._trust)
        base = self._share * values[:, self._level]
        self.correction.add(values @ self._extrapolation - base - martingales @ self._controls)
        self.changes.add(values @ self._differences - martingales @ self._change_controls)

    def sample(self, batches: int) -> None:
        """More paths on the base grid."""
        samples = self._walk([self.grids[self._level]], batches)
        self.base.add(self._share * self._controlled(*samples, self._trust[self._level])[:, 0])

    @property
    def _mean(self) -> float:
        return float(self.correction.mean + self.base.mean)

    @property
    def value(self) -> float:
        return float(self._origin + np.log1p(self.c * self._mean) / self.c) if self.c else self._mean

    @property
    def stretch(self) -> float:
        """What an error in the samples' mean becomes in the value."""
        if not self.c:
            return 1.0
        weight = max(1 + self.c * self._mean, 1e-300)
        relative = min(abs(self.c) * (self.sampling + self.step_bias + self.step_noise) / weight, 0.9)
        return (-math.log1p(-relative) / relative if relative > 0 else 1.0) / weight

    @property
    def sampling(self) -> float:
        spread = QUANTILE * math.hypot(self.correction.error, self.base.error)
        return spread + self.correction.unseen + self.base.unseen

    @property
    def _caution(self) -> float:
        """The last extrapolation's error over its distance from the one before: 1/2 if what remains falls as
        the step does, and about 1 if as the step's 0.6th power, as under Euler steps near a boundary."""
        return 1 / self.order

    def _bias(self, changes: np.ndarray) -> float:
        gain = 1 / (RATIO**self.order - 1)
        (first, second, _), (first_error, second_error, _) = np.abs(self.changes.mean), self.changes.error
        ratio = min(second / (first + first_error + 1e-300), _DIVERGING) * (second > 3 * second_error)
        # The two extrapolations can agree by chance, so a share of the last correction always counts; and where the
        # changes plainly shrink more slowly than assumed, so does the rest of their geometric series.
        return max(self._caution * changes[2], max(gain / 4, 1.3 * (ratio / (1 - ratio) - gain)) * changes[1])

    @property
    def step_bias(self) -> float:
        return self._bias(np.abs(self.changes.mean))

    @property
    def sure_step_bias(self) -> float:
        """The part of `step_bias` that is not just noise, so that more paths would not remove it."""
        return self._bias(np.maximum(np.abs(self.changes.mean) - 2 * self.changes.error, 0))

    @property
    def step_noise(self) -> float:
        return self._caution * QUANTILE * float(self.changes.error[2])

    @property
    def diverging(self) -> bool:
        """Whether the value plainly changes no less on the last refinement than on the one before."""
        (first, second, _), (first_error, second_error, _) = np.abs(self.changes.mean), self.changes.error
        return bool(second - 3 * second_error > _DIVERGING * (first + 3 * first_error))
