import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import kstest

from backtilt.pde.estimator.sobol import REPLICATES, Net, scrambled, turner
from backtilt.tally import Tally

pytestmark = pytest.mark.usefixtures("x64")


def points(dims, size, count, seed):
    net = Net(dims, size, np.random.default_rng(seed))
    return np.concatenate([scrambled(batch, np.float64) for _ in range(count) for batch in net.take(1)])


def test_each_replicate_has_one_point_in_every_stratum():
    uniforms = ndtr(points(5, 16 * REPLICATES, 4, 0)).reshape(64, REPLICATES, 5)
    assert (np.sort((64 * uniforms).astype(int), axis=0) == np.arange(64)[:, None, None]).all()
    squares = (8 * uniforms[..., 0]).astype(int) * 8 + (8 * uniforms[..., 1]).astype(int)
    assert (np.sort(squares, axis=0) == np.arange(64)[:, None]).all()


def test_one_point_is_normal_across_replicates_and_coordinates():
    assert kstest(points(200, REPLICATES, 1, 1).ravel(), "norm").pvalue > 0.01


def test_replicates_give_an_error_that_holds_and_beats_independent_points():
    offsets = []
    for seed in range(100):
        tally = Tally(replicates=REPLICATES)
        tally.add(np.cos(points(2, 128 * REPLICATES, 1, seed).sum(axis=1)))
        assert tally.error < tally.deviation / np.sqrt(tally.count) / 2
        offsets.append((tally.mean - np.exp(-1)) / tally.error)
    assert 0.75 < np.std(offsets) < 1.2
    assert abs(np.mean(offsets)) < 0.3


def test_the_turn_is_a_rotation_that_puts_the_steepest_direction_first():
    rng = np.random.default_rng(0)
    direction = rng.standard_normal(30)
    matrix = np.asarray(turner(rng.standard_normal((100, 1)) * direction)(np.eye(30)))
    assert matrix @ matrix.T == pytest.approx(np.eye(30), abs=1e-12)
    assert abs(matrix[0] @ direction) == pytest.approx(np.linalg.norm(direction))
