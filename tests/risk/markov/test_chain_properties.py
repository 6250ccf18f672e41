"""Random chains against dense linear algebra, path by path, and their own worst cases."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, sparse, special

import backtilt as bt

KINDS = ["ergodic", "horizon", "hitting", "discounted"]


def random_rates(random, size, shape="scattered"):
    if shape == "grid":
        side = sparse.diags_array([np.ones(math.isqrt(size) - 1)] * 2, offsets=[1, -1])
        possible = sparse.kronsum(side, side).toarray() > 0
    else:
        possible = (random.random((size, size)) < 4 / size) | np.roll(np.eye(size, dtype=bool), 1, axis=1)
    return possible * random.uniform(0.2, 1, (size, size))


def chain_of(rates, discrete, start):
    if discrete:
        return bt.Chain(rates / rates.sum(axis=1, keepdims=True), start=start)
    return bt.Chain(generator=rates - np.diag(rates.sum(axis=1)), start=start)


def asked(kind, chain, f):
    return {
        "ergodic": lambda: chain.ergodic(f),
        "horizon": lambda: chain.horizon(f, 6),
        "hitting": lambda: chain.hitting(f, [0, 1], payoff=[2, -1]),
        "discounted": lambda: chain.discounted(f, 0.3),
    }[kind]()


def ball_for(kind, budget):
    return bt.KLRate(budget) if kind == "ergodic" else bt.KL(budget)


def distance(kind, other, model):
    return (bt.relative_entropy_rate if kind == "ergodic" else bt.relative_entropy)(other, model)


def mean_of(kind, chain, f):
    return bt.bounds(asked(kind, chain, f), ball_for(kind, 0)).baseline.value


def cumulant(kind, chain, f, c, rate=0.0):
    """From the definitions, by dense linear algebra."""
    start, size, discrete = chain.start, chain.states, chain.discrete
    tilted = np.exp(c * f + rate)[:, None] * chain.transition if discrete else chain.generator + np.diag(c * f + rate)
    top = lambda matrix: math.log(max(abs(linalg.eigvals(matrix)))) if discrete else max(linalg.eigvals(matrix).real)
    if kind == "ergodic":
        return top(tilted)
    if kind == "horizon":
        return math.log(
            start @ (np.linalg.matrix_power(tilted, 6) if discrete else linalg.expm(6 * tilted)).sum(axis=1)
        )
    if kind == "hitting":
        ends, inner = np.exp(c * np.array([2, -1])), tilted[2:, 2:]
        if top(inner) >= 0:
            return math.inf
        return math.log(
            start @ np.append(ends, linalg.solve(discrete * np.eye(size - 2) - inner, tilted[2:, :2] @ ends))
        )
    w, matrix, beta = np.zeros(size), chain.transition if discrete else chain.generator, math.exp(-0.3)
    for _ in range(150 if discrete else 3000):
        onward = matrix @ np.exp(w)
        w = (
            (1 - beta) * c * f + beta * np.log(onward)
            if discrete
            else w + 0.04 * (0.3 * (c * f - w) + onward / np.exp(w))
        )
    return math.log(start @ np.exp(w))


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "shape"), [(5, "scattered"), (40, "scattered"), (210, "scattered"), (225, "grid")])
def test_the_bound_is_the_least_of_the_dual(kind, discrete, size, shape):
    random = np.random.default_rng(size)
    chain, f = (
        chain_of(random_rates(random, size, shape), discrete, random.dirichlet(np.ones(size))),
        random.normal(size=size),
    )
    found = bt.bounds(asked(kind, chain, f), ball_for(kind, 0.05), rtol=1e-8)
    for bound, side in (found.lower, -1), (found.upper, 1):
        dual = lambda c, side=side: side * (cumulant(kind, chain, f, c) + 0.05) / abs(c)
        assert bound.status == "converged"
        assert bound.value == pytest.approx(dual(bound.tilt), rel=1e-9)
        assert all(side * dual(bound.tilt * factor) > side * bound.value for factor in (0.999, 1.001))


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_stopping_under_a_rate_even_where_the_rate_alone_would_pay_for_ever(discrete, seed):
    random = np.random.default_rng(seed)
    chain, f = chain_of(random_rates(random, 5), discrete, 3), random.normal(-0.7, 1, size=5)
    for rate in 0.02, 1.0, 2.5:
        dual = lambda log, rate=rate: min(
            (cumulant("hitting", chain, f, math.exp(log), rate) + 0.1) / math.exp(log), 1e9
        )
        best = min(np.linspace(-6, 4, 101), key=dual)
        truth = optimize.minimize_scalar(dual, bounds=(best - 0.1, best + 0.1), options={"xatol": 1e-9}).fun
        found = bt.bounds(asked("hitting", chain, f), bt.KLRate(rate, plus=0.1)).upper.value
        assert found == (pytest.approx(truth, rel=1e-7) if truth < 1e9 else math.inf) or (best == 4 and found < truth)


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("kind", ["ergodic", "hitting", "discounted"])
@pytest.mark.parametrize("budget", [0.01, 0.4])
def test_the_worst_chain_has_the_stated_entropy_and_mean(kind, discrete, budget):
    random = np.random.default_rng(1)
    chain, f = chain_of(random_rates(random, 30), discrete, random.dirichlet(np.ones(30))), random.normal(size=30)
    model = asked(kind, chain, f)
    found = bt.bounds(model, ball_for(kind, budget))
    for bound in found.lower, found.upper:
        worst = bt.Chain(bound.worst.transition, generator=bound.worst.generator, start=bound.worst.start)
        assert distance(kind, worst, model) == pytest.approx(budget, rel=1e-7)
        assert mean_of(kind, worst, f) == pytest.approx(bound.value, rel=1e-7)


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_other_chains_fall_inside_the_bounds_at_their_own_distance(kind, discrete):
    random, reach = np.random.default_rng(2), 0.0
    rates, f = random_rates(random, 4), random.normal(size=4)
    model = asked(kind, chain_of(rates, discrete, np.full(4, 0.25)), f)
    for spread in np.geomspace(0.01, 2, 12):
        start = special.softmax(spread * random.normal(size=4))
        other = chain_of(rates * np.exp(spread * random.normal(size=rates.shape)), discrete, start)
        found, mean = bt.bounds(model, ball_for(kind, distance(kind, other, model))), mean_of(kind, other, f)
        assert found.lower.low <= mean <= found.upper.high
        reach = max(reach, 2 * abs(mean - found.baseline.value) / (found.upper.value - found.lower.value))
    assert reach > 0.4


@pytest.mark.parametrize("budget", [0.2, 2.0, 30.0])
def test_a_short_horizon_is_a_finite_law_on_paths(budget):
    random = np.random.default_rng(3)
    chain, f = chain_of(random_rates(random, 3) + 0.1, True, [0.5, 0.5, 0]), np.array([0.3, -1, 2])
    paths = np.array(list(itertools.product(range(3), repeat=6)))

    def chances(start, matrices):
        return start[paths[:, 0]] * np.prod([m[paths[:, t], paths[:, t + 1]] for t, m in enumerate(matrices)], axis=0)

    truth = bt.bounds(
        bt.Finite(f[paths].sum(axis=1).round(9), chances(chain.start, [chain.transition] * 5)), bt.KL(budget)
    )
    found = bt.bounds(chain.horizon(f, 6), bt.KL(budget))
    for mine, theirs in (found.lower, truth.lower), (found.upper, truth.upper):
        assert (mine.value, mine.regime) == (pytest.approx(theirs.value, rel=1e-9), theirs.regime)
        worst = chances(mine.worst.start, [mine.worst.at(t).transition for t in range(5)])
        assert worst == pytest.approx(theirs.worst.probabilities, abs=1e-4 if budget > 20 else 1e-8)


def test_the_worst_chain_over_a_continuous_horizon():
    chain, f = chain_of(random_rates(np.random.default_rng(4), 3), False, 0), np.array([0, 1, 3.0])
    upper = bt.bounds(chain.horizon(f, 2.5), bt.KL(0.3)).upper

    def slopes(time, state):
        law, rates = state[:3], upper.worst.at(min(time, 2.5))
        entropies = special.kl_div(rates.jumps.toarray(), chain.jumps.toarray()).sum(axis=1)
        return [*law @ rates.generator, law @ f, law @ entropies]

    end = integrate.solve_ivp(slopes, (0, 2.5), [*upper.worst.start, 0, 0], rtol=1e-8, atol=1e-10).y[:, -1]
    assert end[3:] == pytest.approx([upper.value, 0.3], rel=1e-6)


@pytest.mark.parametrize("discrete", [True, False])
def test_a_long_horizon_on_a_large_chain_of_independent_steps(discrete):
    """The observable sees only a state's parity, which is a chain of its own."""
    size, random = 2400, np.random.default_rng(5)
    small = np.array([[0.7, 0.3], [0.4, 0.6]])
    others = sum(sparse.eye_array(size // 2).tocsr()[random.permutation(size // 2)] for _ in range(3)) / 3
    large = sparse.kron(others, small).tocsr()
    make = lambda p: bt.Chain(p, start=0) if discrete else bt.Chain(generator=p - sparse.eye_array(p.shape[0]), start=0)
    pairs = (large, np.arange(size) % 2), (sparse.csr_array(small), [0, 1])
    found, truth = (bt.bounds(make(p).horizon(f, 10**5), bt.KLRate(0.02)) for p, f in pairs)
    for name in "lower", "baseline", "upper":
        assert getattr(found, name).value == pytest.approx(getattr(truth, name).value, rel=1e-9)


def test_time_that_runs_out_leaves_no_wrong_number():
    model = asked("ergodic", chain_of(random_rates(np.random.default_rng(6), 300), True, 0), np.arange(300))
    found = bt.bounds(model, bt.KLRate(0.1), time_limit=1e-9)
    assert {bound.status for bound in (found.lower, found.baseline, found.upper)} == {"unreliable"}
    assert "time ran out" in found.upper.reason


def test_a_search_that_is_cut_short_still_holds_the_bound(monkeypatch):
    from backtilt.risk.atoms import Unknowable
    from backtilt.risk.markov.ergodic import ErgodicFamily

    model = asked("ergodic", chain_of(random_rates(np.random.default_rng(7), 6), False, 0), np.arange(6))
    truth, tilt, widths = bt.bounds(model, bt.KLRate(0.1)).lower.value, ErgodicFamily.tilt, []
    for allowed in range(4):
        calls = itertools.count()

        def hurried(self, c, calls=calls, allowed=allowed):
            if next(calls) >= allowed:
                raise Unknowable("time ran out.")
            return tilt(self, c)

        monkeypatch.setattr(ErgodicFamily, "tilt", hurried)
        found = bt.bounds(model, bt.KLRate(0.1), rtol=1e-9).lower
        assert found.status == "limit"
        assert found.low <= truth <= found.high
        widths.append(found.half_width)
    assert widths == sorted(widths, reverse=True)


def test_chains_and_lattices_do_not_import_jax():
    code = (
        "import sys, backtilt as bt; bt.bounds(bt.Chain([[0, 1], [1, 0]]).ergodic([0, 1]), bt.KLRate(1));"
        "bt.bounds(bt.Ising('chain', 1), bt.KLRate(1)); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
