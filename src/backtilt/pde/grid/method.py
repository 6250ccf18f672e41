"""Finite differences on ever finer lattices, until the measured errors are within the tolerance."""

import math
from concurrent.futures import wait
from dataclasses import dataclass
from typing import ClassVar

from backtilt.estimate import Estimate
from backtilt.pde.estimator.lifetime import TooShort
from backtilt.pde.grid.convergence import LEVELS
from backtilt.pde.grid.domain import corners_of
from backtilt.pde.grid.ladder import SHAPES, Checks, Ladder
from backtilt.pde.grid.lattice import Lattice
from backtilt.pde.grid.level import OutOfTime
from backtilt.pde.grid.march import Breakdown
from backtilt.pde.grid.setting import Setting
from backtilt.pde.grid.verdict import Verdict, publish_breakdown
from backtilt.pde.run import Unfit, Unsolvable
from backtilt.pde.study import Study

_MAX_WIDENINGS = 5
_MAX_BREAKDOWNS = 4
_COMPILE_SECONDS = 0.3
_RESTART_SECONDS = 20.0  # in three dimensions, from a finer first level


@dataclass(frozen=True)
class Grid:
    """Finite differences of sixth order, in at most three dimensions, on the whole space or in a box."""

    name: ClassVar[str] = "grid"

    def solve(self, study: Study) -> None:
        if (dim := study.posed.dim) not in SHAPES:
            raise Unfit(self.name, f"needs d ≤ {max(SHAPES)}, but d is {dim}")
        if corners_of(study.posed) is None:
            raise Unfit(self.name, "needs a domain that is a box")
        study.run.activity = "choosing a box"
        try:
            _climb(Ladder(Setting(study)))
        except OutOfTime:
            if study.run.estimate is None:
                study.run.estimate = Estimate.unreliable(
                    f"time ran out before {LEVELS} grids were solved, the fewest that show an error. Allow more time."
                )


def _climb(ladder: Ladder) -> None:
    setting, run, widenings, breakdowns = ladder.setting, ladder.setting.run, 0, 0
    while (lattice := ladder.next_lattice) and widenings <= _MAX_WIDENINGS and breakdowns < _MAX_BREAKDOWNS:
        began = run.seconds
        try:
            checks = _refine(ladder, lattice)
            spent = run.seconds - began
            verdict = _sharpen(ladder, checks) if checks else None
        except Breakdown as breakdown:  # a lattice that is too coarse can blow up by itself, so finer ones are tried
            publish_breakdown(setting, breakdown)
            ladder.start_again(back=0)
            breakdowns += 1
            # A front that is too steep can look like a blow-up, and so can a singular side.
            excused = setting.study.structure.degree_in_z or setting.singular
            if breakdowns == _MAX_BREAKDOWNS and breakdown.grew and run.estimate and not excused:
                raise Unsolvable(run.estimate.reason) from None  # a verdict on the problem, so auto tries nothing else
            run.expect(_RESTART_SECONDS * (lattice.dim == 3))
            continue
        if verdict is None:
            _expect(ladder, LEVELS - len(ladder.rungs))
        elif verdict.box_is_tight:
            setting.widen()
            ladder.start_again(back=LEVELS)
            widenings += 1
        elif verdict.worst.excess <= 1:
            return
        else:
            shortfall = math.log(verdict.worst.excess, ladder.ratio)
            _expect(ladder, math.ceil(shortfall / verdict.worst.order) if shortfall < math.inf else 2)
            if run.seconds + spent * ladder.growth / 3 > run.deadline:
                return


def _refine(ladder: Ladder, lattice: Lattice) -> Checks | None:
    """Add a rung. If that makes enough for a verdict, check a coarser one meanwhile."""
    run, checking = ladder.setting.run, None
    run.activity = f"solving on {' × '.join(map(str, lattice.shape))} nodes"
    if len(ladder.rungs) >= LEVELS - 1:
        checking = run.submit(ladder.check, ladder.rungs[-2], ladder.care, run.generator())
    try:
        ladder.add(lattice)
    finally:
        wait([checking] if checking else [])  # or it would run on beside whatever comes next
    return checking.result() if checking else None


def _sharpen(ladder: Ladder, checks: Checks) -> Verdict:
    """Publish a verdict, and work on the time steps and the checks for as long as they are what holds it back."""
    run, coarser = ladder.setting.run, None
    while True:
        verdict = Verdict(ladder, checks, coarser)
        if verdict.cut_is_early:
            raise TooShort
        verdict.publish()
        worst, index = verdict.worst, [rung is checks.rung for rung in ladder.rungs].index(True)
        parts = worst.parts
        doubts = parts.time_step + parts.cut_off
        if parts.total <= worst.allowed or verdict.box_is_tight or doubts <= parts.space_step / 3 + parts.rounding:
            return verdict
        run.activity = "checking the time steps and the box"
        run.expect(3 * ladder.seconds)
        if not (parts.time_step > max(parts.cut_off, worst.coarseness) and ladder.slow_down()):
            index, coarser = index + 1, verdict
        if index == len(ladder.rungs):
            return verdict
        checks = ladder.check(ladder.rungs[index], ladder.care, run.generator())


def _expect(ladder: Ladder, levels: int) -> None:
    """Announce the work of this many more levels, with their checks. A cheap level is better run than forecast."""
    run = ladder.setting.run
    work = lambda levels: 2 * ladder.seconds * ladder.growth**levels + levels * _COMPILE_SECONDS
    if work(1) > run.patience / 2:
        run.expect(work(min(levels, 20)))
