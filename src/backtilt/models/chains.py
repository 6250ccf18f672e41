"""Markov chains on finitely many states, which count from 0."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from backtilt.errors import InputError, describe
from backtilt.models.arguments import numbers
from backtilt.models.graphs import rows_of
from backtilt.models.paths import Discounted, Ergodic, Hitting, Horizon

MAX_STATES, MAX_ENTRIES, MAX_RATE = 20_000_000, 200_000_000, 1e30
_ROUNDING = 1e-6


class Chain:
    """A Markov chain in discrete time, from its `transition` matrix, or in continuous time, from its `generator`.

    Either is a NumPy array, nested lists or a SciPy sparse matrix, with a row for each state that is left. `start` is
    a state, or a probability for each. The methods give the quantities that `bounds` takes. In them an `observable`
    is a number for each state, or a function of the state's index.

    Attributes:
        jumps: the probabilities or rates of moving to another state, as a sparse matrix.
        stay: in discrete time, the probabilities of not moving.
    """

    def __init__(self, transition: Any = None, *, generator: Any = None, start: Any = None) -> None:
        if (transition is None) == (generator is None):
            raise InputError("transition", "is needed for discrete time, or else a generator. Give one of the two.")
        key, given = ("transition", transition) if generator is None else ("generator", generator)
        matrix = _square(key, given)
        self._dense, diagonal = not sparse.issparse(given), matrix.diagonal()
        matrix.data[matrix.indices == rows_of(matrix)] = 0
        matrix.eliminate_zeros()
        totals = _checked_totals(key, matrix, diagonal)
        self.jumps, self.stay = matrix, None
        if generator is None:
            matrix.data /= np.repeat(totals, np.diff(matrix.indptr))
            self.stay = diagonal / totals
        self.start = None if start is None else self.law_of(start)

    @property
    def states(self) -> int:
        return self.jumps.shape[0]

    @property
    def discrete(self) -> bool:
        return self.stay is not None

    @cached_property
    def exits(self) -> np.ndarray:
        """The probability or the rate of leaving each state."""
        return self.jumps.sum(axis=1)

    @property
    def transition(self) -> Any:
        """Dense or sparse, as it was given. None in continuous time."""
        return self._with(self.stay) if self.discrete else None

    @property
    def generator(self) -> Any:
        """Dense or sparse, as it was given. None in discrete time."""
        return None if self.discrete else self._with(-self.exits)

    def _with(self, diagonal: Any) -> Any:
        matrix = self.jumps + sparse.diags_array(diagonal)
        return matrix.toarray() if self._dense else matrix

    def changed(self, jumps: Any, stay: np.ndarray | None, start: np.ndarray | None) -> Self:
        """A chain on the same states, from parts that are known to be sound."""
        other = object.__new__(type(self))
        other.jumps, other.stay, other.start, other._dense = sparse.csr_array(jumps), stay, start, self._dense
        other.jumps.eliminate_zeros()
        return other

    def law_of(self, start: Any) -> np.ndarray:
        law = numbers("start", start)
        if law.shape == () or (law.shape == (1,) and (self.states > 1 or law[0] == 0)):
            return (np.arange(self.states) == self.indices("start", law)[0]).astype(float)
        if law.shape != (self.states,):
            wanted = f"a state, or a probability for each of the {self.states:,} states"
            raise InputError("start", f"must be {wanted}, got {describe(law.shape)}.")
        if law.min() < 0 or abs(law.sum() - 1) > _ROUNDING:
            found = f"entry {law.argmin()} is {law.min():g}" if law.min() < 0 else f"they add up to {law.sum():.9g}"
            raise InputError("start", f"must be one state, or probabilities that add up to 1, but {found}.")
        return law / law.sum()

    def indices(self, key: str, states: Any) -> np.ndarray:
        found = np.atleast_1d(numbers(key, states))
        if found.ndim > 1 or found.size == 0:
            raise InputError(key, f"must be a state or a list of states, got {describe(found.shape)}.")
        if (wrong := found[(found != np.round(found)) | (found < 0) | (found >= self.states)]).size:
            raise InputError(key, f"there is no state {wrong[0]:.15g}. They count from 0 to {self.states - 1}.")
        return found.astype(np.intp)

    def ergodic(self, observable: Any, *, start: Any = None) -> Ergodic:
        """The long-run mean of the observable. A start only rules out the states that it never leads to."""
        return Ergodic(self, observable, start)

    def horizon(self, observable: Any, horizon: float, *, start: Any = None) -> Horizon:
        """The sum of the observable over the times 0 to `horizon` − 1, or its integral up to `horizon`."""
        return Horizon(self, observable, start, horizon)

    def hitting(self, observable: Any, target: Any, *, payoff: Any = 0.0, start: Any = None) -> Hitting:
        """The sum or integral of the observable before the chain is in `target`, plus the payoff where it gets there.

        `target` is a state, a list of states, or a truth value for each, as numbers or from a function. `payoff` has
        a number for each state, or for each in the target.
        """
        return Hitting(self, observable, start, target, payoff)

    def discounted(self, observable: Any, rate: float, *, start: Any = None) -> Discounted:
        """The discounted average ∫ ρ exp(−ρ t) f dt, for ρ = `rate`; or (1 − β) Σ βᵗ f, with β = exp(−ρ)."""
        return Discounted(self, observable, start, rate)

    def __repr__(self) -> str:
        return f"Chain({self.states:,} states, {'discrete' if self.discrete else 'continuous'} time)"


@dataclass(frozen=True)
class VaryingChain:
    """A chain whose law of motion changes with time. `at(t)` is the `Chain` that moves it on from time t."""

    start: np.ndarray
    horizon: float
    at: Callable[[float], Chain]


def _square(key: str, given: Any) -> sparse.csr_array:
    array = given if sparse.issparse(given) else numbers(key, given, copy=False)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.shape[0] == 0:
        raise InputError(key, f"must be a square matrix, with a row for each state, got {describe(array.shape)}.")
    if array.shape[0] > MAX_STATES or array.size > MAX_ENTRIES:
        raise InputError(key, f"is too large. The limits are {MAX_STATES:,} states and {MAX_ENTRIES:,} entries.")
    if array.dtype.kind not in "biuf":
        raise InputError(key, f"must hold real numbers, not {array.dtype}.")
    matrix = sparse.csr_array(array, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if (wrong := ~(np.abs(matrix.data) <= MAX_RATE)).any():
        raise InputError(key, f"{_entry(matrix, wrong)}. Entries must be finite, and at most {MAX_RATE:g}.")
    return sparse.csr_array((matrix.data, *(np.int32(each) for each in (matrix.indices, matrix.indptr))), matrix.shape)


def _entry(matrix: sparse.csr_array, wrong: np.ndarray) -> str:
    place = int(wrong.argmax())
    return f"the entry from state {rows_of(matrix)[place]} to state {matrix.indices[place]} is {matrix.data[place]:g}"


def _checked_totals(key: str, jumps: sparse.csr_array, diagonal: np.ndarray) -> np.ndarray:
    if (negative := jumps.data < 0).any():
        raise InputError(key, f"{_entry(jumps, negative)}, but cannot be negative.")
    wanted = 1 if key == "transition" else 0
    fits = lambda sums, total: np.abs(sums + diagonal - total) <= _ROUNDING * (total or np.abs(diagonal))
    exits = jumps.sum(axis=1)
    if not (sound := fits(exits, wanted)).all():
        state, advice = int(sound.argmin()), "Divide each row by its sum."
        if fits(jumps.sum(axis=0), wanted).all():
            advice = "Its columns do: transpose it."
        elif fits(exits, 1 - wanted).all():
            advice = f"Its rows add up to {1 - wanted}: give it as the {'generator' if wanted else 'transition'}."
        elif not wanted:
            advice = "The diagonal is minus the sum of the row's other rates."
        elif exits[state] + diagonal[state] == 0:
            advice = "A state that is never left has 1 on the diagonal."
        total = exits[state] + diagonal[state]
        raise InputError(key, f"the row of state {state} adds up to {total:.9g}, but must add up to {wanted}. {advice}")
    if wanted and diagonal.min() < -1e-12:  # one minus the rest may round to a little under 0
        state = int(diagonal.argmin())
        raise InputError(key, f"the entry from state {state} to itself is {diagonal[state]:g}, but cannot be negative.")
    np.maximum(diagonal, 0, out=diagonal)
    return exits + diagonal
