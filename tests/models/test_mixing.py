import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import backtilt as bt
from backtilt.models.mixing import OneFactor, Padded
from backtilt.models.pseudoinverse import pseudoinverse

pytestmark = pytest.mark.usefixtures("x64")


def matrices(mixing):
    """L, Lᵀ and the pseudo-inverse of Lᵀ."""
    every = lambda rows, noises: (mixing.apply(noises).T, mixing.to_z(rows).T, mixing.from_z(noises).T)
    return jax.device_get(jax.jit(every)(*map(np.eye, mixing.shape)))


@pytest.mark.parametrize(("dim", "rho"), [(2, -1), (70, 0.3), (70, 1 - 1e-8), (70, 1), (70, -0.01), (70, -1 / 69)])
def test_one_factor_is_the_cholesky_factor(dim, rho):
    factor, transposed, inverse = matrices(OneFactor(rho, dim))
    assert np.abs(factor @ factor.T - (rho + (1 - rho) * np.eye(dim))).max() < 1e-13
    assert not np.triu(factor, 1).any()
    assert (np.diag(factor) >= 0).all()
    assert np.abs(transposed - factor.T).max() < 1e-14
    assert np.abs(inverse - np.linalg.pinv(factor.T, rtol=1e-7)).max() < 1e-9 * np.abs(inverse).max()


def test_a_padded_factor_has_a_row_of_zeros():
    factor, transposed, inverse = matrices(Padded(OneFactor(0.4, 3)))
    expected = np.vstack([np.linalg.cholesky(0.4 + 0.6 * np.eye(3)), np.zeros(3)])
    assert np.allclose(factor, expected)
    assert np.allclose(transposed, expected.T)
    assert np.allclose(inverse, np.linalg.pinv(expected.T))


def test_one_correlation_needs_no_matrix_and_keeps_its_digits_in_single_precision():
    tracemalloc.start()
    process = bt.Brownian(np.zeros(100_000), 2.0, correlation=0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * process.x0.nbytes

    @jax.jit
    def both(p):
        volatility = process.volatility_at(0.0, p)
        return volatility.apply(volatility.to_z(p)), volatility.from_z(volatility.to_z(p))

    p = np.random.default_rng(0).standard_normal(100_000).astype(np.float32)
    moved, back = jax.device_get(both(p))
    assert moved.dtype == np.float32
    assert np.abs(moved - 4 * (0.7 * p + 0.3 * p.sum(dtype=float))).max() < 1e-5 * np.abs(moved).max()
    assert np.abs(back - p).max() < 1e-3


@pytest.mark.parametrize("shape", [(5, 5), (3, 6), (6, 3)])
def test_the_pseudoinverse_and_its_slope_are_lapacks(shape):
    rng, rank = np.random.default_rng(0), min(shape)
    left, right = (np.linalg.qr(rng.standard_normal((side, rank)))[0] for side in shape)
    sizes = np.ones(rank), np.geomspace(1, 1e-6, rank), np.arange(rank), np.eye(rank)[0], np.zeros(rank)
    batch = np.array([left * each @ right.T for each in sizes])
    moves = rng.standard_normal((shape[0], shape[0])) @ batch + batch @ rng.standard_normal((shape[1], shape[1]))
    found, expected = (
        jax.jit(lambda *point, f=f: jax.jvp(jax.vmap(f), *point))((batch,), (moves,))
        for f in (pseudoinverse, jnp.linalg.pinv)
    )
    for ours, theirs, tolerance in zip(found, expected, (1e-9, 1e-3), strict=True):
        largest = lambda part: np.abs(np.asarray(part)).max(axis=(1, 2))
        assert (largest(np.subtract(ours, theirs)) <= tolerance * largest(theirs)).all()


@pytest.mark.slow
def test_a_basket_beyond_the_reach_of_a_dense_factor():
    """The geometric mean of the assets is lognormal."""
    dim, sigma, rho = 6000, 0.3, 0.4
    assets = bt.Geometric(np.ones(dim), sigma, correlation=rho)
    found = bt.solve(bt.PDE(assets, 1.0, terminal=lambda x: jnp.exp(jnp.log(x).mean())), rtol=2e-3)
    truth = np.exp(-(sigma**2) * (1 - rho) * (1 - 1 / dim) / 2)
    assert found.estimate.status == "converged"
    assert abs(found.estimate.value - truth) <= 2 * found.estimate.half_width
    assert found.gradient_estimate.value.sum() == pytest.approx(truth, rel=0.05)
