"""Solves on ever finer lattices in one box, and the checks on their time steps and on that box."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backtilt.pde.grid.convergence import KEPT
from backtilt.pde.grid.lattice import Axis, Lattice
from backtilt.pde.grid.level import Level, Result
from backtilt.pde.grid.march import Breakdown
from backtilt.pde.grid.setting import Setting
from backtilt.pde.grid.surface import GridSurface, undisturbed

#: By dimension: the cells along an axis of the coarsest lattice, and the ratio between levels.
SHAPES = {1: (24, 2.0), 2: (18, 1.5), 3: (15, 4 / 3)}
_MAX_CELLS = 13_000
_MAX_NODES = 700_000
_UTMOST_CARE = 1e-13
_GENTLE = 0.1  # the share of a shift that a nonlinear equation is given


@dataclass(frozen=True)
class Rung:
    level: Level
    result: Result


class Gap(NamedTuple):
    """How far two solves are apart: in u and each slope at x0, and over the region in u and in ∇u."""

    point: np.ndarray
    region: np.ndarray


@dataclass(frozen=True)
class Checks:
    """Twice how far one rung's solution moves with time steps of half the length, and in a wider `box`; and twice what
    is left in it of the level at which an infinite `horizon` was cut.

    `trusted` holds the corners of the box in which the last two change nothing that matters.
    """

    rung: Rung
    time_step: Gap
    box: Gap
    horizon: Gap
    trusted: np.ndarray


class Ladder:
    """`surface` is the finest rung's, and `rank` the next one's."""

    surface: GridSurface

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
        setting, found = self.setting, rung.result
        time_step = self.gap(rung.level.solve(care, slowness=2)[0], found, 2)
        (box, moved), (horizon, left) = self._widen(rung, care, rng), self._shift(rung, care)
        tolerated = max(setting.relative, 1e-5) * (setting.size + np.abs(found.field))
        tolerated += 2 * (box.point[0] + horizon.point[0])
        return Checks(rung, time_step, box, horizon, undisturbed(rung.level.lattice, ~(moved + left <= tolerated)))

    def gap(self, one: Result, other: Result, factor: float = 1.0) -> Gap:
        sample, region = self.setting.sample, np.zeros(2)
        if sample and one.sampled is not None and other.sampled is not None:
            region = sample.distances(one.sampled, other.sampled)
        return Gap(factor * np.abs(one.answer - other.answer), factor * region)

    def _even(self, size: float) -> tuple[Gap, float]:
        return Gap(np.full(1 + len(self.setting.box), size), np.full(2, size)), size

    def _widen(self, rung: Rung, care: float, rng: np.random.Generator) -> tuple[Gap, np.ndarray | float]:
        """The gap to a solve in a wider box, and the change at each node."""
        lattice = rung.level.lattice
        if not any("cut" in axis.span.edges for axis in lattice.axes) and rung.level.finite.all():
            return self._even(0.0)
        wide = rung.level.widened(rng)
        try:
            wider = wide.solve(care)[0]
        except Breakdown:
            return self._even(np.inf)
        return self.gap(wider, rung.result, 2), np.abs(wide.lattice.crop(wider.field, lattice) - rung.result.field)

    def _shift(self, rung: Rung, care: float) -> tuple[Gap, np.ndarray | float]:
        """The same for a solve that starts as far from the last level as the steady state may be."""
        setting, found = self.setting, rung.result
        if setting.cut is None:
            return self._even(0.0)
        share = 1.0 if setting.linear else _GENTLE
        shift = share * (np.abs(found.unknown - rung.level.data) + setting.unseen_range)
        try:
            shifted = rung.level.solve(care, shift=shift)[0]
        except Breakdown:
            return self._even(np.inf)
        return self.gap(shifted, found, 2 / share), np.abs(shifted.field - found.field) / share

    def _solve(self, level: Level) -> Rung:
        setting, (result, self.surface) = self.setting, level.solve(self.care, record=True)
        if np.isfinite(result.answer[0]):
            setting.value = float(result.answer[0])
        if setting.sample and result.sampled is not None and np.isfinite(result.sampled).all():
            setting.region_size = float(setting.sample.sizes(result.sampled)[0])
        return Rung(level, result)
