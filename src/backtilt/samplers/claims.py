"""What the user has stated about a run, checked against its draws and turned into a Bernstein interval."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import CONFIDENCE
from backtilt.samplers import audit
from backtilt.samplers.chains import Bench, shown
from backtilt.samplers.course import Look
from backtilt.samplers.dynamics import Sampler
from backtilt.samplers.pilot import Pilot
from backtilt.samplers.plans import BernsteinInterval, RunPlan, constants_of
from backtilt.samplers.starts import GaussianStart, Start, log_ratio_at_mode
from backtilt.samplers.target import Bounded

_UNBOUNDED = "the observable's tails, since its range and variance are those seen (state its limits in a Bounded)"
_CUT = "the choice of the run's length, which the time limit made"
_NO_LIMITS = "The observable needs limits: write Bounded(function, low, high)."


class Claims:
    """`provable` is whether the constants suffice. `rate` is γ, if the user or the plan has fixed it."""

    def __init__(self, bench: Bench, sampler: Sampler, observable: Any, start: Start | None) -> None:
        self._bench, self._sampler, self.start = bench, sampler, start
        self._target, self._off_mode = bench.target, 0.0
        self._bounded = observable if isinstance(observable, Bounded) else None
        self._missing: str | None = "It needs the Target's constants, and a Bounded observable."
        if self._bounded or self._target.states_constants:
            try:
                self._target = replace(self._target, poincare=constants_of(self._target, sampler).poincare)
                self._missing = None
            except InputError as error:
                self._missing = f"The {error.key} {error.problem}"
        self.provable = self._missing is None
        self.rate = self._plan(sampler, self._bounded).rate if self.provable and self._bounded else sampler.rate
        self.longest_spacing = math.sqrt(self._target.poincare or math.inf)

    def _plan(self, sampler: Sampler, observable: Bounded) -> RunPlan:
        ratio = self.start.density_ratio if self.start else None
        return RunPlan(self._target, sampler, observable, chains=self._bench.chains, density_ratio=ratio)

    def starting_points(self, pilot: Pilot) -> np.ndarray | None:
        """None if the chains are to go on from where the warm-up left them."""
        if self.start:
            potentials = self._bench.programs.evaluate(self.start.points)[0]
            if (outside := ~np.isfinite(potentials)).any():
                place = shown(self.start.points[outside][0])
                raise InputError("start", f"has the point {place}, where the potential is not finite.")
            return self.start.points
        if not (self.provable and self._target.has_gaussian_start):
            return None
        start = GaussianStart.near_mode(self._bench, pilot.draws.mean(axis=(0, 1)))
        self._off_mode = start.log_ratio - log_ratio_at_mode(self._target)
        return start.draw(self._bench)

    def conclude(
        self, look: Look, draws: np.ndarray, rate: float, duration: float | None
    ) -> tuple[RunPlan | str, BernsteinInterval]:
        """The plan, or why there is none; and the interval."""
        if reasons := [self._missing] if self._missing else self._refuted(look, draws):
            return " ".join(reasons), BernsteinInterval(None, None, tuple(reasons))
        if not (self._bounded or look.seen[0] < look.seen[1]):
            return _NO_LIMITS, BernsteinInterval(None, None, (_NO_LIMITS,))
        observable = self._bounded or Bounded(abs, *look.seen, float(look.moments.variance[0]) or None)
        plan, risk = self._plan(self._sampler.at_rate(rate), observable), 1 - CONFIDENCE
        left_out = plan.left_out if self._bounded else (*plan.left_out, _UNBOUNDED)
        if duration is None:  # the run might have stopped at any look, so they share the risk
            risk /= look.number * (look.number + 1)
        elif look.duration < duration * (1 - 1e-9):
            left_out += (_CUT,)
        reach, value = plan.reach(look.duration, risk, self._off_mode), look.average.value
        ends = np.clip(
            [value - reach, value + reach], *((observable.low, observable.high) if self._bounded else (None, None))
        )
        return plan if self._bounded else _NO_LIMITS, BernsteinInterval(float(ends[0]), float(ends[1]), left_out)

    def _refuted(self, look: Look, draws: np.ndarray) -> list[str]:
        """Variances are those of the target only if the chains have mixed."""
        found = audit.false_curvature(self._bench, draws)
        if not look.mixing:
            found += audit.false_poincare(draws, self._target.poincare or math.inf)
            if self._bounded and self._bounded.variance:
                values = self._bench.programs.observe(draws)  # type: ignore[misc]
                if audit.exceeds(variances := np.mean((values - values.mean()) ** 2, axis=1), self._bounded.variance):
                    stated = self._bounded.variance
                    found.append(f"The stated variance, {stated:g}, is false: the draws' is {variances.mean():.3g}.")
        return found
