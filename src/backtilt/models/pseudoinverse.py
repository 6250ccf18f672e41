"""A pseudo-inverse made of plain array operations.

JAX's own calls LAPACK, which on a CPU shares a batch among XLA's threads and waits for them. Several programs that do
so at once can leave no thread to do the work.
"""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def pseudoinverse(matrix: Array) -> Array:
    """Qᵀ (A Qᵀ)⁺ for any rows Q that span those of A. A Qᵀ has independent columns, so its own is easy."""
    floor = 10 * max(matrix.shape) * jnp.finfo(matrix.dtype).eps * jnp.linalg.norm(matrix, axis=1).max()
    span = _orthonormal(matrix, matrix.shape[1], floor)
    columns = span @ matrix.T
    both = _orthonormal(jnp.hstack([columns, jnp.eye(len(span), dtype=matrix.dtype)]), len(matrix), 0)
    basis, change = jnp.split(both, [len(matrix)], axis=1)
    inverse = span.T @ (change.T @ basis)
    return inverse + (inverse - inverse @ matrix @ inverse)  # a Newton step restores what rounding took


@pseudoinverse.defjvp
def _slope(matrices: tuple[Array], moves: tuple[Array]) -> tuple[Array, Array]:
    """At a constant rank (Golub and Pereyra, 1973)."""
    (matrix,), (move,) = matrices, moves
    inverse = pseudoinverse(matrix)
    # Squaring leaves a projection as it is, but one that should be zero gets nearer to that.
    beside = lambda onto: jnp.linalg.matrix_power(jnp.eye(len(onto), dtype=matrix.dtype) - onto, 2)
    left = inverse @ inverse.T @ move.T @ beside(matrix @ inverse)
    right = beside(inverse @ matrix) @ move.T @ inverse.T @ inverse
    return inverse, left + right - inverse @ move @ inverse


def _orthonormal(rows: Array, width: int, floor: Array | float) -> Array:
    """Combinations of the rows whose first `width` entries are orthonormal, by Gram-Schmidt on the longest that is
    left. Once none is longer than the floor, the rest are zero."""

    def take(rest: Array, _: None) -> tuple[Array, Array]:
        lengths = jnp.linalg.norm(rest[:, :width], axis=1)
        row = jnp.where(lengths.max() <= floor, 0, rest[lengths.argmax()] / lengths.max())
        rest = rest - jnp.outer(rest[:, :width] @ row[:width], row)
        return jnp.where((jnp.arange(len(rest)) == lengths.argmax())[:, None], 0, rest), row

    return jax.lax.scan(take, rows, length=min(len(rows), width))[1]
