import math

import jax.numpy as jnp
import numpy as np
import pytest

import backtilt as bt
from backtilt.samplers.hypocoercivity import Constants, Decay
from backtilt.samplers.starts import GaussianStart
from tests.samplers.galerkin import LINE, generator

KINETIC = bt.Underdamped, bt.RandomisedHMC, bt.BouncyParticle, bt.ZigZag
ROUND = bt.Target(lambda x: x @ x / 2, 1, convexity=1, smoothness=1)
COSINE = bt.Bounded(lambda x: jnp.cos(x[0]), -1, 1)
#: A potential, its least and greatest curvature, and its Poincaré constant if that is not to be computed.
LINES = {
    "round": (lambda x: x**2 / 2, 1, 1, 1.0),
    "two wells": (lambda x: x**2 / 2 + np.cos(2 * x), -3, 5, None),
}


def poincare_of(name):
    potential, *_, known = LINES[name]
    model = bt.SteadyState(bt.Potential(potential, np.cos), limits=(-1, 1))
    return known or bt.bounds(model, bt.KLRate(0.1)).constants["poincare"]


def test_the_check_values():
    constants = Constants(bt.Underdamped(), dim=1, poincare=1, rate=1, concavity=0, smoothness=1)
    decay = constants.decay(0.25)
    assert (constants.coupling, decay.rate) == pytest.approx((1.5, 0.0730655066), abs=1e-10)
    v, scale = decay.sub_gamma((1 + math.exp(-2)) / 2 - math.exp(-1), 1 + math.exp(-0.5))
    assert (v, scale) == pytest.approx((6.1736969671, 24.7359811348), abs=1e-9)
    nats = math.log(2 / math.sqrt(1 - 0.25 / 2) / 0.05) / 1e4
    assert math.sqrt(2 * v * nats) + scale * nats == pytest.approx(0.0773872622, abs=1e-10)
    matrix, _, times = generator(bt.Underdamped(1), lambda x: x**2 / 2)
    centred = times(np.cos)[1:, 0]
    assert 1.96 * math.sqrt(-2 * centred @ np.linalg.solve(matrix[1:, 1:], centred) / 1e4) == pytest.approx(
        0.0122, 0.01
    )


@pytest.mark.parametrize("rate", [0.3, 4.0])
@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("kind", KINETIC)
def test_the_constants_bound_those_of_the_generator(kind, name, rate):
    potential, lowest, highest, _ = LINES[name]
    constants = Constants(kind(rate), 1, poincare_of(name), rate, max(-lowest, 0), highest)
    matrix, average, _ = generator(kind(rate), potential)
    same, transport = np.eye(len(matrix)), matrix @ average
    b = -np.linalg.solve(same + transport.T @ transport, transport.T)
    assert constants.coupling / 4 < np.linalg.norm(b @ matrix @ (same - average), 2) <= constants.coupling
    for share in 0.1, 0.5, 0.95:
        decay = constants.decay(share * constants.largest_epsilon)
        form = -((same + decay.epsilon * (b + b.T)) @ matrix)[1:, 1:]
        assert 0 < decay.rate <= np.linalg.eigvalsh(form + form.T)[0] / 2


@pytest.mark.parametrize("kind", KINETIC)
def test_the_bias_bound_holds_every_tilt_of_the_generator(kind):
    """The tilt by c has the mean λ′(c), and the rate c λ′(c) − λ(c)."""
    matrix, _, times = generator(kind(1), lambda x: x**2 / 2)
    growth = lambda c: np.linalg.eigvals(matrix + c * times(np.cos)).real.max()
    plan = bt.RunPlan(ROUND, kind(1), bt.Bounded(COSINE.function, -1, 1, variance=0.2))
    for c in -0.01, 0.01, 0.3:
        mean = (growth(c + 1e-4) - growth(c - 1e-4)) / 2e-4
        shift = abs(mean - math.exp(-0.5))
        assert shift < plan.bias(c * mean - growth(c)) < (15 * shift if abs(c) < 0.1 else math.inf)


def test_the_overdamped_bound_is_that_of_the_poincare_inequality():
    target = bt.Target(lambda x: x @ x, 2, convexity=2)
    plan = bt.RunPlan(target, bt.Overdamped([[0, 3], [-3, 0]]), COSINE, chains=8, density_ratio=1)
    bound = lambda nats: 2 * math.sqrt(0.5 * nats) + 0.5 * 2 * nats
    assert (plan.bias(0.01), plan.bias(0), plan.bias(50)) == pytest.approx((bound(0.01), 0, 2))
    assert plan.half_width(100, 0.99) == pytest.approx(bound(math.log(200) / 800))


@pytest.mark.parametrize("kind", [*KINETIC, bt.Overdamped])
def test_a_plan_does_not_depend_on_the_unit_of_length(kind):
    plan = lambda unit: bt.RunPlan(bt.Target(jnp.sum, 3, convexity=unit**-2, smoothness=4 / unit**2), kind(), COSINE)
    duration, power = plan(1).duration(0.01), 2 if kind is bt.Overdamped else 1
    assert 0.00999 < plan(1).half_width(duration) <= 0.01
    assert plan(1e-5).duration(0.01) == pytest.approx(duration * 1e-5**power, rel=1e-4)


def test_a_start_far_from_the_target_is_paid_for_until_the_warm_up_forgets_it():
    assert Decay(1.0).start_cost(math.log(7), 0) == pytest.approx(math.log(7))
    assert Decay(1.0).start_cost(math.log(7), 2) == pytest.approx(math.log(1 + 48 * math.exp(-4)) / 2)
    near, far = (bt.RunPlan(ROUND, bt.ZigZag(), COSINE, density_ratio=ratio) for ratio in (1, 1e30))
    assert far.half_width(1e3) > 3 * near.half_width(1e3)
    assert far.half_width(1e6) == pytest.approx(near.half_width(1e6))


@pytest.mark.parametrize("point", [-0.87, 0.0, 2.0])
def test_the_gaussian_starts_density_ratio_is_a_bound(point):
    target = bt.Target(jnp.sum, 1, convexity=1, smoothness=3)
    start = GaussianStart.beside(target, np.array([point]), np.array([point + 4 / (1 + math.exp(-2 * point))]))
    law = np.exp(-(LINE**2) / 2 - 2 * np.logaddexp(0, 2 * LINE))
    gaussian = np.exp(-(((LINE - start.centre) / start.deviation) ** 2) / 2)
    assert 0 < math.log(np.sum(gaussian**2 / law) * law.sum() / gaussian.sum() ** 2) / 2 < start.log_ratio


def test_the_poincare_constant_of_a_line_is_computed():
    target = bt.Target(lambda x: x[0] ** 2 / 2 + jnp.cos(2 * x[0]), 1, smoothness=5)
    plan = bt.RunPlan(target, bt.ZigZag(), COSINE, density_ratio=1)
    assert plan.poincare == pytest.approx(poincare_of("two wells"))
    assert "grid" in plan.left_out[0]


@pytest.mark.parametrize(
    ("sampler", "constants", "ratio", "left_out"),
    [
        (bt.ZigZag(), {"convexity": 1, "smoothness": 2}, None, []),
        (bt.BouncyParticle(), {"poincare": 1, "smoothness": 2}, 3, []),
        (bt.BouncyParticle(), {"poincare": 1, "smoothness": 2}, None, ["the start"]),
        (bt.BouncyParticle(), {"convexity": 1}, None, ["the bound on the rate", "the start"]),
        (bt.RandomisedHMC(), {"convexity": 1, "smoothness": 2}, None, ["the time step"]),
        (bt.Overdamped(), {"poincare": 1}, 2, ["the time step"]),
    ],
)
def test_a_plan_names_what_it_leaves_out(sampler, constants, ratio, left_out):
    plan = bt.RunPlan(bt.Target(jnp.sum, 2, **constants), sampler, COSINE, density_ratio=ratio)
    assert [said[: len(start)] for said, start in zip(plan.left_out, left_out, strict=True)] == left_out
    assert plan.guaranteed == (not left_out)


@pytest.mark.parametrize(
    ("sampler", "constants", "observable", "key"),
    [
        (bt.ZigZag(), {"convexity": 1}, COSINE, "smoothness"),
        (bt.Underdamped(), {"poincare": 1}, COSINE, "convexity"),
        (bt.Underdamped(), {"smoothness": 1}, COSINE, "poincare"),
        (bt.Overdamped(), {"convexity": 1}, jnp.sum, "observable"),
    ],
)
def test_a_plan_names_what_is_missing(sampler, constants, observable, key):
    with pytest.raises(bt.InputError, match=f"^{key}:"):
        bt.RunPlan(bt.Target(jnp.sum, 2, **constants), sampler, observable)
