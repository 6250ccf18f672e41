import numpy as np
import pytest

from backtilt.tally import HEAVY_TAIL, TailTally, Tally


def test_batches_give_the_statistics_of_the_whole_even_far_from_zero():
    samples, tally = 1e9 + np.random.default_rng(0).standard_normal((1000, 3)), Tally()
    for batch in np.split(samples, [1, 10, 500]):
        tally.add(batch)
    assert tally.mean == pytest.approx(samples.mean(axis=0), rel=1e-14)
    assert tally.error == pytest.approx(samples.std(axis=0, ddof=1) / np.sqrt(1000), rel=1e-6)


def tail_of(samples):
    tally = TailTally()
    for batch in np.split(samples, 10):
        tally.add(batch)
    return tally


@pytest.mark.parametrize("shape", [0.25, 0.5, 1.0])
def test_the_shape_of_a_pareto_tail_is_found(shape):
    rng = np.random.default_rng(1)
    found = [tail_of(rng.random(200_000) ** -shape).shape for _ in range(10)]
    assert np.mean(found) == pytest.approx(shape, rel=0.2)


def test_a_few_rare_hits_are_a_heavy_tail_and_many_are_not():
    assert tail_of(1.0 * (np.arange(10_000) < 5)).shape > HEAVY_TAIL
    assert tail_of(1.0 * (np.arange(10_000) % 50 == 0)).shape == 0
    assert tail_of(np.ones(100)).unseen == 0
