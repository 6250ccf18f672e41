"""Stochastic control in closed form: Riccati equations and the Cole-Hopf transform."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtr

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, covariance, mixing, ridge, scattered
from benchmarks.calibration.truths.answers import Formula
from benchmarks.calibration.truths.gaussian import log_bell, of_maximum
from benchmarks.calibration.truths.riccati import integrate_back, regulator


@case(dim=20)
def coupled_regulator(d):
    """Coupled dynamics, some of them unstable, and six actuators that are not aligned with the noise."""
    dynamics, sigma = 0.6 * mixing(600, d, d) - 0.3 * np.eye(d), 0.4 * np.eye(d) + 0.15 * mixing(601, d, d)
    inputs, running, final = mixing(602, 6, d), np.diag(scattered(603, d, 0.2, 1.0)), 0.3 * banded(d, 0.4)
    problem = bt.PDE(
        bt.Diffusion(scattered(604, d), sigma, drift=lambda x: dynamics @ x),
        1.0,
        terminal=lambda x: x @ final @ x,
        driver=lambda x, grad: x @ running @ x - 0.5 * jnp.sum((inputs @ grad) ** 2),
    )
    cov, gain = sigma @ sigma.T, 0.5 * inputs.T @ inputs
    return problem, regulator(
        1.0, dynamics=dynamics, cov=lambda t: cov, gain=lambda t: gain, running=running, final=final
    )


@case(dim=400)
def fleet_regulator(d):
    """Many separate regulators, each with its own speed, noise and costs."""
    vol, reversion = scattered(610, d, 0.3, 0.8), scattered(611, d, 0.1, 1.5)
    running, final, gain = scattered(612, (3, d), 0.2, 1.0)
    problem = bt.PDE(
        bt.OrnsteinUhlenbeck(scattered(613, d), vol, reversion=reversion),
        1.0,
        terminal=lambda x: jnp.mean(final * x**2),
        driver=lambda x, grad: jnp.mean(running * x**2 - gain * (d * grad) ** 2 / 4),
    )
    rate = lambda t, c: (running - 2 * reversion * c[0] - gain * c[0] ** 2, vol**2 * c[0])

    def u(t, x, nodes):
        curvature, constant = integrate_back(rate, (final, np.zeros(d)), t, 1.0, nodes)
        return jnp.mean(curvature * x**2 + constant)

    return problem, Formula.numerical(u, 200)


@case(dim=50)
def absolute_misses(d):
    """A kink in every coordinate, and a control so strong that reweighting plain paths is hopeless."""
    vol, price, aversion = scattered(620, d, 0.5, 1.0), scattered(621, d, 0.1, 0.4), 4.0
    problem = bt.PDE(
        bt.Brownian(scattered(622, d), vol),
        1.0,
        terminal=lambda x: price @ jnp.abs(x),
        driver=lambda z: -aversion / 2 * (z @ z),
    )

    def u(t, x):
        spread, k = vol * jnp.sqrt(1 - t), aversion * price
        side = lambda x: log_ndtr(x / spread - k * spread) - k * x
        return -jnp.sum((k * spread) ** 2 / 2 + jnp.logaddexp(side(x), side(-x))) / aversion

    return problem, Formula(u)


@case(dim=10, tight=3e-3)
def cliff_penalty(d):
    """A jump in g under a quadratic driver, from the wrong side of the jump."""
    x0, vol, correlation, aversion = scattered(630, d), scattered(631, d, 0.5, 1.5), banded(d, 0.7), 3.0
    y, _ = ridge(632, x0, covariance(vol, correlation), 0.6)
    problem = bt.PDE(
        bt.Brownian(x0, vol, correlation=correlation),
        1.0,
        terminal=lambda x: jnp.where(y(x) > 0, 1, 0),
        driver=lambda z: -aversion / 2 * (z @ z),
    )
    u = lambda t, x: -jnp.log1p(np.expm1(-aversion) * ndtr(y(x) / jnp.sqrt(1 - t))) / aversion
    return problem, Formula(u)


@case(dim=25)
def back_the_leader(d):
    """A reward for the largest coordinate: the optimal paths split into 25 branches."""
    vol, appetite = scattered(640, d, 0.7, 1.0), 2.0
    problem = bt.PDE(
        bt.Brownian(scattered(641, d, -0.5, 0.5), vol),
        1.0,
        terminal=lambda x: jnp.max(x),
        driver=lambda z: appetite / 2 * (z @ z),
    )

    def u(t, x, nodes):
        return jnp.log(of_maximum(lambda m: jnp.exp(appetite * m), x, vol * jnp.sqrt(1 - t), nodes)) / appetite

    return problem, Formula.numerical(u, 240)


@case(dim=15)
def power_utility(d):
    """The certainty equivalent (E g⁻³)^(−1/3), whose driver is −2|z|² / u."""
    vol, centres, sharpness = (
        scattered(650, d, 0.4, 0.8),
        scattered(651, (3, d)),
        scattered(652, (3, d), 0, 0.3),
    )
    drift = scattered(653, d, -0.3, 0.3)
    equivalent = lambda log_bells: (0.05 + jnp.sum(jnp.exp(log_bells))) ** (-1 / 3)
    problem = bt.PDE(
        bt.Brownian(scattered(654, d), vol, drift=drift),
        2.0,
        terminal=lambda x: equivalent(-jnp.sum(sharpness * (x - centres) ** 2, axis=1)),
        # g exceeds 0.68, so the floor leaves the solution alone and only makes f Lipschitz in u.
        driver=lambda u, z: -2 * (z @ z) / jnp.maximum(u, 0.5),
    )
    u = lambda t, x: equivalent(log_bell(sharpness, x + drift * (2 - t) - centres, vol**2 * (2 - t)))
    return problem, Formula(u)
