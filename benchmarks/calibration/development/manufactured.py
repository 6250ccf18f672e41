"""Chosen solutions with no symmetry."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, mixing, scattered, uniform
from benchmarks.calibration.truths.manufacture import Generator, Shape, manufacture


@case(dim=10, tight=3e-4)
def mixed_transport(d):
    """u·z and sin u, under correlated noise."""
    vol, drift, lean = scattered(1, d, 0.3, 0.8), scattered(2, d, -0.3, 0.3), mixing(3, 1, d)[0]
    correlation = banded(d, 0.6)
    factor = np.linalg.cholesky(correlation)
    return manufacture(
        bt.Brownian(scattered(4, d), vol, drift=drift, correlation=correlation),
        Generator(lambda t, x: drift, lambda t, x: vol, lambda t, x: factor),
        1.0,
        Shape(
            lambda t, y: 1.5 + 0.5 * jnp.sin(y[0] + t) + 0.4 * jnp.tanh(y[1] - t * y[2]),
            mixing(5, 3, d),
            lambda x: x + 0.4 * jnp.sin(x),
        ),
        lambda x, u, z: 0.7 * u * (lean @ z) + jnp.sin(u),
    )


@case(dim=50)
def norm_steering(d):
    """A control of bounded size, twice as strong as the noise, with a full σ."""
    sigma = 0.6 * np.eye(d) + 0.3 * mixing(10, d, d)
    return manufacture(
        bt.Brownian(scattered(11, d), sigma),
        Generator(lambda t, x: 0.0, lambda t, x: 1.0, lambda t, x: sigma),
        1.0,
        Shape(
            lambda t, y: 1 + jnp.sqrt(1 + y @ y) * (1 - 0.3 * t) + 0.3 * jnp.sin(y[0]),
            mixing(12, 3, d),
            lambda x: x + 0.3 * jnp.cos(x),
        ),
        lambda x, u, z: -2 * jnp.linalg.norm(z),
    )


@case(dim=30)
def stiff_cubic(d):
    """∂f/∂u lies between −7 and −80."""
    vol, reversion, level = scattered(20, d, 0.5, 1.0), scattered(21, d, 0.2, 2.0), scattered(22, d)
    return manufacture(
        bt.OrnsteinUhlenbeck(scattered(23, d), vol, reversion=reversion, level=level),
        Generator(lambda t, x: reversion * (level - x), lambda t, x: vol),
        1.0,
        Shape(
            lambda t, y: 1.1 + 0.4 * jnp.cos(y[0] - 2 * t) + 0.2 * jnp.tanh(y[1]),
            1.5 * mixing(24, 2, d),
            jnp.arcsinh,
        ),
        lambda x, u, z: -9 * u**3,
    )


@case(dim=20)
def local_volatility(d):
    """Drift, volatility and discount all depend on t and x; the driver is |z|^1.5."""
    base, phase, factor = (
        scattered(30, d, 0.4, 0.8),
        scattered(31, d, 0, 6),
        np.linalg.cholesky(uniform(d, 0.3)),
    )
    drift = lambda t, x: 0.4 * jnp.sin(jnp.roll(x, 1) + t) - 0.3 * x
    vol = lambda t, x: base * (1 + 0.4 * jnp.sin(x + phase)) * (1 - 0.3 * t)
    return manufacture(
        bt.Diffusion(scattered(32, d), vol, drift=drift, correlation=0.3),
        Generator(drift, vol, lambda t, x: factor),
        1.0,
        Shape(
            lambda t, y: 1 + jnp.logaddexp(y[0], y[1] - t) + 0.2 * jnp.cos(y[2]),
            mixing(33, 3, d),
            lambda x: x + 0.3 * jnp.tanh(x),
        ),
        lambda x, u, z: -((z @ z) ** 0.75),
        discount=lambda t, x: 0.1 + 0.2 * t * jnp.mean(x**2),
    )


@case(dim=1000)
def thousand_waves(d):
    """A forward problem in which each coordinate enters through a wave of its own."""
    vol, phase = scattered(40, d, 0.4, 1.0), scattered(41, d, 0, 6)
    return manufacture(
        bt.Brownian(scattered(42, d), vol),
        Generator(lambda t, x: 0.0, lambda t, x: vol),
        0.5,
        Shape(
            lambda t, y: 3 + 0.6 * jnp.sin(y[0] + t) + 0.4 * (1 + t) * jnp.tanh(y[1]),
            mixing(43, 2, d),
            lambda x: jnp.sin(x + phase),
        ),
        lambda x, u, z: -(z @ z) - 0.5 * jnp.cos(u),
        forward=True,
    )


@case(dim=40)
def five_noises(d):
    """σ is 40 × 5, and the driver is an anisotropic quadratic in z."""
    sigma, drift, root = 0.7 * mixing(50, d, 5), scattered(51, d, -0.4, 0.4), mixing(52, 5, 5)
    return manufacture(
        bt.Brownian(scattered(53, d), sigma, drift=drift),
        Generator(lambda t, x: drift, lambda t, x: 1.0, lambda t, x: sigma),
        1.5,
        Shape(
            lambda t, y: 1 + jnp.log(2 + y @ y) + 0.3 * t * jnp.sin(y[1]),
            mixing(54, 3, d),
            lambda x: x + 0.5 * jnp.sin(x),
        ),
        lambda x, u, z: -1.5 * jnp.sum((root @ z) ** 2),
    )


@case(dim=8)
def far_start(d):
    """The start is thousands of standard deviations from the origin, and the value is about 1e9."""
    x0, vol, unit = scattered(60, d, 300, 900), scattered(61, d, 0.15, 0.3), 1e9
    return manufacture(
        bt.Brownian(x0, vol, drift=0.1),
        Generator(lambda t, x: 0.1, lambda t, x: vol),
        1.0,
        Shape(
            lambda t, y: unit * (1 + 0.3 * jnp.sin(y[0] + 0.5) + 0.2 * jnp.exp(-t) * jnp.arctan(y[1])),
            mixing(62, 2, d),
            lambda x: jnp.arcsinh(4 * (x - x0) + 0.3),
        ),
        lambda x, u, grad: -0.3 * unit * jnp.sum((grad / unit) ** 2) - 0.5 * u * (u / unit),
        in_grad=True,
    )


@case(dim=5)
def decade(d):
    """Ten time units of correlated reversion at different speeds, with a kink in z."""
    vol, reversion, correlation = scattered(70, d, 0.4, 0.8), scattered(71, d, 0.2, 1.5), banded(d, -0.5)
    factor = np.linalg.cholesky(correlation)
    return manufacture(
        bt.OrnsteinUhlenbeck(scattered(72, d), vol, reversion=reversion, correlation=correlation),
        Generator(lambda t, x: -reversion * x, lambda t, x: vol, lambda t, x: factor),
        10.0,
        Shape(
            lambda t, y: 2 + 0.5 * jnp.sin(y[0] + 0.6 * t) * jnp.cos(y[1]) + 0.3 * jnp.tanh(y[2] * y[3]),
            mixing(73, 4, d),
            lambda x: x,
        ),
        lambda x, u, z: 0.5 * jnp.sum(jnp.maximum(z, 0)) - 0.3 * jnp.tanh(u - 2),
    )
