"""Exact nearest neighbours, in blocks of rows so that memory is not n²."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.distances import inner

# Elements in one block's distance matrix or gathered labels.
_BLOCK_ELEMENTS = 2**21
_FEWEST_BLOCK_ROWS = 128


def neighbour_counts(
    queries: Array | None, rows: Array, y: Array, where: Array, k: Array, max_k: int
) -> Array:
    """For each query and label, how many of the `k` nearest training rows have the label.

    With `queries=None` the rows are their own queries, each left out by index, so that its
    duplicates still count. Of equally distant rows the lower index wins. The search does not
    depend on `k`, so a `vmap` over `k` does it once.
    """
    leave_out = queries is None
    rows = jax.lax.stop_gradient(rows)
    queries = rows if queries is None else jax.lax.stop_gradient(queries)
    total, index = len(queries), jnp.arange(len(rows))
    max_k = min(max_k, len(rows))
    half_squares = jnp.where(where, jnp.square(rows).sum(1) / 2, jnp.inf)
    counted = (jnp.arange(max_k) < k).astype(jnp.float32)

    def count(block: tuple[Array, Array]) -> Array:
        points, own_index = block
        closeness = inner(points, rows) - half_squares
        if leave_out:
            closeness = jnp.where(own_index[:, None] == index, -jnp.inf, closeness)
        _, nearest = jax.lax.top_k(closeness, max_k)
        return jnp.tensordot(counted, y[nearest.T].astype(jnp.float32), 1).astype(jnp.int32)

    most = max(_BLOCK_ELEMENTS // max(len(rows), max_k * y.shape[1]), _FEWEST_BLOCK_ROWS)
    blocks = max(-(-total // most), 1)
    height = -(-total // blocks)
    padded = jnp.pad(queries, ((0, blocks * height - total), (0, 0)))
    own_index = jnp.arange(blocks * height).reshape(blocks, height)
    counts = jax.lax.map(count, (padded.reshape(blocks, height, rows.shape[1]), own_index))
    return counts.reshape(blocks * height, y.shape[1])[:total]


def has_neighbours(k: Array, max_k: int, where: Array) -> Array:
    """Whether a traced `k` is a whole number that the capacity and the training rows allow."""
    return (k >= 1) & (k <= max_k) & (k < where.sum()) & (k == jnp.round(k))
