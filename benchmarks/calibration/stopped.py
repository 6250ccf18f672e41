"""Problems with a boundary or an infinite horizon."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.truths.answers import Formula

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(60)


def _integral(function, low, high):
    return (high - low) / 2 * _WEIGHTS @ jax.vmap(function)(low + (high - low) * (_NODES + 1) / 2)


def with_source(u, drift, sigma, nonlinearity, *, steady=False):
    """The driver nonlinearity(u, z) plus the source that makes u(t, x) the solution. σ(x) is a matrix."""

    def driver(t, x, y, z):
        rate, gradient = jax.grad(u, (0, 1))(t, x)
        motion = drift(x) @ gradient + jnp.sum(sigma(x) * (jax.hessian(u, 1)(t, x) @ sigma(x))) / 2
        return nonlinearity(y, z) - nonlinearity(u(t, x), gradient @ sigma(x)) - rate - motion

    return (lambda x, u, z: driver(0.0, x, u, z)) if steady else lambda t, x, u, z: driver(t, x, u, z)


def down_and_out(left, spot, strike=100.0, barrier=90.0, rate=0.04, sigma=0.3):
    """By reflection."""

    def call(spot):
        high = (jnp.log(spot / strike) + (rate + sigma**2 / 2) * left) / (sigma * left**0.5)
        return spot * ndtr(high) - strike * jnp.exp(-rate * left) * ndtr(high - sigma * left**0.5)

    return call(spot) - (barrier / spot) ** (2 * rate / sigma**2 - 1) * call(barrier**2 / spot)


@case(dim=4, tight=3e-3)
def near_the_barrier(d):
    process = bt.Geometric(np.full(d, 92.0), 0.3, drift=0.04, correlation=0.5)
    domain, call = bt.Box(np.where(np.arange(d) == 1, 90, -np.inf)), lambda x: jnp.maximum(x[1] - 100, 0)
    problem = bt.PDE(process, 1.0, terminal=call, discount=0.04, domain=domain, boundary=0.0)
    return problem, Formula(lambda t, x: down_and_out(1 - t, x[1]))


@case(dim=5, tight=3e-3)
def perpetual_touch(d):
    """One is paid when the mean of the coordinates first falls to 0."""
    decay = 0.1 * d + (0.01 * d * d + 2 * 0.3 * d) ** 0.5
    domain = bt.LevelSet(lambda x: -x.mean())
    problem = bt.PDE(bt.Brownian(np.full(d, 0.4), drift=0.1), np.inf, discount=0.3, domain=domain, boundary=1.0)
    return problem, Formula(lambda t, x: jnp.exp(-decay * x.mean()))


@case(dim=10, tight=2e-3)
def harmonic(d):
    u = lambda x: jnp.exp(2 * x[0]) * jnp.cos(2 * x[1]) + x[2] * x[3]
    problem = bt.PDE(bt.Brownian(np.linspace(0.4, -0.1, d)), np.inf, domain=bt.Ball(1.0), boundary=lambda x: u(x))
    return problem, Formula(lambda t, x: u(x))


@case(dim=4, tight=3e-3)
def between_two_spheres(d):
    """The chance of reaching the inner one first."""
    shell = bt.LevelSet(lambda x: jnp.maximum(1 - x @ x, x @ x - 9))
    problem = bt.PDE(bt.Brownian(np.full(d, 0.7)), np.inf, domain=shell, boundary=lambda x: jnp.where(x @ x <= 1, 1, 0))
    return problem, Formula(lambda t, x: ((x @ x) ** (1 - d / 2) - 3 ** (2 - d)) / (1 - 3 ** (2 - d)))


@case(dim=4, tight=5e-3)
def escape_from_a_well(d):
    """The mean time that a quickly reverting coordinate takes to leave a band, which is 9 times its own."""
    band = np.where(np.arange(d) == 0, 0.5, np.inf)
    process = bt.OrnsteinUhlenbeck(np.full(d, 0.2), 1.0, reversion=10.0)
    slope = lambda y: 2 * _integral(lambda s: jnp.exp(10 * (y * y - s * s)), 0, y)
    problem = bt.PDE(process, np.inf, driver=1.0, domain=bt.Box(-band, band), boundary=0.0)
    return problem, Formula(lambda t, x: _integral(slope, x[0], 0.5))


@case(dim=100)
def wide_ball(d):
    problem = bt.PDE(bt.Brownian(np.full(d, 0.05)), np.inf, driver=1.0, domain=bt.Ball(1.0), boundary=0.0)
    return problem, Formula(lambda t, x: (1 - x @ x) / d)


@case(dim=3, tight=3e-3)
def cooling_ball(d):
    """A forward problem whose initial data disagree with the boundary's."""
    n = np.arange(1, 60)
    u = lambda t, x: 2 * ((-1.0) ** (n + 1) * jnp.exp(-((n * np.pi) ** 2) * t / 2)) @ jnp.sinc(n * (x @ x) ** 0.5)
    return bt.PDE(bt.Brownian(np.full(d, 0.3)), 0.2, initial=1.0, domain=bt.Ball(1.0), boundary=0.0), Formula(u)


@case(dim=3, tight=2e-3)
def lingering(d):
    """A controller who is paid for each moment inside: u = log E exp(3τ)/3."""
    driver = lambda z: 1 + 1.5 * z @ z
    problem = bt.PDE(bt.Brownian(np.full(d, 0.2)), np.inf, driver=driver, domain=bt.Ball(1.0), boundary=0.0)
    wave = lambda radius: jnp.sinc(6**0.5 * radius / np.pi)
    return problem, Formula(lambda t, x: jnp.log(wave((x @ x) ** 0.5) / wave(1.0)) / 3)


@case(dim=6, tight=2e-3)
def moving_walls(d):
    """Boundary data in t and x, correlated noise, and a driver that is not linear in u or z."""
    u = lambda t, x: 1 + jnp.sin(2 * t + x @ np.cos(np.arange(d))) / 2 + x[0] * x[1]
    root = 0.6 * np.linalg.cholesky(0.6 * np.eye(d) + 0.4)
    driver = with_source(u, lambda x: np.full(d, 0.2), lambda x: root, lambda u, z: u - u**3 / 3 + jnp.sin(z[0]))
    process = bt.Brownian(np.linspace(-0.5, 0.5, d), 0.6, drift=0.2, correlation=0.4)
    problem = bt.PDE(process, 1.0, terminal=lambda x: u(1.0, x), driver=driver, domain=bt.Box(-1, 1), boundary=u)
    return problem, Formula(u)


@case(dim=5, tight=3e-3)
def uneven_medium(d):
    """An elliptic problem for a volatility that varies, in an ellipsoid."""
    u = lambda t, x: 2 + jnp.cos(x.sum()) + x[0] ** 2
    drift, scale = lambda x: -x / 2, lambda x: 0.8 + 0.3 * jnp.sin(2 * x)
    driver = with_source(u, drift, lambda x: jnp.diag(scale(x)), lambda u, z: -(u**2) / 4 - z @ z / 2, steady=True)
    process, domain = (
        bt.Diffusion(np.full(d, 0.15), scale, drift=drift),
        bt.LevelSet(lambda x: x**2 @ np.linspace(1, 3, d) - 2),
    )
    return bt.PDE(process, np.inf, driver=driver, domain=domain, boundary=lambda x: u(0, x)), Formula(u)


@case(dim=20)
def perpetual_cost(d):
    process = bt.OrnsteinUhlenbeck(np.full(d, 2.0), 0.5, reversion=1.5)
    problem = bt.PDE(process, np.inf, driver=lambda x: x @ x, discount=0.1)
    return problem, Formula(lambda t, x: (x @ x + d * 0.25 / 0.1) / 3.1)


@case(dim=10, tight=2e-3)
def endless_regulator(d):
    """Linear-quadratic control with a discount."""
    gain = (-0.5 + (0.25 + 8) ** 0.5) / 4
    driver = lambda x, z: x @ x - z @ z / 2
    problem = bt.PDE(bt.Brownian(np.full(d, 0.5)), np.inf, driver=driver, discount=0.5)
    return problem, Formula(lambda t, x: gain * (x @ x + d / 0.5))
