"""The checks that a sampled estimate must pass."""

import math
from collections.abc import Iterable
from enum import Enum

import numpy as np

from backtilt.pde.estimator.scout import Scout
from backtilt.tally import HEAVY_TAIL, TailTally


class Doubt(Enum):
    """A check that has failed: its cause, and what to try."""

    NOT_FINITE = (
        "some paths gave non-finite values. The solution may blow up, or the driver may be undefined near it, "
        "as log(u) or sqrt(u) is below 0. Guard such terms with maximum, or shorten the horizon."
    )
    WEIGHTS = (
        "the importance weights are degenerate: a few paths carry the whole answer. The dependence on z is too "
        "strong for these paths, or the value is infinite. Raise the time limit, or weaken that term."
    )
    REMAINDER = (
        "the network is too far from the solution for its error to be measured. The solution may blow up; "
        "if it does not, raise the time limit or shorten the horizon."
    )
    STEP = (
        "the value does not converge as the time step shrinks. The problem may be singular, or too stiff for "
        "the steps that there was time for. Raise the time limit, or look for a coefficient that is unbounded."
    )
    UNREACHED = (
        "no sampled path reaches the places where the payoff or the source changes, so the paths say nothing "
        "about them. Start nearer to those places, or lengthen the horizon."
    )
    ELSEWHERE = (
        "a search found places that decide the answer and that the paths do not reach, such as a second well of "
        "the cost, a large payoff far out, or a driver that turns steep there. Start nearer to them, or solve for "
        "that part of the problem separately."
    )
    TAIL = (
        "the residuals are heavy-tailed: a few rare paths decide the answer, and the mean may be infinite. "
        "Cap the payoff, lower the volatility or shorten the horizon."
    )
    CUT = (
        "the paths have much of their weight left where the infinite horizon was cut, so the solution may be infinite "
        "or not unique. Raise the time limit, shrink the domain or add a discount."
    )
    EDGE = (
        "nearly every path leaves the domain at once, and the few that stay decide the answer. Start farther from the "
        "boundary, where u less the boundary value is in proportion to the distance, or use the grid method."
    )
    STEEP = (
        "the driver is too steep in u or z for Picard's iteration: rare paths could grow to decide the answer while "
        "the first levels look small. Use the deep method, or shorten the horizon."
    )
    LEVELS = (
        "the levels of the Picard iteration do not shrink, so nothing bounds what the last one leaves. The driver is "
        "too strong for this horizon, or it turns noise in z into bias. Use the deep method, or raise the time limit."
    )


#: Doubts that more paths might clear.
RARE = (Doubt.UNREACHED, Doubt.EDGE, Doubt.ELSEWHERE, Doubt.TAIL)


def _widened(limits: tuple[float, float], values: np.ndarray) -> tuple[float, float]:
    return values.min(initial=limits[0]), values.max(initial=limits[1])


class Reach:
    """Where the paths have been, and what that leaves in doubt.

    Attributes:
        extremes: the least and the greatest payoff.
        ends: where some of the last paths ended.
        varied_payoff: whether any two paths have differed.
    """

    def __init__(self, scout: Scout, *, steered: bool = False) -> None:
        self._steered = steered
        self._scout, self.extremes, self.ends = scout, (math.inf, -math.inf), np.zeros(0)
        self._finals = self._exits = self.extremes
        self.varied_payoff = False

    def add(
        self, payoffs: np.ndarray, g: np.ndarray, ends: np.ndarray, varied: bool, data: np.ndarray | None = None
    ) -> None:
        """`data` are the boundary values of the paths that left their domain, and NaN for the others."""
        self.extremes, self.ends = _widened(self.extremes, payoffs), ends[:1024]
        self._finals = _widened(self._finals, g if data is None else g[np.isnan(data)])
        if data is not None:
            self._exits = _widened(self._exits, data[~np.isnan(data)])
        self.varied_payoff |= varied

    @property
    def _unseen(self) -> float | None:
        """How far from all that paths have been paid the data go; None if nothing suggests that they do."""
        pilot, structure, finals, exits = self._scout.pilot, self._scout.structure, self._finals, self._exits
        gaps = [] if pilot.reach is None or finals[0] < finals[1] else [pilot.reach]
        if pilot.edges is not None and structure.boundary is not None:
            if not exits[0] < exits[1]:
                gap = np.abs(pilot.edges.data - (exits[0] if exits[0] == exits[1] else finals[0])).max(initial=0)
                gap *= gap > 1e-6 * np.abs(pilot.edges.data).max(initial=0)  # or it is rounding
                gaps += [gap] if gap or structure.boundary.uses else []
            if finals[0] > finals[1] and not self._scout.cut and (gap := np.abs(pilot.end.g - exits[0]).max()):
                gaps.append(gap)
        return float(max(gaps)) if gaps else None

    def _late(self, chance: float) -> float:
        """What is gathered by the last paths to leave a domain, which are this rare."""
        return self._scout.lifetime.beyond(chance, self._steered) if self._scout.lifetime else 0.0

    def unreached(self, paths: int) -> float:
        """What a payoff could add that n paths all missed: its chance is under 3/n."""
        return 3 * (self._unseen or 0.0) / paths + 2 * self._late(3 / paths)

    def doubt(self, value: float, matters: float, paths: int, tallies: Iterable[TailTally]) -> Doubt | None:
        """One of the `RARE` doubts, if what the paths have missed could move the value by what `matters`."""
        pilot = self._scout.pilot
        if self._unseen is not None and not self.unreached(paths) < abs(value):
            return Doubt.UNREACHED
        if self._late(3 / paths) > max(abs(value), matters / 4):
            return Doubt.EDGE
        if pilot.flat_source and not self.varied_payoff:
            return Doubt.UNREACHED
        missed = self._scout.missed(value, self.extremes, self.ends, paths)
        if missed < math.inf and any(tally.shape > HEAVY_TAIL and tally.unseen > 0.05 * matters for tally in tallies):
            return Doubt.EDGE if self._late(0.01) > self._late(1) / 3 and not self._scout.tilt else Doubt.TAIL
        return Doubt.ELSEWHERE if missed > matters else None
