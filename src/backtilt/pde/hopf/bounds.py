"""What is known of φ at many points."""

from typing import NamedTuple

import numpy as np

from backtilt.pde.hopf.atoms import Array


class Bounds(NamedTuple):
    """low ≤ φ ≤ high at each point, of which `rounding` on each side allows for floating point.

    Attributes:
        resolution: the width at which an interval that holds 0 is taken to show that φ is 0.
        size: what φ would be if its terms did not cancel.
        variation: the part of that which the slope accounts for.
        slope: the p that gives `low`.
    """

    low: Array
    high: Array
    rounding: Array
    resolution: Array
    size: Array
    variation: Array
    slope: Array

    @classmethod
    def unknown(cls, pairs: int, points: int, dim: int) -> "Bounds":
        low, high, *rest = (np.full((pairs, points), fill) for fill in (-np.inf, np.inf, 0.0, 0.0, 0.0, 0.0))
        return cls._make([low, high, *rest, np.zeros((pairs, points, dim))])

    @property
    def middle(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def width(self) -> Array:
        return self.high - self.low

    @property
    def resolved(self) -> Array:
        return self.width <= np.where((self.low <= 0) & (self.high >= 0), self.resolution, 4 * self.rounding)

    def improve(self, pair: int, rows: Array, new: "Bounds") -> None:
        """Keep the better bound on each side. The scales are those at the best foot, which `high` comes from."""
        for better, names in (
            (new.low > self.low[pair, rows], ("low", "slope")),
            (new.high < self.high[pair, rows], ("high", "rounding", "resolution", "size", "variation")),
        ):
            better &= np.isfinite(getattr(new, names[0]))
            for name in names:
                getattr(self, name)[pair, rows[better]] = getattr(new, name)[better]
