"""Options, valuation adjustments and bonds."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, covariance, log_index, scattered, uniform
from benchmarks.calibration.truths.answers import Formula, Reduction
from benchmarks.calibration.truths.gaussian import of_maximum
from benchmarks.calibration.truths.line import Line
from benchmarks.calibration.truths.riccati import integrate_back


@case(dim=7)
def worst_of_put(d):
    """A put on the least of seven, on a notional of 5e9."""
    vol, drift, notional = scattered(900, d, 0.2, 0.35), scattered(901, d, -0.02, 0.03), 5e9
    problem = bt.PDE(
        bt.Geometric(scattered(902, d, 0.95, 1.1), vol, drift=drift),
        2.0,
        terminal=lambda x: notional * jnp.maximum(0.8 - jnp.min(x), 0),
        discount=0.03,
    )

    def u(t, x, nodes):
        means, spreads = jnp.log(x) + (drift - vol**2 / 2) * (2 - t), vol * jnp.sqrt(2 - t)
        mean = of_maximum(lambda m: 0.8 - jnp.exp(-m), -means, spreads, nodes, -np.log(0.8))
        return notional * jnp.exp(-0.03 * (2 - t)) * mean

    return problem, Formula.numerical(u, 240)


@case(dim=40)
def margined_straddle(d):
    """A straddle on the ratio of two geometric means, with the cost of a margin in proportion to |z|."""
    vol, correlation = scattered(910, d, 0.2, 0.45), banded(d, 0.85)
    y, trend, variance = log_index(np.repeat([2 / d, -2 / d], d // 2), 0.02, covariance(vol, correlation))
    problem = bt.PDE(
        bt.Geometric(scattered(911, d, 8e3, 1.2e4), vol, drift=0.02, correlation=correlation),
        2.0,
        terminal=lambda x: 100 * jnp.abs(jnp.exp(y(x)) - 1),
        driver=lambda t, z: 0.15 * (2 - t) * jnp.linalg.norm(z),
        discount=0.02,
    )
    line = Line(
        lambda t, y: variance,
        lambda t, y, v, p: trend * p - 0.02 * v + 0.15 * (2 - t) * np.sqrt(variance) * abs(p),
        lambda y: 100 * abs(np.exp(y) - 1),
        (-3, 3),
        breaks=(0,),
    )
    return problem, Reduction(y, line)


@case(dim=50, tight=3e-3)
def good_deal_digital(d):
    """The upper good-deal bound of a digital. The payoff is monotone, so the worst drift is a constant."""
    vol, sharpe = scattered(920, d, 0.15, 0.4), 0.5
    y, trend, variance = log_index(np.full(d, 1 / d), 0.03, covariance(vol, uniform(d, 0.3)))
    problem = bt.PDE(
        bt.Geometric(scattered(921, d, 90, 110), vol, drift=0.03, correlation=0.3),
        1.0,
        terminal=lambda x: jnp.where(y(x) > np.log(120), 1, 0),
        driver=lambda z: sharpe * jnp.linalg.norm(z),
        discount=0.03,
    )

    def u(t, x):
        mean = y(x) + (trend + sharpe * np.sqrt(variance)) * (1 - t)
        return jnp.exp(-0.03 * (1 - t)) * ndtr((mean - np.log(120)) / jnp.sqrt(variance * (1 - t)))

    return problem, Formula(u)


@case(dim=4)
def three_variances(d):
    """E 1/S for a log price driven by three square-root variances, each with its own leverage."""
    n = d - 1
    speed, level = np.geomspace(0.8, 4, n), scattered(930, n, 0.02, 0.04)
    wildness, leverage = scattered(931, n, 0.2, 0.4), scattered(932, n, -0.8, -0.3)
    loadings = np.block(
        [[leverage, np.sqrt(1 - leverage**2)], [np.diag(wildness), np.zeros((n, n))]],
    )
    process = bt.Diffusion(
        np.append(0.0, scattered(933, n, 0.02, 0.05)),
        lambda x: loadings * jnp.tile(jnp.sqrt(jnp.maximum(x[1:], 0)), 2),
        drift=lambda x: jnp.append(0.03 - jnp.sum(x[1:]) / 2, speed * (level - x[1:])),
    )

    def rate(t, c):
        return 1 - (speed + leverage * wildness) * c[0] + (wildness * c[0]) ** 2 / 2, (speed * level) @ c[0] - 0.03

    def u(t, x, nodes):
        exposure, constant = integrate_back(rate, (np.zeros(n), 0.0), t, 2.0, nodes)
        return jnp.exp(constant + exposure @ x[1:] - x[0])

    return bt.PDE(process, 2.0, terminal=lambda x: jnp.exp(-x[0])), Formula.numerical(u, 400)
