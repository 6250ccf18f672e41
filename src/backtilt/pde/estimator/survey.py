"""What the paths so far say: the value, its interval's parts, and the checks."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from backtilt.estimate import QUANTILE, Estimate, Parts, Tolerance
from backtilt.pde.estimator.gradient import Route
from backtilt.pde.estimator.ladder import Ladder
from backtilt.pde.estimator.remainder import Remainder
from backtilt.pde.estimator.scout import Scout
from backtilt.tally import HEAVY_TAIL


class Doubt(Enum):
    """A check that has failed: its cause, and what to try."""

    NOT_FINITE = (
        "some paths gave non-finite values. The solution may blow up, or the driver may be undefined near it, "
        "as log(u) or sqrt(u) is below 0. Guard such terms with maximum, or shorten the horizon."
    )
    WEIGHTS = (
        "the importance weights are degenerate: a few paths carry the whole answer. The dependence on z is too "
        "strong for what was learned, or the value is infinite. Raise the time limit, or weaken that term."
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
        "the cost or a large payoff far out. Start nearer to them, or solve for that part of the data separately."
    )
    TAIL = (
        "the residuals are heavy-tailed: a few rare paths decide the answer, and the mean may be infinite. "
        "Cap the payoff, lower the volatility or shorten the horizon."
    )


@dataclass
class Survey:
    """`remainder` is None where the estimator has none."""

    ladder: Ladder
    remainder: Remainder | None
    scout: Scout
    tolerance: Tolerance

    @property
    def value(self) -> float:
        return self.ladder.value + (self.remainder.value if self.remainder else 0)

    @property
    def allowed(self) -> float:
        return self.tolerance.at(self.value, float(self.ladder.size.mean))[0]

    @property
    def rounding(self) -> float:
        """Every step may round the same way; measured rounding inside g and f comes on top."""
        precision = float(np.finfo(self.ladder.simulator.dtype).eps)
        size = float(self.ladder.size.mean) + self.scout.pilot.sensitivity
        inside = self.scout.pilot.single_error * precision / float(np.finfo(np.float32).eps)
        return precision * size * (2 + len(self.ladder.grids[-1]) / 4) + inside

    @property
    def unreached(self) -> float:
        """What a payoff could add that n paths all missed: its chance is under 3/n."""
        if self.scout.pilot.reach is None or self.ladder.varied_g:
            return 0.0
        return 3 * self.scout.pilot.reach / self.ladder.base.count

    @property
    def _caution(self) -> float:
        """The remainder is itself measured to first order, which serves less well the larger it is."""
        assert self.remainder is not None
        frozen = self.remainder.differentiator.route is Route.FROZEN
        return 2 if frozen else min(0.5 + 6 * self.remainder.size / (self.ladder.spread + 1e-300), 4)

    @property
    def parts(self) -> Parts:
        ladder, remainder, stretch = self.ladder, self.remainder, self.ladder.stretch
        # The three noises are independent, so they add as squares; each part gets its share of the result.
        noises = np.array([ladder.sampling, ladder.step_noise, QUANTILE * remainder.error if remainder else 0])
        sampling, step, network = stretch * noises * (noises / (math.hypot(*noises) + 1e-300))
        if remainder:
            network += self._caution * remainder.size + remainder.leftover
        return Parts(
            sampling=float(sampling + self.unreached),
            time_step=float(step + stretch * ladder.step_bias),
            network=float(network),
            rounding=float(self.rounding),
        )

    @property
    def sure_remainder(self) -> float:
        """The part of the network's error that only training can remove."""
        if (remainder := self.remainder) is None:
            return 0.0
        size = remainder.size - 2 * remainder.error
        if remainder.wants_more_inner_paths:
            return self._caution * max(size - remainder.leftover, 0)
        return self._caution * max(size, 0) + max(remainder.leftover - 2 * remainder.error, 0)

    @property
    def doubt(self) -> Doubt | None:
        ladder, parts = self.ladder, self.parts
        if not math.isfinite(self.value + parts.total):
            return Doubt.WEIGHTS if ladder.c and np.isfinite(ladder.deviations).all() else Doubt.NOT_FINITE
        matters = max(self.allowed, parts.total)
        heavy = any(t.shape > HEAVY_TAIL and t.unseen > 0.05 * matters for t in (ladder.base, ladder.correction))
        # Log-weights that spread only downward, as when a payoff is often 0, do no harm.
        uneven = abs(ladder.c) * ladder.deviations[-1] > 2.5 and ladder.carriers < 0.2 and ladder.simulator.steers
        if uneven or abs(ladder.c) * parts.sampling > 0.2:
            return Doubt.WEIGHTS
        if parts.network > 0.3 * max(abs(self.value), self.scout.pilot.spread, float(ladder.size.mean) / 10):
            return Doubt.REMAINDER
        if ladder.diverging and parts.time_step > 0.3 * matters:
            return Doubt.STEP
        flat_data = self.scout.pilot.reach is not None and not ladder.varied_g
        if flat_data and not self.unreached < abs(self.value):
            return Doubt.UNREACHED
        if self.scout.pilot.flat_source and not ladder.varied_payoff:
            return Doubt.UNREACHED
        if heavy:
            return Doubt.TAIL
        return Doubt.ELSEWHERE if self.scout.missed(self.value, ladder) > matters else None

    @property
    def estimate(self) -> Estimate:
        if doubt := self.doubt:
            return Estimate.unreliable(doubt.value, self.value)
        return Estimate.around(self.value, self.parts, *self.tolerance.at(self.value, float(self.ladder.size.mean)))
