"""A chain's constants, each rounded up. They are those of the mean of the chain and its reverse in time."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from backtilt.models.paths import Ergodic
from backtilt.risk.atoms import Unknowable
from backtilt.risk.markov.laws import Law, stationary
from backtilt.risk.markov.systems import EPS, System
from backtilt.risk.markov.walks import Walk
from backtilt.risk.steady.ladders import relaxation_time
from backtilt.risk.steady.lanczos import top_eigenvalue

#: The share by which a constant may be too large: when the search stops, and when it is given up.
_AIM, _WORST = 1e-9, 0.05
#: Products with the generator before its inverse is tried, the most of them, and the most with the inverse.
_FIRST, _MOST, _SOLVES = 300, 20_000, 150


def _whole_law(walk: Walk) -> Law:
    """A solution in floats lets the rarest states underflow, but the gap depends on them as on any other."""
    if (law := stationary(walk)).logs.min() < -600 and walk.network.floats:
        walk.network.floats = False
        return stationary(walk)
    return law


class Symmetrised:
    """Vectors here are functions times the root of the stationary law, on which the generator is symmetric."""

    def __init__(self, quantity: Ergodic, check: Callable[[], None]) -> None:
        self._walk = Walk(quantity.chain, quantity.recurrent, check)
        self.law, self.values = _whole_law(self._walk), quantity.values[quantity.recurrent]
        if self.law.error > 1e-4:
            raise Unknowable("rounding leaves fewer than four digits of the stationary law. Merge some states.")
        self._roots, self._pin = np.exp(self.law.logs / 2), int(self.law.logs.argmax())
        self._margin = 1 + 8 * self.law.error

    def _halves(self, power: float) -> sparse.csr_array:
        """G_ij (π_i/π_j)^power / 2."""
        kernel, logs = self._walk.kernel, self.law.logs
        return kernel.holding(np.exp(kernel.logs + power * (logs[kernel.rows] - logs[kernel.columns])) / 2)

    @cached_property
    def poincare(self) -> float:
        if not (found := self._on_a_line() or self._by_iteration()) < 1e280:
            raise Unknowable("the chain takes longer to mix than a float holds. Give a chain on one of its parts.")
        return found * self._margin

    def _on_a_line(self) -> float | None:
        """For a chain that jumps only to the next state or the one before, which is reversible."""
        kernel = self._walk.kernel
        steps = kernel.columns - kernel.rows
        return relaxation_time(kernel.logs[steps > 0], kernel.logs[steps < 0]) if np.abs(steps).max() == 1 else None

    def _by_iteration(self) -> float:
        """The generator shows the gap of a chain that mixes fast, and its inverse that of one that does not."""
        try:
            return self._directly(min(_FIRST, 3 * self._walk.size), 1000 * _AIM) or self._by_inverse()
        except Unknowable:
            if found := self._directly(_MOST, _WORST):
                return found
            raise

    def _directly(self, most: int, allowed: float) -> float | None:
        """None if, after so many steps, it may be too large by more than the allowed share."""
        half, exits, fastest = self._halves(0.5), self._walk.exits, self._walk.exits.max()
        matrix = (half + half.T + sparse.diags_array(2 * fastest - exits)).tocsr() / fastest
        noise = 4 * self.law.error + 8 * EPS
        for steps, value, margin in top_eigenvalue(lambda vector: (matrix @ vector, 0.0), self._roots):
            self._walk.check()
            gap, doubt = 2 - value, margin + noise
            if margin < max(_AIM * gap, noise) or allowed * gap < noise or steps > most:
                break
        return 1 / (fastest * (gap - doubt)) if doubt < allowed * gap else None

    @cached_property
    def _system(self) -> System:
        walk = self._walk
        chain = walk.chain.changed(self._halves(0) + self._halves(1).T, None, None)
        both = Walk(chain, np.arange(walk.size), walk.check)
        return both.system(np.zeros(walk.size), self._pin, -self.law.logs / 2)

    def _green(self, vector: np.ndarray, level: float) -> tuple[np.ndarray, float]:
        """exp(−level) times the inverse of the generator stopped at the likeliest state, and the norm of its error.

        Each sign is solved for apart, to full relative accuracy, so rare crossings lose no digits.
        """
        total, doubt = np.zeros(len(vector)), 0.0
        for sign in (1, -1):
            logs, error = self._solved(np.log(np.maximum(sign * vector, 0)))
            part = np.exp(logs - level)
            total, doubt = total + sign * part, doubt + (error + 4 * EPS) * float(np.linalg.norm(part))
        return total, doubt

    def _solved(self, logs: np.ndarray) -> tuple[np.ndarray, float]:
        source = logs + self.law.logs / 2
        source[self._pin] = -np.inf
        if source.max() == -np.inf:
            return source, 0.0
        found = self._system.solve(source, left=True, precise=True)
        found.logs[self._pin] = -np.inf
        return found.logs - self.law.logs / 2, found.error + 4 * self.law.error

    def _by_inverse(self) -> float:
        level = float(self._solved(np.zeros(self._walk.size))[0].max())
        for steps, value, margin in top_eigenvalue(lambda vector: self._green(vector, level), self._roots):
            if margin < _AIM * value or steps > _SOLVES or (steps > 15 and margin < 1e5 * _AIM * value):
                break
        if not margin < _WORST * value:
            raise Unknowable("rounding hides the chain's spectral gap. State poincare, or merge some states.")
        return float(np.exp(level + np.log(value + margin)))

    def asymptotic_variance(self, poincare: float) -> float:
        weights, values = np.exp(self.law.logs), self.values - self.values[self._pin]
        vector = self._roots * (values - weights @ values)
        if not (size := float(np.linalg.norm(vector))) > 1e-140:
            return math.inf
        product, error = self._green(vector / size, math.log(poincare))
        # The vector's own error meets the stopped inverse, whose norm is at most α/π at the pin.
        slip = (self.law.error + 8 * EPS) * (2 + float(weights @ np.abs(values)) / size) / self._roots[self._pin]
        root = math.sqrt(max(float(vector @ product) / size + error, 0)) + slip
        return float(2 * poincare * (size * root) ** 2 * self._margin)

    def log_sobolev(self, poincare: float) -> float:
        """Under any finite law Ent g² ≤ Var g · log(1/π − 1)/(1 − 2π), for the least probability π.

        Where the ratio is greatest, g log g² is linear in g, so g takes two values; and that is the constant of two
        points (Diaconis and Saloff-Coste, 1996).
        """
        least = min(float(self.law.logs.min()) - self.law.error, -math.log(2) - 1e-6)
        odds = math.log1p(-math.exp(least)) - least
        return poincare * odds / math.tanh(odds / 2)
