import re

import numpy as np
import pytest
from scipy import sparse

import backtilt as bt

FLIP = bt.Chain([[0.5, 0.5], [0.2, 0.8]])
RUIN = bt.Chain([[1, 0, 0], [0.7, 0, 0.3], [0, 0, 1]], start=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bt.Chain(), "transition: is needed"),
        (lambda: bt.Chain([[0.5, 0.5]]), "square matrix"),
        (lambda: bt.Chain([[0.5, 0.5], [0.3, 0.8]]), "the row of state 1 adds up to 1.1"),
        (lambda: bt.Chain([[0.5, 0.2], [0.5, 0.8]]), "transpose it"),
        (lambda: bt.Chain([[-1, 1], [2, -2]]), "give it as the generator"),
        (lambda: bt.Chain([[0, 1], [0, 0]]), "1 on the diagonal"),
        (lambda: bt.Chain([[1.5, -0.5], [0, 1]]), "from state 0 to state 1 is -0.5"),
        (lambda: bt.Chain([[1, 0], [1.5, -0.5]]), "from state 1 to itself is -0.5"),
        (lambda: bt.Chain(sparse.csr_array([[1, 0], [np.nan, 1]])), "from state 1 to state 0 is nan"),
        (lambda: bt.Chain(generator=[[-1, 1], [3e-9, -2e-9]]), "the row of state 1 adds up to 1e-09"),
        (lambda: bt.Chain(generator=[[0.5, 0.5], [0.2, 0.8]]), "give it as the transition"),
        (lambda: bt.Chain(sparse.coo_array((10**8, 10**8))), "too large"),
        (lambda: FLIP.ergodic([1, 2, 3]), "observable: must be one number or a vector of length 2"),
        (lambda: FLIP.horizon(1, 3), "start: is needed"),
        (lambda: FLIP.horizon(1, 3, start=2), "there is no state 2"),
        (lambda: FLIP.horizon(1, 3, start=[0.5, 0.6]), "they add up to 1.1"),
        (lambda: FLIP.horizon(1, 2.5, start=0), "whole number of steps"),
        (lambda: FLIP.discounted(1, 0, start=0), "rate: must be a finite number above 0"),
        (lambda: RUIN.ergodic(1), "state 0 and state 2 lie in different closed classes"),
        (lambda: RUIN.hitting(1, 2), "cannot be reached from state 0"),
        (lambda: RUIN.hitting(0, 2, payoff=1, start=0), "state 2 cannot be reached from the start, state 0"),
        (lambda: RUIN.hitting(1, [0, 0, 1]), "names state 0 twice"),
        (lambda: RUIN.hitting(1, [0], payoff=[1, 2]), "payoff: must have a number for each of the 3 states"),
        (lambda: bt.bounds(FLIP, bt.KLRate(1)), "needs a quantity"),
        (lambda: bt.bounds(FLIP.ergodic([0, 1]), bt.KL(1)), "--kl-rate"),
        (lambda: bt.bounds(FLIP.ergodic([0, 1]), bt.KLRate(1, plus=1)), "--kl-rate alone"),
        (lambda: bt.bounds(FLIP.ergodic([0, 1]), bt.KLRate(1), "variance"), "on a mean only"),
        (lambda: bt.bounds(RUIN.horizon(1, 2), bt.ChiSquare(1)), "Use --kl or --kl-rate"),
        (lambda: bt.bounds(bt.Finite([0, 1]), bt.KLRate(1)), "Use --kl"),
        (lambda: bt.bounds(bt.Ising("chain", 1), bt.KL(1)), "per site. Use --kl-rate"),
        (lambda: bt.relative_entropy(FLIP, FLIP), "relative_entropy_rate"),
        (lambda: bt.relative_entropy_rate(FLIP, RUIN), "the baseline's states"),
        (lambda: bt.relative_entropy_rate(bt.Ising("chain", 1), bt.Ising("square", 1)), "the baseline's kind"),
        (lambda: bt.Ising("cubic", 1), "kind: cannot be 'cubic'"),
        (lambda: bt.Ising("square", 1, 0.1), "field: must be 0"),
        (lambda: bt.Ising("square", 1, 0, "magnetization"), 'must be "bonds"'),
        (lambda: bt.SpinChain(0, width=30), "too large"),
        (lambda: bt.SpinChain(np.zeros((3, 3))), "axes of length 2"),
        (lambda: bt.pressure(bt.SpinChain([[-np.inf, 0], [-np.inf, -np.inf]])), "forbids every endless row"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(bt.InputError, match=re.escape(message)):
        make()


def test_a_matrix_comes_back_as_it_was_given_and_is_not_changed():
    given = sparse.csr_matrix([[0.5, 0.5], [0.2, 0.8]])
    chain = bt.Chain(given)
    assert (chain.transition != given).nnz == 0
    assert given.toarray().tolist() == FLIP.transition.tolist() == [[0.5, 0.5], [0.2, 0.8]]
    assert chain.generator is None


@pytest.mark.parametrize(
    ("target", "payoff"),
    [([2, 0], [1, 0]), ([0, 2], [0, 9, 1]), ([True, False, True], lambda i: i == 2), ({0, 2}, [0, 1]), (2, 1)],
)
def test_ways_to_write_a_chance_of_winning(target, payoff):
    assert bt.bounds(RUIN.hitting(0, target, payoff=payoff), bt.KL(0)).baseline.value == pytest.approx(0.3)


def test_degenerate_chains_have_exact_answers():
    one = bt.Chain([[1.0]], start=0)
    for model, value in [
        (one.ergodic(2), 2),
        (one.horizon(2, 3), 6),
        (one.discounted(2, 1), 2),
        (one.hitting(2, 0, payoff=5), 5),
        (bt.Chain(generator=[[0]], start=0).horizon(2, 1.5), 3),
        (bt.Chain([[0, 1], [1, 0]], start=0).ergodic([1, 2]), 1.5),
        (RUIN.horizon([5, 1, 7], 1), 1),
        (RUIN.ergodic([5, 1, 7], start=2), 7),
    ]:
        found = bt.bounds(model, bt.KLRate(0.5))
        assert (found.lower.value, found.baseline.value, found.upper.value) == pytest.approx((value,) * 3)
