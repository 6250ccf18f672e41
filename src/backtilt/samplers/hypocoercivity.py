"""Bounds on the generating function of a time integral, from a few constants of the target.

The method is that of Dolbeault, Mouhot and Schmeiser. With G the generator, A its antisymmetric part and Π the average
over velocities, let B = −(1 + (AΠ)†AΠ)⁻¹(AΠ)†. In the product ⟨g, (1 + ε(B + B†))g⟩, −G dominates Λ Var g.
docs/sampler-guarantees.md has the derivation.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backtilt.samplers.dynamics import BouncyParticle, Overdamped, Sampler, ZigZag

#: The units of length that are tried, over √α, and the values of ε, over the largest.
_UNITS, _SHARES = np.exp(np.linspace(-3, 3, 61))[:, None], np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True)
class Decay:
    """−G dominates `rate` × Var g in the product of this `epsilon`, which is the usual product at 0.

    Both may be arrays, of choices that each give a true bound.
    """

    rate: Any
    epsilon: Any = 0.0

    def sub_gamma(self, variance: float, reach: float) -> tuple[Any, Any]:
        """(v, M) for an observable f with at most this variance and |f − mean| ≤ reach.

        From the target, log E exp(c ∫(f − mean) dt) ≤ T v c²/(2(1 − M|c|)).
        """
        return 2 * (1 + self.epsilon / 4) ** 2 * variance / self.rate, (1 + self.epsilon / 2) * reach / self.rate

    def start_cost(self, log_ratio: float, warm_up: float) -> Any:
        """log N: what one chain adds to that bound if it ran for `warm_up` from a law with this log ‖dν/dμ‖.

        N² = 1 + χ²/(1 − ε/2), where χ² = ‖dν/dμ‖² − 1 decays in the modified norm.
        """
        if log_ratio <= 0:
            return 0.0
        below, above = 1 - self.epsilon / 2, 1 + self.epsilon / 2
        log_chi_square = 2 * log_ratio + math.log(-math.expm1(-2 * log_ratio))
        shrunk = np.minimum(np.log(above / below) - 2 * self.rate * warm_up / above, 0)
        return np.logaddexp(0, log_chi_square + shrunk - np.log(below)) / 2


@dataclass(frozen=True)
class Constants:
    """A sampler on a target with Var g ≤ `poincare` E|∇g|² and −`concavity` ⪯ ∇²V ⪯ `smoothness`.

    `rate` is γ, the friction or the rate of refreshment.
    """

    sampler: Sampler
    dim: int
    poincare: Any
    rate: Any
    concavity: Any
    smoothness: Any

    @property
    def coupling(self) -> Any:
        """R₀, a bound on ‖BG(1 − Π)‖."""
        hessian = np.sqrt(np.maximum(1, self.concavity / 2))  # bounds ‖∇²u‖ where (1 + ∇*∇)u has norm 1
        even, odd = hessian, self.rate / 2
        if isinstance(self.sampler, BouncyParticle):
            bounces = 1 + math.sqrt(self.dim) * hessian
            even, odd = even + bounces, odd + math.sqrt(3) * bounces
        elif isinstance(self.sampler, ZigZag):
            odd = odd + 2 * hessian + np.sqrt(self.smoothness) / 2
        return np.hypot(math.sqrt(2) * even, odd)

    @property
    def largest_epsilon(self) -> Any:
        return np.minimum(2, self.rate / (1 + (1 + self.poincare) * self.coupling**2 / 4))

    def decay(self, epsilon: Any) -> Decay:
        """Λ is the lower eigenvalue of a 2 × 2 form, found from the upper one so that nothing cancels."""
        velocity, position, cross = self.rate - epsilon, epsilon / (1 + self.poincare), epsilon * self.coupling
        upper = (velocity + position + np.hypot(velocity - position, cross)) / 2
        return Decay((velocity * position - cross**2 / 4) / upper, epsilon)

    def decays(self) -> Decay:
        """Over a grid of ε and of the unit in which lengths and times are measured, on which B depends."""
        if isinstance(self.sampler, Overdamped):
            return Decay(1 / self.poincare)
        unit = math.sqrt(self.poincare) * _UNITS
        concavity, smoothness = self.concavity * unit**2, self.smoothness * unit**2
        scaled = replace(self, poincare=_UNITS**-2, rate=self.rate * unit, concavity=concavity, smoothness=smoothness)
        found = scaled.decay(scaled.largest_epsilon * _SHARES)
        return Decay(found.rate / unit, found.epsilon)
