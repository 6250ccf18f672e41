"""Solves on ever finer lattices in one box, and the checks on their time steps and on that box."""

from dataclasses import dataclass

import numpy as np

from backtilt.pde.grid.convergence import KEPT
from backtilt.pde.grid.lattice import Axis, Lattice
from backtilt.pde.grid.level import Level, Result
from backtilt.pde.grid.march import Breakdown, History
from backtilt.pde.grid.setting import Setting
from backtilt.pde.grid.surface import undisturbed

#: By dimension: the cells along an axis of the coarsest lattice, and the ratio between levels.
SHAPES = {1: (24, 2.0), 2: (18, 1.5), 3: (15, 4 / 3)}
_MAX_CELLS = 13_000
_MAX_NODES = 700_000
_UTMOST_CARE = 1e-13


@dataclass(frozen=True)
class Rung:
    level: Level
    result: Result


@dataclass(frozen=True)
class Checks:
    """Twice how far u and ∇u at x0 move on one rung with time steps of half the length, and in a wider box.

    `trusted` holds the corners of the box in which the wider one changes nothing that matters.
    """

    rung: Rung
    time_step: np.ndarray
    cut_off: np.ndarray
    trusted: np.ndarray


class Ladder:
    """`history` is the finest rung's, and `rank` the next one's."""

    history: History

    def __init__(self, setting: Setting) -> None:
        self.setting, self.rank, self._care = setting, 0, 0.01
        self._cells, self.ratio = SHAPES[setting.study.problem.dim]
        self.rungs: list[Rung] = []

    @property
    def next_lattice(self) -> Lattice | None:
        """None if it would need too much memory."""
        cells = round(self._cells * self.ratio**self.rank)
        lattice = Lattice([Axis(span, cells) for span in self.setting.box])
        return lattice if lattice.size <= _MAX_NODES and cells <= _MAX_CELLS else None

    @property
    def growth(self) -> float:
        """How much more each level costs than the last."""
        return self.ratio ** (len(self.setting.box) + 1.25)

    @property
    def seconds(self) -> float:
        """The finest rung's counted work."""
        return self.rungs[-1].level.seconds(self.rungs[-1].result.evaluations)

    @property
    def care(self) -> float:
        """The error allowed in a step, as a share of u. It starts modest, so that a first estimate comes soon."""
        return max(self._care * max(self.setting.relative, 1e-6), _UTMOST_CARE)

    def add(self, lattice: Lattice) -> None:
        self.rank += 1
        level = Level(self.setting, lattice, self.rank - 1, self.setting.run.generator(), filling=0.0)
        self.rungs = [*self.rungs[1 - KEPT :], self._solve(level)]

    def start_again(self, back: int) -> None:
        self.rungs, self.rank = [], max(self.rank - back, 0)

    def slow_down(self) -> bool:
        """Solve every rung again with shorter time steps, unless rounding would make that pointless."""
        if self.care <= _UTMOST_CARE:
            return False
        self._care /= 50
        self.rungs = [self._solve(rung.level) for rung in self.rungs]
        return True

    def check(self, rung: Rung, care: float, rng: np.random.Generator) -> Checks:
        """Any rung will do if it resolves the solution, since these errors hardly depend on the cells."""
        setting, lattice, found = self.setting, rung.level.lattice, rung.result
        time_step = 2 * np.abs(rung.level.solve(care, slowness=2)[0].answer - found.answer)
        wide = rung.level.widened(rng)
        try:
            wider = wide.solve(care)[0]
        except Breakdown:
            return Checks(rung, time_step, np.full_like(time_step, np.inf), np.zeros((2, lattice.dim)))
        cut_off, change = (
            2 * np.abs(wider.answer - found.answer),
            np.abs(wide.lattice.crop(wider.field, lattice) - found.field),
        )
        tolerated = max(setting.relative, 1e-5) * (setting.size + np.abs(found.field)) + 2 * cut_off[0]
        return Checks(rung, time_step, cut_off, undisturbed(lattice, ~(change <= tolerated)))

    def _solve(self, level: Level) -> Rung:
        result, self.history = level.solve(self.care, record=True)
        if np.isfinite(result.answer[0]):
            self.setting.value = float(result.answer[0])
        return Rung(level, result)
