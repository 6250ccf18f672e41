"""Steady states whose constants are stated, or are those of a Gaussian."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import backtilt as bt

D = bt.Finite([0, 1, 2, 5], [0.4, 0.3, 0.2, 0.1])
DRAWS = np.random.default_rng(0).normal(size=4000)


def bounded(law, rate=0.1, **constants):
    return bt.bounds(bt.SteadyState(law, **constants), bt.KLRate(rate))


def ends(found):
    return found.lower.value, found.upper.value


def test_log_sobolev_is_exact_for_the_mean_of_an_ornstein_uhlenbeck_process():
    found = bounded(bt.Gaussian(0, 1))
    assert ends(found) == pytest.approx((-2 * math.sqrt(0.1), 2 * math.sqrt(0.1)), rel=1e-12)
    assert (found.upper.kind, found.upper.method, found.upper.worst) == ("outer", "log-Sobolev", None)
    assert found.constants == {"convexity": 1, "log_sobolev": 2, "poincare": 1}
    assert "dynamics are taken to be" in found.note


def test_the_square_of_an_ornstein_uhlenbeck_process():
    found = bounded(bt.Gaussian(0, 1, quadratic=1))
    exact = (math.sqrt(1.1) - math.sqrt(0.1)) ** 2, (math.sqrt(1.1) + math.sqrt(0.1)) ** 2
    assert exact[1] == pytest.approx(1.8633249581)
    assert found.upper.value == pytest.approx(2.1787524359, abs=1e-10)
    assert all(low < exact[0] and exact[1] < high for low, high in found.inequalities.values())
    assert found.inequalities["reversible"] == pytest.approx((1 - math.sqrt(0.4) - 0.1, math.inf))


def test_a_gaussians_asymptotic_variance_is_the_integral_of_its_autocovariance():
    mean, covariance, square = np.array([1.0, -2]), np.array([[2, 0.7], [0.7, 1]]), np.array([[1, 0.4], [0, 3]])
    symmetric = (square + square.T) / 2
    slope, (sizes, axes) = [1, 0] + 2 * symmetric @ mean, np.linalg.eigh(covariance)

    def autocovariance(t):
        lagged = axes * (sizes * np.exp(-t / sizes)) @ axes.T
        return slope @ lagged @ slope + 2 * np.trace(symmetric @ lagged @ symmetric @ lagged)

    found = bounded(bt.Gaussian(mean, covariance, [1, 0], square)).constants
    assert found["asymptotic_variance"] == pytest.approx(2 * integrate.quad(autocovariance, 0, 100)[0])
    assert found["poincare"] == pytest.approx(1.5 + math.sqrt(0.74))


@pytest.mark.parametrize("law", [D, bt.Cumulant(lambda c: math.log(D.probabilities @ np.exp(c * D.values)))])
def test_each_side_of_the_poincare_bound_has_its_own_limit(law):
    found = bounded(law, 0.01, poincare=2, asymptotic_variance=5, limits=(0, 5))
    reach = 2 * math.sqrt(2 * 2.16 * 0.01)
    assert found.inequalities["Poincaré"] == pytest.approx((1.2 - reach - 0.024, 1.2 + reach + 0.076))
    assert ends(found) == pytest.approx((1.2 - math.sqrt(0.1) - 0.024, 1.2 + math.sqrt(0.1) + 0.076))
    assert found.upper.method == "reversible"


@pytest.mark.parametrize("constants", [{"log_sobolev": 0.5}, {"log_sobolev": 9, "convexity": 4}])
def test_log_sobolev_is_the_static_bound(constants):
    assert ends(bounded(stats.expon(), 0.2, **constants)) == pytest.approx((0.6168168318, 1.5162211614))


@pytest.mark.parametrize("law", [D, bt.Gaussian(0, 1, quadratic=1), stats.poisson(3), bt.Samples(DRAWS)])
def test_a_logarithmic_f_is_log_sobolev(law):
    found = bounded(law, log_sobolev=2, f_sobolev=lambda x: np.log(x) / 2).inequalities
    assert found["F-Sobolev"] == pytest.approx(found["log-Sobolev"], rel=3e-6)
    assert found["F-Sobolev"][1] > found["log-Sobolev"][1]


@pytest.mark.parametrize(
    ("law", "k", "rate", "upper"),
    [(D, 2, 1, 3.2649110641), (D, 3, 0.1, 1.8085478698), (stats.lognorm(1), 2, 0.05, 2.3321519014)],
)
def test_a_power_f_is_cressie_read(law, k, rate, upper):
    found = bounded(law, rate, f_sobolev=lambda x: (x**k - k * x + k - 1) / (k * (k - 1) * x))
    assert upper < found.upper.value < upper * (1 + 1e-5)
    assert found.lower.value == pytest.approx(bt.bounds(law, bt.CressieRead(rate, k)).lower.value, abs=1e-5)


@pytest.mark.parametrize(
    "f", [lambda x: math.log1p(x) ** 0.5 - math.log(2) ** 0.5, lambda x: 1 - x**-0.5, lambda x: abs(x - 1) / x]
)
def test_any_f_gives_the_greatest_chance_that_its_divergence_allows(f):
    spent = lambda q: q * f(q / 0.2) + (1 - q) * f((1 - q) / 0.8) - 0.05
    exact = optimize.brentq(spent, 1e-9, 0.2), optimize.brentq(spent, 0.2, 1 - 1e-9)
    assert ends(bounded(bt.Finite([0, 1], [0.8, 0.2]), 0.05, f_sobolev=f)) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("p", [1e-6, 1e-12])
@pytest.mark.parametrize("f", [np.log, lambda x: x - 1])
def test_f_bounds_the_chance_of_a_rare_event(p, f):
    exact = optimize.brentq(lambda q: q * f(q / p) + (1 - q) * f((1 - q) / (1 - p)) - 0.05, p, 0.9, xtol=1e-20)
    assert exact < bounded(bt.Finite([0, 1], [1 - p, p]), 0.05, f_sobolev=f).upper.value < exact * (1 + 1e-4)


def test_f_bounds_an_observable_that_is_nearly_always_tiny():
    law = bt.Distribution(stats.norm(), lambda x: special.expit(10 * x - 70))
    exact = bt.bounds(law, bt.KL(0.05)).upper.value
    assert exact < bounded(law, 0.05, f_sobolev=np.log).upper.value < exact * (1 + 1e-4)


@pytest.mark.parametrize(
    ("law", "f"),
    [
        (stats.lognorm(0.01), np.log),
        (stats.pareto(1.9), lambda x: x - 1),
        (stats.expon(), lambda x: np.log1p(x) ** 0.9 - math.log(2) ** 0.9),
        (stats.halfnorm(), lambda x: 1 - x**-0.5),
    ],
)
def test_a_tail_too_heavy_for_f_has_no_bound(law, f):
    found = bounded(law, f_sobolev=f)
    assert (found.upper.value, found.upper.regime) == (math.inf, "infinite")
    assert law.support()[0] < found.lower.value < law.mean()


def test_a_poincare_constant_alone_needs_a_limit():
    found = bounded(stats.expon(), 0.01, poincare=4)
    assert ends(found) == pytest.approx((1 - 0.4 - 0.04, math.inf))
    assert "an upper limit" in found.upper.note
    assert "log_sobolev" in found.upper.note


def test_the_range_of_samples_is_no_limit():
    draws = bt.Samples(np.tanh(DRAWS))
    assert ends(bounded(draws, poincare=1)) == (-math.inf, math.inf)
    assert ends(bounded(draws, 50, poincare=1, limits=(-2, 3))) == (-2, 3)


def test_intervals_from_samples_cover_the_laws_own_bound():
    truth = 1 / 3 + 2 * math.sqrt(4 / 45 * 0.2) + 2 / 3 * 0.2
    draws = np.random.default_rng(1).random((60, 500)) ** 2
    found = [bounded(bt.Samples(each), 0.2, poincare=1, limits=(0, 1)).upper for each in draws]
    assert sum(each.low < truth < each.high for each in found) >= 55
    assert max(each.half_width for each in found) < 0.06


def test_an_inequality_that_outruns_the_samples_is_left_out():
    draws = bt.Samples(np.tanh(DRAWS))
    assert bounded(draws, 4, log_sobolev=2).upper.status == "unreliable"
    found = bounded(draws, 4, log_sobolev=2, limits=(-1, 1))
    assert (found.upper.value, found.upper.method) == (1, "range")
    assert "log-Sobolev bound is left out" in found.upper.note
    assert math.isnan(found.inequalities["log-Sobolev"][1])


def test_curves_and_reverse_stress():
    model = bt.SteadyState(bt.Gaussian(0, 1))
    curve = bt.bounds(model, bt.KLRate([0.25, 0, 1]))
    assert curve.upper == pytest.approx([1, 0, 2])
    assert curve[0].inequalities["log-Sobolev"] == pytest.approx((-1, 1))
    assert json.loads(json.dumps(curve.to_dict()))["constants"]["poincare"] == 1
    assert "log-Sobolev: -1 to 1" in str(curve[0])
    needed = bt.reverse_stress(model, -3.0)
    assert (needed.budget.value, needed.budget.kind) == (pytest.approx(2.25), "outer")
    assert bt.reverse_stress(bt.SteadyState(D, poincare=1), 6.0).budget.value == math.inf


@pytest.mark.parametrize(
    ("law", "constants", "message"),
    [
        (D, {}, "poincare: is needed"),
        (D, {"poincare": -1}, "poincare: must be a finite number above 0, got -1"),
        (D, {"asymptotic_variance": 1}, "State poincare as well"),
        (D, {"convexity": 1}, "convexity: is that of a diffusion"),
        (stats.poisson(3), {"convexity": 1}, "this law is discrete"),
        (bt.Gaussian(0, 4), {"convexity": 1}, "only 0.25"),
        (np.abs, {"poincare": 1}, r"goes in Potential\(W\)"),
        (bt.Finite(np.eye(2)), {"poincare": 1}, "observable: the mean needs one number"),
        (D, {"poincare": 1, "limits": (3, 1)}, "limits: must be a pair"),
        (D, {"poincare": 1, "limits": (0, 4)}, "limits: are .0, 4., but"),
        (stats.norm(), {"poincare": 1, "limits": (-100, 100)}, "goes beyond them"),
        (bt.Gaussian(0, 1), {"limits": (-100, 100)}, "goes beyond them"),
        (bt.Samples(DRAWS), {"poincare": 1, "limits": (-3, 9)}, "goes beyond them"),
        (D, {"f_sobolev": 2.0}, "f_sobolev: must be a function"),
        (D, {"f_sobolev": np.log1p}, r"F\(1\) = 0.693"),
        (D, {"f_sobolev": lambda x: np.tanh(x - 1)}, "convex"),
        (D, {"f_sobolev": lambda x: np.sqrt(np.log(x))}, "must be finite"),
        (bt.Cumulant(lambda c: c * c), {"f_sobolev": np.log}, "more of the law than a Cumulant"),
    ],
)
def test_bad_constants_are_refused(law, constants, message):
    with pytest.raises(bt.InputError, match=message):
        bounded(law, **constants)


@pytest.mark.parametrize(
    ("ball", "quantity", "message"),
    [(bt.KL(0.1), "mean", "ball: .* Use KLRate"), (bt.KLRate(1, 2), "mean", "plus"), (bt.KLRate(1), "std", "quantity")],
)
def test_other_questions_are_refused(ball, quantity, message):
    with pytest.raises(bt.InputError, match=message):
        bt.bounds(bt.SteadyState(D, poincare=1), ball, quantity)


def test_jax_is_not_imported():
    code = "import sys, backtilt.risk.steady.baseline; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
