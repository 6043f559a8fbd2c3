"""Masks, lengths and means of dense or sparse rows."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from mljax.ops.sparse import Features, Rows


def masked(x: Features, where: Array) -> Features:
    """`x` with the rows outside `where` set to zero, whatever they held."""
    if isinstance(x, Rows):
        return x.with_values(jnp.where(where[x.owners], x.values, 0))
    return jnp.where(where[:, None], x, jnp.zeros((), x.dtype))


def taken(array: Array, numbers: Array) -> Array:
    """`array[numbers]` for numbers that are not negative, which is quicker."""
    return jnp.asarray(array).at[numbers].get(mode="clip", wrap_negative_indices=False)


def row_squares(x: Features) -> Array:
    return x.row_sums(jnp.square(x.values)) if isinstance(x, Rows) else jnp.square(x).sum(-1)


def weighted(x: Features, weight: Array | None) -> Features:
    """Each row times its weight. None stands for weights of 1, here and in all of `ops`."""
    if weight is None:
        return x
    if isinstance(x, Rows):
        return x.with_values(x.values * weight[x.owners])
    return x * weight[:, None]


def total_weight(where: Array, weight: Array | None, dtype: Any) -> Array:
    """Of the rows in `where`."""
    return where.sum(dtype=dtype) if weight is None else jnp.where(where, weight, 0).sum()


def with_weight(where: Array, weight: Array | None) -> Array:
    """`where`, less the rows with the weight 0."""
    return where if weight is None else where & (weight > 0)


def balanced(true: Array, false: Array, weight: Array) -> Array:
    """`weight`, with a label's total shared equally between its classes. Rows come first."""
    trues, falses = (weight * true).sum(0), (weight * false).sum(0)
    own = jnp.where(true, trues, falses)
    is_mixed = (trues > 0) & (falses > 0)
    return weight * jnp.where(is_mixed, (trues + falses) / (2 * jnp.where(is_mixed, own, 1)), 1)


def binned(numbers: Array, weight: Array, bins: int) -> Array:
    """(columns, bins): for each column, the weight of the rows that have each number in it.

    A scattered sum of floats would add in whatever order a GPU's threads arrive.
    """
    return jnp.where(numbers[..., None] == jnp.arange(bins), weight[:, None, None], 0).sum(0)


def label_frequencies(y: Any, where: Array, weight: Any, known: Any, dtype: Any) -> Array:
    """Each label's share of the rows in which it is known, or 0 if there are none."""
    if isinstance(y, Rows):
        return column_means(y.with_values(y.values.astype(dtype)), where, weight)
    cells = masked(jnp.ones(y.shape, bool) if known is None else known, where)
    true, total = (weighted(part.astype(dtype), weight).sum(0) for part in (y & cells, cells))
    return true / jnp.where(total > 0, total, 1)


def column_means(x: Features, where: Array, weight: Array | None = None) -> Array:
    """Over the rows in `where`."""
    x, count = masked(x, where), total_weight(where, weight, x.dtype)
    count = jnp.where(count > 0, count, 1)
    if isinstance(x, Rows):
        return x.column_sums(weighted(x, weight).values) / count
    rough = weighted(x, weight).sum(0) / count
    # A second pass makes a constant column's mean exact, so that centring leaves none of it.
    return rough + weighted(masked(x - rough, where), weight).sum(0) / count


def column_variances(x: Features, where: Array, weight: Array | None) -> Array:
    """Over the rows in `where`."""
    mean = column_means(x, where, weight)
    if isinstance(x, Rows):
        return jnp.maximum(column_means(x.with_values(x.values**2), where, weight) - mean**2, 0)
    return column_means(jnp.square(masked(x - mean, where)), where, weight)


def density(x: Features, where: Array, weight: Array | None) -> Array:
    """The share of the entries that are not 0, over the rows in `where`."""
    filled = x.row_sums((x.values != 0).astype(x.dtype)) if isinstance(x, Rows) else (x != 0).sum(1)
    total = weighted(masked(filled[:, None].astype(x.dtype), where), weight).sum()
    return total / (total_weight(where, weight, x.dtype) * x.shape[1])


def column_ranges(x: Features, where: Array) -> Array:
    """Each column's greatest value less its least, over the rows in `where`."""
    if not isinstance(x, Rows):
        inside = where[:, None]
        return jnp.where(inside, x, -jnp.inf).max(0) - jnp.where(inside, x, jnp.inf).min(0)
    values = masked(x, where).values
    columns = jnp.where(values != 0, x.columns, x.width)
    filled = jnp.zeros(x.width, jnp.int32).at[columns].add(1, mode="drop")
    start = jnp.where(filled < where.sum(), 0, jnp.inf).astype(x.dtype)
    high = (-start).at[columns].max(values, mode="drop")
    return high - start.at[columns].min(values, mode="drop")


def finite_rows(x: Features) -> Array:
    if isinstance(x, Rows):
        return x.row_sums(0 * x.values) == 0
    return jnp.isfinite(x).all(1)


def unit_rows(x: Features, enabled: Any = True) -> Features:
    """`x` with each row scaled to unit length, if `enabled`. A zero row stays zero."""
    squares = row_squares(x)
    lengths = jnp.sqrt(jnp.where((squares > 0) & enabled, squares, 1))
    if isinstance(x, Rows):
        return x.with_values(x.values / lengths[x.owners])
    return x / lengths[..., None]
