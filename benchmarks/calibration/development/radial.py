"""Problems that depend on x through y = |x|² / d, and so on every direction."""

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.calibration.case import case
from benchmarks.calibration.ingredients import mean_square, scattered
from benchmarks.calibration.truths.answers import Reduction
from benchmarks.calibration.truths.line import Line


@case(dim=100, tight=3e-4)
def pair_annihilation(d):
    """A cloud that spreads and decays as u²."""
    problem = bt.PDE(
        bt.Brownian(scattered(400, d), 1.0),
        1.0,
        initial=lambda x: 3 * jnp.exp(-mean_square(x)),
        driver=lambda u: -2 * u**2,
    )
    line = Line(lambda t, y: 4 * y / d, lambda t, y, v, p: p - 2 * v**2, lambda y: 3 * np.exp(-y), (0, 5))
    return problem, Reduction(mean_square, line)


@case(dim=10)
def reach_the_shell(d):
    """A control of bounded size that aims at a sphere."""
    problem = bt.PDE(
        bt.Brownian(scattered(410, d, -0.6, 0.6), 0.5),
        1.0,
        terminal=lambda x: jnp.abs(jnp.linalg.norm(x) - 2),
        driver=lambda grad: -0.6 * jnp.linalg.norm(grad),
    )
    line = Line(
        lambda t, y: y / d,
        lambda t, y, v, p: p / 4 - 1.2 * np.sqrt(y / d) * abs(p),
        lambda y: abs(np.sqrt(d * y) - 2),
        (0, 1.8),
        breaks=(4 / d,),
        centre=4 / d,
        cells=300,
    )
    return problem, Reduction(mean_square, line)


@case(dim=30)
def cooling_swarm(d):
    """Noise that grows with the radius and fades with time, under a quartic Hamiltonian."""
    heat = lambda t, y: (1 - 0.4 * t) * (0.3 + y / (1 + y))
    problem = bt.PDE(
        bt.Diffusion(scattered(420, d), lambda t, x: jnp.sqrt(heat(t, mean_square(x))), drift=lambda x: -x / 4),
        1.5,
        terminal=lambda x: 6 * jnp.log1p(mean_square(x)),
        driver=lambda x, z: mean_square(x) - z @ z - (z @ z) ** 2,
    )
    variance = lambda t, y: 4 * heat(t, y) * y / d

    def rest(t, y, v, p):
        square = variance(t, y) * p**2
        return (heat(t, y) - y / 2) * p + y - square - square**2

    return problem, Reduction(mean_square, Line(variance, rest, lambda y: 6 * np.log1p(y), (0, 5)))


@case(dim=20, tight=3e-3)
def faint_ball(d):
    """The indicator of a ball, in units that make the value about 1e-6."""
    unit = 3e-6
    reaction = lambda u: -1.5 * u * (1 - u / unit)
    problem = bt.PDE(
        bt.Brownian(scattered(430, d), 1.0),
        0.8,
        terminal=lambda x: jnp.where(mean_square(x) < 1.3, unit, 0),
        driver=reaction,
    )
    line = Line(lambda t, y: 4 * y / d, lambda t, y, v, p: p + reaction(v), lambda y: unit * (y < 1.3), (0, 7), (1.3,))
    return problem, Reduction(mean_square, line)
