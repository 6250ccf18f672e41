"""A log-Sobolev constant for a potential on a line that is strongly convex far out.

If W″ ≥ m the constant is 2/m (Bakry and Émery). If W is at most d above such a potential, it is at most 2 exp(d)/m
(Holley and Stroock), and the highest such potential is m x²/2 plus the convex envelope of W − m x²/2.
"""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from backtilt.risk.markov.systems import EPS
from backtilt.risk.roots import least
from backtilt.risk.steady.line import Line
from backtilt.risk.steady.survey import Flank

_STEPS = 2**14


def convex_constants(line: Line) -> dict[str, float]:
    """`convexity`, rounded down, and `log_sobolev`, rounded up, where they can be shown."""
    ends = zip(line.flanks, line.potential.interval, strict=True)
    if not (far := min(_far_convexity(flank, end) for flank, end in ends)) > 0:
        return {}
    # The grid runs into the tails, so that there is no seam for a kink to hide in.
    first, last = (np.append(flank.core[-1], flank.tail[:2])[-1] for flank in line.flanks)
    points = np.linspace(first, last, _STEPS + 1)
    heights = line.potential(points)
    fine, coarse = (float(_bends(points[::every], heights[::every]).min()) for every in (1, 2))
    convexity = min(fine - 2 * abs(coarse - fine), far)
    found = {"convexity": convexity, "log_sobolev": 2 / convexity} if convexity > 0 else {}
    top = min(far, 100 / line.poincare)
    strays = float(np.ptp(line.cells.heights - np.interp(line.cells.points, points, heights)))  # W from its chords
    cost, _ = least(lambda log: _depth(line, points, heights, top * math.exp(log)) - log, np.linspace(-12, 0, 13))
    if cost + strays < 600:
        found["log_sobolev"] = min(2 / top * math.exp(cost + strays), found.get("log_sobolev", math.inf))
    return found


def _bends(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Second differences, less their rounding."""
    steps = np.diff(points)
    slopes = np.diff(heights) / steps
    noise = 4 * EPS * (np.abs(heights[1:]) + np.abs(heights[:-1]) + np.abs(slopes * points[1:])) / np.abs(steps)
    spans = (steps[1:] + steps[:-1]) / 2
    return np.diff(slopes) / spans - (noise[1:] + noise[:-1]) / np.abs(spans)


def _far_convexity(flank: Flank, end: float) -> float:
    """The least W″ on a tail, or 0 if it is still falling where the tail is last seen."""
    kept = np.abs(end - flank.tail) >= 1e-3 * abs(end - flank.core[0]) if math.isfinite(end) else slice(None)
    if len(points := flank.tail[kept]) < 3:
        return 0.0 if math.isinf(end) else math.inf
    bends = _bends(points, flank.heights[kept])
    fading = math.isinf(end) and bends[-1] < bends[len(bends) * 9 // 10] * (1 - 1e-6)
    return 0.0 if fading else float(bends.min())


def _depth(line: Line, points: np.ndarray, heights: np.ndarray, convexity: float) -> float:
    """How far W rises above the highest potential under it with this convexity."""
    step = (points[-1] - points[0]) / _STEPS
    rises = np.diff(heights - convexity * (points - points[_STEPS // 2]) ** 2 / 2)
    above = np.cumsum(rises - isotonic_regression(rises).x)
    seams = [above[place] for place, flank in zip((0, -2), line.flanks, strict=True) if flank.tail.size]
    if max(seams, default=0) > 1e-9:  # the envelope would go on into the tail
        return math.inf
    return float(above.max() + convexity * step**2)
