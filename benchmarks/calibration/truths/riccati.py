"""Solutions whose coefficients follow ordinary differential equations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.calibration.truths.answers import Formula


def integrate_back(rate: Callable, final, t, horizon: float, steps: int):
    """c(t), where −c′ = rate(t, c) and c(horizon) = final, by Runge-Kutta steps that are smooth in t."""
    step = (horizon - t) / steps

    def advance(index, c):
        now = horizon - index * step
        moved = lambda k, by: jax.tree.map(lambda c, k: c + by * k, c, k)
        k1 = rate(now, c)
        k2 = rate(now - step / 2, moved(k1, step / 2))
        k3 = rate(now - step / 2, moved(k2, step / 2))
        k4 = rate(now - step, moved(k3, step))
        return moved(jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4), step / 6)

    return jax.lax.fori_loop(0, steps, advance, final)


def regulator(
    horizon: float,
    *,
    dynamics: np.ndarray,
    cov: Callable,
    gain: Callable,
    running: np.ndarray,
    final: np.ndarray,
    target=0.0,
) -> Formula:
    """For e = x − target: drift dynamics·e, driver eᵀ running e − ∇uᵀ gain(t) ∇u, and g = eᵀ final e."""

    def rate(t, coefficients):
        p, _ = coefficients
        return running + dynamics.T @ p + p @ dynamics - 4 * p @ gain(t) @ p, jnp.sum(cov(t) * p)

    def u(t, x, nodes):
        p, constant = integrate_back(rate, (final, 0.0), t, horizon, nodes)
        return (x - target) @ p @ (x - target) + constant

    return Formula.numerical(u, 800)
