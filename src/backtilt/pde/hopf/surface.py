"""φ and ∇φ at any times and points, each solved afresh."""

import warnings
from typing import Any

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import Tolerance
from backtilt.pde.findings import Quantity, Surface
from backtilt.pde.hopf.atoms import Array
from backtilt.pde.hopf.bounds import Bounds
from backtilt.pde.hopf.envelope import Envelope

#: The few points that need more than the first number of rounds are gathered, and solved again together.
_ROUNDS = 15, 300


class HopfSurface(Surface):
    def __init__(self, envelope: Envelope, tolerance: Tolerance) -> None:
        self._envelope, self._tolerance = envelope, tolerance

    def __call__(self, quantity: Quantity, times: Array, points: Array) -> Array:
        """NaN, with a warning, where the bounds do not close."""
        if quantity == "z":
            raise InputError("solution", "has no z, as a first-order equation has no noise. Use its gradient.")
        is_value = quantity == "value"
        wanted = self._for_value if is_value else self._for_gradient
        result, pending = np.full(times.shape if is_value else points.shape, np.nan), np.ones(len(times), bool)
        for most in _ROUNDS:
            left = np.flatnonzero(pending)
            for rows in (left[chunk] for chunk in self._envelope.chunks(len(left))):
                with np.errstate(all="ignore"):
                    found = self._envelope.enclose(times[rows], points[rows], most, wanted).whole
                    solved = (found.resolved | (found.width <= wanted(found))) & (found.width >= 0)
                    answers = self._envelope.sign * (found.middle if is_value else found.slope)
                result[rows[solved]], pending[rows[solved]] = answers[solved], False
        if pending.any():
            count = f"{pending.sum():,} of {len(times):,} points"
            warnings.warn(f"hopf could not vouch for the {quantity} at {count}, which are NaN.", RuntimeWarning, 4)
        return result

    def saved(self) -> dict[str, Any]:
        return {"kind": "hopf"}

    def _for_value(self, found: Bounds) -> Array:
        """Half of the width that the tolerance allows, with no allowance for cancellation."""
        least = np.maximum(np.maximum(found.low, -found.high), 0)
        return np.maximum(self._tolerance.atol, self._tolerance.rtol * least)

    def _for_gradient(self, found: Bounds) -> Array:
        """The slope's error goes as the root of the gap."""
        return np.clip(self._tolerance.rtol, 1e-6, 1e-3) ** 2 / 10 * found.variation + 100 * found.rounding
