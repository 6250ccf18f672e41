"""Finite laws, whose bounds are exact."""

import numpy as np

from backtilt.models.laws import Finite
from backtilt.risk.atoms import Atoms, Side
from backtilt.risk.balls import Ball
from backtilt.risk.baselines.base import Baseline, bound_from, posed, summarise, worst_rows
from backtilt.risk.quantities import Quantity
from backtilt.risk.results import Bound
from backtilt.risk.simple import Summary


class FiniteBaseline(Baseline):
    def __init__(self, model: Finite) -> None:
        self._model, self._possible = model, model.probabilities > 0
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(model.probabilities)

    def _atoms(self, values: np.ndarray) -> Atoms:
        return Atoms(values[self._possible], self._log_weights[self._possible])

    def _bound(self, quantity: Quantity, ball: Ball, side: Side) -> Bound:
        values, quantity = posed(self._model, quantity, ball)
        found = quantity.extreme(self._atoms(values), ball, side)
        worst = lambda: worst_rows(self._model, self._log_weights, found)
        return bound_from(found, found.value, found.value, "rounding", worst)

    def summary(self) -> Summary | None:
        atoms = self._atoms(self._model.values)
        return summarise(atoms, float(atoms.values.min()), float(atoms.values.max()))
