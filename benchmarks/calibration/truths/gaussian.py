"""Expectations under normal laws."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jax.scipy.stats import norm

#: In standard deviations; generous, since an exponential payoff moves the mass outwards.
_REACH = 11.0


def black(log_mean, variance, strike):
    """E (eʸ − strike)⁺ for a normal Y."""
    spread = jnp.sqrt(variance)
    distance = (log_mean - jnp.log(strike)) / spread
    return jnp.exp(log_mean + variance / 2) * ndtr(distance + spread) - strike * ndtr(distance)


def log_bell(sharpness, means, variances):
    """log E exp(−Σ sharpnessᵢ Yᵢ²) for independent normals, along the last axis."""
    widening = 2 * sharpness * variances
    return -jnp.sum(jnp.log1p(widening) / 2 + sharpness * means**2 / (1 + widening), axis=-1)


def of_maximum(payoff, means, spreads, nodes: int, above: float = -np.inf):
    """E payoff(M) 1{M > above}, where M is the largest of independent normals.

    Each term integrates over the normal that is largest, so the integrands are smooth at any spread.
    """
    points, weights = np.polynomial.legendre.leggauss(nodes)
    low = jnp.clip((jnp.maximum(above, means - _REACH * spreads) - means) / spreads, max=_REACH)[:, None]
    half = (_REACH - low) / 2
    scores = low + half * (1 + points)
    levels = means[:, None] + spreads[:, None] * scores
    below = ndtr((levels[..., None] - means) / spreads)
    others = jnp.where(np.eye(len(means), dtype=bool)[:, None], 1, below)
    # A sum of logarithms compiles far faster than a product once it is differentiated.
    largest = jnp.exp(jnp.sum(jnp.log(jnp.maximum(others, 1e-100)), axis=-1))
    return jnp.sum(half * weights * norm.pdf(scores) * payoff(levels) * largest)
