"""What a method is, and what it is handed."""

from functools import cached_property
from typing import Protocol

from backtilt.pde.estimator.scout import Scout
from backtilt.pde.problem import PDE
from backtilt.pde.run import Run
from backtilt.pde.structure import analyse


class Study:
    """A problem in a run, with what is known of it beforehand. Methods that take turns share one."""

    def __init__(self, problem: PDE, run: Run) -> None:
        self.problem, self.run, self.structure = problem, run, analyse(problem)

    @cached_property
    def scout(self) -> Scout:
        """Making it checks the problem's functions along plain paths."""
        return Scout(self.problem, self.structure, self.run)


class Method(Protocol):
    @property
    def name(self) -> str: ...

    def solve(self, study: Study) -> None:
        """Leave an estimate, and whatever else is found, in the study's run.

        Raises:
            Unfit: before any long work, for a problem that is not of this method's kind.
        """
