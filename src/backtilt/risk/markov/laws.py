"""Where a chain spends its time. Every probability keeps its own digits, however small it is."""

import math
from typing import NamedTuple

import numpy as np

from backtilt.risk.atoms import normalised
from backtilt.risk.family import Centre
from backtilt.risk.markov.perron import FALL, IDLE, STRETCH
from backtilt.risk.markov.systems import EPS, SMALL
from backtilt.risk.markov.walks import Walk


class Law(NamedTuple):
    """The logarithms of probabilities, and their relative error."""

    logs: np.ndarray
    error: float


def stationary(walk: Walk) -> Law:
    """For a closed class: the time spent in each state between two visits to one of them."""
    if walk.size == 1:
        return Law(np.zeros(1), 0.0)
    pin = 0
    if walk.network.floats:  # which lose as many digits as there are in the time between visits
        busy = walk.system(1e-9 * walk.exits).solve(np.zeros(walk.size), left=True).logs + np.log(walk.exits)
        pin = int(busy.argmax())
    source = walk.kernel.transposed(np.where(np.arange(walk.size) == pin, 0.0, -np.inf))
    found = walk.system(np.zeros(walk.size), pin).solve(source, left=True, precise=True)
    found.logs[pin] = 0
    return Law(normalised(found.logs), 2 * found.error)


def discounted(walk: Walk, start: np.ndarray, rate: float) -> Law:
    found = walk.system(np.full(walk.size, min(rate, 1e4) if walk.discrete else rate))
    solved = found.solve(np.log(start), left=True, precise=True)
    walk.network.floats &= not solved.reduced
    return Law(normalised(solved.logs), 2 * solved.error)


def centre_of(law: Law, values: np.ndarray, noise: float) -> Centre:
    parts = [float(np.exp(law.logs + np.log(np.maximum(sign * values, 0))).sum()) for sign in (1, -1)]
    return Centre(parts[0] - parts[1], (law.error + 4 * EPS) * sum(parts), 2 * min(parts), noise)


def long_run(walk: Walk, values: np.ndarray) -> Centre:
    """The stationary mean on a closed class."""
    if walk.size > SMALL:
        parts = [_averaged(walk, np.maximum(sign * values, 0)) for sign in (1, -1)]
        if parts[0] and parts[1]:
            (up, first), (down, second) = parts[0], parts[1]
            return Centre(up - down, first + second, 2 * min(up, down), 32 * EPS * walk.pace)
    law = stationary(walk)
    return centre_of(law, values, 32 * EPS * float(np.exp(law.logs) @ walk.exits))


def _averaged(walk: Walk, values: np.ndarray) -> tuple[float, float] | None:
    """The mean of a positive observable and its error, if the chain mixes fast.

    Averaging over a step keeps the stationary mean, which so lies between the least and the greatest value.
    """
    pace, before, steps = (1 + IDLE) * walk.pace, math.inf, 0
    staying = pace - walk.exits
    while (width := float(np.ptp(values))) > 64 * EPS * values.max():
        walk.check()
        if steps % STRETCH == 0:
            if not width < FALL * before:
                return None
            before = width
        values, steps = (walk.kernel.matrix @ values + staying * values) / pace, steps + 1
    return float(values.max() - width / 2), width / 2 + 4 * EPS * steps * float(values.max())
