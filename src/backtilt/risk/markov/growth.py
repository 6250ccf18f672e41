"""The growth rate of a weighted chain that need not be irreducible: the greatest of those of its classes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backtilt.models.chains import Chain
from backtilt.models.graphs import classes
from backtilt.risk.markov.perron import Perron, Root
from backtilt.risk.markov.systems import EPS
from backtilt.risk.markov.walks import Walk


class Regime(NamedTuple):
    """The class that grows fastest."""

    walk: Walk
    root: Root

    def mean(self, values: np.ndarray) -> float:
        """Of a number for each of the chain's states."""
        law = np.exp(self.root.law)
        return float(law @ values[self.walk.states] / law.sum())

    def entropy(self) -> float:
        """Its relative entropy rate from the chain."""
        law, weights = np.exp(self.root.law), self.root.weights
        return float(law[law > 0] @ self.walk.entropies(weights - weights[law.argmax()])[law > 0])


class Growth:
    """For the paths that keep to these states."""

    def __init__(self, chain: Chain, states: np.ndarray, check: Callable[[], None]) -> None:
        whole = Walk(chain, states, check)
        labels = classes(whole.kernel.matrix)
        alone = np.bincount(labels)[labels] == 1
        self._chain, self._check, self._alone, self._staying = chain, check, states[alone], whole.log_stay[alone]
        order = np.flatnonzero(~alone)[np.argsort(labels[~alone], kind="stable")]
        self._groups = np.split(states[order], np.flatnonzero(np.diff(labels[order])) + 1) if order.size else []
        self._solvers = {0: Perron(whole)} if labels.max() == 0 else {}
        self.has_cycles = bool(self._groups) or bool((self._staying > -np.inf).any())

    def fastest(self, potential: np.ndarray) -> Regime:
        best, highest = None, -math.inf
        if (growths := potential[self._alone] + self._staying).max(initial=-math.inf) > -math.inf:
            place = int(growths.argmax())
            error = 4 * EPS * (abs(growths[place]) - self._staying[place])
            root = Root(float(growths[place]), error, np.zeros(1), np.zeros(1))
            best, highest = Regime(Walk(self._chain, self._alone[[place]], self._check), root), root.growth + error
        for index, states in enumerate(self._groups):
            if best is None or potential[states].max() > best.root.growth:
                if index not in self._solvers:
                    self._solvers[index] = Perron(Walk(self._chain, states, self._check))
                root = self._solvers[index].root(potential[states])
                highest = max(highest, root.growth + root.error)
                if best is None or root.growth > best.root.growth:
                    best = Regime(self._solvers[index].walk, root)
        assert best is not None
        return best._replace(root=best.root._replace(error=max(best.root.error, highest - best.root.growth)))
