"""The deep method's plan: train a little, estimate, and spend more on whichever is in the way."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from backtilt.estimate import Estimate
from backtilt.pde.deep.trainer import MAX_WIDTH, Trainer
from backtilt.pde.deep.whole import WholePlan
from backtilt.pde.estimator.doubts import Doubt
from backtilt.pde.estimator.paths import RATIO
from backtilt.pde.estimator.sampler import Sampler
from backtilt.pde.estimator.scout import Scout
from backtilt.pde.estimator.survey import Survey
from backtilt.pde.run import Run
from backtilt.pde.study import Study

_MAX_FAILURES = 4
_HOPE = 10  # the factor by which more training is supposed to cut the paths needed


@dataclass(frozen=True)
class Deep:
    """One network for all times, used as a control on fresh paths. It has no settings."""

    name: ClassVar[str] = "deep"

    def solve(self, study: Study) -> None:
        if study.posed.region:
            WholePlan(study).follow()
        else:
            self.estimate(study).finish()

    def estimate(self, study: Study) -> Sampler:
        """The value alone."""
        run, scout = study.run, study.scout
        trainer = Trainer(study.problem, study.structure, scout.pilot, run)
        run.activity = "training"
        trainer.train(0.4 * run.remaining)
        return Plan(trainer, scout, run).follow()


class Plan:
    """Starts from a network that has had a first stage.

    Choices rest on counted work, not on the clock, except where the time limit is in the way.
    """

    def __init__(self, trainer: Trainer, scout: Scout, run: Run) -> None:
        self.trainer, self.scout, self.run = trainer, scout, run
        self.gain = 0.7  # the share of the remaining work that the next stage is expected to save
        self.failures = 0
        # The noise of an exit shrinks with the step, so a coarse grid would ask for training that cannot help.
        self.sampler = self._sampler(trainer.cells if scout.pilot.edges else scout.pilot.coarsest(trainer.cells))

    def follow(self) -> Sampler:
        while self._report().status != "converged":
            sampler, trainer = self.sampler, self.trainer
            self._forecast()
            if self._should_train():
                self._train()
            elif sampler.wants_double and self._time_left > 0:
                trainer.rebuild(np.float64)
                self.sampler = self._sampler(sampler.survey.ladder.cells)
            elif not sampler.improve():
                break
        return self.sampler

    def _report(self) -> Estimate:
        self.run.surface = self.trainer.surface
        return self.sampler.report()

    def _forecast(self) -> None:
        """Training may save most of the paths, or cure a failed check, so what it has cost so far counts too."""
        survey = self.sampler.survey
        hoped = (
            0.0
            if survey.doubt or not survey.allowed
            else float(np.square(self.sampler.difficulty / survey.allowed)) / _HOPE
        )
        self.run.expect((hoped + 2 * self.trainer.work) * self.sampler.simulator.step_seconds)

    @property
    def _time_left(self) -> float:
        """Seconds, after allowing for one more estimate."""
        return self.sampler.seconds_left - 1.5 * self.sampler.first_seconds

    @property
    def _affordable_work(self) -> float:
        """A stage should leave time to use what it has learned, unless more paths alone would not help."""
        share = 0.5 if math.isfinite(self.sampler.work_needed()) else 0.6
        return share * self._time_left / self.trainer.pace

    def _should_train(self) -> bool:
        sampler, work = self.sampler, self.trainer.work
        worthwhile = self.gain * (sampler.work_needed() - sampler.work) > 2 * work
        least = work if math.isfinite(sampler.work_needed()) else work / 2
        return worthwhile and self.failures < _MAX_FAILURES and self._affordable_work > least

    def _train(self) -> None:
        before, trainer, affordable = self.sampler.survey, self.trainer, self._affordable_work
        kept, coarsest = copy.copy(trainer), before.ladder.cells * self.sampler.refinement(before.allowed)
        trainer.iterations *= 2
        if affordable > trainer.work:
            self._escalate(coarsest)
        trainer.iterations = min(trainer.iterations, int(trainer.iterations * affordable / trainer.work))
        coarsest = max(min(coarsest, 2 * trainer.cells), before.ladder.cells, trainer.cells // RATIO)
        self.run.activity = "training"
        trainer.train(self._time_left)
        sampler = self._sampler(coarsest)
        after = sampler.survey
        if _noise(after) < 3 * _noise(before):
            left = _noise(after) / _noise(before)
            if trainer.cells == kept.cells:
                left = max(left, trainer.loss / (kept.loss + 1e-300))
            if after.sure_remainder > after.allowed / 3:
                left = max(left, after.sure_remainder / (before.parts.network + 1e-300))
            self.sampler, self.gain = sampler, min(max(1 - left, 0.1), 0.8)
            self.failures += left > 0.9 and after.doubt in (Doubt.WEIGHTS, Doubt.REMAINDER)
            return
        # Training has diverged: go back, and try again with smaller steps of both kinds.
        self.failures += 1
        kept.cells, kept.rate = min(2 * trainer.cells, trainer.max_cells), trainer.rate / 2
        if before.doubt is Doubt.NOT_FINITE:
            kept.reset()
        self.trainer, self.run.training = kept, self.run.training and kept.state

    def _escalate(self, coarsest: int) -> None:
        """Train on finer steps if the estimate needs them, or if training has stalled and a finer grid behaves
        otherwise. If it has stalled for no such reason, widen the network."""
        survey, trainer = self.sampler.survey, self.trainer
        ladder = survey.ladder
        if RATIO * coarsest >= 2 * trainer.cells and survey.remainder:
            coarse = True
        elif self.gain >= 0.5:
            return
        elif len(ladder.grids) == 1:
            coarse = trainer.cells <= trainer.width
        else:
            coarse = not 0.7 < ladder.deviations[2] / ladder.deviations[1] < 1.1
            coarse |= abs(ladder.changes.mean[1]) > 0.03 * ladder.spread + 3 * ladder.changes.error[1]
            coarse |= coarsest > trainer.cells // 2
        if 2 * trainer.cells <= trainer.max_cells and (coarse or trainer.width >= MAX_WIDTH):
            trainer.cells *= 2
            trainer.iterations = trainer.iterations * 2 // 3
        elif trainer.width < MAX_WIDTH:
            trainer.widen()

    def _sampler(self, coarsest: int) -> Sampler:
        trainer = self.trainer
        return Sampler(trainer.simulator, trainer.weights, self.scout, trainer.cells, coarsest)


def _noise(survey: Survey) -> float:
    """The variance of a sample times its cost, on the best grid; a finer ladder is forgiven part of its cost.

    For a tilt it is the variance of the log-weights, since degenerate weights hide their own.
    """
    if survey.doubt is Doubt.NOT_FINITE:
        return math.inf
    ladder = survey.ladder
    costs = np.array([len(nodes) for nodes in ladder.grids]) / math.sqrt(ladder.cells)
    return float(np.min(ladder.deviations**2 * costs)) + 1e-300
