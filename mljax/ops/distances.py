"""Euclidean distances that stay accurate in float32."""

import jax
import jax.numpy as jnp
from jax import Array


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` at full precision: by default GPUs and TPUs round the factors."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Array, b: Array) -> Array:
    """The inner product of each row of `a` with each row of `b`."""
    return jnp.einsum("id,jd->ij", a, b, precision=jax.lax.Precision.HIGHEST)


def tall_inner(few: Array, many: Array) -> Array:
    """`few @ many.T`, for a loop in which `many` is large and fixed.

    A CPU repacks a product's right factor on every call, so `many` goes on the left, and the
    barrier stops XLA from swapping it back.
    """
    return jax.lax.optimization_barrier(matmul(many, few.T)).T


def masked(x: Array, where: Array) -> Array:
    """`x` with the rows outside `where` set to zero, whatever they held."""
    return jnp.where(where[:, None], x, jnp.zeros((), x.dtype))


def central_row(x: Array, where: Array) -> Array:
    """The training row nearest the training mean, to subtract before taking distances.

    ‖a‖² + ‖b‖² − 2a·b cancels badly far from the origin. The mean would cure that too, but a row
    keeps integer data exact, so that ties stay ties on every device.
    """
    x = masked(jax.lax.stop_gradient(x), where)
    mean = x.sum(0) / jnp.maximum(where.sum(), 1).astype(x.dtype)
    return x[jnp.argmin(jnp.where(where, jnp.square(x - mean).sum(1), jnp.inf))]


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`. Both should be centred."""
    squares = jnp.square(a).sum(1)[:, None] + jnp.square(b).sum(1) - 2 * inner(a, b)
    return jnp.maximum(squares, 0)


def safe_sqrt(squares: Array) -> Array:
    """A square root whose gradient at 0 is 0, not infinite."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))


def unit_rows(x: Array) -> Array:
    """`x` with each row scaled to unit length. A zero row stays zero."""
    squares = jnp.square(x).sum(-1, keepdims=True)
    return x / jnp.sqrt(jnp.where(squares > 0, squares, 1))


def column_cosines(columns: Array) -> Array:
    """The cosine of each pair of columns. A zero column has cosine 0 with all."""
    unit = unit_rows(columns.T)
    return inner(unit, unit)
