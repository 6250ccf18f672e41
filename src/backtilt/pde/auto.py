"""The choice of a method: the cheap ones that fit get a short trial each, and the deep method takes what is left."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from backtilt.estimate import Estimate
from backtilt.pde.deep import Deep
from backtilt.pde.estimator.paths import width
from backtilt.pde.grid import Grid
from backtilt.pde.monte_carlo import MonteCarlo
from backtilt.pde.nested import Picard
from backtilt.pde.run import Outpaced, Unfit
from backtilt.pde.solution import GradientEstimate, Surface
from backtilt.pde.study import Method, Study

#: The least work that the deep method needs, in seconds on two ordinary cores; and the width at which that doubles.
_DEEP_SECONDS, _DEEP_WIDTH = 4.0, 300


@dataclass(frozen=True)
class Trial:
    """What a method left. `needed` is the work that it expected if it gave way, and is otherwise infinite."""

    method: Method
    merit: str
    needed: float
    estimate: Estimate | None
    gradient: GradientEstimate | None
    surface: Surface | None

    @property
    def half_width(self) -> float:
        return self.estimate.half_width if self.estimate else math.inf

    @property
    def fault(self) -> str:
        if self.estimate and self.estimate.reason:
            return f"{self.method.name} failed a check"
        if math.isfinite(self.needed):
            return f"{self.method.name} expected to need {_duration(self.needed)}"
        return f"{self.method.name} could not reach the tolerance"


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"

    def solve(self, study: Study) -> None:
        Contest(study).hold()


class Contest:
    def __init__(self, study: Study) -> None:
        self._study, self._run = study, study.run
        self._trials: list[Trial] = []

    def hold(self) -> None:
        deep_seconds = _DEEP_SECONDS * (1 + width(self._study.problem) / _DEEP_WIDTH)
        if any(self._settles(method, merit, deep_seconds) for method, merit in self._cheap_methods()):
            return
        rivals = [trial for trial in self._trials if math.isfinite(trial.needed)]
        rival = min(rivals, key=lambda trial: trial.needed, default=None)
        hurried = self._run.remaining < 2 * deep_seconds and any(trial.half_width < math.inf for trial in self._trials)
        if not hurried and self._settles(Deep(), "fits any driver", rival.needed if rival else math.inf):
            return
        if rival and self._run.remaining > 0 and self._settles(rival.method, rival.merit, math.inf):
            return
        self._keep(min(reversed(self._trials), key=lambda trial: trial.half_width))

    def _cheap_methods(self) -> Iterator[tuple[Method, str]]:
        """Fastest first. Branching is left out: where it fits, so does picard, at much the same cost."""
        study, dim = self._study, self._study.problem.dim
        grid = Grid(), f"is cheap in {dim} dimension{'s' * (dim > 1)}"
        if dim <= 2:
            yield grid
        if study.structure.affine:
            yield MonteCarlo(), "needs only plain paths for a linear driver"
        elif study.structure.curvature:
            yield MonteCarlo(), "needs only plain paths for a mild quadratic driver"
        elif study.scout.pilot.invertible:  # or it would give no gradient
            yield Picard(), "needs no training for a mild driver"
        if dim == 3:
            yield grid

    def _settles(self, method: Method, merit: str, patience: float) -> bool:
        """Give a method its turn. True if it reaches the tolerance."""
        run, needed, finished = self._run, math.inf, False
        run.patience, run.gradient, run.surface = patience, None, None
        self._explain(method, merit)
        before = run.estimate  # stays on show, in case the run is interrupted
        try:
            method.solve(self._study)
            finished = True
        except Unfit:
            return False
        except Outpaced as outpaced:
            needed = outpaced.seconds
        estimate = None if run.estimate is before else run.estimate
        self._trials.append(Trial(method, merit, needed, estimate, run.gradient, run.surface))
        return finished and estimate is not None and estimate.status == "converged"

    def _explain(self, method: Method, merit: str) -> None:
        faults = {trial.method.name: trial.fault for trial in self._trials if trial.method.name != method.name}
        self._run.method, self._run.choice = method.name, "; ".join([f"{method.name} {merit}", *faults.values()]) + "."

    def _keep(self, trial: Trial) -> None:
        run = self._run
        run.estimate, run.gradient, run.surface = trial.estimate, trial.gradient, trial.surface
        self._explain(trial.method, "gave the narrowest interval" if trial.half_width < math.inf else "was tried last")


def _duration(seconds: float) -> str:
    return "hours" if seconds > 7200 else f"about {float(f'{seconds:.1g}'):.0f} s"
