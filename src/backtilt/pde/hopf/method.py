from dataclasses import dataclass
from typing import ClassVar

from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.run import Run


@dataclass(frozen=True)
class Hopf:
    name: ClassVar[str] = "hopf"

    def solve(self, problem: HamiltonJacobi, run: Run) -> None:
        raise NotImplementedError
