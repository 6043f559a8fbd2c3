"""Soft neighbour votes, a block of queries at a time in both the forward and the backward pass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.blocks import map_rows
from mljax.ops.cache import jit
from mljax.ops.products import inner, matmul
from mljax.ops.rows import (
    column_means,
    finite_rows,
    label_frequencies,
    masked,
    row_squares,
    weighted,
    with_weight,
)

# The say of the label frequencies, against 1 for the nearest row. It counts only where no near row
# knows a label, and keeps that 0/0 and its gradient finite.
_FALLBACK = 1e-15


@jit
def soft_votes(
    z: Array,
    y: Array,
    where: Array,
    weight: Array | None,
    known: Array | None,
    temperature: Any,
    queries: Array | None = None,
) -> Array:
    """Each query's labels, averaged over the rows in `where` by softmax(−distance² / temperature).

    Without `queries` the rows are their own, each left out by index. `y` is False where unknown.
    """
    where, points = with_weight(where, weight), z if queries is None else queries
    is_finite = finite_rows(points)
    valid = is_finite & (temperature > 0) & (finite_rows(z) | ~where).all() & where.any()
    # ‖a‖² − 2a·b cancels badly far from the origin.
    origin = lax.stop_gradient(column_means(z, where))
    rows, points = masked(z - origin, where), masked(points - origin, is_finite)
    temperature, index = jnp.asarray(temperature, z.dtype), jnp.arange(len(z))
    pulls, offsets = 2 * rows / temperature, row_squares(rows) / temperature

    # One product gives each label's true votes, and all the votes that were cast on it.
    cast = jnp.ones_like(y[:, :1]) if known is None else known
    relative = None if weight is None else weight / lax.stop_gradient(weight.max())
    ballots = weighted(jnp.hstack([y, cast]).astype(z.dtype), relative)
    frequency = label_frequencies(y, where, weight, known, z.dtype)

    @jax.checkpoint  # Or a gradient would keep every block.
    def vote(block: tuple[Array, Array]) -> Array:
        points, own_index = block
        votes = where if queries is not None else where & (own_index[:, None] != index)
        closeness = jnp.where(votes, inner(points, pulls) - offsets, -jnp.inf)
        nearest = lax.stop_gradient(closeness.max(1, keepdims=True))
        return matmul(jnp.exp(closeness - jnp.where(nearest > -jnp.inf, nearest, 0)), ballots)

    sums = map_rows(vote, (points, jnp.arange(len(points))), len(z))
    true, total = sums[:, : y.shape[1]], sums[:, y.shape[1] :]
    shares = (true + _FALLBACK * frequency) / (total + _FALLBACK)
    return jnp.where(valid[:, None], jnp.where(shares > 1, 1, shares), jnp.nan)
