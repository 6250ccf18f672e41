"""Problems that depend on x through one oblique direction."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, covariance, mixing, ridge, scattered
from benchmarks.calibration.truths.answers import Reduction
from benchmarks.calibration.truths.line import Line


@case(dim=25, tight=3e-3)
def fisher_front(d):
    """A step that spreads into an unstable state, seen from ahead of the front."""
    x0, vol = scattered(200, d), scattered(201, d, 0.5, 1.5)
    y, _ = ridge(202, x0, np.diag(vol**2), 1.8)
    problem = bt.PDE(
        bt.Brownian(x0, vol),
        1.5,
        initial=lambda x: jnp.where(y(x) < 0, 1, 0),
        driver=lambda u: 2 * u * (1 - u),
    )
    line = Line(lambda t, y: 1, lambda t, y, v, p: 2 * v * (1 - v), lambda y: 1.0 * (y < 0), (-9, 12), (0,))
    return problem, Reduction(y, line)


@case(dim=60)
def ambiguous_tent(d):
    """The worst drift of bounded size, for a payoff with three kinks."""
    x0, vol, correlation = scattered(210, d), scattered(211, d, 0.5, 1.5), banded(d, 0.5)
    y, _ = ridge(212, x0, covariance(vol, correlation), 0.4)
    problem = bt.PDE(
        bt.Brownian(x0, vol, correlation=correlation),
        1.0,
        terminal=lambda x: jnp.maximum(2 - jnp.abs(y(x)), 0),
        driver=lambda z: -0.8 * jnp.linalg.norm(z),
    )
    line = Line(
        lambda t, y: 1,
        lambda t, y, v, p: -0.8 * abs(p),
        lambda y: np.maximum(2 - abs(y), 0),
        (-9, 9),
        breaks=(-2, 0, 2),
        centre=0,
    )
    return problem, Reduction(y, line)


@case(dim=100)
def cubic_effort(d):
    """A control that costs its cube, and moves the state by several standard deviations."""
    x0, vol, drift = scattered(220, d), scattered(221, d, 0.5, 1.5), scattered(222, d, -0.2, 0.2)
    y, a = ridge(223, x0, np.diag(vol**2), 2.5)
    problem = bt.PDE(
        bt.Brownian(x0, vol, drift=drift),
        1.0,
        terminal=lambda x: 2 * jnp.sqrt(1 + y(x) ** 2),
        driver=lambda z: -2 * (z @ z) ** 0.75,
    )
    line = Line(
        lambda t, y: 1,
        lambda t, y, v, p: a @ drift * p - 2 * abs(p) ** 1.5,
        lambda y: 2 * np.sqrt(1 + y**2),
        (-10, 12),
    )
    return problem, Reduction(y, line)


@case(dim=12, tight=3e-3)
def switched_source(d):
    """A constant g: all the structure comes from a jump in f."""
    x0, sigma, level = scattered(230, d), 0.8 * mixing(231, d, 2 * d), scattered(232, d)
    y, _ = ridge(233, x0, sigma @ sigma.T, -0.3)
    problem = bt.PDE(
        bt.OrnsteinUhlenbeck(x0, sigma, reversion=0.7, level=level),
        2.0,
        terminal=1.0,
        driver=lambda x, u: jnp.where(y(x) > 0, 2, 0) - 0.5 * u**2,
    )
    mean = y(level)
    line = Line(
        lambda t, y: 1,
        lambda t, y, v, p: 0.7 * (mean - y) * p + 2 * np.heaviside(y, 0.5) - 0.5 * v**2,
        np.ones_like,
        (-8, 8),
        centre=0,
    )
    return problem, Reduction(y, line)


@case(dim=1)
def viscous_shock(d):
    """Burgers' equation, at the edge of a shock that forms on the way."""
    problem = bt.PDE(
        bt.Brownian(np.full(d, 1.3), 0.5),
        1.5,
        initial=lambda x: 1 - 0.8 * jnp.tanh(x[0]) + 0.2 * jnp.exp(-((x[0] + 1) ** 2)),
        driver=lambda u, grad: -u * grad[0],
    )
    line = Line(
        lambda t, y: 0.25,
        lambda t, y, v, p: -v * p,
        lambda y: 1 - 0.8 * np.tanh(y) + 0.2 * np.exp(-((y + 1) ** 2)),
        (-8, 8),
    )
    return problem, Reduction(lambda x: x[0], line)


@case(dim=500)
def ignition(d):
    """f = 0.3 eᵘ. The hottest point would blow up at 1.23 if heat did not spread."""
    x0, vol = scattered(250, d), scattered(251, d, 0.5, 1.5)
    y, _ = ridge(252, x0, np.diag(vol**2), 0.5)
    problem = bt.PDE(
        bt.Brownian(x0, vol), 1.0, initial=lambda x: 1 / (1 + y(x) ** 2), driver=lambda u: 0.3 * jnp.exp(u)
    )
    line = Line(lambda t, y: 1, lambda t, y, v, p: 0.3 * np.exp(v), lambda y: 1 / (1 + y**2), (-9, 9))
    return problem, Reduction(y, line)
