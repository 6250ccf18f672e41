"""∇φ at one point, with an interval that holds every one-sided slope."""

from collections.abc import Callable

import numpy as np

from backtilt.pde.findings import GradientEstimate
from backtilt.pde.hopf.algebra import EPSILON
from backtilt.pde.hopf.atoms import Array
from backtilt.pde.hopf.bounds import Bounds
from backtilt.pde.hopf.envelope import Enclosure, Envelope
from backtilt.pde.hopf.pieces import Piece

#: An interval wider than this share of the slopes nearby is taken for a kink.
_KINK = 2e-3
#: The steps of the difference quotients, as shares of x's size, in the order that they are tried.
_STEPS = 1e-6, 1e-2, 1e-4, 1e-8, 1e-10
_ROUNDS = 60
#: The quotients take 2·d more solutions, which may fill this many chunks.
_CHUNKS = 16


def gradient_at(
    envelope: Envelope, t: float, x: Array, found: Enclosure, in_time: Callable[[], bool]
) -> GradientEstimate | None:
    """None at a kink, or if the bounds are too wide to rule one out."""
    if found.undecided.item() or not 0 <= found.whole.width.item() < np.inf:
        return None
    slope, radius, allowed = found.whole.slope[0], np.zeros(len(x)), 0.0
    for j in np.flatnonzero(found.active):
        own = Bounds(*(field[j, 0] for field in found.pairs))
        spread, slack = _spread(*envelope.pairs[j], t, x, own, in_time)
        radius, allowed = np.maximum(radius, spread + np.abs(own.slope - slope)), max(allowed, slack)
    if not radius.max() <= allowed < np.inf:
        return None
    value = envelope.sign * slope + 0.0
    return GradientEstimate(value, value - radius, value + radius)


def _spread(
    data: Piece, hamiltonian: Piece, t: float, x: Array, own: Bounds, in_time: Callable[[], bool]
) -> tuple[Array, float]:
    """How far one pair's slopes can be from `own.slope`, and the most that would pass for a gradient.

    The pair's solution is convex, so its slopes lie between its difference quotients. If its curvature is at most
    L, they are also within √(2·L·gap) of the slope that gives the lower bound.
    """
    length, steepest = float(np.abs(x).max()) or 1.0, float(np.abs(own.slope).max())
    curvature = min(data.most_curvature, np.divide(1, t * hamiltonian.least_curvature))
    radius = np.sqrt(2 * curvature * own.width) + 8 * EPSILON * steepest if curvature < np.inf else np.inf
    smooth = own.resolved and radius < np.inf
    pair, radii, allowed = Envelope([data], [hamiltonian]), np.full(len(x), radius), _KINK * steepest
    for share in _STEPS if len(list(pair.chunks(2 * len(x)))) <= _CHUNKS else ():
        if radii.max() <= allowed / 20:
            break
        found = _quotients(pair, t, x, own, share * length, in_time)
        radii = np.fmin(radii, found)
        if share == max(_STEPS):  # where the slope is 0, the scale comes from further off
            noise = float(4 * own.rounding + own.resolution) / (share * length)
            allowed = max(allowed, _KINK * found.max(initial=0, where=np.isfinite(found)), 10 * noise)
    return radii, max(allowed, 2 * radius if smooth else 0)


def _quotients(pair: Envelope, t: float, x: Array, own: Bounds, step: float, in_time: Callable[[], bool]) -> Array:
    """A bound on how far the difference quotients on either side are from `own.slope`, in each coordinate."""
    shifted = x + step * np.concatenate([np.eye(len(x)), -np.eye(len(x))])
    moves, highs = (shifted - x).sum(1), np.full(len(shifted), np.inf)
    go_on = lambda *_: in_time()
    for chunk in pair.chunks(len(shifted)):
        if in_time():
            highs[chunk] = pair.enclose(np.full_like(moves[chunk], t), shifted[chunk], _ROUNDS, go_on=go_on).whole.high
    excess = (highs - own.low - moves * np.tile(own.slope, 2)) / moves
    return np.abs(excess).reshape(2, -1).max(0)
