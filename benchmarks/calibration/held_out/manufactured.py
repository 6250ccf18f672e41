"""Chosen solutions with no symmetry."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import mixing, scattered, uniform
from benchmarks.calibration.truths.manufacture import Generator, Shape, manufacture


@case(dim=3)
def wide_noise(d):
    """A forward problem with a 3 × 5 σ that depends on t and x, and a driver in u·z."""
    steady, varying = 0.6 * mixing(100, d, 5), 0.25 * mixing(101, d, 5)
    drift = lambda t, x: jnp.cos(2 * t) * jnp.tanh(jnp.roll(x, 1)) - 0.5 * x
    sigma = lambda t, x: (1 + 0.3 * t) * steady + jnp.sin(x)[:, None] * varying
    return manufacture(
        bt.Diffusion(scattered(102, d), sigma, drift=drift),
        Generator(drift, lambda t, x: 1.0, sigma),
        1.5,
        Shape(
            lambda t, y: 1.5 + 0.5 * jnp.sin(y[0] - t) + 0.5 * jnp.exp(-((y[1] - t * y[2]) ** 2) / 2),
            mixing(103, 3, d),
            lambda x: x,
        ),
        lambda x, u, z: 0.6 * u * (z[0] - z[3]),
        discount=lambda t, x: 0.3 * t / (1 + x @ x),
        forward=True,
    )


@case(dim=100)
def holding_costs(d):
    """Spots of 1e4, and a charge on the size of each position."""
    x0, vol, drift = scattered(110, d, 6e3, 1.5e4), scattered(111, d, 0.15, 0.4), scattered(112, d, 0, 0.06)
    factor = np.linalg.cholesky(uniform(d, 0.25))
    return manufacture(
        bt.Geometric(x0, vol, drift=drift, correlation=0.25),
        Generator(lambda t, x: drift * x, lambda t, x: vol * x, lambda t, x: factor),
        2.0,
        Shape(
            lambda t, y: 1e3 * (jnp.logaddexp(0, 4 * y[0]) + (0.5 - 0.1 * t) * jnp.sqrt(1 + y[1] ** 2)),
            np.stack([scattered(113, d, 0, 2) / d, 2 * mixing(114, 1, d)[0]]),
            lambda x: 2 * (jnp.sqrt(x / x0) - 1),
        ),
        lambda x, u, grad: 0.04 * jnp.sum(jnp.abs(x * grad)),
        in_grad=True,
        discount=lambda t, x: 0.03,
    )


@case(dim=300)
def faint_growth(d):
    """Values of 1e-6 that grow with u, so that errors grow too."""
    vol, unit = scattered(120, d, 0.3, 0.9), 1e-6
    return manufacture(
        bt.Brownian(scattered(121, d), vol, drift=-0.2),
        Generator(lambda t, x: -0.2, lambda t, x: vol),
        1.0,
        Shape(
            lambda t, y: unit * jnp.exp(-1.5 * t) * (2 + 0.6 * jnp.tanh(y[0]) + 0.4 * jnp.cos(y[1] + t)),
            mixing(122, 2, d),
            lambda x: x + 0.4 * jnp.cos(x),
        ),
        lambda x, u, z: 1.8 * u + 0.3 * unit * jnp.sqrt(1 + 9 * jnp.sum((z / unit) ** 2)),
    )


@case(dim=15)
def allele_shares(d):
    """The volatility vanishes at 0 and at 1; the driver is quadratic near z = 0 and linear far from it."""
    size, level = scattered(130, d, 0.4, 0.8), scattered(131, d, 0.3, 0.7)
    drift = lambda t, x: 1.2 * (level - x)
    vol = lambda t, x: size * jnp.sqrt(jnp.maximum(x * (1 - x), 0))
    return manufacture(
        bt.Diffusion(scattered(132, d, 0.15, 0.85), vol, drift=drift),
        Generator(drift, vol),
        2.0,
        Shape(
            lambda t, y: 2 + jnp.sin(y[0] + 0.5 * t) * jnp.cos(y[1]) + 0.2 * y[2] ** 2,
            2 * mixing(133, 3, d),
            lambda x: x**2 + x - 0.75,
        ),
        lambda x, u, z: -0.5 * jnp.sum(jnp.sqrt(1 + 4 * z**2) - 1),
    )
