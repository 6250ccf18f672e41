"""What was bounded: the words and the figures that go with each kind of model."""

from typing import Any

from backtilt.cli import rates
from backtilt.files.models import Source
from backtilt.models.lattices import Lattice
from backtilt.models.paths import PathQuantity
from backtilt.risk.balls import Ball
from backtilt.risk.markov.measures import pressure
from backtilt.risk.results import Bound, Bounds, Curve, Stress


class Subject:
    def __init__(self, source: Source, baseline: Bound) -> None:
        self.read, self.pressure = source.description, None
        self._model = source.model if isinstance(source.model, PathQuantity | Lattice) else None
        # The pressure is the baseline's own calculation, with no time limit.
        if isinstance(self._model, Lattice) and baseline.status != "unreliable":
            self.pressure = pressure(self._model)

    def quantity(self, found: Bounds | Stress) -> str:
        return str(self._model or found.quantity)

    def meaning(self, found: Bounds | Stress) -> str | None:
        """What a chain's or a lattice's budget is counted over."""
        ball = _ball(found)
        return None if self._model is None or ball is None else rates.meaning(self._model, ball)

    def to_dict(self, found: Bounds | Curve | Stress) -> dict[str, Any]:
        if isinstance(found, Curve):
            points = [self._point(point) for point in found]
            return points[int(found.budgets.argmax())] | {"curve": points, "read": self.read}
        return self._point(found) | {"read": self.read}

    def _point(self, found: Bounds | Stress) -> dict[str, Any]:
        if self._model is None:
            return found.to_dict()
        ball = _ball(found)
        return found.to_dict() | {
            "quantity": self.quantity(found),
            "per": rates.unit(self._model),
            "meaning": self.meaning(found),
            "total_budget": ball and rates.total(self._model, ball),
            "pressure": self.pressure,
        }


def _ball(found: Bounds | Stress) -> Ball | None:
    if isinstance(found, Bounds):
        return found.ball
    return found.ball.sized(found.budget.value or 0.0) if found.reading else None
