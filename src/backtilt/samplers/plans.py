"""What a target's constants prove of a run: its error, the length that it needs, and its bias if the model is wrong."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import CONFIDENCE, between
from backtilt.models.arguments import number, real
from backtilt.models.steady import Potential
from backtilt.risk.roots import crossing
from backtilt.risk.steady.line import Line
from backtilt.samplers.chains import along_a_line
from backtilt.samplers.dynamics import Exact, Overdamped, Sampler, ZigZag, require_pair, usual_rate
from backtilt.samplers.hypocoercivity import Constants, Decay
from backtilt.samplers.record import BATCHES
from backtilt.samplers.starts import log_ratio_at_mode
from backtilt.samplers.target import CHAINS, Bounded, Target, checked_chains, checked_ratio

_STEP = "the time step, since the bound is that of the continuous dynamics (BouncyParticle and ZigZag have no step)"
_RATE_BOUND = "the bound on the rate of events, which is a guess unless the smoothness is stated"
_GRID = "any well too narrow for the grid on which α was computed (state poincare to vouch for it)"
_START = "the start, which has a known density ratio only from a Start, or with a smoothness and a convexity above 0"


@dataclass(frozen=True)
class BernsteinInterval:
    """An interval that holds at any length of run. `left_out` names each of its hypotheses that is not known to hold.

    `low` and `high` are None if the target's constants are missing, or are seen to be false.
    """

    low: float | None
    high: float | None
    left_out: tuple[str, ...]
    confidence: float = CONFIDENCE

    @property
    def guaranteed(self) -> bool:
        return not self.left_out

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"none: {' '.join(self.left_out)}"
        kind = "guaranteed" if self.guaranteed else f"not a guarantee: it leaves out {'; '.join(self.left_out)}"
        return f"{between(self.low, self.high)} ({self.confidence:.4g} confidence, {kind})"


class RunPlan:
    """Bernstein's bound on the error of `sample`, which needs no run.

    Args:
        target: with its constants. Every sampler needs `poincare` or a `convexity` above 0, except in one dimension,
            where α is computed. All but `Overdamped` need `convexity` or `smoothness`, and `ZigZag` the latter.
        sampler: its friction or refreshment, if not given, is chosen as `sample` chooses it.
        observable: a `Bounded`.
        chains: how many independent chains are averaged.
        density_ratio: that of a `Start`. By default it is that of the Gaussian start.

    Attributes:
        poincare, rate: α, and the friction or rate of refreshment γ.
        left_out: the hypotheses that are not known to hold.
    """

    def __init__(
        self,
        target: Target,
        sampler: Sampler,
        observable: Bounded,
        *,
        chains: int = CHAINS,
        density_ratio: float | None = None,
    ) -> None:
        require_pair(target, sampler)
        if not isinstance(observable, Bounded):
            raise InputError("observable", f"needs limits, got {observable!r}. Write Bounded(function, low, high).")
        self._constants = constants = _constants_of(target, sampler)
        self.poincare, self.rate = constants.poincare, sampler.rate or _rate_for(constants)
        self._width, self._variance, self._chains = observable.width, observable.variance_bound, checked_chains(chains)
        self._exact = isinstance(sampler, Exact)
        self.left_out: tuple[str, ...] = (_STEP,) if not self._exact else () if target.smoothness else (_RATE_BOUND,)
        if target.known_poincare == math.inf:
            self.left_out += (_GRID,)
        self._log_ratio = 0.0
        if density_ratio is not None:
            self._log_ratio = math.log(checked_ratio(density_ratio))
        elif target.has_gaussian_start:
            self._log_ratio = log_ratio_at_mode(target)
        else:
            self.left_out += (_START,)

    @property
    def guaranteed(self) -> bool:
        return not self.left_out

    @property
    def spacing(self) -> float:
        """The most time that may pass, on average, from one reading of an exact path to the next."""
        return math.sqrt(self.poincare) * self._exact

    def half_width(self, duration: float, confidence: float = CONFIDENCE) -> float:
        """What the error is within, with this probability, when each chain is averaged over this duration."""
        return min(self.reach(number("duration", duration), _risk(confidence)), self._width)

    def duration(self, accuracy: float, confidence: float = CONFIDENCE) -> float:
        """The `duration` to give `sample` for an error within `accuracy`, with this probability."""
        reach, accuracy = partial(self.reach, risk=_risk(confidence)), number("accuracy", accuracy)
        return 1.0001 * crossing(lambda time: math.log(accuracy / reach(time)), self.poincare, 1e-6)[1]

    def bias(self, rate: float) -> float:
        """How far the long-run mean can be from the target's, under dynamics of this relative entropy rate."""
        return min(self._least(self._decays(), number("rate", rate, zero=True), 0.0), self._width)

    def as_run(self, rate: float, off_mode: float, seen: tuple[float, float] | None) -> Self:
        """With a run's γ, what its start's centre adds to the log ratio, and an unbounded range and variance."""
        plan = copy.copy(self)
        plan.rate, plan._log_ratio = rate, self._log_ratio + off_mode
        plan._width, plan._variance = seen or (self._width, self._variance)
        return plan

    def reach(self, duration: float, risk: float, chains: int | None = None) -> float:
        """The chains' generating functions multiply, so each pays for its own start.

        A path is read once in each stretch, at a uniformly random time. Given the path, the readings are independent
        and their mean is the integral, so by Hoeffding's lemma they add spacing × width²/4 to v.
        """
        decays = self._decays()
        start = decays.start_cost(self._log_ratio, duration / (BATCHES - 1))
        nats = (math.log(2 / risk) / (chains or self._chains) + start) / duration
        return self._least(decays, nats, self.spacing * self._width**2 / 4)

    def _decays(self) -> Decay:
        return replace(self._constants, rate=self.rate).decays()

    def _least(self, decays: Decay, nats: Any, extra: float) -> float:
        v, scale = decays.sub_gamma(self._variance, self._width)
        return float(np.min(np.sqrt(2 * (v + extra) * nats) + scale * nats))

    def __repr__(self) -> str:
        kind = "guaranteed" if self.guaranteed else f"leaves out {'; '.join(self.left_out)}"
        return f"RunPlan(α = {self.poincare:.4g}, γ = {self.rate:.4g}, {kind})"


def _risk(confidence: float) -> float:
    if not 0 < (level := real("confidence", confidence)) < 1:
        raise InputError("confidence", f"must lie between 0 and 1, such as 0.95, got {level:g}.")
    return 1 - level


def _constants_of(target: Target, sampler: Sampler) -> Constants:
    """Raises `InputError`, naming the constant that is missing."""
    lowest, highest = target.hessian_range
    if isinstance(sampler, ZigZag) and highest == math.inf:
        raise InputError("smoothness", "must be stated in the Target for the zig-zag's Bernstein bound.")
    if lowest == -math.inf and not isinstance(sampler, Overdamped):
        raise InputError("convexity", "or smoothness must be stated in the Target for a Bernstein bound.")
    if (poincare := target.known_poincare) == math.inf:
        if target.dim > 1:
            raise InputError("poincare", "or a convexity above 0 must be stated in the Target for a Bernstein bound.")
        with np.errstate(all="ignore"):
            poincare = Line(Potential(along_a_line(target))).poincare
    return Constants(sampler, target.dim, poincare, sampler.rate, max(-lowest, 0), highest)


def _rate_for(constants: Constants) -> float:
    """The usual γ; or, where there can be a guarantee, the one that proves the most for each gradient."""
    sampler, pace = constants.sampler, constants.poincare**-0.5
    if not (isinstance(sampler, Exact) and constants.smoothness < math.inf):
        return usual_rate(sampler, constants.dim) * pace
    proposals = math.sqrt(constants.smoothness) * constants.dim ** (1 if isinstance(sampler, ZigZag) else 0.5) / 2
    worth = lambda rate: replace(constants, rate=rate).decays().rate.max() / (rate + proposals + pace)
    return float(max(pace * 2 ** np.arange(0, 12, 0.5), key=worth))
