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


def row_squares(x: Features) -> Array:
    return x.row_sums(jnp.square(x.values)) if isinstance(x, Rows) else jnp.square(x).sum(-1)


def column_means(x: Features, where: Array) -> Array:
    """Over the rows in `where`."""
    x, count = masked(x, where), jnp.maximum(where.sum(), 1).astype(x.dtype)
    if isinstance(x, Rows):
        return x.column_sums(x.values) / count
    rough = x.sum(0) / count
    # A second pass makes a constant column's mean exact, so that centring leaves none of it.
    return rough + masked(x - rough, where).sum(0) / count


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
