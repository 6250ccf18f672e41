"""What happens between the two ends of a step near a boundary.

Given its ends, a step is a Brownian bridge. With depths a and b below a flat wall, in standard deviations of the
step, it touches the wall with probability e^{−2ab}, and then at a mean share a·R(a + |b|) of the step, where R is
Mills' ratio. Treating the wall as flat leaves an error of first order in the step, where checking the ends alone
leaves one of order 1/2 (Gobet, 2000).
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfcx

from backtilt.errors import InputError
from backtilt.models.diffusions import Geometric, Process
from backtilt.models.functions import guarded, like
from backtilt.models.sets import Box, LevelSet, Set
from backtilt.models.volatility import Volatility

_NEWTON_STEPS = 3


class Crossing(NamedTuple):
    """A step, and its exit if it makes one.

    Attributes:
        hazard: minus the log of the chance that it stays inside.
        share: the part of the step before the exit.
        state: where it leaves.
        overshoot: the part of its noise that comes after.
    """

    hazard: Array
    share: Array
    state: Array
    overshoot: Array


class Wall(ABC):
    """A domain's boundary, as faces in the process's state. A state may have further coordinates after its own."""

    def __init__(self, process: Process) -> None:
        self._process, self._logarithmic = process, isinstance(process, Geometric)

    @abstractmethod
    def levels(self, state: Array) -> Array:
        """One for each face, negative inside."""

    @abstractmethod
    def slopes(self, state: Array, volatility: Volatility) -> Array:
        """The volatility of each level."""

    @abstractmethod
    def onto(self, state: Array, face: Array, volatility: Volatility, farthest: Array) -> Array:
        """The point of a face that the least noise, at most `farthest`, reaches. Rounding never leaves it inside."""

    def _cuts(self, state: Array) -> Array | bool:
        """Whether this point, between the two ends of a step, is outside."""
        return False

    def cross(self, before: Array, after: Array, volatility: Volatility, noise: Array, step: Array) -> Crossing:
        root, tiny = jnp.sqrt(step), math.sqrt(jnp.finfo(before.dtype).tiny)
        near, far = -self.levels(before), -self.levels(after)
        first, second = (root * self.slopes(state, volatility) for state in (before, after))
        # A level may be flat at one end, as at the middle of a ball; or at both, along a direction without noise.
        least = jnp.maximum(jnp.maximum(first, second) / 2, 1e-6 * (jnp.abs(near) + jnp.abs(far)) + tiny)
        a, b = jnp.maximum(near, 0) / jnp.maximum(first, least), far / jnp.maximum(second, least)
        hazard = -jnp.sum(jnp.log(jnp.maximum(-jnp.expm1(-2 * a * jnp.maximum(b, 0)), tiny)))
        face = jnp.argmin(jnp.where(b > 0, a * b, b / (a - b + tiny)))  # the first passed, or else the likeliest
        a, b, slope = (jnp.sum(jnp.where(jnp.arange(a.size) == face, part, 0)) for part in (a, b, least))
        share = a * math.sqrt(math.pi / 2) * erfcx((a + jnp.abs(b)) * math.sqrt(0.5))
        point = before + share * (after - before)
        hazard = jnp.where(self._cuts(before + a / (a + jnp.abs(b) + tiny) * (after - before)), 100, hazard)
        normal = volatility.to_z(jax.grad(lambda state: self.levels(guarded(state))[face])(point))
        normal = normal * jax.lax.rsqrt(jnp.maximum(normal @ normal, (slope / root) ** 2 / 4))
        overshoot = (1 - share) * noise - normal * root * (a + share * (b - a))
        return Crossing(hazard, share, self.onto(point, face, volatility, 6 * root), overshoot)


class Flat(Wall):
    def __init__(self, process: Process, box: Box) -> None:
        super().__init__(process)
        box.require_order(flat=False)
        #: The box's lower corner and its upper, in the state.
        self.corners = process.limits(np.stack([box.lower, box.upper]))
        sides, self._axes = np.nonzero(np.isfinite(self.corners))
        if not sides.size:
            raise InputError("domain", "has no side that the process can reach. Give a finite lower or upper.")
        self._outward, self._edges = 2.0 * sides - 1, self.corners[sides, self._axes]

    def levels(self, state: Array) -> Array:
        return like(self._outward, state) * (state[self._axes] - like(self._edges, state))

    def slopes(self, state: Array, volatility: Volatility) -> Array:
        return jnp.sqrt(volatility.variances() + jnp.finfo(state.dtype).tiny)[self._axes]

    def onto(self, state: Array, face: Array, volatility: Volatility, farthest: Array) -> Array:
        axis = jnp.arange(state.size) == jnp.asarray(self._axes)[face]
        edge = jnp.asarray(self._outside(state.dtype))[face]
        along = volatility.apply(volatility.to_z(axis.astype(state.dtype)))
        size = jnp.sqrt(jnp.sum(axis * along) + jnp.finfo(state.dtype).tiny)
        moved = state + along / size * jnp.clip((edge - jnp.sum(axis * state)) / size, -farthest, farthest)
        beyond = np.outer([-np.inf, np.inf], np.ones(state.size - self._process.dim))
        return jnp.where(axis, edge, jnp.clip(moved, *like(np.hstack([self.corners, beyond]), state)))

    def _outside(self, dtype: np.dtype) -> np.ndarray:
        """The edges rounded outward, so that boundary data can tell the faces apart by comparisons."""
        margin = 4 * np.finfo(dtype).eps * (1 + np.abs(self._edges)) * self._logarithmic
        edges = (self._edges + self._outward * margin).astype(dtype)
        short = self._outward * (edges - self._edges) < 0
        return np.where(short, np.nextafter(edges, (self._outward * np.inf).astype(dtype)), edges)


class Curved(Wall):
    def __init__(self, process: Process, domain: Set) -> None:
        super().__init__(process)
        self._domain = domain

    def _level(self, state: Array) -> Array:
        return self._domain.level(self._process.position(guarded(state)[: self._process.dim]))

    def levels(self, state: Array) -> Array:
        return self._level(state)[None]

    def slopes(self, state: Array, volatility: Volatility) -> Array:
        z = volatility.to_z(jax.grad(self._level)(guarded(state)))
        return jnp.sqrt(z @ z + jnp.finfo(state.dtype).tiny)[None]

    def _cuts(self, state: Array) -> Array | bool:
        return isinstance(self._domain, LevelSet) and self._level(state) > 0  # a step may pass right over a thin wall

    def onto(self, state: Array, face: Array, volatility: Volatility, farthest: Array) -> Array:
        precision = jnp.finfo(state.dtype)
        for _ in range(_NEWTON_STEPS):
            level, gradient = jax.value_and_grad(self._level)(guarded(state))
            level -= 4 * precision.eps * (jnp.abs(gradient) @ (jnp.abs(state) + self._logarithmic))
            z = volatility.to_z(gradient)
            size = jnp.sqrt(z @ z + precision.tiny)
            state = state - volatility.apply(z / size) * jnp.clip(level / size, -farthest, farthest)
        return state


def wall_of(domain: Set, process: Process) -> Wall:
    return Flat(process, domain) if isinstance(domain, Box) else Curved(process, domain)
