"""The verb."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import Estimate
from backtilt.models.arguments import asked_tolerance, number, whole
from backtilt.pde.run import Run, Unsolvable
from backtilt.samplers import audit, frames
from backtilt.samplers.chains import Bench, Chains, OutOfTime, Programs
from backtilt.samplers.claims import Claims
from backtilt.samplers.course import TOO_SHORT, Course
from backtilt.samplers.dynamics import Exact, RandomisedHMC, Sampler, require_pair, skew_of, usual_rate
from backtilt.samplers.metropolis import Metropolis
from backtilt.samplers.pilot import Pilot, warm_up
from backtilt.samplers.plans import BernsteinInterval
from backtilt.samplers.results import Sampling
from backtilt.samplers.starts import Start
from backtilt.samplers.target import CHAINS, Bounded, Target, checked_chains
from backtilt.samplers.thinning import Thinning

#: The most numbers in the chains' states together, and in the draws that are asked for.
_MOST_STATE, _MOST_DRAWN = 2**22, 2**26


def sample(
    target: Target,
    sampler: Sampler = RandomisedHMC(),  # noqa: B008  it is frozen
    observable: Callable[..., Any] | Bounded | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    duration: float | None = None,
    draws: int | None = None,
    chains: int | None = None,
    start: Start | None = None,
    time_limit: float = 60.0,
    seed: int = 0,
) -> Sampling:
    """Draw from exp(−V) with many chains at once, and average an observable with a 95% interval.

    Args:
        target: the law.
        sampler: `RandomisedHMC()`, `Underdamped()`, `Overdamped()`, `BouncyParticle()` or `ZigZag()`.
        observable: a `jax.numpy` function of one point, or a `Bounded`. With none, the run ends once the chains agree.
        rtol, atol: the run ends once the asymptotic half-width is at most max(atol, rtol·|value|). With neither
            given, it ends at 1% of the mean of the observable's absolute value.
        duration: in place of that rule, the time of the process over which each chain is averaged. Samplers with a
            step make at least 512 draws.
        draws: how many draws of each chain to return. By default, up to about 4,000.
        chains: by default 64, or one for each point of the start.
        start: independent draws with a known density ratio, from which the chains begin.
        time_limit: seconds, after which the run ends with the interval that it has.
        seed: fixes the answer, unless the time limit shapes the run.

    Raises:
        InputError: for an argument that cannot be used, or an observable that is NaN or passes its stated limits.
    """
    require_pair(target, sampler)
    if observable is None and (rtol, atol) != (None, None):
        raise InputError("observable", "is needed, since rtol and atol are those of its mean. Or ask for draws.")
    if duration is not None and (rtol, atol) != (None, None):
        raise InputError("duration", "sets the run's length, and so do rtol and atol. Give one or the other.")
    count = _count(chains, start, target)
    duration = None if duration is None else number("duration", duration)
    if draws is not None and whole("draws", draws) * count * target.dim > _MOST_DRAWN:
        raise InputError("draws", f"times chains times dim must be at most {_MOST_DRAWN:,}. Ask for fewer.")
    run = Run(asked_tolerance(rtol, atol), number("time_limit", time_limit), whole("seed", seed, 0))
    try:
        bench = Bench(target, Programs(target, observable), run, count)
        claims = Claims(bench, sampler, observable, start)
        return run.supervise(lambda: _sampling(bench, sampler, claims, duration, draws), None)
    finally:
        run.stop()


def _count(chains: int | None, start: Start | None, target: Target) -> int:
    if start is not None and not isinstance(start, Start):
        raise InputError("start", f"must be a backtilt.Start, got {type(start).__name__}. One point is Target's x0.")
    count = checked_chains((CHAINS if start is None else len(start.points)) if chains is None else chains)
    if start is not None and start.points.shape != (count, target.dim):
        found = " × ".join(map(str, start.points.shape))
        raise InputError("start", f"must have {count} points of {target.dim} coordinates, got {found}.")
    if count * target.dim > _MOST_STATE:
        raise InputError("chains", f"times dim must be at most {_MOST_STATE:,}. Run fewer than {count:,}.")
    return count


def _sampling(bench: Bench, sampler: Sampler, claims: Claims, duration: float | None, count: int | None) -> Sampling:
    try:
        pilot = warm_up(bench)
        chains = _tuned(bench, sampler, pilot, claims)
        if (points := claims.starting_points(pilot)) is not None:
            chains.place(points)
        look = Course(bench, pilot, chains, duration, count).run()
    except (Unsolvable, OutOfTime) as failure:
        reason = str(failure) or TOO_SHORT
        interval = BernsteinInterval(None, None, ("The run gave no average.",))
        nothing = np.zeros((bench.chains, 0, bench.target.dim))
        found = Sampling(Estimate.unreliable(reason), interval, nothing, bench.gradients, bench.run.seconds)
        return replace(found, _plan=interval.left_out[0], _doubt=reason)
    draws = np.stack(look.draws, axis=1)
    flaw = audit.probe(bench, draws) or (audit.unreached(pilot.ends, draws) if claims.start else None)
    plan, interval = claims.conclude(look, draws, chains.rate, flaw)
    return Sampling(
        Estimate.unreliable(flaw, look.average.value) if flaw else look.estimate,
        interval,
        draws if count is None else draws[:, :: max(draws.shape[1] // count, 1)][:, -count:].copy(),
        bench.gradients,
        bench.run.seconds,
        look.duration,
        look.average.effective_size,
        look.r_hat,
        chains.acceptance,
        plan,
        flaw or (look.mixing.reason if look.mixing else None),
    )


def _tuned(bench: Bench, sampler: Sampler, pilot: Pilot, claims: Claims) -> Chains:
    """The chains move in coordinates that make the target round, unless something was stated in the user's own."""
    bounds_rates = isinstance(sampler, Exact) and bench.target.smoothness
    plain = claims.plan or sampler.rate or skew_of(sampler) is not None or bounds_rates
    frame = frames.diagonal(np.ones(bench.target.dim)) if plain else pilot.frame
    shortest, longest = frames.shortest_scale(pilot.frame) if plain else 1.0, frames.longest_scale(frame, pilot.draws)
    rate = claims.rate or usual_rate(sampler, bench.target.dim) / longest
    chains: Chains
    if isinstance(sampler, Exact):
        spacing = min(longest, claims.plan.spacing if claims.plan else longest)
        chains = Thinning(bench, sampler, frame, rate, spacing, 2 / shortest**2)
    else:
        chains = Metropolis(bench, sampler, frame, rate, pilot.step * shortest, pilot.hemmed)
    chains.place(pilot.ends)
    chains.tune()
    return chains
