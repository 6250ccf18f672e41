import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import backtilt as bt
from benchmarks.sample_coverage import NORMAL, series, study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_intervals_on_a_mean_hold(correlation):
    given, held = study(NORMAL, 10_000, correlation, bt.KL([0.01, 1.0]), "mean", 200).sum(axis=(0, 1))
    assert given > 0.95 * 800
    assert 0.93 < held / given < 0.995


@pytest.mark.parametrize(
    ("ball", "quantity"),
    [
        (bt.KL([0.05]), bt.Probability(above=1)),
        (bt.ChiSquare([0.1]), bt.Quantile(0.9)),
        (bt.Wasserstein([0.1], 2), "std"),
    ],
)
def test_intervals_on_other_quantities_hold(ball, quantity):
    given, held = study(NORMAL, 2000, 0.7, ball, quantity, 150).sum(axis=(0, 1))
    assert given > 0.9 * 300
    assert 0.91 < held / given < 0.997


def test_dependence_widens_the_interval_as_theory_says(rng):
    rows = series(rng, NORMAL, 400_000, 0.9)
    allowed, ignored = (bt.bounds(bt.Samples(rows, independent=flag), bt.KL(0.1)).baseline for flag in (False, True))
    assert ignored.half_width == pytest.approx(1.96 / 400_000**0.5, rel=0.03)
    assert allowed.half_width / ignored.half_width == pytest.approx(19**0.5, rel=0.08)


def test_importance_weights_give_the_weighted_law(rng):
    truth, held = math.sqrt(2 * 3), 0
    for _ in range(60):
        draws = rng.normal(1, 1.5, 4000)
        upper = bt.bounds(bt.Samples(draws, NORMAL.pdf(draws) / stats.norm.pdf(draws, 1, 1.5)), bt.KL(3)).upper
        held += upper.status != "unreliable" and upper.low < truth < upper.high < upper.low + 0.1
    assert held >= 53


def test_a_heavy_tail_is_unreliable_and_leaves_the_other_side(rng):
    found = bt.bounds(bt.Samples(rng.lognormal(size=10_000)), bt.KL(0.01))
    assert (found.upper.status, found.upper.low) == ("unreliable", None)
    assert "too heavy" in found.upper.reason
    assert found.upper.sample_value == pytest.approx(2.0, abs=0.1)
    assert found.upper.effective_size == pytest.approx(9700, rel=0.15)
    assert f"For the sample itself it is {found.upper.sample_value:.6g}" in str(found.upper)
    assert found.lower.low < 1.379039126 + 0.02
    assert found.lower.high > 1.379039126 - 0.02


def test_a_budget_that_outruns_the_sample(rng):
    draws = rng.standard_normal(1000)
    upper = bt.bounds(bt.Samples(draws), bt.KL(10)).upper
    assert (upper.status, upper.sample_value) == ("unreliable", draws.max())
    assert "outruns" in upper.reason
    assert "outruns" in bt.bounds(bt.Samples(draws), bt.KL(0.1), bt.Quantile(0.99)).upper.reason
    assert "outruns" in bt.reverse_stress(bt.Samples(draws), 9).budget.reason


def test_an_extreme_that_many_rows_share_is_a_true_saturation(rng):
    lower = bt.bounds(bt.Samples(np.maximum(rng.standard_normal(1000), 0)), bt.KL(1)).lower
    assert (lower.low, lower.high, lower.status, lower.regime) == (0, 0, "converged", "saturated")
    barely = bt.bounds(bt.Samples(rng.permutation(np.repeat([0.0, 1.0], 200))), bt.KL(0.7)).lower
    assert barely.value == 0 < barely.high


@pytest.mark.parametrize(
    ("rows", "reason"),
    [(np.zeros(500), "do not differ"), ([1.0, 3.0, 2.0], "too few"), (np.cumsum(NORMAL.rvs(5000, 1)), "too dependent")],
)
def test_rows_that_say_too_little(rows, reason):
    assert reason in bt.bounds(bt.Samples(rows), bt.KL(0.01)).baseline.reason


def test_counts_allow_for_a_next_value_too_rare_to_be_seen():
    given, held = study(stats.poisson(0.05), 1000, 0.0, bt.KL([1.0, 4.0]), "mean", 60)[:, 1].T
    assert held[0] >= 0.93 * given[0] > 50
    assert given[1] == 0
    assert study(stats.poisson(3), 1000, 0.0, bt.KL([0.0]), "mean", 40)[0, 0, 0] == 40  # ties are no heavy tail


def test_importance_weights_that_miss_the_bulk(rng):
    draws = rng.normal(3, 1, 5000)
    found = bt.bounds(bt.Samples(draws, np.exp(-3 * draws)), bt.KL(0), bt.Probability(above=3))
    assert found.baseline.status == "unreliable"


def test_an_event_that_was_never_seen_may_still_happen(rng):
    found = bt.bounds(bt.Samples(rng.standard_normal(1000), independent=True), bt.KL(0.1), bt.Probability(above=5))
    assert (found.baseline.low, found.baseline.high) == (0, pytest.approx(1 - 0.025**0.001))
    assert found.upper.high > 0.02
    assert found.upper.status == "limit"


def test_sorted_rows_are_not_taken_for_dependent_ones(rng):
    found = bt.bounds(bt.Samples(np.sort(rng.standard_normal(2000))), bt.KL(0.1))
    assert found.baseline.half_width == pytest.approx(1.96 / 2000**0.5, rel=0.15)
    assert "sorted" in found.note


@pytest.mark.parametrize("weighted", [False, True])
def test_merging_many_rows_keeps_the_sample_s_own_bound(weighted, rng):
    rows = np.concatenate([rng.gamma(2, size=150_000), np.zeros(20_000), 40 + rng.random(50)])
    rows, weights = rng.permutation(rows), rng.random(len(rows)) if weighted else np.ones(len(rows))
    samples, exact = bt.Samples(rows, weights if weighted else None), bt.Finite(rows, weights / weights.sum())
    for budget, quantity in (0.01, "mean"), (2.0, "mean"), (0.1, "std"):
        found, truth = (bt.bounds(model, bt.KL(budget), quantity) for model in (samples, exact))
        assert (found.lower.sample_value, found.upper.sample_value) == pytest.approx(
            (truth.lower.value, truth.upper.value), rel=1e-8, abs=1e-9
        )
        assert stats.entropy(found.upper.worst.probabilities, weights) == pytest.approx(budget, 1e-7)


def test_the_reverse_test_has_an_interval(rng):
    found = [bt.reverse_stress(bt.Samples(rng.standard_normal(2000)), -0.6).budget for _ in range(40)]
    assert sum(each.low < 0.18 < each.high for each in found) >= 35
    assert np.median([each.half_width for each in found]) == pytest.approx(
        1.96 * (math.expm1(0.36) / 2000) ** 0.5, rel=0.2
    )


def test_a_curve_keeps_the_order_and_marks_what_is_unreliable(rng):
    curve = bt.bounds(bt.Samples(rng.standard_normal(1000)), bt.KL([9, 0.02, 0.5]))
    assert curve.budgets.tolist() == [9, 0.02, 0.5]
    assert curve.upper == pytest.approx([math.nan, 0.2, 1.0], abs=0.1, nan_ok=True)


def test_jax_is_never_imported():
    code = "import sys, backtilt as bt; bt.bounds(bt.Samples([1, 2, 4]), bt.KL(1)); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
