"""The options of `backtilt bound` become a quantity and a ball."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from backtilt.cli.options import as_flags, flag
from backtilt.errors import InputError, suggest
from backtilt.files.models import Source
from backtilt.risk import balls, quantities
from backtilt.risk.divergences import all_renyi_between, renyi_divergence
from backtilt.stress import Drift

_QUANTITIES: dict[str, Callable[..., quantities.Quantity]] = {
    **quantities.NAMED,
    "probability": quantities.Probability,
    "quantile": quantities.Quantile,
    "shortfall": quantities.Shortfall,
    "risk-sensitive": quantities.RiskSensitive,
}
_EXAMPLES = {"level": "0.99", "tail": "upper, if large values are the bad ones,", "aversion": "0.5"}
_BALLS: dict[str, Callable[..., balls.Ball]] = {
    "kl": balls.KL,
    "chi2": balls.ChiSquare,
    "renyi": balls.Renyi,
    "cressie_read": balls.CressieRead,
    "all_renyi": balls.AllRenyi,
    "wasserstein": balls.Wasserstein,
}


def quantity(name: str, details: Mapping[str, Any]) -> quantities.Quantity:
    name = name.lower()
    if name == "var":
        raise InputError("quantity", "'var' may be the variance or the value at risk. Write variance or quantile.")
    name = {"value-at-risk": "quantile", "expected-shortfall": "shortfall", "cvar": "shortfall"}.get(name, name)
    if name not in _QUANTITIES:
        raise InputError("quantity", f"there is no quantity {name!r}. {suggest(name, _QUANTITIES)}")
    taken = inspect.signature(_QUANTITIES[name]).parameters
    given = {key: value for key, value in details.items() if value is not None}
    for key in given:
        if key not in taken:
            users = [other for other, kind in _QUANTITIES.items() if key in inspect.signature(kind).parameters]
            raise InputError(key, f"does not apply to the {name}. Add --quantity {' or '.join(users)}, or remove it.")
    for key, example in _EXAMPLES.items():
        if key in taken and key not in given:
            raise InputError(key, f"is needed for the {name}. Add {flag(key)} {example} or the like.")
    if name == "probability" and not given:
        raise InputError("above", "is needed for a probability, or else --below. Add a threshold.")
    return _QUANTITIES[name](**given)


class Budget:
    """`sizes` are the options that give a ball, and `others` those that find its size."""

    def __init__(
        self,
        sizes: Mapping[str, list[float] | None],
        others: Mapping[str, Any],
        name: str | None,
        order: float | None,
        curve: int | None,
    ) -> None:
        given = [key for key, value in {**sizes, **others}.items() if value is not None]
        if not given:
            raise InputError("--kl", "is missing. Give a budget, as in --kl 0.1, or find one with --reach VALUE.")
        if len(given) > 1:
            raise InputError(flag(given[1]), f"cannot go with {flag(given[0])}. Give one budget.")
        (self.key,) = given
        if self.key == "kl_rate":
            raise InputError("--kl-rate", "is a budget per unit of time. Use --kl, for the whole of this model.")
        if name is not None and self.key not in ("reach", "against"):
            raise InputError("--ball", "goes with --reach or --against. Otherwise the budget's own option names it.")
        kind = self.key if self.key in sizes else (name or "kl").lower().replace("-", "_")
        if kind not in _BALLS:
            raise InputError("--ball", f"there is no ball {name!r}. {suggest(kind, [flag(key)[2:] for key in _BALLS])}")
        if order is not None and "order" not in inspect.signature(_BALLS[kind]).parameters:
            raise InputError("--order", "goes with a Rényi, Cressie-Read or Wasserstein ball. Remove it.")
        budgets = sizes.get(self.key) or [0.0]
        if curve is not None:
            if self.key not in sizes or len(budgets) > 1 or not 2 <= curve <= balls.MAX_BUDGETS:
                raise InputError("--curve", f"takes 2 to {balls.MAX_BUDGETS:,} budgets, up to one such as --kl 1.")
            # Bounds grow as the root of a divergence, so these are evenly spread.
            budgets = (budgets[0] * (np.arange(1, curve + 1) / curve) ** (1 if kind == "wasserstein" else 2)).tolist()
        with as_flags(budget=self.key, radius=self.key):
            self.ball = _BALLS[kind](budgets if len(budgets) > 1 else budgets[0], *[] if order is None else [order])

    def around(self, source: Source, other: Any) -> balls.Ball | Drift:
        """The ball, sized by the other drift or the other model if there is one."""
        ball = self.ball
        if self.key == "drift":
            return Drift(source.drift)
        if other is None:
            return ball
        if isinstance(ball, balls.AllRenyi):
            return all_renyi_between(other, source.model)
        if not isinstance(ball, balls.Reweighting):
            raise InputError("--against", "gives a divergence, not a Wasserstein distance. Choose another --ball.")
        size = ball.budget_for(renyi_divergence(other, source.model, ball.order))
        if math.isinf(size):
            raise InputError(
                "--against",
                f"has an infinite {ball.measure} from the baseline: a wider support, or a heavier tail.",
            )
        return ball.sized(size)
