"""The constants of potentials on a line."""

import math

import numpy as np
import pytest
from scipy import integrate, sparse

import backtilt as bt

LINE, HALF = (-math.inf, math.inf), (0, math.inf)


def bounded(potential, observable=None, interval=LINE, rate=0.1, **constants):
    return bt.bounds(bt.SteadyState(bt.Potential(potential, observable, interval), **constants), bt.KLRate(rate))


def poincare_constant(potential, interval=LINE):
    return bounded(potential, interval=interval, rate=0).constants["poincare"]


def wells(depth):
    return lambda x: depth * (x * x - 1) ** 2


@pytest.mark.parametrize(
    ("potential", "interval", "truth"),
    [
        (lambda x: x * x / 2, LINE, 1),
        (lambda x: (x - 1e6) ** 2 / 2 + 1e3, LINE, 1),
        (lambda x: (1e12 * x) ** 2 / 2, LINE, 1e-24),
        (lambda x: x * x / 2, HALF, 0.5),
        (lambda x: x * x / 2, (-1000, 1000), 1),
        (lambda x: 0 * x, (0, 1), 1 / math.pi**2),
        (abs, LINE, 4),
        (lambda x: np.log(np.cosh(x)), LINE, 4),
        (lambda x: x + np.exp(-x), LINE, 4),
        (lambda x: x - 2 * np.log(x), HALF, 16 / 3),
        (lambda x: x + np.log(x) / 2, HALF, 4),
        (lambda x: -2 * math.log(math.sin(x)), (0, math.pi), 1 / 3),
    ],
)
def test_known_constants_are_rounded_up(potential, interval, truth):
    assert truth <= poincare_constant(potential, interval) <= truth * (1 + 1e-5)


def test_a_jump_in_the_potential():
    """The slowest mode is cos(πx/2) times a constant on each side, whatever the jump."""
    assert poincare_constant(lambda x: 3.0 * (x > 1), (0, 2)) == pytest.approx(4 / math.pi**2, rel=1e-5)


@pytest.mark.parametrize("depth", [30, 600])
def test_a_deep_double_well_takes_half_its_crossing_time(depth):
    weight = integrate.quad(lambda x: math.exp(-wells(depth)(x)), 0, 2, points=[1])[0]
    barrier = integrate.quad(lambda x: math.exp(wells(depth)(x) - depth), -1, 1, points=[0])[0]
    assert poincare_constant(wells(depth)) == pytest.approx(weight * barrier * math.exp(depth) / 2, rel=1e-6)


def test_a_far_well_of_no_weight_still_sets_the_gap():
    assert poincare_constant(lambda x: -np.logaddexp(-x * x / 2, -300 - (x - 35) ** 2 / 2)) > 1e16


def test_a_narrow_neck_takes_its_crossing_time():
    """exp(−W) is smooth at the neck, and exp(W) is not. The time is the neck's resistance times m₁m₂/(m₁ + m₂)."""
    density = lambda x: ((x - 0.3) ** 2 + 1e-14) * np.exp(-x * x)
    left, right = (integrate.quad(density, *ends)[0] for ends in ((-10, 0.3), (0.3, 10)))
    truth = math.pi * 1e7 * math.exp(0.09) * left * right / (left + right)
    assert poincare_constant(lambda x: x * x - np.log((x - 0.3) ** 2 + 1e-14)) == pytest.approx(truth, rel=1e-4)


@pytest.mark.parametrize(
    ("potential", "message"),
    [
        (lambda x: abs(x) ** 0.99, "no spectral gap"),
        (lambda x: 3 * np.log1p(x * x), "no spectral gap"),
        (lambda x: -x * x, "no finite integral"),
        (lambda x: abs(x) + 2 * np.sin(x), "varies too much"),
        (lambda x: x * x / 2 - 1e-3 * x**3, "no finite integral"),
        (lambda x: -np.exp(x), "no finite integral"),
        (lambda x: x * x - 2 * np.log(abs(x - 0.3)), "pole near 0.3"),
        (wells(800), "barrier so high"),
        (lambda x: np.minimum(x * x, (x - 500) ** 2), "barrier so high"),
        (lambda x: np.where(x > 0, x, np.inf), "give the interval"),
        (lambda x: -np.log(np.exp(-x * x) + np.exp(-((x - 100) ** 2))), "logaddexp"),
        (lambda x: np.array([x, x]), "one number for one number"),
        (2.0, "must be a function"),
    ],
)
def test_a_potential_with_no_constant_to_be_found_is_refused(potential, message):
    with pytest.raises(bt.InputError, match=f"potential: .*{message}"):
        poincare_constant(potential)


def test_a_law_too_narrow_for_floats_is_refused():
    with pytest.raises(bt.InputError, match="Change the unit"):
        poincare_constant(lambda x: 0 * x, (0, 1e-200))


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"poincare": 10}, "poincare: is computed .* divide the rate"),
        ({"asymptotic_variance": 10}, "asymptotic_variance: is computed"),
        ({"log_sobolev": 1}, "log_sobolev: of 1 would make the Poincaré constant 0.5"),
        ({"convexity": 1.1}, "convexity: of 1.1"),
    ],
)
def test_constants_of_other_dynamics_are_refused(stated, message):
    with pytest.raises(bt.InputError, match=message):
        bounded(lambda x: x * x / 2, **stated)


def test_a_true_constant_can_be_stated():
    assert bounded(lambda x: x * x / 2, log_sobolev=2).upper.value == pytest.approx(2 * math.sqrt(0.1), rel=1e-10)


@pytest.mark.parametrize(
    ("potential", "observable", "interval", "truth"),
    [
        (lambda x: x * x / 2, lambda x: x**3, LINE, 22),
        (lambda x: x * x / 2 + 1e8, None, LINE, 2),
        (abs, None, LINE, 10),
        (lambda x: 0 * x, lambda x: x > 0.3, (0, 1), 2 * (0.3 * 0.7) ** 2 / 3),
    ],
)
def test_known_asymptotic_variances_are_rounded_up(potential, observable, interval, truth):
    assert truth <= bounded(potential, observable, interval).constants["asymptotic_variance"] <= truth * (1 + 1e-4)


def test_a_quadratic_potential_gives_the_gaussians_bounds():
    found = bounded(lambda x: x * x / 2, lambda x: x * x)
    assert 2.1787524359 < found.upper.value < 2.17876
    assert 1 - 1e-5 < found.constants["convexity"] <= 1


def test_convexity_is_the_least_anywhere():
    assert 0.6999 < bounded(lambda x: x * x / 2 + 0.3 * np.cos(x - 9)).constants["convexity"] <= 0.7
    assert "convexity" not in bounded(lambda x: x * x / 2 - 0.01 * abs(x - 1)).constants
    assert "convexity" not in bounded(lambda x: x**4).constants


@pytest.mark.parametrize("potential", [lambda x: abs(x) ** 1.9, lambda x: np.sqrt(1 + x * x)])
def test_a_tail_heavier_than_a_gaussians_has_no_log_sobolev_constant(potential):
    found = bounded(potential)
    assert "log_sobolev" not in found.constants
    assert found.upper.value == math.inf


def test_the_log_sobolev_constant_of_a_double_well():
    """With the convexity m, the envelope lies (1 + m/4)² under the barrier."""
    m = math.sqrt(12) - 2
    assert 1 <= bounded(wells(1)).constants["log_sobolev"] / (2 / m * math.exp((1 + m / 4) ** 2)) < 1.001


@pytest.mark.parametrize(("observable", "limits"), [(lambda x: x, LINE), (lambda x: 1.0 * (x > 0), (0, 1))])
def test_the_exact_bounds_of_a_fine_chain_lie_inside(observable, limits):
    tilted = lambda x: wells(2)(x) + x / 2
    x, step = np.linspace(-2.2, 2.2, 200, retstep=True)
    rises = np.diff(tilted(x))
    rates = sparse.diags_array([np.exp(-rises / 2), np.exp(rises / 2)], offsets=[1, -1]).toarray() / step**2
    exact = bt.bounds(bt.Chain(generator=rates - np.diag(rates.sum(axis=1))).ergodic(observable(x)), bt.KLRate(1e-3))
    found = bounded(tilted, observable, rate=1e-3, limits=limits)
    assert found.baseline.value == pytest.approx(exact.baseline.value, abs=1e-4)
    assert found.lower.value < exact.lower.value < exact.upper.value < found.upper.value
    allowed = 1.1 if limits != LINE else 3
    assert found.upper.value - found.lower.value < allowed * (exact.upper.value - exact.lower.value)


def test_a_known_error_in_the_force_bounds_its_own_rate():
    """At the temperature T the wrong law is ∝ exp((∫δ − U)/T), and the rate to give is the mean of δ²/(4T²)."""
    heat, error = 0.5, lambda x: 0.25 * np.exp(-8 * x * x)
    cost, potential = lambda x: (error(x) / heat) ** 2 / 4, lambda x: wells(1)(x) / heat
    rate = most = cost(0.0)
    for _ in range(3):
        rate = bounded(potential, cost, rate=rate, limits=(0, most)).upper.high
    x, step = np.linspace(-3, 3, 60_000, retstep=True)
    wrong = np.exp(np.cumsum(error(x)) * step / heat - potential(x))
    assert np.average(cost(x), weights=wrong) < rate < most / 10
    share = bounded(potential, lambda x: x > 0, rate=rate, limits=(0, 1)).upper.value
    assert share - 0.03 < np.average(x > 0, weights=wrong) < share
