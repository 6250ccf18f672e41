"""Problems that depend on x through y = |x|² / d, and so on every direction."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import mean_square, scattered
from benchmarks.calibration.truths.answers import Reduction
from benchmarks.calibration.truths.line import Line


@case(dim=80)
def saturating_brake(d):
    """A long horizon, g = 0, a running cost with a kink and a control that saturates."""
    problem = bt.PDE(
        bt.OrnsteinUhlenbeck(scattered(500, d), 1.0, reversion=0.4),
        5.0,
        terminal=0.0,
        driver=lambda x, z: 4 * jnp.maximum(mean_square(x) - 0.7, 0) + 1 - jnp.sqrt(1 + 4 * z @ z),
        discount=0.1,
    )

    def rest(t, y, v, p):
        return (1 - 0.8 * y) * p + 4 * np.maximum(y - 0.7, 0) + 1 - np.sqrt(1 + 16 * y / d * p**2) - 0.1 * v

    line = Line(lambda t, y: 4 * y / d, rest, np.zeros_like, (0, 4), centre=0.7)
    return problem, Reduction(mean_square, line)


@case(dim=3)
def crowd_outflow(d):
    """Transport along the radius at a speed in proportion to u, and a fast relaxation."""
    problem = bt.PDE(
        bt.Brownian(scattered(510, d, 0.4, 1.0), 0.7),
        1.0,
        initial=lambda x: jnp.maximum(1.5 - mean_square(x), 0),
        driver=lambda t, x, u, grad: -u * (x @ grad) + 12 * t * (jnp.exp(-mean_square(x)) - u),
    )
    line = Line(
        lambda t, y: 1.96 * y / d,
        lambda t, y, v, p: (0.49 - 2 * y * v) * p + 12 * (1 - t) * (np.exp(-y) - v),
        lambda y: np.maximum(1.5 - y, 0),
        (0, 14),
        breaks=(1.5,),
    )
    return problem, Reduction(mean_square, line)
