"""Two things that samples along paths can hide: a ramp in the data, and a driver that turns steep where few go."""

import math
from typing import NamedTuple

import numpy as np

from backtilt.pde.estimator.pilot import Pilot
from backtilt.pde.estimator.plain import KNOTS, PlainPaths

_HALVINGS = 10
_WIDENING = 0.5
#: Over the horizon: the log of a growth, and a steering in standard deviations, past which rare paths can decide.
_GROWTH, _STEERING = 5.0, 3.5


def hides_jump(plain: PlainPaths, pilot: Pilot) -> bool:
    """Whether g changes by far more than its slopes explain, somewhere between the ends of two paths.

    Each segment is halved toward the side that is worse explained, which closes in on a ramp that no path lands on.
    """
    one: tuple = pilot.states[-1], pilot.end.g, pilot.end.g_slope
    other: tuple = tuple(np.roll(part, 1, axis=0) for part in one)
    rises = lambda a, b: (np.sum((b[0] - a[0]) * end[2], axis=1) for end in (a, b))
    defect = lambda a, b: np.abs(b[1] - a[1] - sum(rises(a, b)) / 2)
    pick = lambda first, a, b: tuple(np.where(first, x.T, y.T).T for x, y in zip(a, b, strict=True))
    for _ in range(_HALVINGS):
        found = plain.look(plain.problem.horizon, states := (one[0] + other[0]) / 2)
        middle = states, found.g, found.g_slope
        first = defect(one, middle) > defect(middle, other)
        one, other = pick(first, one, middle), pick(first, middle, other)
    floor = 1e-3 * pilot.end.g.std() + 1e-9 * np.abs(one[1])
    return bool((defect(one, other) > 3 * sum(map(np.abs, rises(one, other))) + floor).any())


class Steepness(NamedTuple):
    """The driver's greatest slope in u or z, past its mean slope, as a share of what lets rare paths decide.

    It is taken where 98% of the pilot's paths go, and then half as far out again as any of them.
    """

    usual: float
    far: float

    @property
    def ambush(self) -> bool:
        """Whether it is steep only where paths give no warning of it."""
        return self.far > max(1, 10 * self.usual)


def steepness(plain: PlainPaths, pilot: Pilot, z: np.ndarray, rng: np.random.Generator) -> Steepness:
    """`z` are rough samples, a block of rows for each term. Slopes are over short chords, so a narrow ramp counts."""
    horizon, ends, g = plain.problem.horizon, pilot.states[-1], pilot.end.g
    span = plain.problem.span
    wide = plain.look(horizon, ends + _WIDENING * (ends - ends.mean(axis=0)))
    # Data that are bounded, or whose slope is, take u or z no farther on wider paths.
    beyond = lambda gain, size: float(np.clip(np.nan_to_num(gain / size), 0, _WIDENING)) if size else _WIDENING
    below = beyond(g.min() - wide.g.min(), g.mean() - g.min())
    above = beyond(wide.g.max() - g.max(), g.max() - g.mean())
    steepest, steepest_wide = (np.linalg.norm(look.g_slope * pilot.scale, axis=1).max() for look in (pilot.end, wide))
    sizes = np.linalg.norm(z, axis=1)
    directions = (z / (sizes[:, None] + 1e-300))[np.argsort(-sizes)[: plain.size]]

    def greatest(knot: int, low: float, high: float, reach: float) -> float:
        def f(u: np.ndarray, along: np.ndarray) -> np.ndarray:
            time = horizon * (knot - 0.5) / (KNOTS - 1)
            return plain.look(time, pilot.states[knot], u, along[:, None] * directions).f

        (u, du), (along, dz) = _chords(low, high, plain.size, rng), _chords(0, reach, plain.size, rng)
        here = f(u, along)
        rate = (f(u + du, along) - here) / du - pilot.rate if du else 0
        steering = (f(u, along + dz) - here) / dz - directions @ pilot.steering if dz else 0
        shares = np.append(rate * span / _GROWTH, np.abs(steering) * math.sqrt(span) / _STEERING)
        return float(shares[np.isfinite(shares)].max(initial=0))

    found = []
    for knot in (1, KNOTS // 2, KNOTS - 1):
        u, mean = pilot.values[knot], pilot.values[knot].mean()
        low, high = np.quantile(u, [0.01, 0.99])
        usual = greatest(knot, low, high, np.quantile(sizes.reshape(-1, plain.size), 0.98, axis=1).max())
        low, high = u.min() - below * (mean - u.min()), u.max() + above * (u.max() - mean)
        found.append((usual, greatest(knot, low, high, sizes.max() * (1 + beyond(steepest_wide - steepest, steepest)))))
    return Steepness(*np.max(found, axis=0))


def _chords(low: float, high: float, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Their starts, and their length: 0 if rounding would drown it."""
    length = (high - low) / 16 * (high - low > 1e-6 * abs(high))
    return low + 15 * length * rng.random(count), length
