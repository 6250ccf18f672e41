"""Options, valuation adjustments and bonds."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, covariance, log_index, scattered, uniform
from benchmarks.calibration.truths.answers import Formula, Reduction
from benchmarks.calibration.truths.gaussian import black, of_maximum
from benchmarks.calibration.truths.line import Line
from benchmarks.calibration.truths.riccati import integrate_back


@case(dim=100, tight=3e-4)
def index_call(d):
    """A call on the geometric mean of spots of 1e4, discounted along a sloping curve."""
    vol, drift = scattered(800, d, 0.15, 0.45), scattered(801, d, 0.0, 0.05)
    y, trend, variance = log_index(np.full(d, 1 / d), drift, covariance(vol, uniform(d, 0.4)))
    problem = bt.PDE(
        bt.Geometric(scattered(802, d, 8e3, 1.2e4), vol, drift=drift, correlation=0.4),
        1.0,
        terminal=lambda x: jnp.maximum(jnp.exp(y(x)) - 1e4, 0),
        discount=lambda t: 0.02 + 0.02 * t,
    )

    def u(t, x):
        return jnp.exp(-0.02 * (1 - t) - 0.01 * (1 - t**2)) * black(y(x) + trend * (1 - t), variance * (1 - t), 1e4)

    return problem, Formula(u)


@case(dim=10)
def best_of_call(d):
    vol, drift = scattered(810, d, 0.18, 0.35), scattered(811, d, -0.05, 0.03)
    problem = bt.PDE(
        bt.Geometric(scattered(812, d, 85, 110), vol, drift=drift),
        3.0,
        terminal=lambda x: jnp.maximum(jnp.max(x) - 120, 0),
        discount=0.04,
    )

    def u(t, x, nodes):
        means, spreads = jnp.log(x) + (drift - vol**2 / 2) * (3 - t), vol * jnp.sqrt(3 - t)
        return jnp.exp(-0.04 * (3 - t)) * of_maximum(lambda m: jnp.exp(m) - 120, means, spreads, nodes, np.log(120))

    return problem, Formula.numerical(u, 240)


@case(dim=30)
def funded_spread(d):
    """A call spread on a geometric mean, hedged by one who lends at 2% and borrows at 8%."""
    vol, correlation = scattered(820, d, 0.2, 0.4), banded(d, 0.9)
    y, trend, variance = log_index(np.full(d, 1 / d), 0.02, covariance(vol, correlation))
    problem = bt.PDE(
        bt.Geometric(scattered(821, d, 90, 115), vol, drift=0.02, correlation=correlation),
        1.0,
        terminal=lambda x: jnp.clip(jnp.exp(y(x)) - 95, 0, 20),
        driver=lambda x, u, grad: 0.06 * jnp.maximum(x @ grad - u, 0),
        discount=0.02,
    )
    line = Line(
        lambda t, y: variance,
        lambda t, y, v, p: trend * p - 0.02 * v + 0.06 * np.maximum(p - v, 0),
        lambda y: np.clip(np.exp(y) - 95, 0, 20),
        (2.8, 6.4),
        breaks=(np.log(95), np.log(115)),
    )
    return problem, Reduction(y, line)


@case(dim=5)
def counterparty_forward(d):
    """A five-year forward whose positive value is at risk, the more so when the index is high."""
    vol = scattered(830, d, 0.2, 0.35)
    y, trend, variance = log_index(np.full(d, 1 / d), 0.03, covariance(vol, uniform(d, 0.5)))
    problem = bt.PDE(
        bt.Geometric(scattered(831, d, 0.9, 1.1), vol, drift=0.03, correlation=0.5),
        5.0,
        terminal=lambda x: jnp.exp(y(x)) - 0.75,
        driver=lambda x, u: -0.06 * (1 + jnp.tanh(y(x))) * jnp.maximum(u, 0),
        discount=0.03,
    )
    line = Line(
        lambda t, y: variance,
        lambda t, y, v, p: trend * p - 0.03 * v - 0.06 * (1 + np.tanh(y)) * np.maximum(v, 0),
        lambda y: np.exp(y) - 0.75,
        (-4, 4),
    )
    return problem, Reduction(y, line)


@case(dim=6, tight=3e-4)
def square_root_bond(d):
    """The short rate is a sum of square-root factors, some of which reach zero."""
    speed, level, vol = (
        scattered(840, d, 0.2, 1.0),
        scattered(841, d, 0.005, 0.015),
        scattered(842, d, 0.06, 0.14),
    )
    process = bt.Diffusion(
        scattered(843, d, 0.005, 0.02),
        lambda x: vol * jnp.sqrt(jnp.maximum(x, 0)),
        drift=lambda x: speed * (level - x),
    )
    rate = lambda t, c: (1 - speed * c[0] - (vol * c[0]) ** 2 / 2, (speed * level) @ c[0])

    def u(t, x, nodes):
        duration, constant = integrate_back(rate, (np.zeros(d), 0.0), t, 7.0, nodes)
        return jnp.exp(-constant - duration @ x)

    return bt.PDE(process, 7.0, terminal=1.0, discount=lambda x: jnp.sum(x)), Formula.numerical(u, 400)


@case(dim=8, tight=3e-4)
def thirty_year_bond(d):
    """Coupons that are reinvested in the bond itself, under correlated Gaussian factors, slow and fast."""
    speed, vol, correlation = np.geomspace(0.05, 2, d), scattered(850, d, 0.003, 0.008), banded(d, 0.5)
    cov = covariance(vol, correlation)
    problem = bt.PDE(
        bt.OrnsteinUhlenbeck(scattered(851, d, -0.01, 0.01), vol, reversion=speed, correlation=correlation),
        30.0,
        terminal=100.0,
        driver=lambda u: 0.01 * u,
        discount=lambda t, x: 0.03 + 0.0005 * t + jnp.sum(x),
    )

    def u(t, x):
        duration = lambda k: -jnp.expm1(-k * (30 - t)) / k
        alone, pairs = duration(speed), duration(np.add.outer(speed, speed))
        variance = jnp.sum(cov / np.outer(speed, speed) * (30 - t - alone - alone[:, None] + pairs))
        return 100 * jnp.exp(-0.02 * (30 - t) - 0.00025 * (900 - t**2) - alone @ x + variance / 2)

    return problem, Formula(u)


@case(dim=1)
def absorbed_put(d):
    """A put under a square-root volatility, which lets the stock be absorbed at zero."""
    process = bt.Diffusion(np.full(d, 100.0), lambda x: 5 * jnp.sqrt(jnp.maximum(x, 0)), drift=lambda x: 0.03 * x)
    problem = bt.PDE(process, 3.0, terminal=lambda x: jnp.clip(90 - x[0], 0, 90), discount=0.03)
    line = Line(
        lambda t, y: 25 * y,
        lambda t, y, v, p: 0.03 * (y * p - v),
        lambda y: np.maximum(90 - y, 0),
        (0, 1500),
        (90,),
    )
    return problem, Reduction(lambda x: x[0], line)


@case(dim=2)
def asian_call(d):
    """The state is the log price and its running integral, which has no noise of its own."""
    vol, trend = 0.35, 0.04 - 0.35**2 / 2
    process = bt.Diffusion([np.log(100), 0.0], np.array([[vol], [0.0]]), drift=lambda x: jnp.stack([trend, x[0]]))
    problem = bt.PDE(process, 1.0, terminal=lambda x: jnp.maximum(jnp.exp(x[1]) - 100, 0), discount=0.04)

    def u(t, x):
        left = 1 - t
        return jnp.exp(-0.04 * left) * black(x[1] + left * x[0] + trend * left**2 / 2, vol**2 * left**3 / 3, 100)

    return problem, Formula(u)
