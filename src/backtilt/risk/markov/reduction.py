"""Linear systems of a chain, by taking out states in turn and passing their jumps on to the rest.

The system is hold_i x_i − Σ_j rate_ij x_j = source_i, where hold = Σ_j rate_ij + gain − loss. As Grassmann, Taksar and
Heyman (1985) did, each pivot is found by adding up what leaves the state, not by subtracting what returns to it. With
no loss nothing then cancels, and every number keeps its digits however rare the events behind it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backtilt.risk.markov.logs import group_sums, log_add, log_difference, log_product

#: Limits on the states that are left for dense elimination, and on the products made before it.
_MAX_DENSE, _MAX_PRODUCTS = 3000, 40_000_000
_PANEL = 32


class Divergent(Exception):
    """The system has no positive solution: the weights of the paths through `state` have no finite sum."""

    def __init__(self, state: int) -> None:
        self.state = state


class Diagonal(NamedTuple):
    """The logarithms of `hold`, and of the positive and the negative part of what it adds to the rates of a row."""

    hold: np.ndarray
    gain: np.ndarray
    loss: np.ndarray


class _Edges(NamedTuple):
    """Jumps between the states that go, by their `inner` index, and those that stay, by their `outer` one."""

    places: np.ndarray
    inner: np.ndarray
    outer: np.ndarray


class _Round(NamedTuple):
    """States that go at once, as none of them jumps to another.

    Each jump into one and each jump out of it, `first` and `second`, make a new one. Those and the `kept` jumps are
    added up by `groups`, into the next round's jumps and then a loop for each state that stays.
    """

    gone: np.ndarray
    staying: np.ndarray
    into: _Edges
    out: _Edges
    kept: np.ndarray
    first: np.ndarray
    second: np.ndarray
    groups: np.ndarray
    jumps: int


class Plan(NamedTuple):
    """An order of elimination, which depends only on where the jumps are."""

    rounds: list[_Round]
    rows: np.ndarray
    columns: np.ndarray


def make_plan(rows: np.ndarray, columns: np.ndarray, size: int, check: Callable[[], None]) -> Plan | None:
    """For jumps in order of their rows. None if the work is too much."""
    rounds, products, random = [], 0, np.random.default_rng(0)
    while size > 8:
        check()
        costs = np.bincount(rows, minlength=size) * np.bincount(columns, minlength=size)
        going = _independent(rows, columns, costs, random)
        made = int(costs[going].sum()) + len(rows)
        if made > going.sum() * (400 + 5 * _PANEL * size) / 4 or products + made > _MAX_PRODUCTS:
            break
        step, rows, columns = _plan_round(rows, columns, going)
        rounds.append(step)
        size, products = len(step.staying), products + made
    return Plan(rounds, rows, columns) if size <= _MAX_DENSE else None


def _independent(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Cheap states, no two of them neighbours."""
    rank = costs + random.random(len(costs))
    going, free = np.zeros(len(costs), bool), costs <= max(np.median(costs), 2 * costs.min())
    for _ in range(3):
        best, rivals = free.copy(), free[rows] & free[columns]
        best[np.where(rank[rows[rivals]] > rank[columns[rivals]], rows[rivals], columns[rivals])] = False
        going |= best
        free &= ~best
        free[columns[best[rows]]] = free[rows[best[columns]]] = False
    going[0] &= not going.all()
    return going


def _plan_round(rows: np.ndarray, columns: np.ndarray, going: np.ndarray) -> tuple[_Round, np.ndarray, np.ndarray]:
    gone, staying = np.flatnonzero(going), np.flatnonzero(~going)
    index = np.where(going, np.cumsum(going), np.cumsum(~going)) - 1
    arriving, leaving = np.flatnonzero(going[columns]), np.flatnonzero(going[rows])
    into = _Edges(arriving, index[columns[arriving]], index[rows[arriving]])
    out = _Edges(leaving, index[rows[leaving]], index[columns[leaving]])
    kept = np.flatnonzero(~(going[rows] | going[columns]))
    counts = np.bincount(out.inner, minlength=len(gone))
    ways = counts[into.inner]
    first = np.repeat(np.arange(len(ways)), ways)
    second = np.arange(len(first)) + ((np.cumsum(counts) - counts)[into.inner] - (np.cumsum(ways) - ways))[first]
    starts = np.concatenate([index[rows[kept]], into.outer[first]])
    ends = np.concatenate([index[columns[kept]], out.outer[second]])
    size, moves = len(staying), starts != ends
    keys, groups = np.unique((starts * size + ends)[moves], return_inverse=True)
    starts += len(keys)
    starts[moves] = groups
    return _Round(gone, staying, into, out, kept, first, second, starts, len(keys)), *np.divmod(keys, size)


class Reduction:
    """A factored system, all in logarithms. `subtracted` marks the pivots that had to be found by subtraction."""

    def __init__(self, plan: Plan, rates: np.ndarray, diagonal: Diagonal, check: Callable[[], None]) -> None:
        self._plan, self._hold = plan, diagonal.hold
        self._factors: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.subtracted = np.zeros(len(self._hold), bool)
        states, loops = np.arange(len(self._hold)), np.full(len(self._hold), -np.inf)
        _, gain, loss = diagonal
        for step in plan.rounds:
            check()
            gone, size, into, out = step.gone, len(step.staying), rates[step.into.places], rates[step.out.places]
            leaving = np.logaddexp(group_sums(out, step.out.inner, len(gone)), gain[gone])
            pivots = self._pivots(states[gone], leaving, loss[gone], loops[gone])
            self._factors.append((pivots, into, out))
            shares = into - pivots[step.into.inner]
            gain, loss = (_passed(each[step.staying], each[gone], shares, step.into) for each in (gain, loss))
            terms = np.concatenate([rates[step.kept], shares[step.first] + out[step.second]])
            rates, more = np.split(group_sums(terms, step.groups, step.jumps + size), [step.jumps])
            states, loops = states[step.staying], np.logaddexp(loops[step.staying], more)
        matrix = np.full((len(states), len(states)), -np.inf)
        matrix[plan.rows, plan.columns] = rates
        np.fill_diagonal(matrix, loops)
        self._dense = self._factor(np.column_stack([matrix, gain, loss]), states, check)

    def _pivots(self, states: np.ndarray, leaving: np.ndarray, loss: np.ndarray, loops: np.ndarray) -> np.ndarray:
        """Each from whichever of its two differences has the smaller terms."""
        hold = self._hold[states]
        self.subtracted[states] = subtract = leaving > hold + math.log(4)
        larger, smaller = np.where(subtract, hold, leaving), np.where(subtract, loops, loss)
        if not (larger > smaller).all():
            raise Divergent(int(states[np.nan_to_num(smaller - larger).argmax()]))
        return log_difference(larger, smaller)

    def _factor(self, matrix: np.ndarray, states: np.ndarray, check: Callable[[], None]) -> np.ndarray:
        """Leaves the pivots on the diagonal, and beside it each state's jumps as they were when it went."""
        for begin in range(0, len(states), _PANEL):
            check()
            end = min(begin + _PANEL, len(states))
            for m in range(begin, end):
                here, row = slice(m, m + 1), matrix[m, m + 1 :]
                leaving = np.logaddexp.reduce(row[:-1], keepdims=True)
                matrix[m, here] = self._pivots(states[here], leaving, row[-1:], matrix[m, here])
                shares, inside = matrix[m + 1 :, here] - matrix[m, m], end - m - 1
                _add(matrix[m + 1 : end, m + 1 :], shares[:inside] + row)
                _add(matrix[end:, m + 1 : end], shares[inside:] + row[:inside])
            if end < len(states):
                shares = matrix[end:, begin:end] - matrix.diagonal()[begin:end]
                _add(matrix[end:, end:], log_product(shares, matrix[begin:end, end:]))
        return matrix[:, :-2]

    def solve(self, source: np.ndarray, left: bool) -> np.ndarray:
        """With `left`, for the transposed system."""
        held = []
        for step, (pivots, into, out) in zip(self._plan.rounds, self._factors, strict=True):
            held.append(source[step.gone])
            edges, rates = (step.out, out) if left else (step.into, into)
            source = _passed(source[step.staying], held[-1] - pivots, rates, edges)
        found = _solve_dense(self._dense.T if left else self._dense, source.copy())
        for step, (pivots, into, out) in zip(self._plan.rounds[::-1], self._factors[::-1], strict=True):
            edges, rates = (step.into, into) if left else (step.out, out)
            whole = np.empty(len(step.gone) + len(found))
            onward = group_sums(rates + found[edges.outer], edges.inner, len(step.gone))
            whole[step.staying], whole[step.gone] = found, np.logaddexp(held.pop(), onward) - pivots
            found = whole
        return found


def _passed(own: np.ndarray, theirs: np.ndarray, rates: np.ndarray, edges: _Edges) -> np.ndarray:
    """What the states that stay have, with what is passed to them from those that go."""
    return log_add(own, group_sums(rates + theirs[edges.inner], edges.outer, len(own)))


def _add(logs: np.ndarray, more: np.ndarray) -> None:
    logs[:] = log_add(logs, more) if logs.size > 400 else np.logaddexp(logs, more)


def _solve_dense(factors: np.ndarray, logs: np.ndarray) -> np.ndarray:
    for m in range(len(logs)):
        _add(logs[m + 1 :], factors[m + 1 :, m] + (logs[m] - factors[m, m]))
    for m in reversed(range(len(logs))):
        logs[m] -= factors[m, m]
        _add(logs[:m], factors[:m, m] + logs[m])
    return logs
