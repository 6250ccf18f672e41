"""What the paths so far say: the value, its interval's parts, and the checks."""

import math
from dataclasses import dataclass

import numpy as np

from backtilt.estimate import QUANTILE, Estimate, Parts, Tolerance
from backtilt.pde.estimator.doubts import Doubt
from backtilt.pde.estimator.gradient import Route
from backtilt.pde.estimator.ladder import Ladder
from backtilt.pde.estimator.remainder import Remainder
from backtilt.pde.estimator.scout import Scout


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
        ladder = self.ladder
        return self.scout.pilot.rounding(ladder.simulator.dtype, float(ladder.size.mean), len(ladder.grids[-1]))

    @property
    def unreached(self) -> float:
        return self.ladder.reach.unreached(self.ladder.base.count)

    @property
    def _left(self) -> float:
        """The weight at the cut: what was expected, unless more than a stray path or two say otherwise."""
        left = self.ladder.left
        return max(float(left.mean - 1.5 * left.error), self.scout.cut.weight) if self.scout.cut else 0.0

    @property
    def cut_off(self) -> float:
        """What the part of an infinite horizon that is cut off could add."""
        reach = self.scout.cut.reach if self.scout.cut else 0.0
        return 2 * self._left * reach * min(1 + abs(self.ladder.c) * reach, 10)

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
        noises = np.array([ladder.sampling, ladder.step.noise, QUANTILE * remainder.error if remainder else 0])
        sampling, step, network = stretch * noises * (noises / (math.hypot(*noises) + 1e-300))
        if remainder:
            network += self._caution * remainder.size + remainder.leftover
        return Parts(
            sampling=float(sampling + self.unreached),
            time_step=float(step + stretch * ladder.step.bias),
            network=float(network),
            rounding=float(self.rounding),
            cut_off=self.cut_off,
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
        # Log-weights that spread only downward, as when a payoff is often 0, do no harm.
        uneven = abs(ladder.c) * ladder.deviations[-1] > 2.5 and ladder.carriers < 0.2 and ladder.simulator.steers
        if uneven or abs(ladder.c) * parts.sampling > 0.2:
            return Doubt.WEIGHTS
        if parts.network > 0.3 * max(abs(self.value), self.scout.pilot.spread, float(ladder.size.mean) / 10):
            return Doubt.REMAINDER
        if self._left > 0.1 and self.cut_off:
            return Doubt.CUT
        if ladder.step.diverging and parts.time_step > 0.3 * matters:
            return Doubt.STEP
        return ladder.reach.doubt(self.value, matters, ladder.base.count, ladder.tails)

    @property
    def estimate(self) -> Estimate:
        if doubt := self.doubt:
            return Estimate.unreliable(doubt.value, self.value)
        return Estimate.around(self.value, self.parts, *self.tolerance.at(self.value, float(self.ladder.size.mean)))
