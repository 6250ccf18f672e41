"""The rate λ at which E exp(Σ V(X_t)) grows, and the stationary chain that is typical of the paths so weighted.

λ is the logarithm of the Perron root of exp(V) P, or the top eigenvalue of G + V. For any positive vector it lies
between the least and the greatest rate at which an entry grows (Collatz and Wielandt), which bounds the error.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import linalg

from backtilt.risk.atoms import Unknowable, normalised
from backtilt.risk.markov.logs import Kernel, log_add
from backtilt.risk.markov.reduction import Divergent
from backtilt.risk.markov.systems import EPS, SMALL
from backtilt.risk.markov.walks import Walk

#: An iteration goes on while its error falls by this factor in each stretch of steps.
STRETCH, FALL = 15, 0.3
#: The share of a step that is spent standing still, so that a periodic chain settles.
IDLE = 0.1


class Root(NamedTuple):
    """λ and its error, the logarithms of the right eigenvector, and those of the weighted chain's stationary law."""

    growth: float
    error: float
    weights: np.ndarray
    law: np.ndarray


class _Cycle(NamedTuple):
    """The chain that is typical of the weighted excursions from one state. `upper` is a bound on λ."""

    root: Root
    upper: float
    visits: np.ndarray


class Perron:
    """For an irreducible walk. Each answer is the starting point for the next."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self._powers = walk, walk.size > SMALL
        self._weights, self._left, self._pin = np.zeros(walk.size), np.zeros(walk.size), 0
        self._laws: list[tuple[np.ndarray, float]] = []

    def root(self, potential: np.ndarray) -> Root:
        found = self._by_powers(potential) if self._powers else None
        self._powers = found is not None
        found = found or self._by_cycles(potential)
        law = np.exp(found.law)
        self._weights, self._pin = found.weights, int(law.argmax())
        self._laws = [*self._laws[-5:], (law, found.growth - found.error - float(law @ potential))]
        return found

    def _by_powers(self, potential: np.ndarray) -> Root | None:
        walk = self.walk
        right = self._settled(walk.kernel, self._weights, potential, 0.0)
        left = right and self._settled(walk.kernel.transposed, self._left, potential, 1e-10)
        if not (right and left):
            return None
        (weights, low, high), self._left = right, left[0]
        # In discrete time both vectors hold their own state's factor exp(V), which a path meets once.
        law = normalised(weights + self._left - (potential if walk.discrete else 0))
        return Root((low + high) / 2, (high - low) / 2 + self._floor(weights, potential) / 2, weights, law)

    def _floor(self, logs: np.ndarray, potential: np.ndarray) -> float:
        size, depth = self.walk.pace + float(np.abs(potential).max()), float(np.ptp(logs))
        return 16 * EPS * (size + depth * (1 if self.walk.discrete else size))

    def _settled(
        self, kernel: Kernel, logs: np.ndarray, potential: np.ndarray, enough: float
    ) -> tuple[np.ndarray, float, float] | None:
        """The eigenvector with limits for λ, by power iteration. None if that is slow."""
        walk, before, leaps = self.walk, math.inf, 0
        own = walk.log_stay + potential
        while True:
            if narrow := np.ptp(logs) + walk.discrete * np.ptp(potential) < 300:
                logs = self._in_floats(kernel, logs, potential, enough * walk.pace + self._floor(logs, potential) / 2)
            for _ in range(1 if narrow else STRETCH):
                walk.check()
                onward = kernel(logs) - logs
                rates = log_add(onward + potential, own) if walk.discrete else np.exp(onward) + own
                low, high = float(rates.min()), float(rates.max())
                if high - low <= enough * walk.pace + self._floor(logs, potential):
                    return logs, low, high
                if walk.discrete:
                    logs = logs + log_add(rates, math.log(IDLE) + (low + high) / 2)
                else:
                    logs = logs + np.log(rates + (IDLE * walk.pace - own.min()))
                logs -= logs.max()
            if not high - low < FALL**2 * before:
                if (leaps := leaps + 1) > 3 or (leapt := self._leap(kernel, logs, potential)) is None:
                    return None
                logs, high = leapt, math.inf
            before = high - low

    def _in_floats(self, kernel: Kernel, logs: np.ndarray, potential: np.ndarray, enough: float) -> np.ndarray:
        """A stretch of the same steps with no logarithm in them. They only improve the vector, and prove nothing."""
        walk, vector, own = self.walk, np.exp(logs - logs.max()), self.walk.log_stay + potential
        if walk.discrete:
            scale, own = np.exp(potential - potential.max()), np.exp(own - potential.max())
        else:
            scale, own = np.ones(1), own + (IDLE * walk.pace - own.min())
        for _ in range(STRETCH - 1):
            walk.check()
            rates = kernel.matrix @ vector
            rates *= scale
            rates /= vector
            rates += own
            low, high = float(rates.min()), float(rates.max())
            if high - low <= enough * (high if walk.discrete else 1):
                break
            rates += walk.discrete * IDLE * math.sqrt(low) * math.sqrt(high)
            vector *= rates
            np.maximum(vector / vector.max(), 1e-200, out=vector)
        return np.log(vector)

    def _leap(self, kernel: Kernel, logs: np.ndarray, potential: np.ndarray) -> np.ndarray | None:
        """A better eigenvector by Arnoldi's method, which a few slow modes do not hold up."""
        walk = self.walk
        entries, own = kernel.logs + logs[kernel.columns] - logs[kernel.rows], walk.log_stay + potential
        if walk.discrete:
            entries += potential[kernel.rows]
            top = max(entries.max(), own.max())
            entries, own = entries - top, np.exp(own - top)
        elif entries.max() > 200:
            return None
        matrix = kernel.holding(np.exp(entries, out=entries))

        def product(vector: np.ndarray) -> np.ndarray:
            walk.check()
            return matrix @ vector + own * vector

        operator, start = linalg.LinearOperator(matrix.shape, product, dtype=float), np.ones(walk.size)
        try:
            vector = np.abs(linalg.eigs(operator, 1, which="LR", v0=start, ncv=20, maxiter=12, tol=1e-13)[1][:, 0])
        except linalg.ArpackError:
            return None
        return logs + np.log(np.maximum(vector / vector.max(), 1e-14))

    def _by_cycles(self, potential: np.ndarray) -> Root:
        """λ is the rate of discount at which the excursions from a state have the total weight 1.

        Newton's method on that equation gives rates that are attained, and so are never above λ. It is quick from a
        state that the weighted chain visits often. A divergent sum shows that the rate is too low, and a better state.
        """
        low, high = self._least(potential), float(potential.max())
        level, noise, failures = low, 0.0, 0
        for attempt in range(400):
            try:
                cycle = self._cycle(potential, level)
            except Divergent as error:
                low, self._pin, failures = max(low, level), error.state, failures + 1
                noise = max(2 * noise if high - low <= noise else noise, 4 * EPS * abs(low), 1e-300)
                high = max(high, low + noise)
                if failures > 1 or level < low:
                    level = low + max((high - low) * min(2.0 ** (failures - 6), 0.5), noise)
                continue
            found, failures, self._weights = cycle.root, 0, cycle.root.weights
            high, noise = min(high, cycle.upper), found.error
            enough = noise * max(2, 1.2 ** (attempt - 20))  # rounding may be more than was reckoned
            if max(high - found.growth, abs(level - found.growth)) <= enough:
                return found._replace(error=max(high - found.growth, 0) + noise)
            low = min(max(low, found.growth - noise), high)
            moves = cycle.visits.max() > cycle.visits[self._pin] + 1
            self._pin = int(cycle.visits.argmax()) if moves else self._pin
            # If λ is pinned down but these cycles fall short of it, it belongs to a well that a lower rate reveals.
            level = (max(low, found.growth) if moves or level - low > enough else found.growth) + noise / 2
        raise Unknowable("the chain's growth rate did not settle.")

    def _least(self, potential: np.ndarray) -> float:
        """The best of the rates that earlier answers, staying in one state and the least row sum give."""
        walk = self.walk
        kept = np.log(np.exp(walk.log_stay) + walk.kernel.matrix.sum(axis=1)) if walk.discrete else -walk.leaks
        known = [float(law @ potential) + cost for law, cost in self._laws]
        return max(float((potential + walk.log_stay).max()), float((potential + kept).min()) - 4 * EPS, *known)

    def _cycle(self, potential: np.ndarray, level: float) -> _Cycle:
        walk, pin = self.walk, self._pin
        system = walk.system(level - potential, pin, self._weights - self._weights[pin])
        source = np.where(np.arange(walk.size) == pin, 0.0, -np.inf)
        right = system.solve(source)
        left = system.solve(walk.kernel.transposed(source), left=True)
        weights, arrivals = right.logs, left.logs
        weights[pin] = arrivals[pin] = 0
        onward = walk.kernel(weights)
        divisors = walk.divisors(weights, onward)
        law = normalised(arrivals + divisors)
        if not onward[pin] < 700 and not walk.discrete:
            raise Divergent(int(np.where(source == 0, -np.inf, law).argmax()))
        excess = potential[pin] - level + (divisors[pin] if walk.discrete else math.exp(onward[pin]) - walk.exits[pin])
        growth = level + excess * math.exp(law[pin])
        visits, seen = law + onward - divisors, law > -750
        rounding = 1 + np.abs(weights) + np.abs(arrivals)
        terms = 8 * EPS * (np.exp(visits) * rounding + np.exp(law) * (walk.exits + np.abs(potential)))
        slop = np.where(source == 0, 0, np.exp(law + right.slop + weights - divisors))
        noise = float((terms + slop)[seen].sum()) + 8 * EPS * abs(growth)
        return _Cycle(Root(growth, noise, weights, law), level + max(excess, 0), visits)
