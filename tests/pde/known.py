"""Problems with closed forms, and the check against them."""

import math

import jax
import numpy as np
from scipy.integrate import quad
from scipy.stats import binom, chi2

import backtilt as bt

SLOPE = np.array([0.6, -0.8, 0.0])


def wave(x0=(0.2, -0.4, 1.0)):
    """Burgers' equation with the solution sigmoid(t + SLOPE·x)."""
    terminal = lambda x: jax.nn.sigmoid(1 + SLOPE @ x)
    return bt.PDE(bt.Brownian(x0), 1.0, terminal=terminal, driver=lambda u, z: (u - 1.5) * (SLOPE @ z))


def exact_wave(t, x):
    u = 1 / (1 + np.exp(-t - x @ SLOPE))
    return u, (u * (1 - u))[..., None] * SLOPE


def exact_hjb(lam):
    """The `hjb` example, by Cole and Hopf's formula and quadrature."""
    density = lambda s: math.exp(chi2.logpdf(s, 100) - lam * math.log((0.5 + s) / 50))
    return math.log(50) - math.log(quad(density, 0, 300, points=[40])[0]) / lam


def check(solution, truth, gradient=None, rtol=1e-3):
    """A value may miss its 95% interval, but not by another half-width."""
    estimate = solution.estimate
    assert estimate.status == "converged"
    assert estimate.half_width <= rtol * abs(estimate.value)
    assert abs(estimate.value - truth) <= 2 * estimate.half_width
    if gradient is not None:
        found = solution.gradient_estimate
        assert (np.abs(found.value - gradient) <= found.high - found.low).all()
        assert np.linalg.norm(found.value - gradient) < 0.04 * np.linalg.norm(gradient)


def check_coverage(estimates, truth):
    offsets = np.array([(estimate.value - truth) / estimate.half_width for estimate in estimates])
    assert binom.sf(np.sum(np.abs(offsets) > 1) - 1, len(offsets), 0.05) > 0.01
    assert 0.1 < offsets.std() < 0.8  # neither the same answer each time, nor a needlessly wide interval
