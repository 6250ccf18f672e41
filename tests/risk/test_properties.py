"""What must hold for every law, and agreement with a general optimiser."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import backtilt as bt

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)
BALLS = {
    "KL": bt.KL,
    "χ²": bt.ChiSquare,
    "Rényi 1.5": lambda b: bt.Renyi(b, 1.5),
    "Rényi 40": lambda b: bt.Renyi(b, 40),
}


def random_law(seed, count=6):
    rng = np.random.default_rng(seed)
    return bt.Finite(np.round(rng.standard_normal(count) * 3, 1), rng.dirichlet(np.full(count, 2.0)))


def shortfall(x, q, mass=0.3):
    return min(t + q @ np.maximum(x - t, 0) / mass for t in x)


QUANTITIES = {
    "mean": ("mean", lambda x, q: q @ x),
    "variance": ("variance", lambda x, q: q @ (x - q @ x) ** 2),
    "probability": (bt.Probability(above=0.05), lambda x, q: q @ (x > 0.05)),
    "upper shortfall": (bt.Shortfall(0.7, "upper"), shortfall),
    "lower shortfall": (bt.Shortfall(0.7, "lower"), lambda x, q: -shortfall(-x, q)),
    "risk-sensitive": (bt.RiskSensitive(-0.7), lambda x, q: math.log(q @ np.exp(-0.7 * x)) / -0.7),
}


def divergence(q, p, order):
    return stats.entropy(q, p) if order == 1 else math.log(p @ (q / p) ** order) / (order - 1)


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("name", QUANTITIES)
def test_the_worst_case_attains_the_bound_and_no_model_passes_it(name, ball):
    quantity, evaluate = QUANTITIES[name]
    for seed, budget in (1, 0.05), (2, 0.6), (3, 2.5):
        law, region = random_law(seed), BALLS[ball](budget)
        x, p, found = law.points, law.probabilities, bt.bounds(law, region, quantity)
        assert found.baseline.value == pytest.approx(evaluate(x, p))
        for side, bound in (-1, found.lower), (1, found.upper):
            assert evaluate(x, bound.worst.probabilities) == pytest.approx(bound.value, abs=1e-6)
            assert divergence(bound.worst.probabilities, p, region.order) < region.divergence + 1e-7
            spare = lambda q, p=p, region=region: region.divergence - divergence(q / q.sum(), p, region.order)
            rival = optimize.minimize(
                lambda q, x=x, side=side: -side * evaluate(x, q / q.sum()),
                p,
                method="SLSQP",
                bounds=[(1e-12, 1)] * len(p),
                constraints={"type": "ineq", "fun": spare},
            )
            assert spare(rival.x) < -1e-7 or -rival.fun <= side * bound.value + 1e-5


@seeded
@given(seeds, st.sampled_from(list(BALLS)))
def test_bounds_grow_with_the_budget_and_are_concave_in_it(seed, ball):
    kind = bt.KL if ball == "KL" else lambda budgets: bt.CressieRead(budgets, BALLS[ball](1).order)
    curve = bt.bounds(random_law(seed), kind(np.linspace(0, 4, 17)))
    for reach in curve.upper - curve.baseline.value, curve.baseline.value - curve.lower:
        assert reach[0] == 0
        assert (np.diff(reach) >= -1e-12).all()
        assert (np.diff(reach, 2) <= 1e-9).all()


@seeded
@given(seeds, st.floats(1e-9, 3), st.sampled_from(list(BALLS)))
def test_an_interior_worst_case_spends_the_whole_budget(seed, budget, ball):
    law, region = random_law(seed), BALLS[ball](budget)
    if (upper := bt.bounds(law, region).upper).regime == "interior":
        assert bt.renyi_divergence(upper.worst, law, region.order) == pytest.approx(region.divergence, rel=1e-5)
        assert bt.reverse_stress(law, upper.value, ball=region).budget.value == pytest.approx(budget, rel=1e-5)
    assert upper.worst.probabilities @ law.points == pytest.approx(upper.value, abs=1e-9)


@seeded
@given(seeds, st.floats(1e-3, 3))
def test_bounds_from_moments_hold_the_tight_one(seed, budget):
    found = bt.bounds(random_law(seed), bt.KL(budget))
    assert len(found.from_moments) == 5
    for lower, upper in found.from_moments.values():
        assert lower - 1e-9 <= found.lower.value <= found.upper.value <= upper + 1e-9


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1.0), (0, 1e-120), (0, 1e120), (-3.0, -2.0)])
@pytest.mark.parametrize("ball", [bt.KL(0.2), bt.ChiSquare(0.2)])
@pytest.mark.parametrize("kind", ["finite", "samples", "many samples", "scipy"])
def test_shifts_and_scalings(kind, ball, shift, scale):
    draws = np.random.default_rng(0).standard_normal(50_000 if kind == "many samples" else 2000)

    def reaches(shift, scale):
        model = bt.Finite(shift + scale * draws) if kind == "finite" else bt.Samples(shift + scale * draws)
        found = bt.bounds(stats.norm(shift, abs(scale)) if kind == "scipy" else model, ball)
        figures = [(bound.low, bound.value, bound.high) for bound in (found.lower, found.upper)]
        return np.sort((np.ravel(figures) - shift) / scale)

    assert reaches(shift, scale) == pytest.approx(reaches(0, 1), abs=2e-5)


def test_a_variance_does_not_feel_a_large_mean():
    law = random_law(4)
    moved = bt.bounds(bt.Finite(law.points + 1e9, law.probabilities), bt.KL(0.3), "variance")
    still = bt.bounds(law, bt.KL(0.3), "variance")
    assert (moved.lower.value, moved.upper.value) == pytest.approx((still.lower.value, still.upper.value), rel=1e-6)


@pytest.mark.parametrize("budget", [1e-24, 1e-8, 1e3, 1e6])
@pytest.mark.parametrize("model", [stats.norm(), bt.Gaussian([0, 0], [[1, -0.5], [-0.5, 1]], linear=1)])
def test_any_size_of_budget(model, budget):
    assert bt.bounds(model, bt.KL(budget)).upper.value == pytest.approx(math.sqrt(2 * budget), rel=1e-3, abs=0)


def test_the_least_variance_is_the_global_one():
    # The nearest cluster is wide, and a far one is narrow.
    law = bt.Finite([-1, 0, 1, 10, 10.01], [0.3, 0.3, 0.3, 0.05, 0.05])
    assert bt.bounds(law, bt.KL(2.31), "variance").lower.value < 2.6e-5
    assert bt.bounds(bt.Finite([-1, 0, 1, 10, 10.01], [0.2] * 5), bt.KL(1.0), "variance").lower.value < 2.5e-5


def test_a_quantile_is_the_baseline_s_at_a_moved_level():
    level = optimize.brentq(lambda p: stats.entropy([0.01, 0.99], [p, 1 - p]) - 0.3, 1e-300, 0.01, xtol=1e-300)
    found = bt.bounds(stats.t(3), bt.KL(0.3), bt.Quantile(0.99))
    assert (found.baseline.value, found.upper.value) == pytest.approx(stats.t(3).isf([0.01, level]))
    lower_tail = bt.bounds(stats.t(3), bt.KL(0.3), bt.Quantile(0.99, "lower"))
    assert (lower_tail.lower.value, lower_tail.upper.value) == pytest.approx((-found.upper.value, -found.lower.value))
    steps = bt.Finite([0, 1, 2, 5], [0.4, 0.3, 0.2, 0.1])
    assert [bt.bounds(steps, bt.KL(0), bt.Quantile(p)).baseline.value for p in (0.4, 0.7, 0.71, 0.9)] == [0, 1, 2, 2]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", ["mean", "probability", "upper shortfall", "lower shortfall", "variance"])
def test_a_wasserstein_worst_case_is_at_the_radius_and_beats_random_moves(name, order):
    (quantity, evaluate), law, order = QUANTITIES[name], random_law(5), 2 if name == "variance" else order
    found, rng = bt.bounds(law, bt.Wasserstein(0.4, order), quantity), np.random.default_rng(0)
    levels = (np.arange(200_000) + 0.5) / 200_000
    inverse = lambda law: np.quantile(law.points, levels, weights=law.probabilities, method="inverted_cdf")
    for bound in found.lower, found.upper:
        assert evaluate(bound.worst.points, bound.worst.probabilities) == pytest.approx(bound.value, abs=1e-6)
        assert np.mean(np.abs(inverse(bound.worst) - inverse(law)) ** order) ** (1 / order) < 0.4 + 1e-3
    for moves in rng.standard_normal((300, 6)) ** 3:
        moved = law.points + 0.4 * moves / (law.probabilities @ np.abs(moves) ** order) ** (1 / order)
        assert found.lower.value - 1e-7 <= evaluate(moved, law.probabilities) <= found.upper.value + 1e-7


def test_a_wasserstein_bound_on_an_observable_is_the_linear_program_s():
    law, places = random_law(6, 4), np.arange(-1200, 1201) / 100
    function = lambda y: np.sin(2 * y) + np.maximum(y - 1, 0) / 2
    costs = (places - law.points[:, None]) ** 2
    rows = np.kron(np.eye(4), np.ones(len(places)))
    best = optimize.linprog(-np.tile(function(places), 4), costs.reshape(1, -1), [0.49], rows, law.probabilities)
    upper = bt.bounds(bt.Finite(law.points, law.probabilities, function), bt.Wasserstein(0.7, 2)).upper
    assert upper.value == pytest.approx(-best.fun, abs=1e-4)
    assert upper.worst.probabilities @ upper.worst.values == pytest.approx(upper.value)


def test_a_wasserstein_quantile():
    # The top tenth of a uniform law is pushed to q at a cost of 0.1 (q − 0.95).
    found = bt.bounds(stats.uniform(), bt.Wasserstein(0.02), bt.Quantile(0.9))
    assert (found.lower.value, found.upper.value) == pytest.approx((0.7, 1.15))
