"""A chain's constants, each rounded up. They are those of the mean of the chain and its reverse in time."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from backtilt.models.paths import Ergodic
from backtilt.risk.atoms import Unknowable
from backtilt.risk.markov.systems import EPS, System
from backtilt.risk.markov.walks import Walk
from backtilt.risk.steady.balance import whole_law
from backtilt.risk.steady.ladders import relaxation_time
from backtilt.risk.steady.lanczos import top_eigenvalue

#: The share by which a constant may be too large: when a search stops, when no other is tried, and when it is given up.
_AIM, _ENOUGH, _WORST = 1e-9, 1e-5, 0.05
#: Past so many states the inverse is costly, and this share is allowed in its place, as where eigenvalues crowd.
_LARGE, _CROWDED = 2000, 0.02
#: Products with the generator before its inverse is tried, the most of them, and the most with the inverse.
_FIRST, _MOST, _SOLVES = 300, 20_000, 150


class Symmetrised:
    """Vectors here are functions times the root of the stationary law, on which the generator is symmetric."""

    def __init__(self, quantity: Ergodic, check: Callable[[], None]) -> None:
        self._walk = Walk(quantity.chain, quantity.recurrent, check)
        self.law, self.values = whole_law(self._walk), quantity.values[quantity.recurrent]
        if self.law.error > 1e-4:
            raise Unknowable("rounding leaves fewer than four digits of the stationary law. Merge some states.")
        self._roots, self._pin = np.exp(self.law.logs / 2), int(self.law.logs.argmax())
        self._margin, self._noise = 1 + 8 * self.law.error, 4 * self.law.error + 8 * EPS
        self._fastest = float(self._walk.exits.max())

    def _halves(self, power: float) -> sparse.csr_array:
        """G_ij (π_i/π_j)^power / 2."""
        kernel, logs = self._walk.kernel, self.law.logs
        return kernel.holding(np.exp(kernel.logs + power * (logs[kernel.rows] - logs[kernel.columns])) / 2)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """Minus the generator, over the fastest rate of leaving a state. Its eigenvalues lie between 0 and 2."""
        half = self._halves(0.5)
        return (sparse.diags_array(self._walk.exits) - half - half.T).tocsr() / self._fastest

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
        allowed = _ENOUGH if self._walk.size <= _LARGE else _CROWDED
        try:
            return self._directly(min(_FIRST, 3 * self._walk.size), allowed) or self._by_inverse()
        except Unknowable:
            if found := self._directly(_MOST, _WORST):
                return found
            raise

    def _directly(self, most: int, allowed: float) -> float | None:
        """None if, after so many steps, it may be too large by more than the allowed share."""
        matrix, noise = self._matrix, self._noise
        for steps, value, margin in top_eigenvalue(lambda vector: (2 * vector - matrix @ vector, 0.0), self._roots):
            self._walk.check()
            gap, doubt = 2 - value, margin + noise
            if margin < max(_AIM * gap, noise) or allowed * gap < noise or steps > most:
                break
        return 1 / (self._fastest * (gap - doubt)) if doubt < allowed * gap else None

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
            if margin < _AIM * value or steps > _SOLVES or (steps > 15 and margin < _ENOUGH * value):
                break
        if not margin < _WORST * value:
            raise Unknowable("rounding hides the chain's spectral gap. State poincare, or merge some states.")
        return float(np.exp(level + np.log(value + margin)))

    def asymptotic_variance(self, poincare: float) -> float:
        weights, values = np.exp(self.law.logs), self.values - self.values[self._pin]
        vector = self._roots * (values - weights @ values)
        if not (size := float(np.linalg.norm(vector))) > 1e-140:
            return math.inf
        unit = vector / size
        share = self._by_gradients(unit, poincare * self._fastest) or self._by_solving(unit, poincare)
        # The vector's own error meets the inverse, whose norm is at most α/π at the pin if it is stopped there.
        slip = (self.law.error + 8 * EPS) * (2 + float(weights @ np.abs(values)) / size) / self._roots[self._pin]
        return float(2 * poincare * (size * (math.sqrt(share) + slip)) ** 2 * self._margin)

    def _by_gradients(self, vector: np.ndarray, steps: float) -> float | None:
        """⟨v, A⁻¹v⟩ over A⁻¹'s norm, `steps`. For any u with the residual r, it is ⟨v + r, u⟩ + ⟨r, A⁻¹r⟩."""
        if steps * self._noise > _ENOUGH or steps > _FIRST**2:
            return None
        found, _ = linalg.cg(
            self._matrix, vector, rtol=1e-7, maxiter=10 * _FIRST, callback=lambda _: self._walk.check()
        )
        found -= (self._roots @ found) * self._roots
        residual = vector - self._matrix @ found
        value, doubt = (vector + residual) @ found, steps * (residual @ residual) + self._noise * (found @ found)
        return float(value + doubt) / steps if doubt < _ENOUGH * value else None

    def _by_solving(self, vector: np.ndarray, poincare: float) -> float:
        product, error = self._green(vector, math.log(poincare))
        return max(float(vector @ product) + error, 0)

    def log_sobolev(self, poincare: float) -> float:
        """Under any finite law Ent g² ≤ Var g · log(1/π − 1)/(1 − 2π), for the least probability π.

        Where the ratio is greatest, g log g² is linear in g, so g takes two values; and that is the constant of two
        points (Diaconis and Saloff-Coste, 1996).
        """
        least = min(float(self.law.logs.min()) - self.law.error, -math.log(2) - 1e-6)
        odds = math.log1p(-math.exp(least)) - least
        return poincare * odds / math.tanh(odds / 2)
