"""Finite differences on ever finer lattices, until the measured errors are within the tolerance."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from backtilt.estimate import Estimate, Parts
from backtilt.pde.grid.convergence import LEVELS, Limit, limit
from backtilt.pde.grid.equation import Equation
from backtilt.pde.grid.landmarks import breaks, with_walls
from backtilt.pde.grid.lattice import Lattice
from backtilt.pde.grid.level import Level, OutOfTime, Result, Setting
from backtilt.pde.grid.march import Breakdown, Pace
from backtilt.pde.grid.reach import explore
from backtilt.pde.grid.surface import GridSurface, undisturbed
from backtilt.pde.run import Unfit, Unsolvable
from backtilt.pde.solution import GradientEstimate
from backtilt.pde.study import Study

#: By dimension: the cells along an axis of the coarsest lattice, and the ratio between levels.
_LADDERS = {1: (24, 2.0), 2: (18, 1.5), 3: (15, 4 / 3)}
_MAX_CELLS = 13_000
_MAX_NODES = 1_000_000
_MAX_WIDENINGS = 5
_MAX_BREAKDOWNS = 4


@dataclass(frozen=True)
class Grid:
    """Finite differences of sixth order, for any problem in at most three dimensions."""

    name: ClassVar[str] = "grid"

    def solve(self, study: Study) -> None:
        if (dim := study.problem.dim) not in _LADDERS:
            raise Unfit(self.name, f"needs d ≤ {max(_LADDERS)}, but d is {dim}")
        study.run.activity = "choosing a box"
        try:
            _Refinement(study).climb()
        except OutOfTime:
            if study.run.estimate is None:
                raise Unsolvable(
                    f"time ran out before {LEVELS} grids were solved, the fewest that show an error. Allow more time."
                ) from None


@dataclass(frozen=True)
class _Rung:
    level: Level
    pace: Pace
    answer: np.ndarray
    field: np.ndarray


@dataclass(frozen=True)
class _Checks:
    """How far u and ∇u at x0 move with shorter time steps and in a wider box; and where that box changes nothing."""

    time_step: np.ndarray
    cut_off: np.ndarray
    trusted: np.ndarray


class _Refinement:
    def __init__(self, study: Study) -> None:
        self._study, self._run, self._pilot = study, study.run, study.scout.pilot
        self._cells, self._ratio = _LADDERS[study.problem.dim]
        self._value = float(self._pilot.values[0].mean())
        self._reach = explore(study, 0.02 * min(self._relative, 1e-4))
        self._equation = Equation(study.problem, self._reach.frame)
        self._setting = setting = Setting(study, self._equation)
        self._box = with_walls(self._equation, self._reach, self._reach.box, setting.usual)
        self._breaks = breaks(self._equation, self._reach, setting.usual) if setting.timed else np.zeros(1)
        self._rungs: list[_Rung] = []
        self._care = 0.01

    def climb(self) -> None:
        run, rank, widenings, breakdowns = self._run, 0, 0, 0
        while (lattice := self._lattice(rank)).size <= _MAX_NODES and max(lattice.shape) <= _MAX_CELLS:
            run.activity = f"solving on {' × '.join(map(str, lattice.shape))} nodes"
            began, judged = run.seconds, len(self._rungs) >= LEVELS - 1
            checking = run.submit(self._check, self._rungs[-2], rank - 2, run.generator()) if judged else None
            try:
                result = self._solve(lattice, rank)
                checks = checking and checking.result()
            except Breakdown as breakdown:  # a lattice that is too coarse can blow up by itself
                self._rungs, rank, breakdowns, run.estimate = [], rank + 1, breakdowns + 1, self._failure(breakdown)
                run.gradient = run.surface = None
                if breakdowns == _MAX_BREAKDOWNS:
                    return
                continue
            rank += 1
            if checks is None:
                run.expect(result.seconds * self._growth ** (LEVELS - len(self._rungs)))
                continue
            found, parts = self._report(result, checks)
            allowed = self._allowed(found.value)[0]
            if self._cut_matters(checks, found):
                if widenings == _MAX_WIDENINGS:
                    return
                wider = tuple(span.widened() for span in self._box)
                self._box = with_walls(self._equation, self._reach, wider, self._setting.usual)
                self._rungs, rank, widenings = [], max(rank - LEVELS, 0), widenings + 1
                continue
            if parts.total <= allowed or parts.total < 4 * parts.rounding:
                return
            if parts.time_step > allowed / 5:
                self._care /= 16
            levels = math.log(parts.total / max(allowed, parts.rounding, 1e-300)) / math.log(self._ratio)
            levels = levels / found.order if math.isfinite(levels) else 2
            run.expect(2 * result.seconds * self._growth ** min(math.ceil(levels), 20))
            if run.seconds + (run.seconds - began) * self._growth / 2 > run.deadline:
                return

    @property
    def _growth(self) -> float:
        """How much more each level costs than the last."""
        return self._ratio ** (self._study.problem.dim + 1.25)

    def _allowed(self, value: float) -> tuple[float, str | None]:
        payoffs = self._pilot.values[0]
        cancelled = min(np.maximum(payoffs, 0).mean(), np.maximum(-payoffs, 0).mean())
        return self._run.tolerance.at(value, abs(value) + 2 * float(cancelled))

    @property
    def _size(self) -> float:
        return max(abs(self._value), float(np.abs(self._pilot.values[0]).mean()))

    @property
    def _relative(self) -> float:
        """The tolerance as a share of u, within what double precision can give."""
        share = self._allowed(self._value)[0] / self._size if self._size else self._run.tolerance.rtol
        return float(np.clip(share, 1e-12, 1e-3))

    def _lattice(self, rank: int) -> Lattice:
        return Lattice(self._box, [span.step(round(self._cells * self._ratio**rank)) for span in self._box])

    def _solve(self, lattice: Lattice, rank: int) -> Result:
        level = Level(self._setting, lattice, rank, self._run.generator(), filling=0.0)
        relative = max(self._care * self._relative, 1e-13)
        size = self._size or 1e-6 * float(np.abs(level.data).max()) or 1.0
        pace = Pace(relative * size, relative, 8 + 3 * rank, self._breaks)
        result = level.solve(pace)
        self._rungs.append(_Rung(level, pace, result.answer, result.history.values[-1]))
        self._value = float(result.answer[0])
        return result

    def _check(self, rung: _Rung, rank: int, rng: np.random.Generator) -> _Checks:
        """Solves a coarser level again: these errors hardly depend on the cells."""
        lattice, wide = rung.level.lattice, rung.level.lattice.widened()
        slower = rung.level.solve(rung.pace.hastened(0.5))
        wider = Level(self._setting, wide, rank, rng, filling=self._size).solve(rung.pace)
        shared = (
            np.abs(w.nodes[:, None] - a.nodes[[0, -1]]).argmin(0) for w, a in zip(wide.axes, lattice.axes, strict=True)
        )
        change = np.abs(wider.history.values[-1][tuple(slice(low, high + 1) for low, high in shared)] - rung.field)
        time_step, cut_off = (2 * np.abs(result.answer - rung.answer) for result in (slower, wider))
        disturbed = change > max(self._relative, 1e-5) * (self._size + np.abs(rung.field)) + 2 * cut_off[0]
        return _Checks(time_step, cut_off, undisturbed(lattice, disturbed))

    def _cut_matters(self, checks: _Checks, found: Limit) -> bool:
        """Whether the wider box moved the value by more than the tolerance can spare, and noise can explain."""
        noise = 2 * checks.time_step[0] + 8 * self._rungs[-3].level.noise + 1e-11 * self._size
        return bool(checks.cut_off[0] > self._allowed(found.value)[0] / 3 + noise)

    def _report(self, result: Result, checks: _Checks) -> tuple[Limit, Parts]:
        run, level, frame = self._run, self._rungs[-1].level, self._equation.frame
        per_length = np.array([1, *(4 / span.width for span in self._box)])
        rounding = self._pilot.rounding(np.float64, self._size, result.history.evaluations) * per_length
        sampling = 3 * max(rung.level.noise for rung in self._rungs[-2:]) * per_length
        noise = checks.time_step + checks.cut_off + rounding + sampling
        answers, smooth = np.array([rung.answer for rung in self._rungs]).T, not self._study.structure.jumps_inside
        found, *slopes = (
            limit(list(row), self._ratio, floor, smooth=smooth) for row, floor in zip(answers, noise, strict=True)
        )
        parts = Parts(
            space_step=float(found.error + sampling[0]),
            time_step=float(checks.time_step[0]),
            cut_off=float(checks.cut_off[0]),
            rounding=float(rounding[0]),
        )
        import os

        if os.environ.get("GD"):
            print(
                f"{run.seconds:.1f}",
                level.lattice.shape,
                result.history.evaluations,
                f"{result.seconds:.2f}",
                found,
                np.diff(answers[0]),
                checks.time_step[0],
                checks.cut_off[0],
                sampling[0],
                self._box if len(self._rungs) == 4 else "",
            )
        run.allowed, note = self._allowed(found.value)
        run.gradient = run.surface = None
        if reason := self._doubt(found, checks):
            run.estimate = Estimate.unreliable(reason, found.value)
            return found, parts
        run.estimate = Estimate.around(found.value, parts, run.allowed, note)
        run.surface = GridSurface(self._equation, level.lattice, result.history, checks.trusted)
        errors = np.array([slope.error for slope in slopes]) + noise[1:]
        if np.isfinite(errors).all():
            in_x = lambda slope: self._study.problem.process.gradient_in_x(frame.origin, slope)
            value, error = in_x([slope.value for slope in slopes] @ frame.inverse), in_x(errors @ np.abs(frame.inverse))
            run.gradient = GradientEstimate(value, value - error, value + error)
        return found, parts

    def _doubt(self, found: Limit, checks: _Checks) -> str | None:
        structure, rung = self._study.structure, self._rungs[-1]
        if self._cut_matters(checks, found):
            return (
                f"a wider box changes the value by {checks.cut_off[0] / 2:.2g}, so far places matter and it may be "
                "infinite. Cap the growth of the data, or shorten the horizon."
            )
        if not math.isfinite(found.error):
            return (
                "the value does not converge as the grid is refined. The solution has detail that is finer than the "
                "cells: allow more time, smooth any jump or spike, or use the deep method."
            )
        if "x" in structure.data.uses | structure.driver.uses and not rung.field.any() and not rung.level.data.any():
            return (
                "u is 0 at every point of the grid, although the problem depends on x. What matters may be too far "
                "away or too narrow to find: start nearer, or widen it."
            )
        return None

    def _failure(self, breakdown: Breakdown) -> Estimate:
        when = f"near t = {self._study.problem.clock(breakdown.time):.3g}"
        if breakdown.grew:
            return Estimate.unreliable(
                f"the solution appears to blow up {when}. Check the driver's sign, or shorten the horizon."
            )
        return Estimate.unreliable(
            f"the equation gives non-finite values {when}, on a grid that reaches farther than most paths and may "
            "undershoot at a kink. Guard log and sqrt with maximum."
        )
