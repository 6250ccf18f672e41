"""Values that were computed by other routes, and closed forms."""

import math

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, special

import backtilt as bt

P = np.array([[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]])
F = [0, 1, 3]
STEPS, JUMPS = bt.Chain(P, start=0), bt.Chain(generator=P - np.eye(3), start=0)
BACK = JUMPS.hitting(1, 0, start=2)


def holds(bound, truth, width=1e-7):
    """The interval holds the truth, to that figure's own rounding, and is narrow."""
    return bound.low - 1e-10 * abs(truth) <= truth <= bound.high + 1e-10 * abs(truth) and (
        bound.half_width <= width * abs(truth)
    )


def line(up, down, start=0):
    rates = sparse.diags_array([up, down], offsets=[1, -1])
    return bt.Chain(generator=rates - sparse.diags_array(rates.sum(axis=1)), start=start)


def queue(size, load):
    return line(np.full(size - 1, load), np.ones(size - 1))


@pytest.mark.parametrize(
    ("model", "ball", "lower", "baseline", "upper"),
    [
        (STEPS.ergodic(F), bt.KLRate(0.1), 0.6873503048, 10 / 7, 2.2556585562),
        (JUMPS.ergodic(F), bt.KLRate(0.1), 0.5667129975, 10 / 7, 2.4074943843),
        (STEPS.horizon(F, 5), bt.KL(0.5), None, 4.8825, 8.1372129783),
        (STEPS.horizon(F, 5), bt.KLRate(0.06, plus=0.2), None, None, 8.1372129783),
        (JUMPS.horizon(F, 5), bt.KL(0.5), None, None, 8.8569726221),
        (BACK, bt.KL(0.1), None, 7, 10.3689668134),
        (BACK, bt.KLRate(0, plus=0.1), None, 7, 10.3689668134),
        (BACK, bt.KLRate(0.01), 5.1115781236, 7, 10.4551917238),
        (JUMPS.discounted(F, 0.5), bt.KL(0.1), None, 35 / 44, 1.2025578581),
        (JUMPS.discounted(F, 0.5), bt.KLRate(0.05), None, None, 1.2025578581),
    ],
)
def test_three_states(model, ball, lower, baseline, upper):
    found = bt.bounds(model, ball, rtol=1e-9)
    for bound, truth in zip((found.lower, found.baseline, found.upper), (lower, baseline, upper), strict=True):
        assert bound.status == "converged"
        assert truth is None or bound.value == pytest.approx(truth, abs=1e-9)


def test_the_static_bound_on_the_discounted_law_is_valid_but_looser():
    law = bt.Finite(F, bt.occupation(JUMPS, rate=0.5))
    assert bt.bounds(law, bt.KL(0.1)).upper.value == pytest.approx(1.3325205399, abs=1e-9)


def test_rates_between_chains():
    uniform = np.full((3, 3), 1 / 3)
    for other, chain, entropy, renyi in [
        (bt.Chain(uniform), STEPS, 0.1517924743, 0.1504929149),
        (bt.Chain(generator=uniform - np.eye(3)), JUMPS, 0.0941300785, 0.1288509451),
    ]:
        assert bt.relative_entropy_rate(other, chain) == pytest.approx(entropy, abs=1e-9)
        assert bt.renyi_rate(other, chain, 2) / 2 == pytest.approx(renyi, abs=1e-9)
        assert bt.renyi_rate(other, chain, 1 + 1e-6) == pytest.approx(entropy, rel=1e-5)
        assert bt.renyi_rate(other, chain, 0.3) / 0.3 == pytest.approx(bt.renyi_rate(chain, other, 0.7) / 0.7)


def test_a_jump_that_the_baseline_lacks_is_infinitely_far_however_rarely_it_is_met():
    up, down = np.full(1999, 0.1), np.ones(1999)
    other, baseline = line(up, down), line(np.append(up[:-1], 0), down)
    assert bt.relative_entropy_rate(other, baseline) == bt.renyi_rate(other, baseline) == math.inf
    assert bt.relative_entropy_rate(baseline, other) == 0


def test_the_hitting_time_has_no_bound_from_the_rate_at_which_its_tail_falls():
    edge = 0.1550510257
    assert bt.bounds(BACK, bt.KLRate(edge * (1 - 1e-6))).upper.value < math.inf
    assert bt.bounds(BACK, bt.KLRate(edge * (1 + 1e-6))).upper.value == math.inf
    assert bt.bounds(BACK, bt.KL(1e9)).upper.tilt == pytest.approx(edge, abs=1e-9)


@pytest.mark.parametrize("rate", [0.1, 0.99, 1.0, 5.0])
def test_one_exponential_clock_under_a_rate(rate):
    """A clock of rate r costs r log r − r + 1 while it runs. From a rate of 1 it need never ring."""
    found = bt.bounds(bt.Chain(generator=[[-1, 1], [0, 0]], start=0).hitting(1, 1), bt.KLRate(rate))
    cost = lambda r: special.xlogy(r, r) - r + 1 - rate
    assert holds(found.lower, 1 / optimize.brentq(cost, 1, 100, xtol=1e-15))
    assert (
        holds(found.upper, 1 / optimize.brentq(cost, 0, 1, xtol=1e-17)) if rate < 1 else found.upper.value == math.inf
    )


def test_a_model_that_can_wait_for_ever_gets_any_payoff():
    chain = bt.Chain(generator=[[-1, 0.5, 0.5], [0, 0, 0], [0, 0, 0]], start=0)
    found = bt.bounds(chain.hitting(0, [1, 2], payoff=[2, 5]), bt.KLRate(1.5))
    assert (found.lower.value, found.baseline.value, found.upper.value) == pytest.approx((2, 3.5, 5))


@pytest.mark.parametrize("size", [10, 60, 1500])
def test_a_committor_is_a_law_on_two_points(size):
    chance = 0.25 / (1.25**size - 1)
    found = bt.bounds(queue(size + 1, 0.8).hitting(0, [0, size], payoff=[0, 1], start=1), bt.KL(0.1))
    assert holds(found.baseline, chance)
    assert holds(found.upper, bt.bounds(bt.Finite([0, 1], [1 - chance, chance]), bt.KL(0.1)).upper.value)


def test_a_time_to_overflow_of_1e90_keeps_its_digits():
    found = bt.bounds(queue(301, 0.5).hitting(1, 300), bt.KL(0.1))
    mean = 2.0**302 - 4 - 2 * 300
    assert holds(found.baseline, mean)
    assert holds(found.lower, 0.6168168318 * mean)  # so rare an event comes after an exponential time
    assert holds(found.upper, 1.5162211614 * mean)


@pytest.mark.parametrize("half", [5, 50, 3000])
def test_a_deeper_well_is_found_behind_any_barrier(half):
    up, down = np.repeat([0.5, 1.0], [half, half + 2]), np.repeat([1.0, 0.5], [half, half + 2])
    law = special.softmax(np.append(0, np.cumsum(np.log(up / down))))
    beyond = np.arange(len(law)) > half
    assert holds(bt.bounds(line(up, down).ergodic(beyond), bt.KLRate(0)).baseline, law[beyond].sum())
    assert bt.occupation(line(up, down)) == pytest.approx(law, rel=1e-8, abs=1e-300)


@pytest.mark.parametrize("budget", [1e-13, 1e-11, 1e-9])
def test_a_stiff_unit_that_rarely_fails(budget):
    """With a share p of the time down, a two-state chain costs at least (√(a (1 − p)) − √(b p))²."""
    fail, mend = 2e-9, 30.0
    found = bt.bounds(bt.Chain(generator=[[-fail, fail], [mend, -mend]]).ergodic([0, 1]), bt.KLRate(budget))
    angle, turn = math.atan(math.sqrt(fail / mend)), math.asin(math.sqrt(budget / (fail + mend)))
    assert holds(found.lower, math.sin(angle - turn) ** 2)
    assert holds(found.upper, math.sin(angle + turn) ** 2)


@pytest.mark.parametrize(("size", "load", "rate"), [(2000, 0.999, 1e-3), (2000, 0.5, 1e-3), (300, 1.0, 1e-5)])
def test_a_long_queue_against_its_symmetric_form(size, load, rate):
    chain, lengths = queue(size, load), np.arange(size)

    def extreme(side):
        off, top = np.full(size - 1, math.sqrt(load)), (size - 1, size - 1)
        growth = lambda c: linalg.eigvalsh_tridiagonal(side * c * lengths - chain.exits, off, "i", top)[0]
        dual = lambda log: (growth(math.exp(log)) + rate) / math.exp(log)
        return (
            side * optimize.golden(dual, brack=(-25, min(range(-24, 5), key=dual), 5), tol=1e-13, full_output=True)[1]
        )

    found = bt.bounds(chain.ergodic(lengths), bt.KLRate(rate), rtol=1e-7)
    for bound, side in (found.lower, -1), (found.upper, 1):
        assert bound.status == "converged"
        assert bound.value == pytest.approx(extreme(side), rel=1e-8)
        assert bt.relative_entropy_rate(bound.worst, chain) == pytest.approx(rate, rel=1e-6)
        assert bt.occupation(bound.worst) @ lengths == pytest.approx(bound.value, rel=1e-6)
    assert found.upper.regime == ("mixture" if load == 0.5 else "interior")


def test_continuous_time_saturates_at_the_best_state_once_the_budget_can_hold_it_there():
    assert bt.bounds(JUMPS.ergodic(F), bt.KLRate(0.399)).upper.value < 3 - 1e-7
    found = bt.bounds(JUMPS.ergodic(F), bt.KLRate(0.401)).upper
    assert (found.low, found.high, found.regime) == (3, 3, "saturated")


def test_a_periodic_chain_saturates_at_its_best_cycle():
    chain = bt.Chain([[0, 0.25, 0.75], [1, 0, 0], [1, 0, 0]])
    half = lambda budget: bt.bounds(bt.Finite([5, 1], [0.25, 0.75]), bt.KL(2 * budget)).upper.value / 2
    for budget in 0.1, 0.69, 0.7, 50:
        found = bt.bounds(chain.ergodic([0, 5, 1]), bt.KLRate(budget)).upper
        assert holds(found, half(budget))
        assert found.regime == ("saturated" if budget > math.log(4) / 2 else "interior")


def test_a_model_can_linger_among_transient_states():
    chain = bt.Chain(generator=[[-2, 2], [0, 0]])
    found = bt.bounds(chain.ergodic([1, 0]), bt.KLRate(0.5))
    assert (found.baseline.value, found.upper.regime) == (0, "mixture")
    assert holds(found.upper, 0.25)
    assert "State 0 is transient" in found.note
    assert bt.bounds(chain.ergodic([1, 0], start=1), bt.KLRate(0.5)).upper.value == 0


@pytest.mark.parametrize("chain", [STEPS, JUMPS])
def test_long_horizons_and_slow_discounts_tend_to_the_long_run(chain):
    """Pinsker's bound on the same average would grow like the root of the horizon."""
    limit = bt.bounds(chain.ergodic(F), bt.KLRate(0.1)).upper.value
    assert bt.bounds(chain.horizon(F, 10**7), bt.KLRate(0.1)).upper.value / 1e7 == pytest.approx(limit, rel=1e-6)
    assert bt.bounds(chain.discounted(F, 1e-7), bt.KLRate(0.1)).upper.value == pytest.approx(limit, rel=1e-6)


def test_the_rate_function_and_a_curve():
    model = JUMPS.ergodic(F)
    assert bt.reverse_stress(model, 2.4074943843).budget.value == pytest.approx(0.1, abs=1e-9)
    assert bt.rate_function(model, 3.5).value == math.inf
    assert bt.reverse_stress(BACK, 10.4551917238, ball=bt.KLRate(1)).budget.value == pytest.approx(0.01, abs=1e-9)
    curve = bt.bounds(model, bt.KLRate([0.1, 0, 1e-22, 9]))
    assert curve.upper == pytest.approx([2.4074943843, 10 / 7, 10 / 7, 3], abs=1e-5)
    assert curve[2].upper.low <= 10 / 7 + math.sqrt(2e-22 * 4.7) <= curve[2].upper.high


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_and_offsets_cost_no_digits(scale, offset):
    values = scale * np.array(F) + offset
    upper = bt.bounds(STEPS.ergodic(values), bt.KLRate(0.1)).upper
    assert (upper.value - offset) / scale == pytest.approx(2.2556585562, abs=1e-9 + 2e-16 * offset)
    slow = bt.Chain(generator=(P - np.eye(3)) * 1e-12)
    assert (bt.bounds(slow.ergodic(values), bt.KLRate(1e-13)).upper.value - offset) / scale == pytest.approx(
        2.4074943843
    )


@pytest.mark.parametrize("outlier", [-1e6, -1e13, -1e16, -1e60])
def test_an_outlier_does_not_hide_the_other_values(outlier):
    chain, values = bt.Chain(np.full((3, 3), 1 / 3), start=np.full(3, 1 / 3)), [0, 1, outlier]
    truth = bt.bounds(bt.Finite([0, 1]), bt.KL(0.5 - math.log(1.5))).upper.value
    assert holds(bt.bounds(chain.ergodic(values), bt.KLRate(0.5)).upper, truth)
    assert holds(bt.bounds(chain.horizon(values, 4), bt.KL(2)).upper, 4 * truth)
    fan = bt.Chain([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1 / 3, 1 / 3, 1 / 3, 0]], start=3)
    assert holds(bt.bounds(fan.hitting(0, [0, 1, 2], payoff=values), bt.KL(0.5)).upper, truth)
    slow = lambda far: bt.bounds(chain.discounted([0, 1, far], 1.0), bt.KL(0.8)).upper
    assert holds(slow(outlier), slow(-1e4).value)


def test_an_observable_that_spans_35_orders_of_magnitude():
    found = bt.bounds(line(np.ones(59), np.full(59, 2.0)).ergodic(4.0 ** np.arange(60)), bt.KLRate(0.01))
    assert found.lower.value == pytest.approx(11.3885, abs=1e-4)


@pytest.mark.parametrize("horizon", [1e12, 1e20])
def test_a_very_long_horizon_of_fair_coins(horizon):
    upper = bt.bounds(bt.Chain(np.full((2, 2), 0.5), start=0).horizon([0, 1], horizon), bt.KLRate(0.1)).upper
    assert holds(upper, horizon * bt.bounds(bt.Finite([0, 1]), bt.KL(0.1)).upper.value)


def test_a_rate_over_a_long_descent():
    """Each of the 9,000 levels is the same passage, and a rate gives each the same budget."""
    whole = bt.bounds(queue(10_000, 0.5).hitting(1, 0, start=9000), bt.KLRate(0.05))
    one = bt.bounds(queue(1000, 0.5).hitting(1, 0, start=1), bt.KLRate(0.05))
    assert (whole.lower.value, whole.upper.value) == pytest.approx((9000 * one.lower.value, 9000 * one.upper.value))


def test_a_rare_state_can_be_avoided_for_a_whole_horizon():
    lower = bt.bounds(queue(3000, 0.5).horizon(np.arange(3000) >= 20, 100), bt.KL(1e-3)).lower
    assert (lower.low, lower.high, lower.regime) == (0, 0, "saturated")
    assert lower.worst.at(50).generator[19, 20] == 0 < lower.worst.at(50).generator[18, 19]


@pytest.mark.parametrize("order", [1 + 1e-13, 1 - 1e-9, 0.5, 3])
@pytest.mark.parametrize("change", [0.1, 1e-7])
def test_the_renyi_rate_of_independent_steps_keeps_its_digits(order, change):
    q, p = (bt.Chain(np.tile([0.5 + shift, 0.5 - shift], (2, 1))) for shift in (change, 0))
    truth = 2 * order * change**2
    if change == 0.1:
        laws = bt.Finite([0, 1], [0.6, 0.4]), bt.Finite([0, 1])
        truth = bt.renyi_divergence(*laws, order if abs(order - 1) > 0.1 else 1)
    assert bt.renyi_rate(q, p, order) == pytest.approx(truth, rel=1e-7, abs=0)


@pytest.mark.parametrize("seed", range(5))
def test_tied_best_cycles_under_a_vast_budget(seed):
    blocks = np.random.default_rng(seed).dirichlet(np.ones(3), (3, 3))
    chain = bt.Chain(np.block([[np.zeros((3, 3)), blocks[0]], [blocks[1] / 2, blocks[2] / 2]]))
    assert holds(bt.bounds(chain.ergodic(np.repeat([1, 0], 3)), bt.KLRate(1e6)).upper, 0.5)


def test_waiting_pays_for_a_jump_that_would_take_1e20():
    """A clock of rate r in place of ε costs r log(r/ε) − r + ε while it runs."""
    found = bt.bounds(bt.Chain(generator=[[-1e-20, 1e-20], [0, 0]], start=0).hitting(1, 1), bt.KLRate(3))
    assert holds(found.lower, 1 / optimize.brentq(lambda r: r * math.log(r / 1e-20) - r - 3, 1e-3, 1, xtol=1e-17))


def test_tilts_that_rounding_has_swamped_do_not_narrow_the_interval():
    chain = bt.Chain(generator=[[-1, 1, 0], [0, -1, 1], [0, 0, 0]], start=[0.7, 0.28, 0.02])
    found = bt.bounds(chain.horizon([1e12, -1.15, 0.27], 30), bt.KL(5)).lower
    without = bt.Chain(generator=[[-1, 1], [0, 0]], start=[28 / 30, 2 / 30]).horizon([-1.15, 0.27], 30)
    assert found.low <= bt.bounds(without, bt.KL(5 + math.log(0.3))).lower.value <= found.high


@pytest.mark.parametrize("step", [1e-12, 3e-15, 1e-18])
def test_a_chain_that_seldom_moves_has_the_bounds_of_its_generator(step):
    generator, f = np.array([[-1.0, 0.4, 0.6], [0.2, -0.3, 0.1], [0.9, 0.0, -0.9]]), [0.4, 0.1, 0.9]
    slow, limit = bt.Chain(np.eye(3) + step * generator, start=0), bt.Chain(generator=generator, start=0)
    for found, truth in [
        (bt.bounds(slow.ergodic(f), bt.KLRate(3e-6 * step)), bt.bounds(limit.ergodic(f), bt.KLRate(3e-6))),
        (bt.bounds(slow.discounted(f, step), bt.KL(0.003)), bt.bounds(limit.discounted(f, 1), bt.KL(0.003))),
    ]:
        assert (found.lower.value, found.upper.value) == pytest.approx((truth.lower.value, truth.upper.value), 1e-7)


def test_a_long_run_has_no_chernoff_bound():
    with pytest.raises(bt.InputError, match="no independent draws"):
        bt.chernoff(bt.Chain([[0.9, 0.1], [0.1, 0.9]]).ergodic([0, 1]), 0.9, draws=10)
