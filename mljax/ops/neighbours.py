"""Exact nearest neighbours, in blocks of rows so that memory is not n²."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import sparse
from mljax.ops.blocks import map_rows
from mljax.ops.distances import Features, inner, row_squares


def neighbour_counts(
    queries: Features | None,
    origin: Array,
    rows: Features,
    y: Array,
    where: Array,
    k: Array,
    max_k: int,
) -> Array:
    """For each query and label, how many of the `k` nearest training rows have the label.

    `rows` are less the `origin` already. With `queries=None` they are their own queries, each left
    out by index, so that its duplicates still count. Of equally distant rows the lower index wins.
    The search does not depend on `k`, so a `vmap` over `k` does it once.
    """
    leave_out = queries is None
    rows, origin = jax.lax.stop_gradient((rows, origin))
    queries = rows if queries is None else jax.lax.stop_gradient(queries)
    index, max_k = jnp.arange(len(rows)), min(max_k, len(rows))
    half_squares = jnp.where(where, row_squares(rows) / 2, jnp.inf)
    counted = (jnp.arange(max_k) < k).astype(jnp.float32)

    def count(block: tuple[Features, Array]) -> Array:
        points, own_index = sparse.dense(block[0]), block[1]
        closeness = inner(points if leave_out else points - origin, rows) - half_squares
        if leave_out:
            closeness = jnp.where(own_index[:, None] == index, -jnp.inf, closeness)
        _, nearest = jax.lax.top_k(closeness, max_k)
        return jnp.tensordot(counted, y[nearest.T].astype(jnp.float32), 1).astype(jnp.int32)

    width = max(*rows.shape, max_k * y.shape[1])
    return map_rows(count, (queries, jnp.arange(len(queries))), width)


def has_neighbours(k: Array, max_k: int, where: Array) -> Array:
    """Whether a traced `k` is a whole number that the capacity and the training rows allow."""
    return (k >= 1) & (k <= max_k) & (k < where.sum()) & (k == jnp.round(k))
