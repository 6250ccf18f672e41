import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import backtilt as bt


def by_minimising(k, budget, limit):
    objective = lambda c: (k(c) + budget) / c
    return optimize.minimize_scalar(objective, bounds=(1e-9, limit), options={"xatol": 1e-12}).fun


@pytest.mark.parametrize(
    ("law", "k", "limit"),
    [
        (stats.gamma(0.3, scale=2), lambda c: -0.3 * math.log(1 - 2 * c), 0.5),
        (stats.gamma(1e6), lambda c: -1e6 * math.log1p(-c), 0.01),
        (stats.laplace(), lambda c: -math.log(1 - c**2), 1),
        (stats.beta(0.5, 0.5), lambda c: c / 2 + math.log(special.i0(c / 2)), 100),
        (stats.poisson(3), lambda c: 3 * math.expm1(c), 5),
        (stats.poisson(1e7), lambda c: 1e7 * math.expm1(c), 0.01),
        (stats.geom(0.2), lambda c: math.log(0.2 * math.exp(c) / (1 - 0.8 * math.exp(c))), -math.log(0.8)),
        (stats.binom(50, 0.1), lambda c: 50 * math.log(0.9 + 0.1 * math.exp(c)), 5),
    ],
)
def test_quadrature_agrees_with_the_cumulant_function(law, k, limit):
    upper, truth = bt.bounds(law, bt.KL(0.7)).upper, by_minimising(k, 0.7, limit)
    assert upper.low - 1e-9 * truth <= truth <= upper.high + 1e-9 * truth
    assert upper.half_width < 1e-6 * truth


def test_an_observable_with_a_kink_written_for_one_number():
    k = lambda c: math.log(stats.norm.cdf(1) + math.exp(c**2 / 2 - c) * stats.norm.sf(1 - c))
    found = bt.bounds(bt.Distribution(stats.norm(), lambda x: max(x - 1, 0)), bt.KL(0.3))
    assert found.upper.value == pytest.approx(by_minimising(k, 0.3, 9), abs=1e-9)
    assert (found.lower.value, found.lower.regime) == (0, "saturated")


def test_a_cap_makes_a_heavy_tail_finite():
    found = bt.bounds(bt.Distribution(stats.lognorm(1), lambda x: np.minimum(x, 1e4)), bt.KL(0.1)).upper
    body = lambda c: integrate.quad(lambda z: stats.norm.pdf(z) * math.exp(c * math.exp(z)), -9, math.log(1e4))[0]
    k = lambda c: math.log(body(c) + stats.norm.sf(math.log(1e4)) * math.exp(1e4 * c))
    assert found.value == pytest.approx(by_minimising(k, 0.1, 0.01), rel=1e-6)


def test_the_tilted_law():
    worst = bt.bounds(stats.expon(), bt.KL(0.1)).upper.worst
    tilted = stats.expon(scale=1.5162211614)
    assert worst.density([-1, 0.3, 9]) == pytest.approx(tilted.pdf([-1, 0.3, 9]))
    assert worst.expect(lambda x: x**2) == pytest.approx(tilted.moment(2))
    assert stats.kstest(worst.sample(5000), tilted.cdf).pvalue > 0.01


def test_a_pole_of_the_observable_is_a_tail():
    near_pole = lambda power: bt.bounds(bt.Distribution(stats.norm(), lambda x: abs(x - 0.3) ** -power), bt.KL(1e-3))
    assert near_pole(0.1).baseline.value < near_pole(0.1).upper.value == math.inf
    assert near_pole(1).baseline.value == math.inf


@pytest.mark.parametrize("observable", [lambda x: np.log(1 + np.exp(x)), lambda x: math.log(1 + math.exp(x))])
def test_an_overflow_inside_a_tame_observable_is_no_tail(observable):
    safe, naive = (bt.Distribution(stats.norm(), each) for each in (lambda x: np.logaddexp(0, x), observable))
    assert bt.bounds(naive, bt.KL(0.1)).upper.value == pytest.approx(bt.bounds(safe, bt.KL(0.1)).upper.value)


def test_what_falls_between_the_first_points_is_found():
    narrow = bt.bounds(stats.norm(), bt.KL(0), bt.Probability(above=3, below=3.0001)).baseline
    assert narrow.value == pytest.approx(stats.norm.sf(3) - stats.norm.sf(3.0001))
    spike = bt.Distribution(stats.norm(), lambda x: abs(x - 1.3) < 1e-5)
    assert "too narrow" in bt.bounds(spike, bt.KL(0.1)).upper.reason
    far_mode = stats.rv_histogram(([1 - 1e-5, 0, 1e-5], [0, 1, 90, 110]), density=False)
    assert bt.bounds(far_mode, bt.KL(0)).baseline.value == pytest.approx(0.5 + 99.5e-5)
    listed = stats.rv_discrete(values=([0, 1.5, 1e6], [0.5, 0.49999, 1e-5]))
    assert bt.bounds(listed, bt.KL(0)).baseline.value == pytest.approx(10.749985)


def test_a_cumulant_formula_is_not_followed_past_its_pole():
    upper = bt.bounds(bt.Cumulant(lambda c: math.log(1 / (1 - c) ** 2)), bt.KL(100)).upper
    assert upper.value == pytest.approx(by_minimising(lambda c: -2 * math.log(1 - c), 100, 1))


def test_the_reverse_test_goes_to_any_budget():
    assert bt.rate_function(bt.Gaussian(0, 1), 5000).value == pytest.approx(1.25e7)
    assert bt.reverse_stress(
        bt.Finite([0, 1], [1 - 1e-8, 1e-8]), 0.5, ball=bt.ChiSquare(0)
    ).budget.value == pytest.approx(2.5e7)
    gone = bt.reverse_stress(stats.norm(), 0, bt.Probability(above=1.5)).budget
    assert gone.value == pytest.approx(-stats.norm.logcdf(1.5))


@pytest.mark.parametrize("budget", [1e-28, 1e-22, 1e-16])
def test_a_tiny_budget_leaves_a_quantile_where_it_is(budget):
    found = bt.bounds(stats.norm(), bt.KL(budget), bt.Quantile(0.99))
    assert (found.lower.value, found.upper.value) == pytest.approx([stats.norm.isf(0.01)] * 2)


def test_skewness_where_the_budget_buys_a_single_point():
    upper = bt.bounds(bt.Finite([0, 1, 2, 5], [0.4, 0.3, 0.2, 0.1]), bt.KL(1), "skewness").upper
    assert (upper.value > 50, upper.kind) == (True, "inner")


def test_a_mean_that_does_not_exist():
    found = bt.bounds(stats.cauchy(), bt.KL(0.1))
    assert "does not exist" in found.baseline.reason
    one_sided = bt.bounds(stats.pareto(0.8), bt.KL(0.1))
    assert one_sided.lower.value < one_sided.baseline.value == math.inf


def test_a_gaussian_with_any_observable_is_sampled():
    law = bt.Gaussian([0, 0, 0], 1, observable=lambda x: np.abs(x[0] + x[1] + x[2]))
    truth = bt.bounds(stats.halfnorm(scale=3**0.5), bt.KL(0.1)).upper.value
    upper = bt.bounds(law, bt.KL(0.1), rtol=0.01).upper
    assert abs(upper.value - truth) < 1.5 * upper.half_width < 0.02


def test_a_cumulant_function_with_a_kink_gives_a_mixture():
    upper = bt.bounds(bt.Cumulant(lambda c: max(c**2 / 2, 3 * c - 2.5)), bt.KL(1.0)).upper
    assert (upper.value, upper.regime, upper.tilt) == (pytest.approx(1.5, abs=1e-7), "mixture", pytest.approx(1))


def test_a_cumulant_function_with_a_heavy_tail():
    found = bt.bounds(bt.Cumulant(lambda c: -math.log(1 - c), (-math.inf, 0)), bt.KL(0.1))
    assert (found.lower.value, found.upper.value) == (pytest.approx(0.6168168318), math.inf)


@pytest.mark.parametrize(
    ("q", "p", "order", "expected"),
    [
        (stats.norm(1), stats.norm(), 50, 25),
        (stats.norm(1), bt.Gaussian(0, 1), 0.5, 0.25),
        (stats.expon(scale=2), stats.expon(), 1, 1 - math.log(2)),
        (stats.expon(scale=2), stats.expon(), 2, math.inf),
        (stats.poisson(3), stats.poisson(2), 1, 3 * math.log(1.5) - 1),
        (stats.uniform(), stats.uniform(0, 2), 3, math.log(2)),
        (stats.uniform(0, 2), stats.uniform(), 1, math.inf),
        (stats.uniform(0, 2), stats.uniform(), 0.5, math.log(2)),
        (stats.t(2), stats.norm(), 1, math.inf),
        (bt.Finite([0, 1]), stats.poisson(1), 1, 1 - math.log(2)),
        (bt.Finite([0, 1]), stats.norm(), 1, math.inf),
        (bt.Finite([1, 2]), bt.Finite([0, 1]), 1, math.inf),
        (bt.Gaussian([1, 1], np.ones((2, 2))), bt.Gaussian([0, 0], np.ones((2, 2))), 1, 0.5),
        (bt.Gaussian([1, 0], np.ones((2, 2))), bt.Gaussian([0, 0], np.ones((2, 2))), 1, math.inf),
    ],
)
def test_divergences(q, p, order, expected):
    assert bt.renyi_divergence(q, p, order) == pytest.approx(expected, abs=1e-8)


LAW = bt.Finite([0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bt.KL(-1), "budget: cannot be negative"),
        (lambda: bt.Renyi(1, 0.5), "order: must lie between 1"),
        (lambda: bt.Finite([0, 1], [0.5, 0.6]), "add up to 1.1"),
        (lambda: bt.Samples([1, math.nan, 2]), r"NaN or infinity, first at index \[1\]"),
        (lambda: bt.Samples([1, 2], [1, -1]), "weights: cannot be negative"),
        (lambda: bt.Samples(np.ma.masked_equal([1.0, 2, 3], 2)), "masked"),
        (lambda: bt.Gaussian([0, 0], [[1, 2], [2, 1]]), "not positive semi-definite"),
        (lambda: bt.Cumulant(np.exp), "must be 0 at 0"),
        (lambda: bt.bounds(bt.Cumulant(lambda c: -c * c), bt.KL(1)), "not convex"),
        (lambda: bt.all_renyi_between(bt.Finite([0, 70]), LAW), "infinite relative entropy"),
        (lambda: bt.bounds([1, 2], bt.KL(1)), r"Samples\(values\)"),
        (lambda: bt.bounds(LAW, 0.1), r"such as KL\(0.1\)"),
        (lambda: bt.bounds(LAW, bt.KL(1), "varience"), "Did you mean 'variance'"),
        (lambda: bt.bounds(LAW, bt.KL(1), "correlation"), "needs two columns"),
        (lambda: bt.bounds(bt.Samples(np.eye(3)), bt.KL(1)), "needs one number for each point"),
        (lambda: bt.bounds(stats.gamma, bt.KL(1)), "needs its parameters"),
        (lambda: bt.bounds(stats.norm(0, -1), bt.KL(1)), "does not allow"),
        (lambda: bt.bounds(bt.Distribution(stats.norm(), np.log), bt.KL(1)), "gives NaN or overflows at"),
        (lambda: bt.bounds(bt.Cumulant(lambda c: c * c), bt.KL(1), "variance"), "cannot give the variance"),
        (lambda: bt.bounds(LAW, bt.Drift(1.0)), "of a diffusion"),
        (lambda: bt.Shortfall(99, "upper"), "strictly between 0 and 1"),
        (lambda: bt.relative_entropy(bt.Samples([1, 2]), LAW), "Fit one"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(bt.InputError, match=message):
        call()
