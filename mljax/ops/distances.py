"""Euclidean and cosine distances that stay accurate in float32, for dense or sparse rows."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.products import gram, inner, matmul
from mljax.ops.rows import column_means, masked, row_squares, unit_rows
from mljax.ops.sparse import Features, Rows, dense_rows
from mljax.runtime import shards
from mljax.runtime.stages import stage


@stage
def centre(x: Features, where: Array) -> tuple[Array, Features]:
    """An origin, and the training rows less it. The other rows become 0.

    ‖a‖² + ‖b‖² − 2a·b cancels badly far from the origin. The training mean would cure that, but the
    row nearest to it also keeps integer data exact, so that ties stay ties on every device. Sparse
    rows are moved only in large columns that have an entry in every row.
    """
    x = masked(x, where)
    if isinstance(x, Rows):
        origin = _sparse_origin(jax.lax.stop_gradient(x), where)
        return origin, masked(x.with_values(x.values - _stored(x, origin[x.columns])), where)
    fixed = jax.lax.stop_gradient(x)
    from_mean = row_squares(fixed - column_means(fixed, where))
    origin = shards.row(fixed, jnp.argmin(jnp.where(where, from_mean, jnp.inf)))
    return origin, masked(x - origin, where)


def _sparse_origin(x: Rows, where: Array) -> Array:
    entries = _stored(x, where[x.owners].astype(jnp.int32))
    is_full = jnp.zeros(x.width, jnp.int32).at[x.columns].add(entries) == where.sum()
    in_full = is_full[x.columns] & (entries > 0)
    # Of the sum of the full columns' sizes, which is near enough, and takes no sum by column.
    sizes = x.row_sums(jnp.where(in_full, jnp.abs(x.values), 0))
    middle = jnp.argmin(jnp.where(where, jnp.abs(sizes - sizes.mean(where=where)), jnp.inf))
    row = dense_rows(x, middle[None])[0]
    others = jnp.where(in_full, 0, jnp.square(x.values)).sum() / where.sum(dtype=x.dtype)
    return jnp.where(is_full & (jnp.square(row) > others), row, 0)


def _stored(x: Rows, values: Array) -> Array:
    """`values`, which has one for each entry, with 0 for the padding."""
    return jnp.where(jnp.arange(len(values)) < x.starts[-1], values, 0)


def squared_distances(a: Features, b: Features, a_squares: Array | None = None) -> Array:
    """Between each row of `a` and each row of `b`. Both should be centred."""
    a_squares = row_squares(a) if a_squares is None else a_squares
    return jnp.maximum(a_squares[:, None] + row_squares(b) - 2 * inner(a, b), 0)


def safe_sqrt(squares: Array) -> Array:
    """A square root whose gradient at 0 is 0, not infinite."""
    zero = squares <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))


def column_cosines(columns: Array, known: Array | None = None) -> Array:
    """The cosine of each pair of columns, over any rows in which both are `known`.

    A zero column has cosine 0 with all.
    """
    if known is None:
        unit = unit_rows(columns.T)
        return inner(unit, unit)
    columns = jnp.where(known, columns, 0)
    return _normalised(gram(columns), matmul(jnp.square(columns).T, known.astype(columns.dtype)))


def column_correlations(columns: Array, where: Array, known: Array | None = None) -> Array:
    """Pearson's, over the rows in `where`, as for cosines. A constant column gets 0 with all."""
    # Less one of its own values, a constant column is exactly 0, and so is its mean.
    if known is None:
        columns = masked(columns - columns[jnp.argmax(where)], where)
        means = columns.sum(0) / where.sum(dtype=columns.dtype)
        return column_cosines(masked(columns - means, where))
    known = masked(known, where)
    columns = jnp.where(known, columns - jnp.take_along_axis(columns, known.argmax(0)[None], 0), 0)
    cells = known.astype(columns.dtype)
    columns -= cells * columns.sum(0) / jnp.maximum(cells.sum(0), 1)
    sums, squares = matmul(columns.T, cells), matmul(jnp.square(columns).T, cells)
    means = sums / jnp.maximum(gram(cells), 1)
    spreads = squares - sums * means
    varies = spreads > 64 * jnp.finfo(spreads.dtype).eps * squares
    return _normalised(gram(columns) - sums * means.T, jnp.where(varies, spreads, 0))


def _normalised(products: Array, squares: Array) -> Array:
    """`squares[a, b]` is that of column a, over the rows that it has in common with column b."""
    lengths = safe_sqrt(squares) * safe_sqrt(squares.T)
    return jnp.where(lengths > 0, products / jnp.where(lengths > 0, lengths, 1), 0)
