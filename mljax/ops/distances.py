"""Products and Euclidean distances that stay accurate in float32, for dense or sparse rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import sparse
from mljax.ops.blocks import map_rows
from mljax.ops.sparse import Rows

Features = Any  # A dense matrix, or `Rows`.

_SMALL_GRAM = 2048


def matmul(a: Features, b: Array) -> Array:
    """`a @ b` at full precision: by default GPUs and TPUs round the factors."""
    if isinstance(a, Rows):
        return sparse.product(a, b)
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Features, b: Features) -> Array:
    """The inner product of each row of `a` with each row of `b`."""
    if isinstance(b, Rows):
        return map_rows(lambda block: matmul(b, sparse.dense(block).T).T, a, b.width)
    if isinstance(a, Rows):
        return matmul(a, b.T)
    return jnp.einsum("id,jd->ij", a, b, precision=jax.lax.Precision.HIGHEST)


def tall_inner(few: Array, many: Features) -> Array:
    """`few @ many.T`, for a loop in which `many` is large and fixed.

    A CPU repacks a product's right factor on every call, so `many` goes on the left, and the
    barrier stops XLA from swapping it back.
    """
    return jax.lax.optimization_barrier(matmul(many, few.T)).T


def has_small_gram(x: Features) -> bool:
    """Whether a d × d matrix is affordable: it is small, or no larger than a dense `x`."""
    return x.shape[1] <= max(_SMALL_GRAM, 0 if isinstance(x, Rows) else len(x))


def gram(x: Features) -> Array:
    """xᵀx"""
    return inner(x.T, x.T) if isinstance(x, Rows) else matmul(x.T, x)


def masked(x: Features, where: Array) -> Features:
    """`x` with the rows outside `where` set to zero, whatever they held."""
    if isinstance(x, Rows):
        return x.with_values(jnp.where(where[x.owners], x.values, 0))
    return jnp.where(where[:, None], x, jnp.zeros((), x.dtype))


def row_squares(x: Features) -> Array:
    return x.row_sums(jnp.square(x.values)) if isinstance(x, Rows) else jnp.square(x).sum(-1)


def column_means(x: Features, where: Array) -> Array:
    """Over the rows in `where`."""
    x, count = masked(x, where), jnp.maximum(where.sum(), 1).astype(x.dtype)
    if isinstance(x, Rows):
        return jax.ops.segment_sum(x.values, x.columns, x.width) / count
    return x.sum(0) / count


def finite_rows(x: Features) -> Array:
    if isinstance(x, Rows):
        return x.row_sums(0 * x.values) == 0
    return jnp.isfinite(x).all(1)


def central_row(x: Features, where: Array) -> Array:
    """The training row nearest the training mean, to subtract before taking distances.

    ‖a‖² + ‖b‖² − 2a·b cancels badly far from the origin. The mean would cure that too, but a row
    keeps integer data exact, so that ties stay ties on every device. Sparse rows get 0.
    """
    if isinstance(x, Rows):
        return jnp.zeros(x.width, x.dtype)
    x = masked(jax.lax.stop_gradient(x), where)
    return x[jnp.argmin(jnp.where(where, row_squares(x - column_means(x, where)), jnp.inf))]


def centred(x: Features, origin: Array) -> Features:
    """Training rows less their `central_row`. Sparse rows are not moved."""
    return x if isinstance(x, Rows) else x - origin


def shifted_product(x: Features, shift: Array, matrix: Array) -> Array:
    """`(x − shift) @ matrix`, which keeps a sparse `x` sparse."""
    if isinstance(x, Rows):
        return matmul(x, matrix) - matmul(shift, matrix)
    return matmul(x - shift, matrix)


def squared_distances(a: Features, b: Features) -> Array:
    """Between each row of `a` and each row of `b`. Both should be centred."""
    return jnp.maximum(row_squares(a)[:, None] + row_squares(b) - 2 * inner(a, b), 0)


def safe_sqrt(squares: Array) -> Array:
    """A square root whose gradient at 0 is 0, not infinite."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))


def unit_rows(x: Features, enabled: Any = True) -> Features:
    """`x` with each row scaled to unit length, if `enabled`. A zero row stays zero."""
    squares = row_squares(x)
    lengths = jnp.sqrt(jnp.where((squares > 0) & enabled, squares, 1))
    if isinstance(x, Rows):
        return x.with_values(x.values / lengths[x.owners])
    return x / lengths[..., None]


def column_cosines(columns: Array) -> Array:
    """The cosine of each pair of columns. A zero column has cosine 0 with all."""
    unit = unit_rows(columns.T)
    return inner(unit, unit)
