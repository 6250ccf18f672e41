"""A chain's stationary law with every probability to its own digits, since the gap depends on the rarest state too."""

import math

import numpy as np
from scipy.sparse import csgraph

from backtilt.risk.atoms import normalised
from backtilt.risk.markov.laws import Law, stationary
from backtilt.risk.markov.systems import EPS, SMALL
from backtilt.risk.markov.walks import Walk

_ERROR, _STRETCH = 1e-7, 100
#: Under this logarithm, a probability that was found in floats may have underflowed on the way.
_FAINT = -600


def whole_law(walk: Walk) -> Law:
    if walk.size > SMALL and (law := _by_detailed_balance(walk) or _by_stepping(walk)):
        return law
    if (law := stationary(walk)).logs.min() < _FAINT and walk.network.floats:
        walk.network.floats = False
        return stationary(walk)
    return law


def _by_detailed_balance(walk: Walk) -> Law | None:
    """Along a spanning tree. If the other jumps miss the balance by a share δ, the law is within δ times their number,
    or that of the states: it is a sum of products of the rates on trees."""
    kernel, matrix = walk.kernel, walk.kernel.matrix
    if not (back := matrix[kernel.columns, kernel.rows]).all():
        return None
    parents = np.maximum(csgraph.breadth_first_order(matrix, 0)[1], 0)
    states = np.arange(1, walk.size)
    logs = np.append(0.0, np.log(matrix[parents[1:], states] / matrix[states, parents[1:]]))
    sizes, rounds = np.abs(logs) + (logs != 0), 1
    while parents.any():
        logs, sizes, parents, rounds = logs + logs[parents], sizes + sizes[parents], parents[parents], rounds + 1
    miss = np.abs(logs[kernel.rows] - logs[kernel.columns] + np.log(matrix.data / back)).max() + EPS
    others = matrix.nnz // 2 - (walk.size - 1)
    error = float(2 * miss * min(others, walk.size) + 2 * EPS * (rounds * sizes.max() + math.log(walk.size)))
    return Law(normalised(logs), error) if error < _ERROR else None


def _by_stepping(walk: Walk) -> Law | None:
    """For a chain that mixes fast. Two random laws are moved on until they agree in every state.

    They differ in any slow mode by about 1/√n of their error in it, and by a thousandth of that only by rare chance.
    """
    arriving, laws = walk.kernel.transposed.matrix, np.random.default_rng(0).exponential(size=(walk.size, 2))
    before, steps = math.inf, 0
    while (width := float(np.ptp(np.log(laws[:, 0] / laws[:, 1])))) > 64 * EPS:
        walk.check()
        if not width < before / 4:
            return None
        for _ in range(_STRETCH):
            laws = 0.2 * laws + 0.8 * (arriving @ laws) / walk.exits[:, None]
        before, steps = width, steps + _STRETCH
    logs = normalised(np.log(laws[:, 0]))
    error = 1e3 * math.sqrt(walk.size) * max(width, EPS) + 8 * EPS * steps
    return Law(logs, error) if logs.min() > _FAINT else None
