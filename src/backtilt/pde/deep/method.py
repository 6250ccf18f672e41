"""The deep method's plan: train a little, estimate, and spend more on whichever is in the way."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from backtilt.pde.deep.paths import RATIO
from backtilt.pde.deep.scout import Scout
from backtilt.pde.deep.survey import Doubt, Survey
from backtilt.pde.deep.trainer import MAX_WIDTH, Trainer
from backtilt.pde.problem import PDE
from backtilt.pde.run import Run
from backtilt.pde.structure import analyse

_MAX_FAILURES = 4


@dataclass(frozen=True)
class Deep:
    """One network for all times, used as a control on fresh paths. It has no settings."""

    name: ClassVar[str] = "deep"

    def solve(self, problem: PDE, run: Run) -> None:
        structure = analyse(problem)
        scout = Scout(problem, structure, run)
        _Plan(Trainer(problem, structure, scout.pilot, run), scout, run).follow()


class _Plan:
    """Choices rest on counted work, not on the clock, except where the time limit is in the way."""

    def __init__(self, trainer: Trainer, scout: Scout, run: Run) -> None:
        self.trainer, self.scout, self.run = trainer, scout, run
        self.gain = 0.7  # the share of the remaining work that the next stage is expected to save
        self.failures = 0
        self.survey = self._stage(
            trainer.cells // (RATIO if scout.pilot.substeps == 1 else 1),
            max(run.deadline / 2, min(run.seconds + 5, run.deadline)),
        )

    def follow(self) -> None:
        while self.survey.report().status != "converged":
            survey = self.survey
            if self._should_train():
                self._train()
            elif self.trainer.dtype is np.float32 and survey.rounding > survey.target / 4 and self._time_left > 0:
                self.trainer.rebuild(np.float64)
                self.survey = self._survey(survey.ladder.cells)
            elif not survey.improve():
                break
        self.survey.finish()

    @property
    def _time_left(self) -> float:
        """Seconds, after allowing for one more survey."""
        return self.survey.seconds_left - 2 * self.survey.seconds_for(self.survey.first_work)

    @property
    def _affordable_work(self) -> float:
        """A stage should leave time to use what it has learned, unless more paths alone would not help."""
        share = 0.5 if math.isfinite(self.survey.work_needed()) else 0.7
        return share * self._time_left / self.trainer.pace

    def _should_train(self) -> bool:
        survey, work = self.survey, self.trainer.work
        worthwhile = self.gain * (survey.work_needed() - survey.work) > 2 * work
        return worthwhile and self.failures < _MAX_FAILURES and self._affordable_work > work

    def _train(self) -> None:
        before, trainer, affordable = self.survey, self.trainer, self._affordable_work
        kept, coarsest = copy.copy(trainer), before.ladder.cells * before.refinement
        trainer.iterations *= 2
        if affordable > trainer.work:
            self._escalate(coarsest)
        trainer.iterations = min(trainer.iterations, int(trainer.iterations * affordable / trainer.work))
        coarsest = max(min(coarsest, 2 * trainer.cells), before.ladder.cells, trainer.cells // RATIO)
        after = self._stage(coarsest, self.run.seconds + self._time_left)
        if _noise(after) < 3 * _noise(before):
            kept_share = _noise(after) / _noise(before)
            if trainer.cells == kept.cells:
                kept_share = max(kept_share, trainer.loss / (kept.loss + 1e-300))
            if after.sure_remainder > after.allowed / 3:
                kept_share = max(kept_share, after.sure_remainder / (before.parts.network + 1e-300))
            self.survey, self.gain = after, min(max(1 - kept_share, 0.1), 0.8)
            self.failures += kept_share > 0.9 and after.doubt in (Doubt.WEIGHTS, Doubt.REMAINDER)
            return
        # Training has diverged: go back, and try again with smaller steps of both kinds.
        self.failures += 1
        kept.cells, kept.rate = min(2 * trainer.cells, trainer.max_cells), trainer.rate / 2
        if before.doubt is Doubt.NOT_FINITE:
            kept.reset()
        self.trainer = kept

    def _escalate(self, coarsest: int) -> None:
        """Train on finer steps if the estimate needs them, or if training has stalled and a finer grid behaves
        otherwise. If it has stalled for no such reason, widen the network."""
        ladder, trainer = self.survey.ladder, self.trainer
        if RATIO * coarsest >= 2 * trainer.cells and self.survey.remainder:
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

    def _stage(self, coarsest: int, deadline: float) -> Survey:
        self.run.activity = "training"
        self.trainer.train(deadline)
        return self._survey(coarsest)

    def _survey(self, coarsest: int) -> Survey:
        trainer = self.trainer
        return Survey(trainer.simulator, trainer.weights, self.scout, trainer.cells, coarsest)


def _noise(survey: Survey) -> float:
    """The variance of a sample times its cost, on the best grid. For a tilt it is that of the log-weights,
    since degenerate weights hide their own."""
    if survey.doubt is Doubt.NOT_FINITE:
        return math.inf
    ladder = survey.ladder
    costs = np.array([len(nodes) for nodes in ladder.grids]) / ladder.cells ** (
        0 if ladder.deviations.size == 1 else 0.5
    )
    return float(np.min(ladder.deviations**2 * costs)) + 1e-300
