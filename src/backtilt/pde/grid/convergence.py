"""From values on ever finer lattices to a step of zero, at the order that they are seen to have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backtilt.pde.grid.lattice import ORDER

LEVELS = 4
_SLOWEST = 0.4  # the order below which there is no convergence to speak of


@dataclass(frozen=True)
class Limit:
    """A value, a bound on its error that is infinite if the sequence does not converge, and the observed order."""

    value: float
    error: float
    order: float


def limit(values: Sequence[float], ratio: float, noise: float, *, smooth: bool) -> Limit:
    """From the last `LEVELS` values, each on cells `ratio` times smaller.

    Changes below `noise` have other causes, and say nothing of the order. Unless the equation is `smooth`, an order
    above 1 is taken for chance.
    """
    changes = np.diff(values[-LEVELS:])
    first, second, third = np.abs(changes) + 1e-300
    if max(second, third) <= noise + 1e-300:
        return Limit(values[-1], float(second + third), ORDER)
    orders = np.log([first / second, second / max(third - noise, 1e-300)]) / math.log(ratio)
    if smooth and orders.min() >= 2:
        order = min(orders.min(), ORDER)
        regular = abs(np.sign(changes).sum()) == 3 and np.abs(orders - ORDER).max() < 1.5
        value = values[-1] + regular * changes[-1] / (ratio**ORDER - 1)
        # One change can be small by chance, and a slower error can hide behind a faster one.
        return Limit(float(value), float(2 * max(third, second / ratio**order) * max(1, 1 / (ratio**2 - 1))), order)
    order = math.log((first + second) / (second + third)) / math.log(ratio)
    if abs(np.sign(changes[1:]).sum()) == 2 and third > second / ratio and third > 2 * noise:
        order = min(order, orders[1]) if abs(np.sign(changes).sum()) == 3 else order
    if order < _SLOWEST:
        return Limit(values[-1], math.inf, order)
    size = max(third, second / ratio, 0 if smooth else first / ratio**2)
    return Limit(values[-1], float(2 * size / (ratio ** min(order, 1) - 1)), min(order, 2))
