"""One solve on one lattice."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jax import Array

from backtilt.pde.grid.averages import corrections
from backtilt.pde.grid.equation import Equation, Pointwise
from backtilt.pde.grid.lattice import Lattice, lagrange
from backtilt.pde.grid.march import History, Pace, march
from backtilt.pde.grid.operator import Operator
from backtilt.pde.study import Study

_SAMPLES = {1: 2**19, 2: 2**21, 3: 2**21}
_GRACE = 10.0  # seconds that the first estimate may take, whatever the time limit


class OutOfTime(Exception):
    """The deadline passed during a solve."""


class Setting:
    """What the solves of one problem share. `usual` is a typical value of u."""

    def __init__(self, study: Study, equation: Equation) -> None:
        pilot, problem, structure = study.scout.pilot, study.problem, study.structure
        self.study, self.equation, self.usual = study, equation, float(np.median(pilot.values))
        self.ends = equation.frame.place(np.array(problem.horizon), pilot.states[-1])
        self.timed = "t" in structure.driver.uses | structure.process.uses
        rise = 0.5 * (abs(self.usual) or float(pilot.values.std()) or 1.0)
        spreads = self.ends.std(axis=0)
        nudges = np.diag(rise / np.append(1, np.where(spreads > 1e-9 * spreads.max(), spreads, 1)))

        def probe(t: Array, y: Array) -> Array:
            """The lower terms, also with u and each slope nudged. Derivatives would jump where f only has a kink."""
            lower = lambda nudge: equation.lower(t, y, self.usual + nudge[0], nudge[1:])
            return jax.vmap(lower)(np.vstack([0 * nudges[0], nudges]))

        self._nudges = np.diag(nudges)
        self.probes = Pointwise(probe, 2**13) if "x" in structure.driver.uses or problem.process.order == 1 else None

    def as_multiples(self, probed: np.ndarray) -> np.ndarray:
        """From the lower terms at each of the probes, in a last axis, to multiples of 1, u and ∇u, in a first."""
        slopes = np.moveaxis((probed[..., 1:] - probed[..., :1]) / self._nudges, -1, 0)
        return np.concatenate([[probed[..., 0] - self.usual * slopes[0]], slopes])


@dataclass(frozen=True)
class Result:
    """A history, with u and ∇u at x0 in one row, and the counted seconds that it took."""

    history: History
    answer: np.ndarray
    seconds: float


class Level:
    """A lattice with the data and the lower terms laid on it. `noise` is what sampling them may do to the value.

    Where the data are not finite they are taken to be `filling`.
    """

    def __init__(self, setting: Setting, lattice: Lattice, rank: int, rng: np.random.Generator, filling: float) -> None:
        self.lattice, self._setting, self._operator = lattice, setting, Operator(setting.equation, lattice)
        equation, run, samples = setting.equation, setting.study.run, _SAMPLES[lattice.dim]
        first, second = corrections(lambda y: equation.data(y)[:, None], lattice, samples, run, rng)[..., 0]
        data = equation.data(self._operator.points).reshape(lattice.shape)
        self.data = np.where(np.isfinite(data), data + (first + second) / 2, filling)
        self.noise = self._effect((first - second) / 2)
        # More moments on each level, so that the error of joining them up shows as a change between levels.
        count = rank + 2 if setting.timed or equation.frame.velocity.any() else 1
        self._moments = equation.problem.horizon * (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
        self._missed = None
        if setting.probes is not None:
            probes = setting.probes
            found = (corrections(partial(probes, t), lattice, samples // 4 // count, run, rng) for t in self._moments)
            missed = np.stack([setting.as_multiples(pair.mean(axis=0)) for pair in found])
            self._missed = missed if missed.any() else None

    def solve(self, pace: Pace) -> Result:
        run = self._setting.study.run

        def heed(evaluations: int) -> None:
            run.check()
            run.expect(self._seconds(evaluations))
            if run.seconds > (run.deadline if run.estimate else max(run.deadline, _GRACE)):
                raise OutOfTime

        def missed(t: float) -> np.ndarray | None:
            return None if self._missed is None else np.tensordot(lagrange(self._moments, np.array(t)), self._missed, 1)

        history = march(self._operator, self.data, missed, pace, heed)
        answer = self.lattice.interpolate(history.values[-1], np.zeros((1, self.lattice.dim)))[0]
        return Result(history, answer, self._seconds(history.evaluations))

    def _seconds(self, evaluations: int) -> float:
        return evaluations * (2e-5 + 6e-9 * self.lattice.dim * self.lattice.size)

    def _effect(self, errors: np.ndarray) -> float:
        """Roughly, the standard deviation that such errors in the data give the value, if paths end normally."""
        shares = []
        for k, (axis, ends) in enumerate(zip(self.lattice.axes, self._setting.ends.T, strict=True)):
            density = np.exp(-(((axis.nodes - ends.mean()) / max(ends.std(), axis.cells.min())) ** 2) / 2) * axis.cells
            shares.append(self.lattice.along(k, density / (density.sum() or 1)))
        weighted = errors * math.prod(shares)
        return max(abs(float(weighted.sum())), float(np.linalg.norm(weighted)))
