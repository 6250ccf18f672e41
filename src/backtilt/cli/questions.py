"""The options of `backtilt bound` become a quantity."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from backtilt.cli.options import flag
from backtilt.errors import InputError, suggest
from backtilt.files.chains import QUANTITIES
from backtilt.risk import quantities

_QUANTITIES: dict[str, Callable[..., quantities.Quantity]] = {
    **quantities.NAMED,
    "probability": quantities.Probability,
    "quantile": quantities.Quantile,
    "shortfall": quantities.Shortfall,
    "risk-sensitive": quantities.RiskSensitive,
}
_EXAMPLES = {"level": "0.99", "tail": "upper, if large values are the bad ones,", "aversion": "0.5"}


def quantity(name: str, details: Mapping[str, Any]) -> quantities.Quantity:
    name = name.lower()
    if name == "var":
        raise InputError("quantity", "'var' may be the variance or the value at risk. Write variance or quantile.")
    if name in QUANTITIES:
        raise InputError("quantity", f"{name!r} is for a file's [chain]. Write it there, or use --set quantity={name}.")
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
