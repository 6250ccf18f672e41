"""A law that is known through draws from it."""

from typing import Any

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.models import observables
from backtilt.models.arguments import numbers
from backtilt.models.observables import Observable


class Samples:
    """Draws from the baseline model. Bounds refer to the law behind them, and have intervals.

    Args:
        values: one draw a row, in the order in which they arose. A float64 array is not copied, so leave it as it
            is while the results are in use.
        weights: importance weights, on any scale, if the draws come from another law than the baseline.
        observable: the function of a draw that is of interest; by default the draw itself.
        independent: by default the intervals allow for dependence between nearby rows. True rules it out.
    """

    def __init__(
        self, values: Any, weights: Any = None, *, observable: Observable | None = None, independent: bool = False
    ) -> None:
        self.points = rows(values)
        if len(self.points) < 2:
            raise InputError("values", "must hold at least two draws.")
        self.weights = None if weights is None else shares("weights", weights, len(self.points))
        self.observable, self.independent = observables.checked("observable", observable), bool(independent)
        self.values = observables.finite("observable", observable, self.points)

    def __repr__(self) -> str:
        return f"Samples({len(self.points):,} {'' if self.weights is None else 'weighted '}rows)"


def rows(values: Any) -> np.ndarray:
    """Points, one a row. A single column is a vector."""
    points = numbers("values", values, copy=False)
    if points.ndim not in (1, 2) or points.size == 0:
        raise InputError("values", f"must be a vector, or a matrix with one point a row, got {describe(points.shape)}.")
    return points[:, 0] if points.shape[1:] == (1,) else points


def shares(key: str, value: Any, count: int) -> np.ndarray:
    """Weights, scaled to add up to 1."""
    weights = numbers(key, value)
    if weights.shape != (count,):
        raise InputError(key, f"must have an entry for each of the {count:,} values, got {describe(weights.shape)}.")
    if weights.min() < 0:
        raise InputError(key, f"cannot be negative, but entry {weights.argmin()} is {weights.min():g}.")
    if weights.max() == 0:
        raise InputError(key, "cannot all be 0.")
    weights /= weights.max()
    weights /= weights.sum()
    return weights
