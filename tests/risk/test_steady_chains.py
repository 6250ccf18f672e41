"""The constants of chains, and their bounds against the exact ones."""

import math

import numpy as np
import pytest
from scipy import sparse

import backtilt as bt

P, F = np.array([[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]]), [0, 1, 3]


def chain_of(rates):
    rates = sparse.csr_array(rates)
    return bt.Chain(generator=rates - sparse.diags_array(rates.sum(axis=1)))


def bounded(rates, observable=None, rate=0.01, **options):
    chain = chain_of(rates)
    quantity = chain.ergodic(np.linspace(0, 1, chain.states) if observable is None else observable)
    return bt.bounds(bt.SteadyState(quantity), bt.KLRate(rate), **options)


def line(size, up=1.0, down=1.0):
    return sparse.diags_array([np.full(size - 1, up), np.full(size - 1, down)], offsets=[1, -1], format="csr")


def ring(size):
    return sparse.csr_array((np.ones(size), (np.arange(size), (np.arange(size) + 1) % size)))


def tangle(size, seed=0):
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(size), 3)
    places = rows, (rows + rng.integers(1, size, len(rows))) % size
    return sparse.csr_array((rng.random(len(rows)), places), (size, size)) + ring(size)


def queue_time(size):
    return 1 / (3 - 2 * math.sqrt(2) * math.cos(math.pi / size))


def symmetrised(chain):
    law = bt.occupation(chain)
    generator = sparse.csr_array(chain.generator).toarray()
    return (generator + generator.T * law / law[:, None]) / 2, law


def test_the_check_values():
    chain = bt.Chain(generator=P - np.eye(3))
    found = bt.bounds(bt.SteadyState(chain.ergodic(F)), bt.KLRate(0.01))
    assert found.constants["poincare"] == pytest.approx(1.7042904497, abs=1e-9)
    assert found.constants["asymptotic_variance"] == pytest.approx(4.7302074952, abs=1e-9)
    assert found.inequalities["Poincaré"][1] - 10 / 7 == pytest.approx(0.3343617953, abs=1e-9)
    assert found.inequalities["reversible"][1] - 10 / 7 == pytest.approx(0.3343595832, abs=1e-9)
    for each, reach in (chain, 0.3123036484), (bt.Chain(generator=symmetrised(chain)[0]), 0.31282664):
        exact = bt.bounds(each.ergodic(F), bt.KLRate(0.01)).upper.value
        assert exact - 10 / 7 == pytest.approx(reach, abs=1e-8)
        assert exact < found.upper.value


@pytest.mark.parametrize("seed", range(12))
def test_the_exact_bounds_lie_inside_every_inequality(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 9))
    rates = np.exp(3 * rng.normal(size=(size, size))) * (rng.random((size, size)) < 0.4) + ring(size).toarray()
    chain = bt.Chain(rates / rates.sum(axis=1, keepdims=True)) if seed % 2 else chain_of(rates * (1 - np.eye(size)))
    quantity, ball = chain.ergodic(rng.normal(size=size)), bt.KLRate([1e-4, 0.3])
    for exact, found in zip(bt.bounds(quantity, ball), bt.bounds(bt.SteadyState(quantity), ball), strict=True):
        assert len(found.inequalities) == 3
        for low, high in found.inequalities.values():
            assert low <= exact.lower.high + 1e-12
            assert high >= exact.upper.low - 1e-12


def test_the_reversible_bound_is_sharp_for_a_small_rate():
    rates, values = line(30, 1.0, 1.2), np.arange(30) % 7
    exact, found = bt.bounds(chain_of(rates).ergodic(values), bt.KLRate(1e-10)), bounded(rates, values, 1e-10)
    assert 1 < (found.upper.value - found.baseline.value) / (exact.upper.value - exact.baseline.value) < 1.002
    assert found.upper.method == "reversible"


def test_a_step_in_discrete_time_buys_less_than_a_unit_of_continuous_time():
    steps = bt.bounds(bt.SteadyState(bt.Chain(P).ergodic(F)), bt.KLRate(math.log(1.25)))
    assert steps.upper.value == pytest.approx(bounded(P * (1 - np.eye(3)), F, 0.2).upper.value)


@pytest.mark.parametrize(
    ("rates", "truth", "slack"),
    [
        (line(5000, 1.0, 2.0), queue_time(5000), 1e-8),
        (ring(2000), 0.5 / math.sin(math.pi / 2000) ** 2, 1e-5),
        (sparse.kronsum(line(40), line(25)), 0.25 / math.sin(math.pi / 80) ** 2, 1e-5),
        (sparse.kronsum(tangle(5), line(2, 1e-14, 3e-14)), 0.25e14, 1e-8),
        (sparse.kronsum(tangle(120), line(3, 1e-100, 1e-100)), 1e100, 1e-8),
        (sparse.kronsum(line(1200, 1.0, 2.0), ring(3)), queue_time(1200), 0.01),
    ],
    ids=["queue", "ring", "grid", "metastable", "deeply metastable", "crowded, with a law that underflows"],
)
def test_known_gaps_are_rounded_up(rates, truth, slack):
    assert truth <= bounded(rates).constants["poincare"] <= truth * (1 + slack)


@pytest.mark.parametrize("rates", [tangle(40), tangle(210), sparse.kronsum(tangle(20), line(2, 1e-7, 1e-7))])
def test_constants_agree_with_a_dense_eigensolver(rates):
    generator, law = symmetrised(chain_of(rates))
    speeds, shapes = np.linalg.eigh(-generator * np.sqrt(law[:, None] / law))
    loads = (np.sqrt(law) * np.linspace(0, 1, len(law))) @ shapes
    found = bounded(rates).constants
    assert found["poincare"] == pytest.approx(1 / speeds[1], rel=1e-5)
    assert found["asymptotic_variance"] == pytest.approx(2 * np.sum(loads[1:] ** 2 / speeds[1:]), rel=1e-5)


@pytest.mark.parametrize("p", [0.5, 0.2, 1e-6])
def test_the_log_sobolev_constant_of_two_states_is_the_least_there_is(p):
    ratio = np.exp(np.linspace(-15.0005, 15.0005, 20_000))
    squares = p * ratio**2 + 1 - p
    entropy = p * ratio**2 * np.log(ratio**2) - squares * np.log(squares)
    least = (entropy / (p * (1 - p) * (ratio - 1) ** 2))[np.abs(ratio - 1) > 5e-3].max()
    assert bounded(line(2, p, 1 - p)).constants["log_sobolev"] == pytest.approx(least, rel=1e-5)


def test_a_state_too_rare_for_a_float_still_counts():
    found = bounded(line(1500, 1.0, 2.0), np.arange(1500) == 1499, 0.05)
    assert found.inequalities["log-Sobolev"][1] > 0.025  # a model can stay there for the rate 2


def test_transient_states_are_refused_unless_the_start_rules_them_out():
    chain = bt.Chain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    with pytest.raises(bt.InputError, match=r"state 0 is transient.*start=1"):
        bt.SteadyState(chain.ergodic([9, 0, 1]))
    assert bt.bounds(bt.SteadyState(chain.ergodic([9, 0, 1], start=1)), bt.KLRate(10)).upper.value <= 1
    absorbed = bt.SteadyState(bt.Chain([[0.5, 0.5], [0, 1]]).ergodic([9, 2], start=1))
    assert bt.bounds(absorbed, bt.KLRate(1)).upper.value == 2


def test_a_constant_that_is_out_of_reach_is_not_guessed():
    hill = np.where(np.arange(399) < 200, 0.01, 100.0)
    for found, reason in (
        (bounded(sparse.diags_array([hill, np.ones(399)], offsets=[1, -1])), "longer to mix than a float holds"),
        (bounded(tangle(300), time_limit=1e-9), "time ran out"),
    ):
        assert found.upper.status == "unreliable"
        assert reason in found.upper.reason
