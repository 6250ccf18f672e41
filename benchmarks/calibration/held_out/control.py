"""Stochastic control in closed form: Riccati equations and the Cole-Hopf transform."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import banded, covariance, scattered
from benchmarks.calibration.truths.answers import Formula
from benchmarks.calibration.truths.gaussian import log_bell
from benchmarks.calibration.truths.riccati import regulator


@case(dim=16)
def spring_chain(d):
    """Positions and velocities of linked masses. Noise and control reach only the velocities."""
    n = d // 2
    eye, zero = np.eye(n), np.zeros((n, n))
    dynamics = np.block([[zero, eye], [0.5 * (np.eye(n, k=1) + np.eye(n, k=-1)) - eye, -0.2 * eye]])
    sigma, running = (
        np.vstack([zero, np.diag(scattered(700, n, 0.3, 0.6))]),
        np.diag(scattered(701, d, 0.2, 1)),
    )
    problem = bt.PDE(
        bt.Diffusion(scattered(702, d), sigma, drift=lambda x: dynamics @ x),
        3.0,
        terminal=lambda x: x @ x / 2,
        driver=lambda x, z: x @ running @ x - z @ z,
    )
    cov = lambda t: sigma @ sigma.T
    return problem, regulator(3.0, dynamics=dynamics, cov=cov, gain=cov, running=running, final=np.eye(d) / 2)


@case(dim=100)
def distant_target(d):
    """The cost is a weighted distance, and the control covers much of it."""
    vol, weights, aversion = scattered(710, d, 0.5, 1.0), scattered(711, d, 0.2, 1.5), 8.0
    problem = bt.PDE(
        bt.Brownian(scattered(712, d, -2, 2), vol),
        1.0,
        terminal=lambda x: jnp.sqrt(weights @ x**2),
        driver=lambda z: -aversion / 2 * (z @ z),
    )

    def u(t, x, nodes):
        # exp(−λ√q) is a mixture of exp(−s q) over Lévy's law for s, integrated here in log s.
        log_s, step = np.linspace(-5, 4, nodes, retstep=True)
        levy = np.log(step * aversion / (2 * np.sqrt(np.pi))) - log_s / 2 - aversion**2 / 4 * np.exp(-log_s)
        return -logsumexp(levy + log_bell(np.exp(log_s)[:, None] * weights, x, vol**2 * (1 - t))) / aversion

    return problem, Formula.numerical(u, 400)


@case(dim=6)
def treasury_rebalancing(d):
    """Holdings of 1e4 far from zero, costs of 1e9, and noise and liquidity that change with time."""
    target, vol, correlation = scattered(720, d, 1e4, 3e4), scattered(721, d, 50, 120), banded(d, 0.5)
    running, final = 2e4 * correlation, np.diag(scattered(722, d, 1e4, 4e4))
    activity, liquidity = lambda t: 1 + 2 * (t - 0.5) ** 2, lambda t: 1e-5 * (1 + t)
    problem = bt.PDE(
        bt.Diffusion(target + scattered(723, d, -200, 200), lambda t: vol * activity(t), correlation=correlation),
        1.0,
        terminal=lambda x: (x - target) @ final @ (x - target),
        driver=lambda t, x, grad: (x - target) @ running @ (x - target) - liquidity(t) * (grad @ grad),
    )
    return problem, regulator(
        1.0,
        dynamics=np.zeros((d, d)),
        cov=lambda t: activity(t) ** 2 * covariance(vol, correlation),
        gain=lambda t: liquidity(t) * np.eye(d),
        running=running,
        final=final,
        target=target,
    )
