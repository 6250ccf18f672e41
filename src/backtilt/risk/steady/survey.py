"""Where a potential of one number has its wells, and how steeply it rises past the last of them."""

import math
from typing import NamedTuple

import numpy as np

from backtilt.errors import InputError
from backtilt.models.steady import Potential
from backtilt.risk.atoms import SIDES, Side
from backtilt.risk.markov.systems import EPS

#: Distances at which the potential is read, in units of the law's width.
_OFFSETS = np.concatenate(
    [np.geomspace(1e-100, 1e-3, 600)[:-1], np.geomspace(1e-3, 1e4, 3200)[:-1], np.geomspace(1e4, 1e150, 1200)]
)
#: How far the potential rises past its last well before the rest counts as a tail.
_RISE = 60.0


class Flank(NamedTuple):
    """One side of a potential, from the centre outward.

    Attributes:
        core: points up to where the tail starts, or up to a finite end.
        tail, heights: points from there on, and W at them.
        slope: the least outward slope of W on the tail; infinite if there is no tail.
        lost: the logarithm of about the weight between the core and a finite end.
    """

    core: np.ndarray
    tail: np.ndarray
    heights: np.ndarray
    slope: float
    lost: float = -math.inf


def survey(potential: Potential) -> tuple[Flank, Flank]:
    centre = _centre(potential)
    points = np.concatenate([_outward(potential, centre, side, 1.0) for side in SIDES])
    distances = np.abs(points - centre)
    width = float(distances[_heaviest(distances, potential(points))])
    left, right = (_flank(potential, centre, side, width) for side in SIDES)
    return left, right


def _outward(potential: Potential, centre: float, side: Side, width: float) -> np.ndarray:
    """Points that spread out from the centre, and close in again on a finite end."""
    end, offsets = potential.interval[side > 0], width * _OFFSETS
    half = abs(end - centre) / 2
    offsets = offsets[offsets < min(half, 1e300)]
    points = centre + side * offsets
    if math.isfinite(end):
        points = np.append(points, end - side * half * _OFFSETS[_OFFSETS <= 1])
    points = side * np.unique(side * points)
    return points[(points != centre) & (points != end)]


def _heaviest(distances: np.ndarray, heights: np.ndarray) -> int:
    if not np.isfinite(heights).any():
        raise InputError("potential", "is NaN or infinite at every point tried. Give the interval where it is finite.")
    return int(np.where(np.isfinite(heights), np.log(distances) - heights, -np.inf).argmax())


def _centre(potential: Potential) -> float:
    """A point where the law has much of its weight."""
    low, high = potential.interval
    ends = [end for end in (low, high) if math.isfinite(end)]
    start = (low + high) / 2 if len(ends) == 2 else ends[0] + (1 + abs(ends[0])) * (1, -1)[high in ends] if ends else 0
    points = np.sort(np.concatenate([_outward(potential, start, side, 1.0) for side in SIDES]))
    heights = potential(points)
    best = _heaviest(np.abs(points[:, None] - [start, *ends]).min(axis=1), heights)
    if best in (0, len(points) - 1) or abs(points[best]) > 1e140 or heights[best] < -1e100:
        raise InputError(
            "potential",
            f"gives exp(−W) no finite integral: its weight grows toward {points[best]:.3g}. Check its sign, or give "
            "an interval that stops short of there.",
        )
    for _ in range(12):  # a well may be much narrower than its distance from the start
        around = slice(max(best - 1, 0), best + 2)
        if heights[around].max() < heights[best] + 1:
            break
        points = np.unique(np.append(np.linspace(points[around][0], points[around][-1], 32), points[best]))
        heights = potential(points)
        best = _heaviest(np.ones(len(points)), heights)
    return float(points[best])


def _flank(potential: Potential, centre: float, side: Side, width: float) -> Flank:
    end = potential.interval[side > 0]
    points = _outward(potential, centre, side, width)
    points = np.append(centre, points[np.abs(points - centre) >= 1e-3 * min(width, abs(end - centre))])
    heights = potential(points)
    seen = _seen(points, heights)
    stop, points, heights = points[seen : seen + 1], points[:seen], heights[:seen]
    slopes, noise = _slopes(potential, points, heights, width)
    far = _far_slope(points, slopes, width) if math.isinf(end) and heights[-1] > heights.min() + _RISE else math.inf
    last = np.flatnonzero(slopes + noise < min(far, 1 / width) / 4).max(initial=-1) + 1
    beyond = np.flatnonzero(heights[last:-1] > heights[last] + _RISE) + last
    if beyond.size and (clear := (noise < 1e-3 * slopes)[beyond[0] :]).any():
        cut = beyond[0]
        return Flank(points[: cut + 1], points[cut:], heights[cut:], float((slopes - noise)[cut:][clear].min()))
    if stop.size:
        raise InputError(
            "potential",
            f"is NaN or infinite at {stop[0]:.6g}, where the law has weight. If it ends there, give the interval.",
        )
    if math.isinf(end):
        raise _no_gap(points[-1], "it does not keep rising")
    return _to_the_end(points, heights, end)


def _slopes(
    potential: Potential, points: np.ndarray, heights: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """From each point outward, and their rounding. A short step shows ripples that a chord to the next would skip."""

    def toward(others: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = np.abs(others - points[:-1])
        return (theirs - heights[:-1]) / steps, 4 * EPS * (np.abs(theirs) + np.abs(heights[:-1])) / steps

    near = points[:-1] + np.clip(np.diff(points), -0.01 * width, 0.01 * width)
    (chords, rounding), (local, noise) = toward(points[1:], heights[1:]), toward(near, potential(near))
    lower = (noise < 1e-8 * np.abs(chords)) & (local < chords)
    return np.where(lower, local, chords), np.where(lower, noise, rounding)


def _seen(points: np.ndarray, heights: np.ndarray) -> int:
    """How many points come before the formula overflows."""
    if (finite := np.abs(heights) < 1e300).all():
        return len(points)
    count = int(finite.argmin())
    if (again := finite[count:] & (heights[count:] < heights[count - 1])).any():
        raise InputError(
            "potential",
            f"is {heights[count]} at {points[count]:.6g}, but finite again at {points[count + again.argmax()]:.6g}. "
            "No path crosses such a wall. If it is an underflow, write the potential with np.logaddexp.",
        )
    while count > 1 and 700 < heights[count - 1] < 746:  # the logarithm of a denormal number has few digits
        count -= 1
    return count


def _far_slope(points: np.ndarray, slopes: np.ndarray, width: float) -> float:
    distances = np.abs(points[1:] - points[0]) / width
    earlier = slopes[min(int(np.searchsorted(distances, distances[-1] ** 0.75)), len(slopes) - 1)]
    if not slopes[-1] > max(earlier * (1 - 1e-6), 0):
        raise _no_gap(points[-1], f"its slope is {slopes[-1]:.3g} and still falling")
    return float(slopes[-1])


def _no_gap(place: float, seen: str) -> InputError:
    return InputError(
        "potential",
        f"shows no spectral gap: as far out as {place:.3g}, {seen}. A Poincaré inequality needs W to grow at least "
        "like |x|. Give a finite interval, or steepen the tails.",
    )


def _to_the_end(points: np.ndarray, heights: np.ndarray, end: float) -> Flank:
    weights = np.log(np.abs(end - points)) - heights
    if weights[-1] > weights.max() - 14:
        raise InputError(
            "potential",
            f"falls so fast toward {end:g} that exp(−W) cannot be integrated there. Move that end of the interval in.",
        )
    near = np.abs(end - points) <= 1e-3 * abs(end - points[0])
    count = np.flatnonzero(weights >= weights[near].max(initial=weights[-1]) - 25).max() + 1
    return Flank(points[:count], points[:0], heights[:0], math.inf, float(weights[count - 1]))
