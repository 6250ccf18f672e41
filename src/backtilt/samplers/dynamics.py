"""The five samplers, as mathematics. Each leaves exp(−V) invariant; velocities have unit mass."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.models.arguments import numbers
from backtilt.samplers.target import Target, optional, settle


@dataclass(frozen=True, eq=False)
class Overdamped:
    """dX = −(I + J)∇V dt + √2 dB, where J = `skew` is an antisymmetric matrix.

    Each step is accepted or rejected by Metropolis's rule, and a rejection reverses the sign of J.
    """

    skew: Any = None
    rate: ClassVar[None] = None

    def __post_init__(self) -> None:
        if self.skew is None:
            return
        skew = numbers("skew", self.skew)
        if skew.ndim != 2 or len(skew) != len(skew.T):
            raise InputError("skew", f"must be a square matrix, got {describe(skew.shape)}.")
        if (gap := np.abs(skew + skew.T).max()) > 1e-6 * np.abs(skew).max():
            raise InputError("skew", f"must be antisymmetric, but J + Jᵀ has an entry of {gap:g}. Pass (J − Jᵀ)/2.")
        settle(self, skew=(skew - skew.T) / 2)


@dataclass(frozen=True)
class Underdamped:
    """dX = P dt, dP = −∇V dt − γP dt + √(2γ) dB, with γ = `friction`. A rejected step reverses P."""

    friction: float | None = None

    def __post_init__(self) -> None:
        settle(self, friction=optional("friction", self.friction))

    @property
    def rate(self) -> float | None:
        return self.friction


@dataclass(frozen=True)
class _Refreshed:
    refresh: float | None = None

    def __post_init__(self) -> None:
        settle(self, refresh=optional("refresh", self.refresh))

    @property
    def rate(self) -> float | None:
        return self.refresh


class RandomisedHMC(_Refreshed):
    """Hamilton's flow, with a new momentum at the rate `refresh`. Each flight is accepted or rejected as a whole."""


class BouncyParticle(_Refreshed):
    """Straight flights that reflect off V's contours at the rate (P·∇V)₊, with a new P at the rate `refresh`."""


class ZigZag(_Refreshed):
    """Flights with P in {±1}ᵈ, whose signs flip at the rates (Pᵢ∂ᵢV)₊, with a new P at the rate `refresh`."""


Sampler = Overdamped | Underdamped | RandomisedHMC | BouncyParticle | ZigZag
#: The samplers whose paths are simulated with no time step.
Exact = BouncyParticle | ZigZag


def usual_rate(sampler: Sampler, dim: int) -> float:
    """The γ that mixes a standard Gaussian best. Only refreshment moves the bouncy particle to another level of V."""
    if isinstance(sampler, BouncyParticle):
        return 0.3 + 0.3 * dim**0.5
    return np.inf if isinstance(sampler, Overdamped) else 0.1 if isinstance(sampler, ZigZag) else 0.8


def skew_of(sampler: Sampler) -> np.ndarray | None:
    return sampler.skew if isinstance(sampler, Overdamped) else None


def require_pair(target: Any, sampler: Any) -> None:
    if not isinstance(target, Target):
        raise InputError("target", f"must be a backtilt.Target, got {target!r}. Write Target(potential, dim).")
    if not isinstance(sampler, Sampler):
        raise InputError(
            "sampler",
            f"must be Overdamped(), Underdamped(), RandomisedHMC(), BouncyParticle() or ZigZag(), got {sampler!r}.",
        )
    if (skew := skew_of(sampler)) is not None and len(skew) != target.dim:
        raise InputError("skew", f"must be {target.dim} × {target.dim}, as the target is, got {describe(skew.shape)}.")
