"""From fixed weights to an estimate: the interval's parts, the checks, and where to spend more paths."""

import math
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from backtilt.estimate import QUANTILE, Estimate, Parts
from backtilt.pde.deep.gradient import Differentiator, Route, choose_differentiator, estimate_gradient
from backtilt.pde.deep.ladder import Ladder
from backtilt.pde.deep.paths import RATIO, Simulator
from backtilt.pde.deep.remainder import Remainder, round_work
from backtilt.pde.deep.scout import Scout
from backtilt.pde.deep.surface import NetworkSurface
from backtilt.pde.solution import GradientEstimate
from backtilt.tally import HEAVY_TAIL

#: Work, in steps of one path, that is spent on a doubt which more paths might clear.
PATIENCE = 2e7
_MAX_CELLS = 4096
_GRACE = 2.0  # seconds past the limit that a part of the first answer is worth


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


_RARE = (Doubt.UNREACHED, Doubt.ELSEWHERE, Doubt.TAIL)


class Survey:
    """Fresh paths for one set of weights. `cells` is the grid that the weights were fitted on."""

    def __init__(self, simulator: Simulator, weights: Any, scout: Scout, cells: int, coarsest: int) -> None:
        self.simulator, self.weights, self.run = simulator, weights, simulator.run
        self.scout, self.pilot = scout, scout.pilot
        self.run.activity, self.cells = "estimating", cells
        self.surface = NetworkSurface(simulator, weights, invertible=self.pilot.invertible)
        self.ladder = Ladder(simulator, weights, coarsest)
        self.remainder: Remainder | None = None
        self._discarded = 0.0
        self._pace = math.inf  # seconds for a unit of work
        self._timed(self.ladder.sample, 2)
        if simulator.scheme.structure.needs_remainder:
            self.remainder = self._first_remainder()
        self.first_work = self.work

    @cached_property
    def _differentiator(self) -> Differentiator:
        return choose_differentiator(self.simulator, self.weights, self.pilot, self.cells)

    def _first_remainder(self) -> Remainder:
        score = Differentiator(self.simulator, self.weights, Route.SCORE)
        if not self.simulator.scheme.structure.degree_in_z:
            return Remainder(score, self.cells, 16)
        hurried = self.seconds_for(round_work(self.simulator, self.cells, True)) > max(self.seconds_left, _GRACE)
        return Remainder(score, self.cells // 2, 16) if hurried else Remainder(self._differentiator, self.cells, 16)

    @property
    def work(self) -> float:
        return self._discarded + self.ladder.work + (self.remainder.work if self.remainder else 0)

    @property
    def value(self) -> float:
        return self.ladder.value + (self.remainder.value if self.remainder else 0)

    @property
    def allowed(self) -> float:
        return self.run.tolerance.at(self.value, float(self.ladder.size.mean))[0]

    @property
    def rounding(self) -> float:
        """Every step may round the same way; measured rounding inside g and f comes on top."""
        precision = float(np.finfo(self.simulator.dtype).eps)
        size = float(self.ladder.size.mean) + self.pilot.sensitivity
        inside = self.pilot.single_error * precision / float(np.finfo(np.float32).eps)
        return precision * size * (2 + len(self.ladder.grids[-1]) / 4) + inside

    @property
    def _unreached(self) -> float:
        """What a payoff could add that n paths all missed: its chance is under 3/n."""
        if self.pilot.reach is None or self.ladder.varied_g:
            return 0.0
        return 3 * self.pilot.reach / self.ladder.base.count

    @property
    def _caution(self) -> float:
        """The remainder is itself measured to first order, which serves less well the larger it is."""
        assert self.remainder is not None
        frozen = self.remainder.differentiator.route is Route.FROZEN
        return 2 if frozen else 1 + min(4 * self.remainder.size / (self.ladder.spread + 1e-300), 1)

    @property
    def parts(self) -> Parts:
        ladder, remainder, stretch = self.ladder, self.remainder, self.ladder.stretch
        return Parts(
            sampling=stretch * ladder.sampling + self._unreached,
            time_step=stretch * float(ladder.step_bias + ladder.step_noise),
            network=self._caution * max(remainder.size, remainder.leftover) + QUANTILE * remainder.error
            if remainder
            else 0.0,
            rounding=self.rounding,
        )

    @property
    def sure_remainder(self) -> float:
        """The part of the network's error that only training can remove."""
        if (remainder := self.remainder) is None:
            return 0.0
        noise = 2 * remainder.error + (remainder.leftover if remainder.wants_more_inner_paths else 0)
        return self._caution * max(remainder.size - noise, 0)

    @property
    def doubt(self) -> Doubt | None:
        ladder, parts = self.ladder, self.parts
        if not math.isfinite(self.value + parts.total):
            return Doubt.WEIGHTS if ladder.c and np.isfinite(ladder.deviations).all() else Doubt.NOT_FINITE
        matters = max(self.allowed, parts.total)
        heavy = any(t.shape > HEAVY_TAIL and t.unseen > 0.05 * matters for t in (ladder.base, ladder.correction))
        if ladder.c and (abs(ladder.c) * ladder.deviations[-1] > 2.5 or abs(ladder.c) * parts.sampling > 0.2):
            return Doubt.WEIGHTS
        if parts.network > 0.3 * max(abs(self.value), self.pilot.spread, float(ladder.size.mean) / 10):
            return Doubt.REMAINDER
        if ladder.diverging and parts.time_step > 0.3 * matters:
            return Doubt.STEP
        flat_data = self.pilot.reach is not None and not ladder.varied_g
        if flat_data and not self._unreached < abs(self.value):
            return Doubt.UNREACHED
        if self.pilot.flat_source and not ladder.varied_payoff:
            return Doubt.UNREACHED
        if heavy:
            return Doubt.TAIL
        count = ladder.base.count + ladder.correction.count
        return Doubt.ELSEWHERE if self.scout.missed(self.value, ladder.ends, count) > matters else None

    def report(self) -> Estimate:
        """The estimate as it stands, which is also left with the run."""
        if doubt := self.doubt:
            estimate = Estimate.unreliable(doubt.value, self.value)
        else:
            estimate = Estimate.around(
                self.value, self.parts, *self.run.tolerance.at(self.value, float(self.ladder.size.mean))
            )
        self.run.estimate, self.run.allowed, self.run.surface = estimate, self.allowed, self.surface
        return estimate

    def _streams(self) -> np.ndarray:
        """For the ladder, its base and the remainder: the noise that each adds, and the work that it has had."""
        ladder, remainder, stretch = self.ladder, self.remainder, self.ladder.stretch
        noise = ladder.step_bias - ladder.sure_step_bias + ladder.step_noise
        errors = np.array([ladder.correction.error, ladder.base.error])
        climb, base = ladder.sampling * errors**2 / (errors @ errors + 1e-300)
        return np.array([
            [stretch * (climb + noise), ladder.correction.count * ladder.climb_cost],
            [stretch * base + self._unreached, ladder.base.count * ladder.sample_cost],
            [self.parts.network - self.sure_remainder, remainder.work] if remainder else [0, 1],
        ])  # fmt: skip

    @property
    def difficulty(self) -> float:
        """The half-width that noise would leave after one unit of work, shared out at best."""
        noise, work = self._streams().T
        return float(np.sum((noise**2 * work) ** (1 / 3)) ** 1.5)

    def work_needed(self) -> float:
        """To reach the tolerance without more training, supposing that finer steps come free."""
        doubt = self.doubt
        if doubt in (Doubt.NOT_FINITE, Doubt.WEIGHTS, Doubt.REMAINDER):
            return math.inf
        if doubt in _RARE:  # a better tilt may find its way there; a better control changes no path
            return PATIENCE * (1 if self.ladder.c else 0.1)
        room = self.allowed - self.sure_remainder - min(self.ladder.sure_step_bias + self.rounding, self.allowed / 4)
        return float(np.square(self.difficulty / room)) if room > 0.2 * self.allowed else math.inf

    @property
    def seconds_left(self) -> float:
        return self.run.deadline - self.run.seconds

    def seconds_for(self, work: float) -> float:
        return work * self._pace

    @property
    def target(self) -> float:
        """The half-width to aim for: the tolerance, unless it cannot be had in the time left."""
        reachable = self.difficulty * math.sqrt(self._pace / max(self.seconds_left, 1e-3))
        return max(self.allowed, reachable)

    @property
    def refinement(self) -> int:
        """The factor by which the grids should be finer."""
        bias, target = self.ladder.stretch * self.ladder.sure_step_bias, self.target
        if bias > max(0.3 * target, self.rounding) or self.doubt is Doubt.STEP:
            return 2 if bias < 2 * target else 3
        return 1

    def improve(self) -> bool:
        """Do the one thing that narrows the interval most. False if nothing is left that would."""
        ladder, remainder, doubt, factor = self.ladder, self.remainder, self.doubt, self.refinement
        self.run.activity = "sampling"
        if self.seconds_left <= 0 or doubt in (Doubt.NOT_FINITE, Doubt.WEIGHTS):
            return False
        if factor > 1 and factor * ladder.cells <= _MAX_CELLS and self._affords(2 * factor * ladder.first_work):
            self._discarded += ladder.work
            self.ladder = Ladder(self.simulator, self.weights, factor * ladder.cells)
            return True
        noise, work = self._streams().T
        if doubt in _RARE:
            if self.work > PATIENCE:
                return False
            climb = doubt is Doubt.TAIL and ladder.correction.unseen > ladder.base.unseen
            choice = 0 if climb else 1
        else:
            fixed = self.parts.total - noise.sum()
            if doubt is Doubt.STEP or (fixed > self.allowed and noise.sum() < fixed / 4):
                return False
            if doubt is Doubt.REMAINDER and self.sure_remainder > noise[2]:
                return False
            choice = int(np.argmax(noise / work))
        if choice < 2:
            cost = self.simulator.size * (ladder.climb_cost, ladder.sample_cost)[choice]
            batches = min(work[choice] / cost / 6, 3e5 / cost)
            self._timed((ladder.climb, ladder.sample)[choice], 2 * math.ceil(batches / 2))
            return True
        assert remainder is not None
        if remainder.wants_more_inner_paths and self._affords(4 * remainder.first_work):
            self._discarded += remainder.work
            self.remainder = Remainder(remainder.differentiator, remainder.cells, 4 * remainder.inner)
        else:
            remainder.extend()
        return True

    def _affords(self, work: float) -> bool:
        return self.seconds_for(work) < self.seconds_left

    def _timed(self, action: Any, batches: int) -> None:
        started, before = self.run.seconds, self.work
        action(batches)
        if self.work > before:
            pace = (self.run.seconds - started) / (self.work - before)
            self._pace = pace if self._pace == math.inf else 0.8 * self._pace + 0.2 * pace

    def finish(self) -> None:
        """Leave the estimate with the run, and the gradient too if the estimate stands and there is time."""
        cells = min(self.ladder.cells, max(self.simulator.max_cells // RATIO, 4), 32)
        needed = self.seconds_for(self.simulator.size * (12 * self.cells + 24 * cells))
        if self.report().status != "unreliable" and needed < max(self.run.remaining, 0) + _GRACE:
            self.run.activity = "gradient"
            self.run.gradient = self._gradient(cells)

    def _gradient(self, cells: int) -> GradientEstimate | None:
        """None if paths cannot be differentiated and z does not determine ∇u, or if it is not finite."""
        differentiator, process, scale = (
            self._differentiator,
            self.simulator.problem.process,
            self.pilot.scale,
        )
        if differentiator.route is Route.SCORE and not self.pilot.invertible:
            return None
        value, half_width = estimate_gradient(differentiator, cells, scale, max(self.work, 4e6))
        # What moves the value by so much moves the gradient by about that over the distance that paths spread.
        shift = 2 * self.parts.network + self.rounding + self._unreached
        if differentiator.route is Route.FROZEN:  # the network's error, and not its square
            shift += math.sqrt(self.parts.network * self.ladder.spread) / 2
        sizes = np.abs(value * scale)
        half_width += shift * (sizes / (np.linalg.norm(sizes) + 1e-300) + sizes.size**-0.5) / scale
        value, half_width = (process.gradient_in_x(process.state(process.x0), part) for part in (value, half_width))
        if not np.isfinite(value + half_width).all():
            return None
        return GradientEstimate(value, value - half_width, value + half_width)
