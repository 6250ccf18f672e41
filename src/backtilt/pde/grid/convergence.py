"""From values on ever finer lattices to a step of zero, at the order that they are seen to have."""

import math
from dataclasses import dataclass

import numpy as np

from backtilt.pde.grid.lattice import ORDER

#: How many values are needed, and how many are of use.
LEVELS, KEPT = 4, 5
_SLOWEST = 0.4  # the order below which there is no convergence to speak of


@dataclass(frozen=True)
class Limit:
    """A value; its error, infinite if the sequence does not converge; and the observed order."""

    value: float
    error: float
    order: float


def limit(values: np.ndarray, ratio: float, noise: float, *, fastest: float = ORDER) -> Limit:
    """From values that are each on cells `ratio` times smaller.

    Changes below `noise` have other causes, and say nothing of the order. Where an error of the lower order
    `fastest` is expected, a higher order is taken for chance.
    """
    smooth = fastest >= 2
    changes, last = np.diff(values), float(values[-1])
    if not np.isfinite(changes[-3:]).all():
        return Limit(last, math.inf, 0)
    sizes = np.abs(changes).tolist()
    first, second, third = sizes[-3:]
    if max(second, third) <= noise:
        return Limit(last, second + third, ORDER)
    order_of = lambda earlier, later: (math.log(earlier or 1e-300) - math.log(later or 1e-300)) / math.log(ratio)
    orders = order_of(first, second), order_of(second, max(third - noise, 0))
    steady = abs(np.sign(changes[-3:]).sum()) == 3
    if smooth and (order := min(*orders, fastest)) >= 2:
        if fastest == ORDER and steady and all(abs(seen - ORDER) < 1.5 for seen in orders):
            last += float(changes[-1]) / (ratio**ORDER - 1)
        # One change can be small by chance, and a slower error can hide behind a faster one.
        size = max(third, second / ratio**order, 0 if fastest == ORDER else first / ratio ** (2 * fastest))
        return Limit(last, 2 * size * max(1, 1 / (ratio**2 - 1)), order)
    order = max(order_of(first + second, second + third), order_of(sizes[0] + first, second + third) / 2)
    if steady:
        order = min(order, orders[1])
    if order < _SLOWEST:
        return Limit(last, math.inf, order)
    size = max(third, second / ratio, 0 if smooth else first / ratio**2)
    return Limit(last, 2 * size / (ratio ** min(order, 1) - 1), min(order, 2))
