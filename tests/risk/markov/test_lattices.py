import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

import backtilt as bt

CRITICAL = math.log(1 + math.sqrt(2)) / 2


def baseline(model):
    return bt.bounds(model, bt.KLRate(0)).baseline


@pytest.mark.parametrize(
    ("model", "rate", "upper"),
    [
        (bt.Ising("chain", 0.5), 0.05, 0.5041666679),
        (bt.SpinChain(lambda s: 0.5 * s[0] * s[1]), 0.05, 0.5041666679),
        (bt.SpinChain(lambda s: 0.5 * s[0] * s[3], lambda s: s[2], width=4), 0.05, 0.5041666679),
        (bt.Ising("square", 0.2), 0.005, 0.5880816907),
        (bt.Ising("mean-field", 2), 0.005, 0.9844002613),
        (bt.Ising("mean-field", 2), 0, 0.9575040241),
        (bt.Ising("mean-field", 2), 1e-25, 0.9575040241),
    ],
)
def test_known_bounds(model, rate, upper):
    found = bt.bounds(model, bt.KLRate(rate))
    assert found.upper.value == pytest.approx(upper, abs=1e-9 if rate != 1e-25 else 1e-6)
    if "bonds" not in str(model):
        assert (found.lower.value, found.baseline.value) == pytest.approx((-found.upper.value, 0), abs=1e-9)


@pytest.mark.parametrize(("coupling", "field"), [(0.5, 0), (-1.2, 0.7), (3, -0.01), (400, 0.5), (-400, 0.5)])
def test_the_pressure_of_the_ising_chain(coupling, field):
    root = np.logaddexp(2 * coupling + 2 * math.log(abs(math.sinh(field)) + 1e-300), -2 * coupling) / 2
    truth = np.logaddexp(coupling + math.log(math.cosh(field)), root)
    assert bt.pressure(bt.Ising("chain", coupling, field)) == pytest.approx(truth, rel=1e-12)


def test_the_square_lattice_at_its_critical_point():
    model = bt.Ising("square", CRITICAL)
    assert bt.pressure(model) == pytest.approx(0.9296953983, abs=1e-10)
    assert baseline(model).value == pytest.approx(math.sqrt(2), abs=1e-12)


@pytest.mark.parametrize("coupling", [-0.7, 1e-3, 0.006, 0.3, 0.6, 30])
def test_onsagers_bonds_are_the_slope_of_his_pressure(coupling):
    up, down = (bt.pressure(bt.Ising("square", coupling + step)) for step in (1e-5, -1e-5))
    assert baseline(bt.Ising("square", coupling)).value == pytest.approx((up - down) / 2e-5, abs=2e-9)


@pytest.mark.parametrize(("coupling", "field"), [(2, 0), (0.5, 0.3), (1, 0), (1.5, -0.1), (-3, 0.8)])
@pytest.mark.parametrize("rate", [0.003, 0.05, 0.3])
def test_mean_field_is_the_envelope_of_the_costs_of_each_magnetisation(coupling, field, rate):
    """A mixture of phases has the mean of their costs, so the bound is a linear programme."""
    m = np.linspace(-1, 1, 4001)
    gain = coupling * m**2 / 2 + field * m + special.entr((1 + m) / 2) + special.entr((1 - m) / 2)
    assert bt.pressure(bt.Ising("mean-field", coupling, field)) == pytest.approx(gain.max(), abs=1e-6)
    for name, values in ("magnetisation", m), ("bonds", m**2 / 2):
        found = bt.bounds(bt.Ising("mean-field", coupling, field, name), bt.KLRate(rate))
        for bound, side in (found.lower, -1), (found.upper, 1):
            dual = lambda log, y=side * values: (y + (rate + gain - gain.max()) / math.exp(log)).max()
            truth = optimize.minimize_scalar(dual, bounds=(-8, 14), options={"xatol": 1e-9}).fun
            assert bound.value == pytest.approx(side * truth, abs=3e-5)


def test_a_first_order_transition_makes_the_bound_linear():
    curve = bt.bounds(bt.Ising("mean-field", 2, -0.1), bt.KLRate([0.02, 0.05, 0.08]))
    assert np.diff(curve.upper) == pytest.approx(0.03 / 0.1)
    assert {point.upper.regime for point in curve} == {"mixture"}
    between = bt.reverse_stress(bt.Ising("mean-field", 2), 0.9).budget
    assert (between.value, between.worst) == (0, None)


@pytest.mark.parametrize(
    "model",
    [
        bt.Ising("chain", -0.4, 0.2),
        bt.Ising("chain", 0.4, 0.2, "bonds"),
        bt.Ising("square", 0.42),
        bt.Ising("mean-field", 1.3, 0.1, "bonds"),
        bt.SpinChain(lambda s: (s[0] == s[1]) - 0.4 * (s[0] == s[2]), spins=[0, 1, 2], width=3),
    ],
)
def test_the_worst_lattice_has_the_stated_entropy_and_mean(model):
    found = bt.bounds(model, bt.KLRate(0.01))
    for bound in found.lower, found.upper:
        assert bt.relative_entropy_rate(bound.worst, model) == pytest.approx(0.01, rel=1e-7)
        assert baseline(bound.worst).value == pytest.approx(bound.value, rel=1e-7)


def test_relative_entropy_against_a_ring_of_sixteen_spins():
    spins = np.array(list(itertools.product([-1, 1], repeat=16)))
    pairs = lambda gap: (spins * np.roll(spins, gap, axis=1)).sum(axis=1)
    q, p = special.softmax(0.1 * pairs(1) - 0.05 * pairs(2)), special.softmax(0.3 * pairs(1) + 0.2 * spins.sum(axis=1))
    other = bt.SpinChain(lambda s: 0.1 * s[0] * s[1] - 0.05 * s[0] * s[2], width=3)
    assert bt.relative_entropy_rate(other, bt.Ising("chain", 0.3, 0.2)) == pytest.approx(
        special.rel_entr(q, p).sum() / 16
    )


def test_a_hard_core_gas():
    gas, free = bt.SpinChain([[0, 0], [0, -np.inf]], spins=[0, 1]), bt.SpinChain(0, spins=[0, 1], width=1)
    golden, found = (1 + math.sqrt(5)) / 2, bt.bounds(gas, bt.KLRate(1))
    assert bt.pressure(gas) == pytest.approx(math.log(golden))
    assert (found.lower.value, found.baseline.value, found.upper.value) == pytest.approx((0, 1 / (2 + golden), 0.5))
    assert bt.relative_entropy_rate(gas, free) == pytest.approx(math.log(2 / golden))
    assert bt.relative_entropy_rate(free, gas) == math.inf


@pytest.mark.parametrize("coupling", [5, 12, 30])
def test_phases_that_tie_to_rounding_widen_the_interval(coupling):
    found = baseline(bt.SpinChain(lambda s: coupling * s[0] * s[1]))
    assert -1 - 1e-12 <= found.low <= 0 <= found.high <= 1 + 1e-12
    assert baseline(bt.Ising("chain", coupling)).figures == "0"


def test_a_rate_of_zero_holds_both_of_two_frozen_phases():
    found = bt.bounds(bt.SpinChain([[0, -np.inf], [-np.inf, 0]]), bt.KLRate(0))
    assert (found.lower.value, found.upper.value) == (-1, 1)
