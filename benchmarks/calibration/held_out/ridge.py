"""Problems that depend on x through one oblique direction."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import covariance, mixing, ridge, scattered
from benchmarks.calibration.truths.answers import Reduction
from benchmarks.calibration.truths.line import Line


@case(dim=40, tight=3e-3)
def nerve_pulse(d):
    """A bistable reaction over a long time."""
    x0, vol = scattered(300, d), scattered(301, d, 0.5, 1.5)
    y, _ = ridge(302, x0, np.diag(vol**2), 2.0)
    reaction = lambda u: 1.5 * u * (1 - u) * (u - 0.3)
    problem = bt.PDE(bt.Brownian(x0, vol), 6.0, initial=lambda x: jnp.exp(-(y(x) ** 2) / 8), driver=reaction)
    line = Line(lambda t, y: 1, lambda t, y, v, p: reaction(v), lambda y: np.exp(-(y**2) / 8), (-20, 22))
    return problem, Reduction(y, line)


@case(dim=12)
def dead_zone(d):
    """A correlation of rank 4, and a control that pays only where the slope is steep."""
    x0, vol, factors = scattered(310, d), scattered(311, d, 0.5, 1.5), mixing(312, d, 4)
    correlation = factors @ factors.T
    y, _ = ridge(313, x0, covariance(vol, correlation), 0.7)
    problem = bt.PDE(
        bt.Brownian(x0, vol, correlation=correlation),
        1.0,
        terminal=lambda x: jnp.maximum(2 * y(x), -y(x)),
        driver=lambda z: -2 * jnp.maximum(jnp.linalg.norm(z) - 0.5, 0) ** 2,
        discount=lambda t: 0.2 * t,
    )
    line = Line(
        lambda t, y: 1,
        lambda t, y, v, p: -2 * np.maximum(abs(p) - 0.5, 0) ** 2 - 0.2 * t * v,
        lambda y: np.maximum(2 * y, -y),
        (-8, 9),
        breaks=(0,),
        centre=0,
        cells=1200,
    )
    return problem, Reduction(y, line)


@case(dim=1)
def double_well(d):
    """Steering from one well to the other, with a volatility that depends on t and x."""
    drift = lambda x: 2 * x * (1 - x**2) / (1 + x**2)
    vol = lambda t, x: (0.6 + 0.1 * t) * (1 + 0.5 / (1 + x**2))
    cost = lambda x: 2 * (x - 1) ** 2 / (1 + (x - 1) ** 2)
    problem = bt.PDE(
        bt.Diffusion(np.full(d, -0.8), vol, drift=drift),
        3.0,
        terminal=cost,
        driver=lambda x, z: cost(x) / 2 - z @ z,
        discount=lambda x: 0.1 * x**2,
    )
    line = Line(
        lambda t, y: vol(t, y) ** 2,
        lambda t, y, v, p: drift(y) * p + cost(y) / 2 - (vol(t, y) * p) ** 2 - 0.1 * y**2 * v,
        cost,
        (-6, 6),
    )
    return problem, Reduction(lambda x: x[0], line)
