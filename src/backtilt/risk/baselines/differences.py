"""Tilts from a cumulant function alone, with K′ by differences.

The bound is flat in c, so their error moves it only at second order.
"""

import math
from functools import cached_property

from backtilt.errors import InputError
from backtilt.models.laws import Cumulant
from backtilt.risk.search import Tilt
from backtilt.risk.simple import Summary

_BEYOND = Tilt(math.inf, math.inf)
_STRIDE = 2**0.5


class DifferencedTilts:
    top = _BEYOND

    def __init__(self, model: Cumulant, side: int) -> None:
        self._k = lambda c: model(side * c)
        self.limit = model.high if side > 0 else -model.low
        self._march: list[tuple[float, float]] = []  # c and K′, for as far as K has been found convex

    def _bend(self, c: float) -> float:
        """About variance × c², from whichever side K is finite on; infinite if on neither."""
        bends = (self._k(2 * s) - 2 * self._k(s) for s in (c, -c))
        return max((bend for bend in bends if math.isfinite(bend)), key=abs, default=math.inf)

    @cached_property
    def spread(self) -> float:
        """From the c at which K first bends notably away from a straight line."""
        c = 1.0
        while abs(self._bend(c)) > 0.05 or abs(self._bend(c / 16)) > 0.05:
            if (c := c / 2) < 1e-100:
                raise InputError("function", "is not finite and smooth near 0, so it is no cumulant function.")
        while abs(self._bend(2 * c)) < 0.05 + 1e-12 * min(abs(self._k(c)), abs(self._k(-c))) and c < 1e30:
            c *= 2
        if self._bend(c) < -1e-3:
            raise InputError("function", "is not convex, so it is no cumulant function. Check its sign.")
        return 0.15 / c

    @cached_property
    def moments(self) -> Summary | None:
        step = 1e-2 / self.spread
        far_down, down, up, far_up = (self._k(count * step) for count in (-2, -1, 1, 2))
        if not math.isfinite(far_down + far_up):
            return None
        variance = max(16 * (up + down) - far_up - far_down, 0) / (12 * step**2)
        return Summary(self._slope(0.0), variance, third=(far_up - far_down - 2 * (up - down)) / (2 * step**3))

    @property
    def doubt(self) -> float:
        """The error of the mean, which is a derivative, and one-sided under a heavy tail."""
        return 3 * abs(self._slope(0.0) - self._slope(0.0, 2e-4))

    def _slope(self, c: float, share: float = 1e-4) -> float:
        k, step = self._k, share * max(1 / self.spread, c)
        if c < self.limit:  # K may have a pole at its limit
            step = min(step, 10 * share * (self.limit - c))
        for attempt in range(4 if c else 1):  # a shorter step, if this one spans a kink or leaves the domain
            near, far = ((k(c + reach) - k(c - reach)) / (2 * reach) for reach in (step, 2 * step))
            smooth = abs(near - far) < 1e-5 * (self.spread + abs(near))
            if math.isfinite(far) and (smooth or attempt == 3 or not c):
                return (4 * near - far) / 3
            step /= 30 if c else 1
        step *= 1 if math.isfinite(k(c + 2 * step)) else -1
        return (4 * k(c + step) - k(c + 2 * step) - 3 * k(c)) / (2 * step)

    def _rises(self, earlier: float, slope: float) -> bool:
        return earlier - 1e-5 * (self.spread + abs(earlier)) <= slope < math.inf

    def _slope_before(self, c: float) -> float:
        """K′ a little before c, or infinity if K has ended by then.

        Past a pole a formula may give numbers again, so the way there is checked in steps.
        """
        self._march = self._march or [(0.0, self._slope(0.0))]
        while (there := max(_STRIDE * self._march[-1][0], 0.1 / self.spread)) < c and self._march[-1][1] < math.inf:
            slope = self._slope(there) if self._k(there) < math.inf else math.inf
            self._march.append((there, slope if self._rises(self._march[-1][1], slope) else math.inf))
        return next(slope for place, slope in reversed(self._march) if place <= c)

    def at(self, c: float) -> Tilt:
        if c * self.spread < 1e-3 and (known := self.moments):  # differences would be all rounding
            entropy = c**2 * (known.variance / 2 + c * known.third / 3)
            return Tilt(entropy, known.mean + c * (known.variance + c * known.third / 2))
        k = self._k(c)
        if k == math.inf or not self._rises(self._slope_before(c), slope := self._slope(c)):
            return _BEYOND
        return Tilt(c * slope - k, slope)
