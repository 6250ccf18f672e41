"""The deep method's plan: train a little, estimate, and spend more on whichever is in the way."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from backtilt.estimate import Estimate
from backtilt.pde.deep.paths import RATIO
from backtilt.pde.deep.pilot import Pilot, Unsolvable, fly
from backtilt.pde.deep.surface import NetworkSurface
from backtilt.pde.deep.survey import Doubt, Survey
from backtilt.pde.deep.trainer import ENV, MAX_CELLS, MAX_WIDTH, Trainer
from backtilt.pde.problem import PDE
from backtilt.pde.run import Run
from backtilt.pde.structure import analyse

_MAX_FAILURES = 4
_GRADIENT_SHARE = 0.1  # of the time limit


def log(run, survey, *more):
    if ENV("LOG", 0):
        import sys
        p, l = survey.parts, survey.ladder
        print(f"{run.seconds:5.1f}", *more, f"v={survey.value:.7g} tol={survey.allowed:.1e} s={p.sampling:.1e} t={p.time_step:.1e}/{l.sure_step_bias:.0e} n={p.network:.1e}/{survey.sure_remainder:.0e} r={p.rounding:.0e} N={l.cells} L{l._level} dev", *(f"{d:.2g}" for d in l.deviations), f"spread {l.spread:.2g} need={survey.work_needed():.1e} work={survey.work:.1e} k={l.base.shape:.2f}", survey.doubt and survey.doubt.name, survey.remainder and f"m={survey.remainder.inner} in={survey.remainder.inner_noise:.0e}", file=sys.stderr)


@dataclass(frozen=True)
class Deep:
    """One network for all times, used as a control on fresh paths. It has no settings."""

    name: ClassVar[str] = "deep"

    def solve(self, problem: PDE, run: Run) -> None:
        with jax.enable_x64(True):
            structure = analyse(problem)
        try:
            pilot = fly(problem, structure, run)
        except Unsolvable as error:
            run.estimate = Estimate.unreliable(str(error))
            return
        if ENV("LOG", 0): print("pilot", run.seconds, file=__import__("sys").stderr)
        _Plan(Trainer(problem, structure, pilot, run, pilot.dtype), pilot, run).follow()


class _Plan:
    """Choices rest on counted work, not on the clock, except where the time limit is in the way."""

    def __init__(self, trainer: Trainer, pilot: Pilot, run: Run) -> None:
        self.trainer, self.pilot, self.run = trainer, pilot, run
        self.deadline = (1 - _GRADIENT_SHARE) * run.time_limit
        self.gain = 0.7  # the share of the remaining work that the next stage is expected to save
        self.failures = 0
        self.survey = self._stage(trainer.cells // RATIO)

    def follow(self) -> None:
        run = self.run
        while self.survey.report().status != "converged":
            survey = self.survey
            if self._should_train():
                self._train()
            elif self.trainer.dtype is np.float32 and survey.rounding > survey.target(self.deadline - run.seconds) / 4:
                self.trainer.dtype = np.float64
                self.trainer.rebuild()
                self.survey = self._survey(survey.ladder.cells)
            else:
                run.activity = "sampling"
                if not survey.improve(self.deadline):
                    break
        log(run, self.survey, "end")
        finish(self.survey)

    def _should_train(self) -> bool:
        survey, trainer = self.survey, self.trainer
        if self.failures >= _MAX_FAILURES or self.gain * (survey.work_needed() - survey.work) < trainer.work:
            return False
        # A stage must leave at least as long again to use what it has learned, unless nothing is usable yet.
        return trainer.seconds_needed * (1.2 if survey.doubt else 2) + self.survey_seconds < self.deadline - self.run.seconds

    def _train(self) -> None:
        before, trainer = self.survey, self.trainer
        kept = copy.copy(trainer)
        trainer.iterations *= 2
        if self.gain < 0.5:
            self._escalate()
        after = self._stage(max(before.ladder.cells, trainer.cells // RATIO))
        old, new = _badness(before), _badness(after)
        if new < 2 * old:
            self.survey, self.gain = after, min(max(1 - (new / old) * (new / old), 0.1), 0.8)
            return
        # Training has diverged: go back, and try again with smaller steps of both kinds.
        self.failures += 1
        kept.cells, kept.rate = min(2 * trainer.cells, self._max_cells), trainer.rate / 2
        if old == math.inf:
            kept.reset()
        self.trainer = kept
        self.run.surface = NetworkSurface(before.simulator, before.weights, invertible=self.pilot.invertible)

    @property
    def _max_cells(self) -> int:
        return max(min(MAX_CELLS, self.trainer.simulator.max_cells), self.trainer.cells)

    def _escalate(self) -> None:
        """Training has stalled: for want of steps if finer grids do markedly better, and otherwise of width."""
        ladder, trainer = self.survey.ladder, self.trainer
        coarse = len(ladder.grids) == 1 or not ladder.deviations[2] > 0.7 * ladder.deviations[1]
        coarse |= abs(ladder.changes.mean[1]) > 0.03 * ladder.spread + 3 * ladder.changes.error[1]
        if coarse and 2 * trainer.cells <= self._max_cells:
            trainer.cells *= 2
            trainer.iterations = trainer.iterations * 3 // 4
        elif trainer.width < MAX_WIDTH:
            trainer.widen()

    def _stage(self, coarsest: int) -> Survey:
        self.run.activity = "training"
        self.trainer.train(self.deadline)
        t = self.run.seconds
        survey = self._survey(coarsest)
        log(self.run, survey, f"({t:.1f}) it={self.trainer.iterations} w={self.trainer.width} c={self.trainer.cells} loss={self.trainer.losses[-1]:.2g}")
        return survey

    def _survey(self, coarsest: int) -> Survey:
        trainer, run = self.trainer, self.run
        run.activity = "estimating"
        run.surface = NetworkSurface(trainer.simulator, trainer.weights, invertible=self.pilot.invertible)
        survey = Survey(trainer.simulator, trainer.weights, self.pilot, trainer.cells, coarsest)
        self.survey_seconds = 2 * survey.seconds_for(survey.work)
        return survey


def _badness(survey: Survey) -> float:
    """The half-width, step bias aside, that a middling amount of work would leave."""
    if survey.doubt is Doubt.NOT_FINITE:
        return math.inf
    if survey.ladder.c:  # degenerate weights hide their own variance, but their logarithms do not
        return float(survey.ladder.deviations[-1]) * math.sqrt(survey.ladder.cells) + 1e-300
    return survey.sure_remainder + survey.difficulty / math.sqrt(1e7) + 1e-300


def finish(survey: Survey) -> None:
    """Leave the survey's estimate with the run, and the gradient if the estimate stands."""
    if survey.report().status != "unreliable":
        survey.run.activity = "gradient"
        survey.run.gradient = survey.gradient()
