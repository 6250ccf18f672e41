"""Problems made to have a chosen solution, by adding the source term that it needs."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.truths.answers import Formula


@dataclass(frozen=True)
class Generator:
    """μ = drift(t, x) and σ = diag(scale(t, x)) · rows(t, x), where no `rows` is the identity.

    This restates the process, so that a fault in the library's cannot cancel out of the study.
    """

    drift: Callable
    scale: Callable
    rows: Callable | None = None


@dataclass(frozen=True)
class Shape:
    """u(t, x) = head(t, weights · bend(x)), where `bend` acts on each coordinate and `weights` has k rows.

    The Hessian is then a diagonal plus rank k, so the source needs no d × d matrix, and yet u depends on
    every direction.
    """

    head: Callable
    weights: np.ndarray
    bend: Callable

    def __call__(self, t, x):
        return self.head(t, self.weights @ self.bend(x))

    def derivatives(self, generator: Generator, t, x):
        """u, u_t, ∇u, z and μ·∇u + ½ tr(σσᵀ∇²u)."""
        ones = jnp.ones_like(x)
        (bent, first), (_, second) = jax.jvp(lambda x: jax.jvp(self.bend, (x,), (ones,)), (x,), (ones,))
        y = self.weights @ bent
        u, (rate, outer) = jax.value_and_grad(self.head, (0, 1))(t, y)
        scale = generator.scale(t, x)
        loadings, variances = self.weights * (first * scale), scale**2
        if generator.rows is not None:
            rows = generator.rows(t, x)
            loadings, variances = loadings @ rows, variances * (rows**2).sum(axis=1)
        pull = outer @ self.weights
        trace = jnp.sum(pull * second * variances)
        trace += jnp.sum(jax.hessian(self.head, 1)(t, y) * (loadings @ loadings.T))
        gradient = pull * first
        return u, rate, gradient, outer @ loadings, jnp.sum(generator.drift(t, x) * gradient) + trace / 2


def manufacture(
    process,
    generator: Generator,
    horizon: float,
    shape: Shape,
    nonlinearity: Callable,
    *,
    in_grad: bool = False,
    discount: Callable | None = None,
    forward: bool = False,
) -> tuple[bt.PDE, Formula]:
    """The driver is nonlinearity(x, u, z), or with `in_grad` nonlinearity(x, u, ∇u), plus a source."""

    def driver(t, x, u, z):
        exact, rate, gradient, exact_z, motion = shape.derivatives(generator, t, x)
        source = (rate if forward else -rate) - motion + (discount(t, x) * exact if discount else 0)
        return nonlinearity(x, u, z) + (source - nonlinearity(x, exact, gradient if in_grad else exact_z))

    data = {"initial": lambda x: shape(0.0, x)} if forward else {"terminal": lambda x: shape(horizon, x)}
    posed = (lambda t, x, u, grad: driver(t, x, u, grad)) if in_grad else driver
    return bt.PDE(process, horizon, driver=posed, discount=discount or 0.0, **data), Formula(shape)
