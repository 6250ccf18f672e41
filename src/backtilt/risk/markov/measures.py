"""Plain numbers about chains and lattices: where they spend their time, and how far one is from another."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse, special

from backtilt.errors import InputError
from backtilt.models.arguments import number
from backtilt.models.chains import Chain
from backtilt.models.graphs import rows_of
from backtilt.models.lattices import Ising, Lattice, SpinChain, widened
from backtilt.models.paths import Discounted, Ergodic, Hitting, Horizon, PathQuantity
from backtilt.risk.atoms import Unknowable
from backtilt.risk.markov import laws
from backtilt.risk.markov.families import family_of, lattice_family
from backtilt.risk.markov.growth import Growth
from backtilt.risk.markov.walks import Walk


def unhurried() -> None:
    """In place of a check on the time."""


@contextmanager
def solving(key: str) -> Iterator[None]:
    """A plain number has no status, so a failure is an error that names this argument."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Unknowable as error:
        raise InputError(key, f"cannot be solved: {error}") from None


def occupation(chain: Chain, rate: float = 0.0) -> np.ndarray:
    """The share of its time that a chain spends in each state: its stationary law, or with a rate of discount, the
    discounted one from its start."""
    chain, shares = _chain("chain", chain), np.zeros(_chain("chain", chain).states)
    with solving("chain"):
        if number("rate", rate, zero=True):
            asked = chain.discounted(0, rate)
            states = asked.visited
            law = laws.discounted(Walk(chain, states, unhurried), asked.start[states], asked.rate)
        else:
            law = laws.stationary(Walk(chain, states := chain.ergodic(0).recurrent, unhurried))
        _require_settled(1.0, law.error)
        shares[states] = np.exp(law.logs)
    return shares


def pressure(lattice: Lattice) -> float:
    """The logarithm of the partition function, per site."""
    if not isinstance(lattice, Lattice):
        raise InputError("lattice", f"must be an Ising model or a SpinChain, got {type(lattice).__name__}.")
    with solving("lattice"):
        return lattice_family(lattice, unhurried).pressure


def relative_entropy_rate(alternative: Any, baseline: Any) -> float:
    """The relative entropy of one `Chain` from another per unit of time, or of one lattice from another per site.

    It is the least `KLRate` that holds the alternative in the long run.
    """
    with solving("alternative"):
        if isinstance(baseline, Lattice):
            return max(_between_lattices(alternative, baseline), 0.0)
        q, p = _pair(alternative, baseline)
        asked = _renamed(q.ergodic, 0)
        asked.visited = asked.recurrent
        return _mean_entropy(asked, _entropies(q, p), asked.recurrent)


def renyi_rate(alternative: Any, baseline: Any, order: float = 2.0) -> float:
    """The Rényi divergence D_α of one `Chain` from another per unit of time, for α = `order` above 0."""
    if (order := number("order", order)) == 1:
        return relative_entropy_rate(alternative, baseline)
    q, p = _pair(alternative, baseline)
    states, (rows, mine, theirs) = q.horizon(0, 1e30, start=_anywhere(q)).visited, _aligned(q, p)
    with solving("alternative"):
        if order > 1 and np.isinf(_entropies(q, p)[states]).any():
            return math.inf
        blend = lambda a, b: np.where((a > 0) & (b > 0), order * np.log(a) + (1 - order) * np.log(b), -np.inf)
        logs, stay = blend(mine, theirs), None
        if q.stay is None:
            jumps = np.exp(logs)
            potential = np.bincount(rows, jumps, q.states) - order * q.exits - (1 - order) * p.exits
        else:
            potential = blend(q.stay, p.stay)
            stay = potential.copy()
            np.logaddexp.at(potential, rows, logs)
            jumps, stay = np.nan_to_num(np.exp(logs - potential[rows])), np.nan_to_num(np.exp(stay - potential))
        if not (potential[states] < 1e100).all():
            raise InputError("order", f"of {order:g} takes the rate past what a float holds. Choose a lower one.")
        blended = q.changed(sparse.csr_array((jumps, (rows, q.jumps.indices)), q.jumps.shape), stay, None)
        states = states[potential[states] > -np.inf]
        if not (states.size and (growth := Growth(blended, states, unhurried)).has_cycles):
            return math.inf
        return max(growth.fastest(potential).root.growth / (order - 1), 0.0)


def path_entropy(alternative: Any, baseline: PathQuantity) -> float:
    """The entropy of the starts, and the alternative's mean of the same quantity for the entropy of a unit of time."""
    if isinstance(baseline, Ergodic):
        raise InputError("baseline", "is a long-run mean, so the divergence is a rate. Use relative_entropy_rate.")
    q, p = _pair(alternative, baseline)
    start = baseline.start if q.start is None else q.start
    with solving("alternative"):
        first, factor = float(special.rel_entr(start, baseline.start).sum()), 1.0
        asked: PathQuantity
        if isinstance(baseline, Horizon):
            if baseline.horizon == 1 and q.discrete:
                return first
            asked = q.horizon(0, baseline.horizon - q.discrete, start=start)
        elif isinstance(baseline, Discounted):
            asked, factor = q.discounted(0, baseline.rate, start=start), float(baseline.duration)
        else:
            assert isinstance(baseline, Hitting)
            asked = _renamed(q.hitting, 1, baseline.stops, start=start)
        moving = asked.visited[~asked.stops[asked.visited]] if isinstance(asked, Hitting) else asked.visited
        return max(first + factor * _mean_entropy(asked, _entropies(q, p), moving), 0.0)


def _renamed(make: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return make(*arguments, **options)
    except InputError as error:
        raise InputError("alternative", f"its {error}") from None


def _anywhere(chain: Chain) -> np.ndarray:
    return np.full(chain.states, 1 / chain.states) if chain.start is None else chain.start


def _chain(key: str, model: Any) -> Chain:
    if isinstance(model, PathQuantity):
        return model.chain
    if not isinstance(model, Chain):
        raise InputError(key, f"must be a Chain, got {type(model).__name__}.")
    return model


def _pair(alternative: Any, baseline: Any) -> tuple[Chain, Chain]:
    q, p = _chain("alternative", alternative), _chain("baseline", baseline)
    if (q.states, q.discrete) != (p.states, p.discrete):
        raise InputError("alternative", f"must have the baseline's states and kind of time, but is {q} against {p}.")
    return q, p


def _aligned(q: Chain, p: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row of each of the first chain's jumps, and both chains' rates for it."""
    rows = rows_of(q.jumps)
    return rows, q.jumps.data, p.jumps[rows, q.jumps.indices] if rows.size else np.zeros(0)


def _entropies(q: Chain, p: Chain) -> np.ndarray:
    """For a unit of time in each state."""

    def terms(mine: Any, theirs: Any) -> np.ndarray:
        """q log(q/p) − q + p, in a form that keeps the digits of a small change."""
        change = mine / theirs - 1
        near = theirs * change**2 * (1 / 2 - change / 6 + change**2 / 12)
        return np.where(np.abs(change) < 1e-4, near, special.kl_div(mine, theirs))

    rows, mine, theirs = _aligned(q, p)
    dropped = (p.jumps - p.jumps * q.jumps.astype(bool)).sum(axis=1)
    return np.bincount(rows, terms(mine, theirs), q.states) + dropped + (terms(q.stay, p.stay) if q.discrete else 0)


def _mean_entropy(asked: PathQuantity, entropies: np.ndarray, states: np.ndarray) -> float:
    if np.isinf(entropies[states]).any():
        return math.inf
    asked.values = np.zeros(len(entropies))
    asked.values[states] = entropies[states]
    return _mean(asked)


def _mean(model: PathQuantity | Lattice) -> float:
    family = family_of(model, unhurried)
    mean = family.origin + family.centre.mean
    _require_settled(abs(mean) + family.centre.size, family.centre.error)
    return mean


def _require_settled(size: float, error: float) -> None:
    if error > 1e-4 * size + 1e-12:
        raise Unknowable("rounding leaves fewer than four digits of the answer.")


def _between_lattices(q: Any, p: Lattice) -> float:
    """The difference of the pressures, and the alternative's mean of the difference of the potentials."""
    kinds = [each.kind if isinstance(each, Ising) else "chain" for each in (q, p) if isinstance(each, Lattice)]
    if len(kinds) < 2 or kinds[0] != kinds[1]:
        raise InputError("alternative", f"must be a lattice of the baseline's kind, {kinds[-1]}, got {q!r}.")
    if kinds[0] != "chain":
        assert isinstance(p, Ising)
        changes = {"bonds": q.coupling - p.coupling, "magnetisation": q.field - p.field}
        means = (
            change and change * _mean(Ising(q.kind, q.coupling, q.field, name)) for name, change in changes.items()
        )
        return pressure(p) - pressure(q) + sum(means)
    mine, theirs = (each if isinstance(each, SpinChain) else each.as_spin_chain() for each in (q, p))
    if not np.array_equal(mine.spins, theirs.spins):
        raise InputError("alternative", f"must have the baseline's spins, {theirs.spins.tolist()}, in that order.")
    wide = copy.copy(max(mine, theirs, key=lambda each: each.width))
    wide.potential, other = (widened(each.potential, wide.values.shape) for each in (mine, theirs))
    wide.values = 1.0 * ((wide.potential > -np.inf) & (other == -np.inf))
    if wide.values.any() and lattice_family(wide, unhurried).uses(wide.values.ravel() > 0):  # type: ignore[union-attr]
        return math.inf
    wide.values = np.nan_to_num(wide.potential - other, posinf=0, neginf=0)
    return pressure(p) - pressure(q) + _mean(wide)
