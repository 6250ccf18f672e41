"""A chain's motion among some of its states, and what becomes of it when they are given weights h.

In discrete time the weighted chain moves by Q_ij = P_ij h_j/(P h)_i, and in continuous time at the rates
q_ij = G_ij h_j/h_i. Every worst case here is such a chain (Doob's transform).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from backtilt.models.chains import Chain
from backtilt.models.graphs import stopped
from backtilt.risk.atoms import normalised
from backtilt.risk.markov.logs import Kernel, group_sums, log_difference
from backtilt.risk.markov.reduction import Diagonal, Divergent
from backtilt.risk.markov.systems import Network, System


class Motion(NamedTuple):
    """The logarithms of a walk's rates, and of its chances of staying, if time is discrete."""

    jumps: np.ndarray
    stay: np.ndarray


class Walk:
    """`exits` is each state's chance or rate of moving, and `leaks` that of moving to a state that is left out."""

    def __init__(
        self, chain: Chain, states: np.ndarray, check: Callable[[], None], stops: np.ndarray | None = None
    ) -> None:
        """The jumps from the chain's states that are marked as `stops` are left out."""
        self.chain, self.states, self.size, self.discrete = chain, states, len(states), chain.discrete
        jumps, self.exits, self.leaks = chain.jumps, chain.exits[states], np.zeros(self.size)
        jumps = jumps if stops is None else stopped(jumps, stops)
        if self.size < chain.states:
            outside = np.ones(chain.states)
            outside[states] = 0
            jumps = jumps[states]
            jumps, self.leaks = jumps[:, states], jumps @ outside
        self.kernel, self.check = Kernel(jumps), check
        self.network = Network(self.kernel, check)

    @cached_property
    def log_stay(self) -> np.ndarray:
        """The growth rate of the weight of paths that do not move."""
        if self.chain.stay is None:
            return -self.exits
        return np.where(self.exits < 0.5, np.log1p(-self.exits), np.log(self.chain.stay[self.states]))

    @cached_property
    def pace(self) -> float:
        """The most jumps in a unit of time, which is the natural unit of an entropy rate."""
        return 1.0 if self.discrete else float(self.exits.max()) or 1.0

    def system(
        self, decay: np.ndarray, fixed: np.ndarray | int | None = None, guess: np.ndarray | None = None
    ) -> System:
        """For the weights of paths, which lose the factor exp(−decay) for each unit of time spent in a state.

        In discrete time each row is taken times exp(decay). In the `fixed` states the solution is the source.
        """
        ends = np.zeros(self.size, bool)
        ends[[] if fixed is None else fixed] = True
        extra = np.expm1(np.minimum(decay, 700)) if self.discrete else decay
        hold, gain, loss = np.log(self.exits + extra), np.log(self.leaks + np.maximum(extra, 0)), np.log(-extra)
        if self.discrete:
            hold = np.where((self.exits < 0.5) & (decay < 1), hold, log_difference(decay, self.log_stay))
            gain = np.where(decay < 700, gain, decay)
        hold[ends] = gain[ends] = 0
        if not (hold > -np.inf).all():
            raise Divergent(int(np.where(hold > -np.inf, np.inf, np.minimum(decay - self.log_stay, 0)).argmin()))
        loss[ends | (extra >= 0)] = -np.inf
        rates = np.where(ends[self.kernel.rows], -np.inf, self.kernel.logs)
        return System(self.network, rates, Diagonal(hold, gain, loss), guess)

    def divisors(self, weights: np.ndarray, onward: np.ndarray | None = None) -> np.ndarray:
        """log P h, or log h in continuous time. `onward` is the kernel's product with the weights, if it is at hand."""
        if not self.discrete:
            return weights
        return np.logaddexp(self.kernel(weights) if onward is None else onward, self.log_stay + weights)

    def growth(self, weights: np.ndarray, onward: np.ndarray) -> np.ndarray:
        """log(P h / h) in discrete time, without the cancellation of its two logarithms where moves are rare."""
        return np.logaddexp(onward - weights, self.log_stay)

    def entropies(self, weights: np.ndarray) -> np.ndarray:
        """The weighted chain's relative entropy in a unit of time in each state."""
        onward, landing = self.kernel.weigh(weights, weights)
        divisors = self.divisors(weights, onward)
        moves = np.exp(onward - divisors)
        if not self.discrete:
            return moves * (landing - weights - 1) + self.exits
        growth = self.growth(weights, onward)
        return moves * (landing - divisors) - np.exp(self.log_stay - growth) * growth

    def motion(self, weights: np.ndarray) -> Motion:
        rows, divisors = self.kernel.rows, self.divisors(weights)
        jumps = self.kernel.logs + (weights[self.kernel.columns] - divisors[rows])
        stay = self.log_stay + (weights - divisors)
        if not self.discrete:
            return Motion(jumps, stay)
        totals = np.logaddexp(group_sums(jumps, rows, self.size), stay)  # 0, unless large weights have rounded
        return Motion(jumps - totals[rows], stay - totals)

    def whole_law(self, logs: np.ndarray) -> np.ndarray:
        """Probabilities for all the chain's states, from the logarithms of weights for the walk's."""
        return np.bincount(self.states, np.exp(normalised(logs)), self.chain.states)

    def as_chain(self, motion: Motion, start: np.ndarray, unchanged: np.ndarray | None = None) -> Chain:
        """The whole chain, with this motion in the walk's states, and these logarithms of a start's weights."""
        chain, kernel = self.chain, self.kernel
        moved = np.ones(self.size, bool) if unchanged is None else ~unchanged
        places = self.states[kernel.rows], self.states[kernel.columns]
        jumps = sparse.csr_array((np.where(moved[kernel.rows], np.exp(motion.jumps), 0), places), chain.jumps.shape)
        stay = None if chain.stay is None else chain.stay.copy()
        if stay is not None:
            stay[self.states[moved]] = np.exp(motion.stay[moved])
        others = stopped(chain.jumps, np.isin(np.arange(chain.states), self.states[moved]))
        return chain.changed(jumps + others, stay, self.whole_law(start))
