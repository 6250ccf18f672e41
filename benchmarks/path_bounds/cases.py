"""The problems. Each is built only when it is asked for. The horizon is 1 unless it is given."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from scipy.integrate import quad
from scipy.special import log_ndtr
from scipy.stats import ncx2, norm

import backtilt as bt
from benchmarks.path_bounds import laws
from benchmarks.path_bounds.questions import Question, averse, chance, curve, drift, mean, reverse

CASES: dict[str, Callable[[], Question]] = {}
RATE = 0.03
FACTOR = math.exp(-RATE)


def case(build: Callable[[], Question]) -> None:
    CASES[build.__name__.replace("_", "-")] = build


def _price(scores, volatility, growth=RATE):
    return 100 * np.exp(growth - volatility**2 / 2 + volatility * scores)


def _option(payoff, volatility, heavy=(), euler=False) -> tuple[bt.PDE, laws.Law]:
    """`payoff` takes a price, and NumPy or JAX's."""
    process = bt.Geometric([100.0], volatility, drift=RATE)
    if euler:
        process = bt.Diffusion([100.0], lambda x: volatility * x, drift=lambda x: RATE * x)
    problem = bt.PDE(process, 1.0, terminal=lambda x: payoff(x[0], jnp), discount=RATE)
    return problem, laws.of_normal(lambda z: FACTOR * payoff(_price(z, volatility), np), heavy)


def _put(strike):
    return lambda s, xp: xp.maximum(strike - s, 0)


def _call(strike, cap=None):
    return lambda s, xp: xp.clip(s - strike, 0, cap)


def _ridge(payoff, dim, heavy=()) -> tuple[bt.PDE, laws.Law]:
    """`payoff` of the standard normal along the diagonal."""
    problem = bt.PDE(bt.Brownian(np.zeros(dim)), 1.0, terminal=lambda x: payoff(jnp.sum(x) / math.sqrt(dim), jnp))
    return problem, laws.of_normal(lambda z: payoff(z, np), heavy)


def _sphere(dim) -> tuple[bt.PDE, laws.Law]:
    problem = bt.PDE(bt.Brownian(np.full(dim, 0.5), 0.8), 1.0, terminal=lambda x: jnp.mean(x**2))
    return problem, laws.squares(np.array([0.5 / math.sqrt(dim)]), np.array([[0.64 / dim]]), dim)


def _integral(start, reversion, level, volatility, horizon) -> tuple[float, float]:
    """The mean and variance of an Ornstein-Uhlenbeck path's integral."""
    memory = lambda t: -math.expm1(-reversion * t) / reversion
    variance = volatility**2 * quad(lambda t: memory(t) ** 2, 0, horizon)[0]
    return level * horizon + (start - level) * memory(horizon), variance


def _cir(start, reversion, level, volatility) -> bt.Diffusion:
    root = lambda x: volatility * jnp.sqrt(jnp.maximum(x, 0))
    return bt.Diffusion([start], root, drift=lambda x: reversion * (level - x))


def _digital(budget) -> Question:
    p = norm.sf((math.log(1.2) - RATE + 0.02) / 0.2)  # 0.194, which 1.64 nats make certain
    problem, _ = _option(lambda s, xp: xp.where(s > 120, 1.0, 0.0), 0.2)
    return mean(problem, laws.atoms(np.array([0, FACTOR]), np.log([1 - p, p])), budget)


@case
def correlated_linear():
    weights = np.linspace(-0.5, 1.5, 20)
    problem = bt.PDE(bt.Brownian(np.ones(20), 0.3, drift=0.1, correlation=0.4), 2.0, terminal=lambda x: x @ weights)
    variance = 0.18 * (0.6 * weights @ weights + 0.4 * weights.sum() ** 2)
    return mean(problem, laws.normal(1.2 * weights.sum(), variance), 50)


@case
def rectangular_square():
    matrix, start = np.cos(np.arange(12.0) ** 2).reshape(6, 2), np.linspace(-1, 1, 6)
    problem = bt.PDE(bt.Brownian(start, matrix), 1.0, terminal=lambda x: x @ x)
    return mean(problem, laws.squares(start, matrix @ matrix.T), 2)


@case
def singular_kinetic():
    process = bt.Diffusion([5.0, 1.0], [0.0, 1.0], drift=lambda x: jnp.array([x[1], 0.0]))
    return mean(bt.PDE(process, 1.0, terminal=lambda x: x[0]), laws.normal(6, 1 / 3), 5)


@case
def sphere_500():
    return mean(*_sphere(500), 20)


@case
def put_curve():
    return curve(*_option(_put(105), 0.25), [1e-4, 0.01, 0.3, 3])


@case
def geometric_basket_put():
    process, spread = bt.Geometric(np.full(50, 100.0), 0.3, drift=RATE, correlation=0.3), 0.3 * math.sqrt(0.314)
    put = lambda x: jnp.maximum(100 - jnp.exp(jnp.mean(jnp.log(x))), 0)
    law = laws.of_normal(lambda z: FACTOR * np.maximum(100 - 100 * np.exp(RATE - 0.045 + spread * z), 0))
    return mean(bt.PDE(process, 1.0, terminal=put, discount=RATE), law, 8)


@case
def far_put():
    return mean(*_option(_put(55), 0.2), 0.5)


@case
def euler_put():
    return mean(*_option(_put(110), 0.4, euler=True), 0.7)


@case
def capped_call():
    return mean(*_option(_call(100, 30), 0.2), 1.5)


@case
def far_capped_call():
    return mean(*_option(_call(100, 900), 0.2), 0.3)


@case
def capped_call_nearly_saturated():
    return mean(*_option(_call(100, 30), 0.2), 2.15)  # 2.27 nats make the cap certain


@case
def cap_that_decides():
    return mean(*_option(_call(100, 10_000), 0.2), 0.3)


@case
def digital():
    return _digital(0.1)


@case
def digital_nearly_saturated():
    return _digital(1.6)


@case
def digital_saturated():
    return _digital(3)


@case
def two_sided():
    return mean(*_ridge(lambda y, xp: xp.abs(y - 0.1), 10), 4)


@case
def two_wells():
    wells = lambda y, xp: 1 + xp.exp(-2 * (y - 1.5) ** 2) + 2 * xp.exp(-2 * (y + 3) ** 2)
    return mean(*_ridge(wells, 3), 2)


@case
def far_well():
    return mean(*_ridge(lambda y, xp: 3 + xp.tanh(y) + 30 * xp.exp(-4 * (y + 6) ** 2), 5), 0.5)


@case
def running_square():
    process = bt.OrnsteinUhlenbeck(np.ones(10), 0.7, reversion=1.5)
    t = (np.arange(1000) + 0.5) / 1000
    covariance = 0.49 / 3 * (np.exp(-1.5 * np.abs(t[:, None] - t)) - np.exp(-1.5 * (t[:, None] + t)))
    law = laws.squares(np.exp(-1.5 * t) / math.sqrt(1000), covariance / 1000, 10)
    return mean(bt.PDE(process, 1.0, terminal=0.0, driver=lambda x: x @ x), law, 6)


@case
def timed_discount():
    process, factor = bt.Brownian(np.full(4, 3.0)), lambda t: math.exp(-0.1 * t - 0.4 * t * t)
    problem = bt.PDE(process, 1.0, terminal=jnp.mean, driver=lambda x: jnp.mean(x), discount=lambda t: 0.1 + 0.8 * t)
    weight = lambda t: factor(1) + quad(factor, t, 1)[0]
    return mean(problem, laws.normal(3 * weight(0), quad(lambda t: weight(t) ** 2, 0, 1)[0] / 4), 3)


@case
def forward():
    process = bt.Diffusion([4.0], lambda t: 0.5 + t, drift=lambda t: t)
    problem = bt.PDE(process, 1.0, initial=lambda x: x[0], driver=lambda t, x: 2 * t * x[0])
    weight = lambda t: 1 + t * t  # of a move at the equation's time t, which the path runs through backwards
    middle = 4 * weight(1) + quad(lambda t: t * weight(t), 0, 1)[0]
    return mean(problem, laws.normal(middle, quad(lambda t: ((0.5 + t) * weight(t)) ** 2, 0, 1)[0]), 1)


@case
def vasicek_bond():
    process = bt.OrnsteinUhlenbeck([0.03], 0.02, reversion=0.4, level=0.05)
    middle, variance = _integral(0.03, 0.4, 0.05, 0.02, 5)
    law = laws.of_normal(lambda z: np.exp(-middle + math.sqrt(variance) * z), (1,))
    return mean(bt.PDE(process, 5.0, terminal=1.0, discount=lambda x: x[0]), law, 2)


@case
def cir_bond():
    problem = bt.PDE(_cir(0.04, 0.5, 0.06, 0.15), 5.0, terminal=1.0, discount=lambda x: x[0])
    return mean(problem, laws.cir_bond(0.04, 0.5, 0.06, 0.15, 5.0), 1)


@case
def cir_level():
    unit, kept = 0.25 * -math.expm1(-1) / 4, 0.5 / math.e  # a noncentral χ² with 8 degrees of freedom
    law = laws.squares(np.array([math.sqrt(kept / 8)]), np.array([[unit]]), 8)
    return mean(bt.PDE(_cir(0.5, 1.0, 0.5, 0.5), 1.0, terminal=lambda x: x[0]), law, 2)


@case
def cubic_drift():
    problem = bt.PDE(bt.Diffusion([0.5], 1.0, drift=lambda x: -(x**3)), 1.0, terminal=lambda x: x[0])
    return mean(problem, laws.end_of_chain(np.linspace(-3.5, 4.5, 1001), lambda y: -(y**3), 1.0, 1.0), 3)


@case
def calm_call():
    return mean(*_option(_call(100), 0.01, (1,)), 0.1)


@case
def wild_call():
    return mean(*_option(_call(100), 0.9, (1,)), 0.1)


@case
def euler_call():
    return mean(*_option(_call(100), 0.2, (1,), euler=True), 0.05)


@case
def calm_euler_call():
    return mean(*_option(_call(100), 0.02, (1,), euler=True), 0.05)


def _worst_of(signs) -> Question:
    """A call on the least of independent assets, some of them inverted."""
    process = bt.Geometric(np.ones(len(signs)), 0.2, drift=0.02)
    problem = bt.PDE(process, 1.0, terminal=lambda x: jnp.maximum(jnp.min(x**signs) - 0.6, 0))
    call = lambda z: np.maximum(np.exp(0.2 * z) - 0.6, 0)
    return mean(problem, laws.of_normal(call, (1,), lambda z: (len(signs) - 1) * log_ndtr(-z)), 0.1)


@case
def call_on_minimum():
    return _worst_of(np.ones(8))


@case
def call_on_mixed_minimum():
    return _worst_of(np.resize([1.0, -1.0, -1.0], 16))


@case
def call_on_one_of_many():
    process = bt.Geometric(np.full(100, 100.0), 0.2, drift=RATE, correlation=0.2)
    problem = bt.PDE(process, 1.0, terminal=lambda x: jnp.maximum(x[37] - 100, 0), discount=RATE)
    return mean(problem, _option(_call(100), 0.2, (1,))[1], 0.05)


@case
def put_with_far_call():
    return mean(*_option(lambda s, xp: xp.maximum(100 - s, 0) + xp.maximum(s - 400, 0), 0.15, (1,), euler=True), 0.1)


@case
def cubic():
    return mean(*_ridge(lambda y, xp: 2 + y + 0.001 * y**3, 4, (-1, 1)), 0.1)


@case
def quartic():
    return mean(*_ridge(lambda y, xp: y**4, 1, (1,)), 0.2)


@case
def asian_call():
    process = bt.Geometric([100.0], 0.2, drift=RATE)
    problem = bt.PDE(process, 1.0, terminal=0.0, driver=lambda x: jnp.maximum(x[0] - 100, 0))
    cost = lambda y: 100 * np.maximum(np.expm1(y), 0)
    law = laws.cost_of_chain(np.linspace(-1.5, 1.5, 1001), lambda y: 0.01 + 0 * y, 0.2, 1.0, cost)
    return mean(problem, law, 0.1)


@case
def average_less_final():
    """Infinite upward only by paths that rise and come back."""
    process = bt.Geometric([100.0], 0.2)
    problem = bt.PDE(process, 1.0, terminal=lambda x: 50 - x[0], driver=lambda x: x[0])
    return mean(problem, laws.Law(lambda c: math.inf, 50.0, (-1, 1)), 0.1)


@case
def hedged_mixed_minimum():
    """A bounded payoff, and a call that pays only if twelve other assets all move their own way."""
    process, signs = bt.Geometric(np.ones(13), 0.2, drift=0.02), np.resize([1.0, -1.0, -1.0], 12)
    payoff = lambda x: jnp.maximum(1.2 - x[0], 0) + jnp.maximum(jnp.min(x[1:] ** signs) - 1.1, 0)
    put = laws.of_normal(lambda z: np.maximum(1.2 - np.exp(0.2 * z), 0))
    call = laws.of_normal(lambda z: np.maximum(np.exp(0.2 * z) - 1.1, 0), (), lambda z: 11 * log_ndtr(-z))
    law = laws.Law(lambda c: put.cumulant(c) + call.cumulant(c), put.mean + call.mean, (1,))
    return mean(bt.PDE(process, 1.0, terminal=payoff), law, 0.1)


@case
def cir_square():
    unit, kept = 0.04 * -math.expm1(-1) / 4, 0.5 / math.e
    levels = np.linspace(1e-3, 3, 30_000)
    law = laws.atoms(levels**2, ncx2.logpdf(levels / unit, 50, kept / unit), (1,))
    return mean(bt.PDE(_cir(0.5, 1.0, 0.5, 0.2), 1.0, terminal=lambda x: x[0] ** 2), law, 0.1)


@case
def averse_past_the_end():
    """E exp(c∫W² dt) = cos(√(2c))^(−1/2), which is finite only for c < π²/8 = 1.234."""
    cumulant = lambda c: -math.log(np.cos(np.sqrt(2 * c + 0j)).real) / 2 if c < math.pi**2 / 8 else math.inf
    problem = bt.PDE(bt.Brownian([0.0]), 1.0, terminal=0.0, driver=lambda x: x[0] ** 2)
    return averse(problem, laws.Law(cumulant, 0.5), 0.7, 0.1, order=2)


@case
def averse_renyi():
    return averse(*_sphere(10), 1.5, 0.5, order=3)


@case
def averse_all_renyi():
    return averse(*_option(_put(105), 0.25), 0.05, 0.2)


@case
def seeking_call():
    problem, law = _option(_call(90), 0.2)
    finite = laws.Law(lambda c: law.cumulant(c) if c < 0 else math.inf, law.mean)
    return averse(problem, finite, -0.1, 0.05)


@case
def common_event():
    return chance(_sphere(20)[0], ncx2.sf(20 / 0.64, 20, 5 / 0.64), 0.1, above=1.0)


@case
def rare_linear():
    return chance(_ridge(lambda y, xp: y, 100)[0], norm.sf(6), 0.5, all_renyi=True, above=6.0)


@case
def rare_lognormal():
    problem = _option(lambda s, xp: s, 0.3)[0]
    return chance(problem, norm.sf(5.2), 0.1, above=FACTOR * _price(5.2, 0.3))


@case
def rare_euler_crash():
    problem = _option(lambda s, xp: s, 0.3, euler=True)[0]
    return chance(problem, norm.sf(4), 0.3, all_renyi=True, below=FACTOR * _price(-4, 0.3))


@case
def rare_two_sided():
    return chance(_ridge(lambda y, xp: xp.abs(y - 0.1), 5)[0], norm.sf(5.1) + norm.sf(4.9), 1, above=5.0)


@case
def rare_maximum():
    problem = bt.PDE(bt.Brownian(np.zeros(20)), 1.0, terminal=jnp.max)
    return chance(problem, -math.expm1(20 * log_ndtr(5.5)), 0.1, above=5.5)


@case
def rare_small_sphere():
    return chance(_sphere(20)[0], ncx2.cdf(3 / 0.64, 20, 5 / 0.64), 0.2, all_renyi=True, below=0.15)


@case
def rare_running():
    problem = bt.PDE(bt.OrnsteinUhlenbeck([1.0], 0.5, reversion=2.0), 1.0, terminal=0.0, driver=lambda x: x[0])
    middle, variance = _integral(1.0, 2.0, 0.0, 0.5, 1.0)
    return chance(problem, norm.sf(4.75), 0.2, all_renyi=True, above=middle + 4.75 * math.sqrt(variance))


@case
def reverse_put():
    return reverse(*_option(_put(100), 0.2), 35.0)


@case
def reverse_sphere():
    return reverse(*_sphere(30), 0.3)


@case
def reverse_call():
    return reverse(*_option(_call(100), 0.2, (1,)), 15.0)


@case
def drift_put():
    stressed = laws.of_normal(lambda z: FACTOR * np.maximum(100 - _price(z, 0.2, -0.1), 0))
    return drift(*_option(_put(100), 0.2), -0.1, (0.13 / 0.2) ** 2 / 2, stressed.mean)


@case
def drift_reversion():
    problem = bt.PDE(bt.OrnsteinUhlenbeck(np.ones(5), 0.5, reversion=2.0), 1.0, terminal=lambda x: x @ x)
    law = laws.squares(np.array([math.exp(-2)]), np.array([[-0.25 * math.expm1(-4) / 4]]), 5)
    square = lambda t: 5 * (math.exp(-2 * t) - 0.25 * math.expm1(-2 * t) / 2)
    return drift(problem, law, lambda x: -x, quad(square, 0, 1)[0] / 0.5, square(1))
