"""Values that were computed by other routes, to ten digits."""

import math

import numpy as np
import pytest
from scipy import special, stats

import backtilt as bt
from backtilt.risk.renyi import penalty

D = bt.Finite([0, 1, 2, 5], [0.4, 0.3, 0.2, 0.1])
UNIFORM = bt.Finite([0, 1, 2, 5])
GAP = bt.Finite([0, 1, 3], [0.3, 0.3, 0.4])
VARIANCE = (lambda x: [x, x**2]), (lambda m: m[1] - m[0] ** 2)


def near(value, tolerance=1e-9):
    return pytest.approx(value, abs=tolerance)


def ends(bounds):
    return bounds.lower.value, bounds.upper.value


class Cubed(stats.rv_continuous):
    """Density ∝ e^−x (1 + x)^−3, whose cumulant function is finite at the end of its domain."""

    def _pdf(self, x):
        return np.exp(-x) / (1 + x) ** 3 / (math.e * special.expn(3, 1))


class CubedInLogs(Cubed):
    def _logpdf(self, x):
        return -x - 3 * np.log1p(x) - 1 - np.log(special.expn(3, 1))


def test_divergences():
    assert bt.relative_entropy(UNIFORM, D) == near(0.1217772743)
    assert bt.renyi_divergence(UNIFORM, D, 2) / 2 == near(0.1319827729)
    shifted, wide = bt.Gaussian([1, 0], [[1, 0.3], [0.3, 1]]), stats.multivariate_normal([0, 0], 2)
    assert bt.relative_entropy(shifted, wide) == near(0.4903025203)
    assert bt.renyi_divergence(shifted, wide, 2) / 2 == near(0.3382814584)


def test_the_tight_bound_on_four_values():
    found = bt.bounds(D, bt.KL(0.1))
    assert ends(found) == near((0.6258517946, 1.9244503425))
    assert (found.baseline.value, found.upper.tilt) == near((1.2, 0.2553577732))
    assert (found.upper.low, found.upper.high, found.upper.status) == (
        found.upper.value,
        found.upper.value,
        "converged",
    )


def test_saturation_begins_at_the_log_of_the_top_probability():
    before, after = bt.bounds(D, bt.KL([math.log(10) - 1e-3, math.log(10) + 1e-12]))
    assert (before.upper.regime, after.upper.regime) == ("interior", "saturated")
    assert 4.99 < before.upper.value < after.upper.value == 5
    assert after.upper.worst.probabilities.tolist() == [0, 0, 0, 1]


def test_the_reverse_question():
    assert bt.reverse_stress(D, 2).budget.value == near(0.1200952700)
    assert [bt.rate_function(D, value).value for value in (1.2, 5, 0)] == near([0, math.log(10), -math.log(0.4)])
    assert bt.rate_function(D, 5.001).value == math.inf
    assert bt.rate_function(stats.lognorm(1), 1e6).value == 0
    assert bt.rate_function(stats.expon(), 3).value == near(2 - math.log(3))


def test_chernoff_holds_the_true_probability():
    bound = bt.chernoff(stats.norm(), 0.5, draws=100).value
    assert bound == pytest.approx(math.exp(-12.5))
    assert stats.norm.sf(5) < bound


@pytest.mark.parametrize(
    "model",
    [stats.expon(), bt.Cumulant(lambda c: -math.log(1 - c)), bt.Distribution(stats.uniform(), lambda x: -np.log(x))],
)
def test_the_exponential_law(model):
    found = bt.bounds(model, bt.KL(0.1))
    assert ends(found) == near((0.6168168318, 1.5162211614))
    assert found.upper.half_width < 1e-8


def test_a_domain_that_ends_before_the_budget_does():
    level = math.log(0.5 / (math.e * special.expn(3, 1)))  # K(1)
    k = lambda c: (1 - c) + math.log(special.expn(3, 1 - c)) - 1 - math.log(special.expn(3, 1))
    for model in CubedInLogs(a=0), bt.Cumulant(k, (-math.inf, 1)):
        upper = bt.bounds(model, bt.KL(1)).upper
        assert (upper.value, upper.regime, upper.tilt, upper.worst) == (near(1.5169319590), "boundary", near(1), None)
        assert upper.value == near(level + 1)
        regimes = [point.upper.regime for point in bt.bounds(model, bt.KL([0.4830680410 - 2e-3, 0.4830680410 + 2e-3]))]
        assert regimes == ["interior", "boundary"]
    shallow = bt.bounds(Cubed(a=0), bt.KL(1)).upper  # its density underflows at 700
    assert shallow.low < 1.5169319590 < shallow.high < shallow.low + 2e-3


@pytest.mark.parametrize(
    "law", [stats.lognorm(1), stats.lognorm(0.01), stats.t(30), stats.pareto(5), stats.weibull_min(0.98), stats.zipf(4)]
)
def test_a_heavy_tail_has_no_bound(law):
    found = bt.bounds(law, bt.KL(1e-6))
    assert (found.upper.value, found.upper.low, found.upper.regime) == (math.inf, math.inf, "infinite")
    assert "Rényi" in found.upper.note
    assert found.baseline.value == pytest.approx(law.mean(), abs=1e-7)


def test_the_expansion_is_wrong_at_order_three_halves():
    errors = [np.abs(np.subtract(ends(found), found.expansion)) for found in bt.bounds(D, bt.KL([1e-4, 1e-6]))]
    assert errors[0] / errors[1] == pytest.approx(1000, rel=0.05)


def test_bounds_from_moments():
    found = bt.bounds(D, bt.KL(0.1))
    reaches = {name: upper - 1.2 for name, (_, upper) in found.from_moments.items()}
    expected = {"Pinsker-Hoeffding": 1.1180339887, "mean and range": 1.0234196495, "Bernstein": 0.7839337357}
    assert reaches == near(expected | {"Bennett": 0.7744268195, "sharp Bennett": 0.7482922709})
    assert bt.moment_bounds(0.1, 1.2, variance=2.16, low=0, high=5)["Bennett"] == near(found.from_moments["Bennett"])
    given = bt.moment_bounds(0.5, 1.0, sub_gaussian=2.0, sub_gamma=(4.0, 3.0))
    assert given == {"sub-Gaussian": near((-1, 3)), "sub-gamma": near((-2.5, 4.5))}
    assert max(upper for _, upper in bt.bounds(D, bt.KL(9)).from_moments.values()) == 5


def test_variance():
    assert ends(bt.bounds(D, bt.KL(0.1), "variance")) == near((0.5994072287, 3.9595340157))
    for normal in stats.norm(), bt.Gaussian(7, 1):
        assert ends(bt.bounds(normal, bt.KL(0.1), "variance")) == near((0.4932394238, 1.7722498296))
    assert bt.bounds(stats.expon(), bt.KL(0.1), "variance").upper.value == math.inf


def test_correlation():
    law = bt.Gaussian([0, 0], [[1, 0.5], [0.5, 1]])
    found = bt.bounds(law, bt.KL(0.1), "correlation")
    assert ends(found) == near((0.0943218417, 0.7632727949))
    assert bt.relative_entropy(found.upper.worst, law) == near(0.1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    points = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ law.factor.T
    searched = bt.bounds(bt.Finite(points, np.outer(weights, weights).ravel() / (2 * np.pi)), bt.KL(0.1), "correlation")
    assert (ends(searched), searched.upper.kind) == (near((0.0943218417, 0.7632727949), 1e-6), "inner")


def test_the_laplace_principle_leaves_a_gap():
    assert bt.bounds(GAP, bt.KL(0.7), "variance").lower.value == near(0.1615405128)
    inner, outer = (bt.bounds(GAP, bt.KL(0.7), bt.Moments(*VARIANCE, outer=outer)) for outer in (False, True))
    assert (inner.lower.value, inner.lower.kind) == (near(0.1615405128), "inner")
    assert (outer.lower.value, outer.lower.kind) == (near(0.1330, 5e-5), "outer")
    assert (inner.upper.value, outer.upper.value) == near((2.25, 2.25), 1e-7)


def test_risk_sensitive_values():
    value = lambda law, aversion: bt.bounds(law, bt.KL(0), bt.RiskSensitive(aversion)).baseline.value
    ball = bt.all_renyi_between(UNIFORM, D)
    assert value(UNIFORM, 1) == near(3.6858780609)
    assert [value(D, gamma) + penalty(1, gamma, ball) for gamma in (0.5, 2)] == near([1.7717140477, 3.9837535691])
    best = bt.bounds(D, ball, bt.RiskSensitive(1))
    assert 1.7717140477 < best.lower.value < 3.6858780609 < best.upper.value < 3.9837535691


@pytest.mark.parametrize("model", [stats.norm(), bt.Cumulant(lambda c: c**2 / 2)])
def test_a_shift_attains_the_risk_sensitive_bounds_of_a_normal_law(model):
    assert ends(bt.bounds(model, bt.AllRenyi(0.5), bt.RiskSensitive(3))) == near((0.5, 2.5), 1e-7)


def test_a_rare_event():
    event = bt.Probability(above=5)
    lower, upper = np.log(ends(bt.bounds(stats.norm(), bt.AllRenyi(0.5), event)))
    assert (lower, upper) == near((-21.0540781701, -10.0759186179))
    shifted = [math.log(bt.bounds(stats.norm(shift), bt.KL(0), event).baseline.value) for shift in (-1, 1)]
    assert shifted == near([-20.737, -10.360], 1e-3)
    assert bt.bounds(stats.norm(), bt.KL(0.5), event).upper.value == near(0.0454657322)


def test_balls_for_heavy_tails():
    assert bt.bounds(D, bt.CressieRead(1, 2)).upper.value == near(3.2649110641)
    assert bt.bounds(D, bt.CressieRead(0.1, 3)).upper.value == near(1.8085478698)
    assert bt.bounds(D, bt.Renyi(math.log(1.6) / 2, 3)).upper.value == near(1.8085478698)
    assert bt.bounds(stats.lognorm(1), bt.ChiSquare(0.1)).upper.value == near(2.3321519014)
    assert bt.bounds(stats.pareto(1.9), bt.ChiSquare(0.1)).upper.value == math.inf
    squared = bt.Finite(D.points, D.probabilities, lambda y: y**2)
    assert bt.bounds(squared, bt.Wasserstein(0.5, 2)).upper.value == near(5.7473665961)
    assert bt.bounds(squared, bt.Wasserstein(0.5, 1)).upper.value == math.inf


@pytest.mark.parametrize(
    ("budget", "lower", "upper"), [(0.1, 1.8761613867, 2.1291717096), (30, 0.5250029877, 5.0541086533)]
)
def test_a_gaussian_quadratic_form(budget, lower, upper):
    law = bt.Gaussian(np.zeros(100), 2, quadratic=0.01)
    found = bt.bounds(law, bt.KL(budget))
    assert ends(found) == near((lower, upper))
    assert bt.relative_entropy(found.upper.worst, law) == near(budget)


@pytest.mark.parametrize(
    ("budget", "mean", "size"), [(0.1, 0.448, 819), (1, 1.410, 162), (3, 2.393, 15), (10, 3.249, 1)]
)
def test_the_plug_in_bound_of_a_thousand_normal_draws(budget, mean, size):
    rng = np.random.default_rng(0)
    runs = [bt.bounds(bt.Samples(rng.standard_normal(1000), independent=True), bt.KL(budget)).upper for _ in range(150)]
    values = [run.sample_value for run in runs]
    assert np.mean(values) == near(mean, 3.5 * stats.sem(values))
    assert np.median([run.effective_size for run in runs]) == pytest.approx(size, rel=0.1)
    assert (np.mean([run.status == "unreliable" for run in runs]) > 0.95) == (budget >= 3)
