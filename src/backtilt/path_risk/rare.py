"""The probability of an event, by paths that are tilted until it is typical.

What is tilted is asinh of the payoff, in units of its spread. That leaves the event as it is, and gives even a
lognormal payoff a tilt.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from backtilt.estimate import Estimate, Tolerance
from backtilt.path_risk.draws import Draws
from backtilt.path_risk.payoff import transformed
from backtilt.path_risk.tilting import Tilter
from backtilt.pde.deep.paths import Batch, Simulator
from backtilt.pde.deep.sampler import Sampler
from backtilt.risk.atoms import Side, Unknowable, log_sum
from backtilt.risk.quantities import Probability
from backtilt.risk.results import Bound
from backtilt.risk.roots import crossing

_COMMON = 0.05


def probability(tilter: Tilter, event: Probability, tolerance: Tolerance) -> Bound:
    run, payoffs = tilter.run, tilter.origin.draws.payoffs
    seen = float(event.holds(payoffs).mean())
    side: Side = 1 if event.above > np.median(payoffs) or event.below == math.inf else -1
    edge = event.above if side > 0 else event.below
    if seen * len(payoffs) >= 50:
        run.tolerance = Tolerance(tolerance.rtol, tolerance.atol / seen, True)
        simulator = _counting(tilter.plain, event.holds, 0.0, math.log(seen))
        if found := tilter.sample_plainly(simulator, tilter.scout.aimed(0.0, searching=False), insist=seen > _COMMON):
            return _scaled(found, seen, len(payoffs))
    if np.ptp(payoffs) == 0 or side * edge >= max(tilter.growth[side].top, np.max(side * payoffs)):
        raise Unknowable(
            "no path was found that leads toward the event: it is impossible, or the payoff is flat on the way there. "
            "Make the payoff a smooth score, such as the price itself, and set the threshold on that."
        )
    if tilter.growth[side].limit < math.inf:
        centre, unit = float(np.median(payoffs)), float(np.mean(np.abs(payoffs - np.median(payoffs))))
        tilter = Tilter(transformed(tilter.problem, lambda payoff: jnp.arcsinh((payoff - centre) / unit)), run)
        event = copy.copy(event)
        event.above, event.below = (math.asinh((end - centre) / unit) for end in (event.above, event.below))
    return _by_tilt(tilter, event, side, tolerance)


def _by_tilt(tilter: Tilter, event: Probability, side: Side, tolerance: Tolerance) -> Bound:
    edge = event.above if side > 0 else event.below

    def aim(draws: Draws) -> float:
        tilts = draws.tilts(side)
        return side * crossing(lambda c: tilts.at(c).mean - side * edge, 1 / tilts.spread, 1e-3)[1]

    def typical(draws: Draws) -> bool:
        return bool(draws.c and draws.weights @ (side * (draws.payoffs - edge) > 0) > 0.4 and draws.share() > 0.15)

    # Estimating K(c) trains until the weights are sound, and looks for other ways to the event.
    precision = min(max(tolerance.rtol, 2e-3), 0.02)
    station = tilter.evaluate(tilter.approach(aim, typical), lambda draws: Tolerance(0, precision / abs(draws.c), True))
    assert station.value is not None
    assert station.trainer is not None
    if station.value.status == "unreliable":
        return Bound.unreliable(station.value.reason or "")
    draws, trainer = station.draws, station.trainer
    if not (hits := event.holds(draws.payoffs)).sum() >= 20:
        raise Unknowable("the event is too narrow a range of the payoff for tilted paths to hit. Widen it.")
    level = log_sum(-draws.log_ratios[hits]) - math.log(len(hits))
    tilter.run.tolerance = Tolerance(
        tolerance.rtol, tolerance.atol and tolerance.atol * math.exp(min(-level, 600)), True
    )
    simulator = _counting(trainer.simulator, event.holds, station.c, level)
    sampler = Sampler(
        simulator, trainer.weights, tilter.scout.aimed(0.0, searching=False), trainer.cells, tilter.coarsest
    )
    while sampler.report().status != "converged" and sampler.improve():
        pass
    if level < -700:
        raise Unknowable(f"the probability is about 1e{level / math.log(10):.0f}, too small for a float.")
    return _scaled(sampler.report(), math.exp(level), math.inf)


def _counting(simulator: Simulator, holds: Callable[[np.ndarray], np.ndarray], c: float, level: float) -> Simulator:
    """A simulator whose payoff is the event's likelihood ratio, over a guess e^level at its probability."""

    def count(batch: Batch) -> Batch:
        counts = np.where(holds(batch.payoff), np.exp(-c * batch.martingale - level), 0)
        return replace(batch, payoff=counts + 0 * batch.payoff, martingale=np.zeros(len(counts)), size=counts)

    def rounds(weights: Any, grids: Sequence[np.ndarray], number: int) -> list[list[Batch]]:
        return [[count(batch) for batch in batches] for batches in simulator.rounds(weights, grids, number)]

    counter = copy.copy(simulator)
    counter.rounds = rounds  # type: ignore[method-assign, assignment]
    return counter


def _scaled(found: Estimate, unit: float, paths: float) -> Bound:
    if found.value is None or found.parts is None:
        return Bound.unreliable(found.reason or "", found.value and found.value * unit)
    parts = found.parts * unit
    if unit > 0.99:  # the few paths that miss, or none, say little
        parts = replace(parts, sampling=parts.sampling + 3 / paths)
    return replace(
        Bound.around(unit * found.value, parts, math.inf), method="deep" if paths == math.inf else "reweighting"
    )
