"""Probabilities and quantiles. Only the event's own probability matters, so each is a bound on a two-point law."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from backtilt.risk.atoms import Atoms, Event, Extremum, Side, Statistic, log_sum
from backtilt.risk.balls import AllRenyi, Reweighting
from backtilt.risk.means import extreme_mean
from backtilt.risk.renyi import rare_event
from backtilt.risk.roots import crossing
from backtilt.risk.search import Regime

_TIES = 1e-12  # sums of weights such as 0.1 + 0.2 must still tie with a level of 0.3
_HIT = np.array([1.0, 0.0])


def two_point(log_p: float, ball: Reweighting, side: Side) -> Extremum:
    """The extreme probability of an event that has probability p under the baseline. Its values are 1 and 0."""
    log_p = min(log_p, 0.0)
    if log_p in (-math.inf, 0.0) or ball.divergence == 0:
        return Extremum(math.exp(log_p), log_ratio=lambda values: 0 * values)
    atoms = Atoms(_HIT, np.array([log_p, math.log(-math.expm1(log_p))]))
    found = extreme_mean(atoms, lambda values: values, ball, side)
    if isinstance(ball, AllRenyi):
        sharper = side * min(side * found.value, side * math.exp(rare_event(log_p, ball, side)))
        return Extremum(sharper, kind="outer")
    return found


def probability(atoms: Atoms, holds: Statistic, ball: Reweighting, side: Side) -> Extremum:
    hits = holds(atoms.values) != 0
    log_p = 0.0 if hits.all() else log_sum(atoms.log_weights[hits]) if hits.any() else -math.inf
    event = Event(holds, log_p, lambda log_p: two_point(log_p, ball, side).value)
    return _on_event(two_point(log_p, ball, side), event)


def _on_event(found: Extremum, event: Event) -> Extremum:
    ratio = found.log_ratio
    lifted = ratio and (lambda values: ratio(_HIT)[(event.holds(values) == 0).astype(int)])
    return replace(found, pull=None, event=event, log_ratio=lifted, tilted=None)


@lru_cache(maxsize=64)
def _needed(mass: float, ball: Reweighting) -> float:
    """The log of the least probability that the ball can raise to `mass`."""
    if ball.divergence == 0:
        return math.log(mass)
    return -crossing(lambda depth: mass - two_point(-depth, ball, 1).value, -math.log(mass))[0]


def quantile(atoms: Atoms, level: float, ball: Reweighting, side: Side) -> Extremum:
    """The extreme of the least x with Q(f ≤ x) ≥ level: a quantile of the baseline, farther out."""
    log_p = _needed(1 - level if side > 0 else level, ball)
    values, gathered = atoms.ranked(side)

    def outcome(log_p: float) -> float:
        return float(values[min(int(np.searchsorted(gathered, log_p + side * _TIES)), len(values) - 1)])

    value = outcome(log_p)
    event = Event(lambda values: side * values >= side * value, log_p, outcome, ranks=True)
    worst = two_point(log_sum(atoms.log_weights[event.holds(atoms.values)]), ball, 1)
    regime: Regime = "saturated" if value == values[0] else "interior"
    return replace(_on_event(worst, event), value=value, regime=regime, c=None)
