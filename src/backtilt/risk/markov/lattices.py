"""Lattice Gibbs measures. K(c) is the change in pressure when c f is added to the potential."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from backtilt.errors import InputError
from backtilt.models.chains import Chain
from backtilt.models.lattices import MAX_ENERGY, Ising, SpinChain
from backtilt.risk.atoms import Side
from backtilt.risk.family import Centre, Family, Tilted
from backtilt.risk.markov.ergodic import StationaryFamily
from backtilt.risk.markov.growth import Growth, Regime
from backtilt.risk.markov.systems import EPS
from backtilt.risk.roots import bracket


class SpinChainFamily(StationaryFamily):
    """The transfer matrix is that of a window which moves along independent spins, weighted by the potential."""

    per = "site"

    def __init__(self, model: SpinChain | Ising, check: Callable[[], None]) -> None:
        self.model, spins = model, model if isinstance(model, SpinChain) else model.as_spin_chain()
        count, potential = len(spins.spins), spins.potential.ravel()
        size, allowed = len(potential), np.flatnonzero(potential > -np.inf)
        following = np.arange(size * count) % size
        chain = Chain(sparse.csr_array((np.full(size * count, 1 / count), following, np.arange(size + 1) * count)))
        if not (allowed.size and Growth(chain, allowed, check).has_cycles):
            raise InputError("potential", "forbids every endless row of spins. Allow more windows.")
        self._level = float(potential.max()) + math.log(count)
        super().__init__(chain, allowed, spins.values.ravel(), potential - potential.max(), check)

    @cached_property
    def _own(self) -> Regime:
        return self.regime(0.0)

    @property
    def pressure(self) -> float:
        return self._own.root.growth + self._level

    def uses(self, windows: np.ndarray) -> bool:
        """Whether any of the windows that are marked occurs."""
        return bool(windows[self._own.walk.states].any())

    @cached_property
    def centre(self) -> Centre:
        """Where two phases nearly tie, rounding acts as a small field would. The error allows for that."""
        found, noise = self._own, self._own.root.error
        size = 2 * min(found.mean(np.maximum(side * self.values, 0)) for side in (1, -1))
        if isinstance(self.model, Ising) and not self.model.field and self.model.observable == "magnetisation":
            return Centre(0.0, 0.0, size, noise)
        up, down = (self._nudged[side].mean(self.values) for side in (1, -1))
        return Centre((up + down) / 2, abs(up - down) / 2 + 64 * EPS * (abs(up) + size), size, noise)

    @cached_property
    def _nudged(self) -> dict[int, Regime]:
        return {side: self.regime(side * 64 * self._own.root.error / (self.span or 1)) for side in (1, -1)}

    def phase(self, side: Side) -> float | None:
        """Forbidden windows can part the rows of spins into classes, which may tie."""
        apart = self.centre.error and self._nudged[1].walk.states[0] != self._nudged[-1].walk.states[0]
        return self._nudged[side].mean(self.values) if apart else None

    def tilt(self, c: float) -> Tilted:
        entropy, mean, error, _ = super().tilt(c)
        return Tilted(entropy + self._own.root.growth, mean, error + self._own.root.error, c)

    def worst(self, tilted: Tilted) -> Any:
        model = self.model
        if isinstance(model, Ising):
            return _tilted_ising(model, tilted.state)
        potential = model.potential + tilted.state * self.values.reshape(model.values.shape)
        potential -= potential.max()
        potential[potential < -MAX_ENERGY] = -MAX_ENERGY
        allowed = np.where(model.potential > -np.inf, potential, -np.inf)
        return SpinChain(allowed, model.values, spins=model.spins, width=model.width)


class SolvedFamily(Family):
    """The square lattice and mean field, whose pressures are known."""

    per = "site"

    def __init__(self, model: Ising) -> None:
        self.model, self._bonds = model, model.observable == "bonds"
        self.limits = (-2.0, 2.0) if model.kind == "square" else (0.0, 0.5) if self._bonds else (-1.0, 1.0)
        self.span = self.spread = self.grain = self.limits[1] - self.limits[0]
        self.pressure, self._value = self._solve(model.coupling, model.field)
        self._split = model.kind == "mean-field" and not self._bonds and model.field == 0 and model.coupling > 1
        if self._split:
            self.note = (
                f"Two phases coexist, with the magnetisations ±{self._value:.10g}. The baseline is their even mixture, "
                "and a rate of 0 already holds both."
            )

    def _solve(self, coupling: float, field: float) -> tuple[float, float]:
        if self.model.kind == "square":
            return _onsager(coupling)
        pressure, magnetisation = _curie_weiss(coupling, field)
        return pressure, magnetisation**2 / 2 if self._bonds else magnetisation

    @cached_property
    def centre(self) -> Centre:
        nearby = self._solve(self.model.coupling * (1 + 8 * EPS), self.model.field)[1]
        error = abs(nearby - self._value) + (1e-11 if self.model.kind == "square" else 8 * EPS) * abs(self._value)
        noise = 8 * EPS * (1 + abs(self.pressure))
        return Centre(0.0, error, 2.0, noise) if self._split else Centre(self._value, error, 0.0, noise)

    def phase(self, side: Side) -> float | None:
        return side * self._value if self._split else None

    def tilt(self, c: float) -> Tilted:
        pressure, mean = self._solve(*_moved(self.model, c))
        error = self.centre.noise + 8 * EPS * (abs(pressure) + abs(c * mean))
        return Tilted(c * mean - (pressure - self.pressure), mean, error, c)

    def worst(self, tilted: Tilted) -> Any:
        return _tilted_ising(self.model, tilted.state)


def _moved(model: Ising, c: float) -> tuple[float, float]:
    return (model.coupling + c, model.field) if model.observable == "bonds" else (model.coupling, model.field + c)


def _tilted_ising(model: Ising, c: float) -> Ising | None:
    moved = _moved(model, c)
    return None if max(map(abs, moved)) > MAX_ENERGY / 2 else Ising(model.kind, *moved, model.observable)


def _log_cosh(x: float) -> float:
    """log 2 cosh x."""
    return float(np.logaddexp(x, -x))


def _curie_weiss(coupling: float, field: float) -> tuple[float, float]:
    """The pressure and the magnetisation m = tanh x, where x = J m + h. At zero field, that of the positive phase."""
    excess = lambda x: x - coupling * math.tanh(x) - abs(field)
    low, high = math.acosh(math.sqrt(max(coupling, 1))), 2 * (abs(field) + abs(coupling))
    x = low if excess(low) >= 0 else bracket(excess, low, high, 0.0)[0]
    return _log_cosh(x) - coupling * math.tanh(x) ** 2 / 2, math.copysign(math.tanh(x), field or 1)


def _onsager(coupling: float) -> tuple[float, float]:
    """The pressure at zero field, and its derivative, which is the sum of a site's two bonds (Onsager, 1944)."""
    slope = math.tanh(2 * coupling)
    distance = 2 * slope**2 - 1  # √(1 − k²) with a sign, which is 0 at the critical point
    # There the integrand has a corner at 0, toward which the panels halve.
    nodes, weights = np.polynomial.legendre.leggauss(16)
    halves = np.pi / 8 * 0.5 ** np.arange(56)[:, None]
    angles = halves * (3 + nodes)
    integral = float(np.sum(halves * weights * np.log((1 + np.hypot(np.sin(angles), distance * np.cos(angles))) / 2)))
    if abs(coupling) < 5e-3:  # the closed form cancels
        bonds = 2 * (v := math.tanh(coupling)) * (1 + 2 * v**2 + 4 * v**4)
    else:
        bonds = (1 + (distance and 2 / math.pi * distance * float(special.ellipkm1(distance**2)))) / slope
    return _log_cosh(2 * coupling) + integral / math.pi, bonds
