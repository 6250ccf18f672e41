import jax
import jax.numpy as jnp
import numpy as np
import pytest

import backtilt as bt

pytestmark = pytest.mark.usefixtures("x64")
VOL = np.array([0.2, 0.5, 1.0])
CORRELATION = np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
COVARIANCE = np.outer(VOL, VOL) * CORRELATION


def step_law(process, dt):
    """The mean and covariance of one step of the state, which is linear in the noise."""
    step = lambda noise: process.advance(jnp.array(0.0), jnp.asarray(process.state(process.x0)), noise, jnp.array(dt))
    loading = jax.jacfwd(step)(jnp.zeros(process.noises))
    return np.asarray(step(jnp.zeros(process.noises))), np.asarray(dt * loading @ loading.T)


def test_brownian_and_geometric_steps_have_the_exact_law():
    mean, covariance = step_law(bt.Brownian([1, 2, 3], VOL, drift=0.1, correlation=CORRELATION), 2.0)
    assert mean == pytest.approx([1.2, 2.2, 3.2])
    assert covariance == pytest.approx(2 * COVARIANCE)
    process = bt.Geometric([1, 2, 3], VOL, drift=0.1, correlation=CORRELATION)
    mean, covariance = step_law(process, 2.0)
    assert process.position(mean + np.diag(covariance) / 2) == pytest.approx(np.array([1, 2, 3]) * np.exp(0.2))


def test_ornstein_uhlenbeck_coordinates_are_exact_and_their_covariance_is_of_second_order():
    rates = np.array([0.0, 1.0, 4.0])
    process = bt.OrnsteinUhlenbeck([1, 1, 1], VOL, reversion=rates, level=3, correlation=CORRELATION)
    sums = rates[:, None] + rates + 1e-12
    errors = []
    for dt in (0.1, 0.05):
        mean, covariance = step_law(process, dt)
        exact = COVARIANCE * -np.expm1(-sums * dt) / sums
        assert mean == pytest.approx(3 - 2 * np.exp(-rates * dt))
        assert np.diag(covariance) == pytest.approx(np.diag(exact))
        errors.append(np.abs(covariance / exact - 1).max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05)
    assert not process.exact


@pytest.mark.parametrize("correlation", [CORRELATION, 0.4, 1.0, -0.5, [[1, 1, 0], [1, 1, 0], [0, 0, 1]]])
def test_the_factor_of_a_correlation_is_lower_triangular_even_if_singular(correlation):
    volatility = bt.Brownian(np.zeros(3), 1.0, correlation=correlation).volatility_at(0.0, np.zeros(3))
    factor = np.asarray(jax.vmap(volatility.apply)(jnp.eye(3))).T
    expected = correlation + (1 - correlation) * np.eye(3) if np.ndim(correlation) == 0 else np.array(correlation)
    assert factor @ factor.T == pytest.approx(expected, abs=1e-7)
    assert not np.triu(factor, 1).any()


SIGMA = np.array([[1e4, 2e4, 0, 1e4], [1e-3, 0, 1e-3, 0], [0.5, 0.1, 0.2, 1]])


@pytest.mark.parametrize(
    ("process", "sigma"),
    [
        (bt.Brownian(np.ones(3), VOL), np.diag(VOL)),
        (bt.Brownian(np.ones(3), SIGMA), SIGMA),
        (bt.Diffusion(np.ones(3), lambda x: SIGMA * x[0]), SIGMA),
        (bt.Diffusion(np.ones(3), lambda x: VOL * x, correlation=CORRELATION), np.linalg.cholesky(COVARIANCE)),
    ],
)
def test_volatility_agrees_with_its_dense_matrix(process, sigma):
    volatility, gradient = process.volatility_at(jnp.array(0.0), jnp.ones(3)), np.array([0.3, -2.0, 1.1])
    directions = np.random.default_rng(0).standard_normal((2, 3))
    assert np.asarray(volatility.to_z(gradient)) == pytest.approx(sigma.T @ gradient)
    assert np.asarray(volatility.from_z(sigma.T @ gradient)) == pytest.approx(gradient)
    assert np.asarray(volatility.variances()) == pytest.approx(np.diag(sigma @ sigma.T))
    assert np.asarray(volatility.variances_along(directions)) == pytest.approx(np.sum((directions @ sigma) ** 2, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bt.Brownian(np.zeros(3), [1, 2]), "volatility: must be one number, a vector of length 3"),
        (lambda: bt.Brownian(np.zeros((2, 2))), "x0: must be a vector"),
        (lambda: bt.Brownian([0, np.nan]), "x0: must be finite"),
        (lambda: bt.Brownian(["a"]), "x0: must be a real number"),
        (lambda: bt.Brownian([0], lambda x: x), "Only a Diffusion"),
        (lambda: bt.Brownian(np.zeros(3), correlation=-0.6), "not positive semi-definite.*-0.5"),
        (lambda: bt.Brownian(np.zeros(3), correlation=[[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]), "eigenvalue"),
        (lambda: bt.Brownian(np.zeros(3), correlation=[[1, 1, 0], [1, 1, 0.5], [0, 0.5, 1]]), "eigenvalue"),
        (lambda: bt.Brownian(np.zeros(2), correlation=[[1, 0.2], [0.3, 1]]), "symmetric"),
        (lambda: bt.Brownian(np.zeros(2), correlation=[[0.5, 0], [0, 0.5]]), "ones on its diagonal"),
        (lambda: bt.Brownian(np.zeros(2), np.eye(2), correlation=0.1), "cannot go with a matrix"),
        (lambda: bt.Diffusion(np.zeros(6000), lambda x: jnp.outer(x, x)), "in memory"),
        (lambda: bt.Geometric([1, 0], 0.2), "x0: must be positive"),
        (lambda: bt.Diffusion([1, 1], 1.0, drift=lambda x: x[:1]), "drift: must be one number or a vector of length 2"),
    ],
)
def test_bad_processes_are_refused_by_name(build, message):
    with pytest.raises(bt.InputError, match=message):
        build()
