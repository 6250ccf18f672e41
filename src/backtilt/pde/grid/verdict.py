"""What a ladder and its checks say about u and ∇u at x0."""

import math

import numpy as np

from backtilt.estimate import Estimate, Parts
from backtilt.pde.findings import GradientEstimate
from backtilt.pde.grid.convergence import limit
from backtilt.pde.grid.ladder import Checks, Ladder
from backtilt.pde.grid.march import Breakdown
from backtilt.pde.grid.setting import Setting
from backtilt.pde.grid.surface import GridSurface
from backtilt.tally import HEAVY_TAIL, TailTally


class Verdict:
    """`coarseness` is how far the rung that was checked is from the finest: the checks are no sharper than that."""

    def __init__(self, ladder: Ladder, checks: Checks) -> None:
        self._ladder, self._checks, setting, finest = ladder, checks, ladder.setting, ladder.rungs[-1]
        self._setting, per_length = setting, np.array([1, *(4 / span.width for span in setting.box)])
        rounding = setting.pilot.rounding(np.float64, setting.size, finest.result.evaluations) * per_length
        sampling = 3 * max(rung.level.noise(rung.result) for rung in ladder.rungs[-2:]) * per_length
        # The check's change can be small by chance, so what one step is allowed always counts.
        time_step = checks.time_step + ladder.care * setting.size * per_length
        self._noise = time_step + checks.cut_off + rounding + sampling
        smooth = not setting.study.structure.jumps_inside
        rows = np.transpose([rung.result.answer for rung in ladder.rungs])
        self.found, *self._slopes = (
            limit(row, ladder.ratio, noise, smooth=smooth) for row, noise in zip(rows, self._noise, strict=True)
        )
        self._unresolved = any(rung.level.spiked for rung in ladder.rungs[-3:])
        self.parts = Parts(
            space_step=math.inf if self._unresolved else float(self.found.error + sampling[0]),
            time_step=float(time_step[0]),
            cut_off=float(checks.cut_off[0]),
            rounding=float(rounding[0]),
        )
        self.allowed, self._note = setting.allowed(self.found.value)
        self.coarseness = abs(checks.rung.result.answer[0] - finest.result.answer[0])

    @property
    def box_is_tight(self) -> bool:
        """Whether the wider box moved the value by more than the tolerance can spare and other errors can explain."""
        parts = self.parts
        blur = self.coarseness + 2 * parts.time_step + 10 * parts.rounding
        return self.allowed / 3 + blur < parts.cut_off < math.inf

    def publish(self) -> None:
        run, ladder = self._setting.run, self._ladder
        run.allowed = self.allowed
        if reason := self._doubt():
            run.estimate, run.gradient, run.surface = Estimate.unreliable(reason, self.found.value), None, None
            return
        run.estimate = Estimate.around(self.found.value, self.parts, self.allowed, self._note)
        run.gradient, lattice = self._gradient(), ladder.rungs[-1].level.lattice
        run.surface = GridSurface(self._setting.equation, lattice, ladder.history, self._checks.trusted)

    def _gradient(self) -> GradientEstimate | None:
        equation = self._setting.equation
        in_x = lambda slope: equation.problem.process.gradient_in_x(equation.frame.origin, slope)
        value = in_x([slope.value for slope in self._slopes] @ equation.frame.inverse)
        error = in_x(([slope.error for slope in self._slopes] + self._noise[1:]) @ np.abs(equation.frame.inverse))
        return GradientEstimate(value, value - error, value + error) if np.isfinite(value + error).all() else None

    def _doubt(self) -> str | None:
        structure, finest = self._setting.study.structure, self._ladder.rungs[-1]
        if self.box_is_tight or not math.isfinite(self.parts.cut_off):
            return (
                "a wider box gives another value, so far places matter and the value may be infinite. "
                "Allow more time, cap the growth of the data, or shorten the horizon."
            )
        if self._unresolved:
            return (
                "there is a spike that is narrower than the cells, and the equation does not treat it as it treats "
                "its mean. Allow more time, or widen the spike."
            )
        if not math.isfinite(self.parts.total):
            return (
                "the value does not converge as the grid is refined: the solution has detail that is finer than the "
                "cells. Allow more time, smooth any jump or spike, or use the deep method."
            )
        payoffs = TailTally()
        payoffs.add(self._setting.pilot.values[0])
        if payoffs.shape > HEAVY_TAIL and self.parts.space_step > 0.05 * self._setting.size:
            return (
                "the payoff is heavy-tailed and the grids hardly agree, so it may have a pole and an infinite mean. "
                "Cap the payoff, or allow more time."
            )
        if "x" in structure.data.uses | structure.driver.uses and not np.any([finest.level.data, finest.result.field]):
            return (
                "u is 0 all over the grid, although the problem depends on x. What matters may be too far away or "
                "too narrow to find: start nearer, or widen it."
            )
        return None


def publish_breakdown(setting: Setting, breakdown: Breakdown) -> None:
    run, when = setting.run, f"near t = {setting.study.problem.clock(breakdown.time):.3g}"
    if breakdown.grew:
        reason = f"the solution appears to blow up {when}. Check the driver's sign, or shorten the horizon."
    else:
        reason = (
            f"the equation gives non-finite values {when}, on a grid that reaches farther than most paths and may "
            "undershoot at a kink. Guard log and sqrt with maximum."
        )
    run.estimate, run.gradient, run.surface = Estimate.unreliable(reason), None, None
