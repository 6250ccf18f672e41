"""A chain's matrix from a list of moves, each of which is a formula for every state at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from backtilt.errors import InputError
from backtilt.models.arguments import vector
from backtilt.models.chains import MAX_ENTRIES

_ROUNDING = 1e-14


def is_moves(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(move, dict) and "file" not in move for move in value)


def matrix_of(key: str, moves: list[Any], states: int, read: Callable[[str, Any], Any]) -> sparse.csr_array:
    """The transition matrix or the generator, as `key` says. `read` takes a place in the list, and what is there."""
    weight = "probability" if key == "transition" else "rate"
    if len(moves) * states > MAX_ENTRIES:
        raise InputError(key, f"has {len(moves):,} moves from {states:,} states. The limit is {MAX_ENTRIES:,} in all.")
    parts = []
    for number, move in enumerate(moves, 1):
        try:
            if not isinstance(move, dict) or move.keys() != {"to", weight}:
                raise InputError(
                    "", f'must have just the keys to and {weight}, as in {{to = "i + 1", {weight} = 0.5}}.'
                )
            to, sizes = (vector(name, read(f", move {number}, {name}", move[name]), states) for name in ("to", weight))
            parts.append(_move(to, sizes, weight))
        except InputError as error:
            if error.key not in ("", "to", weight):
                raise
            raise InputError(key, " ".join(filter(None, [f"move {number}:", error.key, error.problem]))) from None
    sources, targets, sizes = map(np.concatenate, zip(*parts, strict=True))
    if key == "generator":  # staying put is no event
        sizes[sources == targets] = 0
    totals = np.bincount(sources, sizes, states)
    rest = -totals if key == "generator" else _staying(totals)
    return sparse.csr_array((sizes, (sources, targets)), (states, states)) + sparse.diags_array(rest)


def _move(to: np.ndarray, sizes: np.ndarray, weight: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if sizes.min() < 0:
        raise InputError(weight, f"is {sizes.min():g} in state {sizes.argmin()}, but cannot be negative.")
    if (astray := (sizes > 0) & ((to != np.round(to)) | (to < 0) | (to >= len(to)))).any():
        state = astray.argmax()
        raise InputError(
            "",
            f"leads from state {state} to {to[state]:.15g}, but the states are 0 to {len(to) - 1}. "
            f"Make its {weight} 0 there, with a factor such as (i != {state}).",
        )
    sources = np.flatnonzero(sizes).astype(np.int32)
    return sources, to[sources].astype(np.int32), sizes[sources]


def _staying(totals: np.ndarray) -> np.ndarray:
    """What rounding leaves over is dropped, since a worst case could make much of a tiny chance of staying."""
    if totals.max() > 1 + 1e-6:
        found = f"the moves from state {totals.argmax()} have probabilities that add up to {totals.max():.9g}"
        raise InputError("transition", f"{found}. Lower them: what they leave of 1 is the chance of staying.")
    return np.where(1 - totals > _ROUNDING, 1 - totals, 0.0)
