from dataclasses import dataclass
from typing import ClassVar

from backtilt.pde.study import Study


@dataclass(frozen=True)
class Grid:
    name: ClassVar[str] = "grid"

    def solve(self, study: Study) -> None:
        raise NotImplementedError
