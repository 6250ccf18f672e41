"""Sets of points: the domains that a process stops on leaving, and the regions that a solution is wanted over."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.models.arguments import number, numbers, require_vector, vector
from backtilt.models.functions import Function, like

_SLACK = 1e-9  # a point typed on the edge may round to just outside it


class Set(ABC):
    @abstractmethod
    def in_dimension(self, dim: int) -> Self:
        """A copy that is checked against the problem's dimension."""

    @abstractmethod
    def level(self, x: Array) -> Array:
        """At one point: negative inside, and 0 on the boundary."""


class Ball(Set):
    """The points within `radius` of `center`, which is a vector or one number for every coordinate."""

    def __init__(self, radius: float, center: Any = 0.0) -> None:
        self.radius, self.center = number("radius", radius), numbers("center", center)

    def in_dimension(self, dim: int) -> Self:
        return type(self)(self.radius, vector("center", self.center, dim))

    def level(self, x: Array) -> Array:
        offset = x - like(self.center, x)
        offset += jnp.finfo(x.dtype).eps ** 2 * self.radius  # so that it has a slope at the centre too
        return jnp.sqrt(offset @ offset + jnp.finfo(x.dtype).tiny) - self.radius

    @property
    def lower(self) -> np.ndarray:
        return self.center - self.radius

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.center, axis=-1) <= self.radius * (1 + _SLACK)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        directions = rng.standard_normal((count, self.center.size))
        radii = self.radius * rng.random(count) ** (1 / self.center.size)
        return self.center + directions * (radii / np.linalg.norm(directions, axis=1))[:, None]

    def __repr__(self) -> str:
        return f"Ball({self.radius:g}, {_brief(self.center)})"


class Box(Set):
    """The points between `lower` and `upper`, each a vector or one number for every coordinate.

    As a domain it may be open on some sides, where the limit is infinite.
    """

    def __init__(self, lower: Any = -np.inf, upper: Any = np.inf) -> None:
        self.lower, self.upper = numbers("lower", lower, infinite=True), numbers("upper", upper, infinite=True)

    def in_dimension(self, dim: int) -> Self:
        for key, limit in {"lower": self.lower, "upper": self.upper}.items():
            require_vector(key, limit.shape, dim)
        return type(self)(np.broadcast_to(self.lower, dim), np.broadcast_to(self.upper, dim))

    def require_order(self, *, flat: bool) -> None:
        """If `flat`, the limits may be equal."""
        if (wrong := np.flatnonzero(self.lower > self.upper if flat else self.lower >= self.upper)).size:
            j = wrong[0]
            raise InputError(
                "lower", f"must be below upper, but for x[{j}] they are {self.lower[j]:g} and {self.upper[j]:g}."
            )

    def level(self, x: Array) -> Array:
        return jnp.maximum(like(self.lower, x) - x, x - like(self.upper, x)).max()

    def holds(self, points: np.ndarray) -> np.ndarray:
        slack = _SLACK * np.maximum(np.abs(self.lower), np.abs(self.upper))
        return ((points >= self.lower - slack) & (points <= self.upper + slack)).all(axis=-1)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self.lower, self.upper, (count, self.lower.size))

    def __repr__(self) -> str:
        return f"Box({_brief(self.lower)}, {_brief(self.upper)})"


class LevelSet(Set):
    """The points x at which `inside(x)` is negative. It must pass through 0 with a slope, as |x|² − 1 does."""

    function: Function

    def __init__(self, inside: Any) -> None:
        if not callable(inside):
            raise InputError("inside", "must depend on x, and be negative inside the domain, as sum(x**2) - 1 is.")
        self._inside = inside

    def in_dimension(self, dim: int) -> Self:
        checked = copy.copy(self)
        checked.function = Function("inside", self._inside, {"x": (dim,)})
        checked.function.require_scalar()
        return checked

    def level(self, x: Array) -> Array:
        return self.function(x=x).reshape(())


def _brief(array: np.ndarray) -> str:
    return f"{array.flat[0]:g}" if (array == array.flat[0]).all() else np.array2string(array, threshold=6)
