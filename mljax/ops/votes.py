"""Soft neighbour votes, a block of queries at a time in both the forward and the backward pass."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.loops import batch_max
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
from mljax.runtime.cache import jit
from mljax.runtime.row_blocks import map_rows

# Of the nearest row's say. If a label gets less in all, its own nearest voter is sought.
_FAINT = 1e-10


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
    frequency, voters = label_frequencies(y, where, weight, known, z.dtype), masked(cast, where)

    @jax.checkpoint  # Or a gradient would keep every block.
    def vote(block: tuple[Array, Array]) -> Array:
        points, own_index = block
        others, own_votes = where, jnp.zeros_like(voters[:1])
        if queries is None:
            others, own_votes = where & (own_index[:, None] != index), voters[own_index]
        closeness = jnp.where(others, inner(points, pulls) - offsets, -jnp.inf)
        sums = matmul(_says(closeness), ballots)
        true, total = sums[:, : y.shape[1]], sums[:, y.shape[1] :]
        has_voters, is_faint = voters.sum(0) > own_votes, total < _FAINT
        shares = true / jnp.where(is_faint, 1, total)
        if weight is not None or known is not None:
            exact = partial(_label_by_label, closeness, y, voters, relative)
            shares = lax.cond(batch_max((is_faint & has_voters).any()), exact, lambda: shares)
        return jnp.where(has_voters, shares, frequency)

    shares = map_rows(vote, (points, jnp.arange(len(points))), len(z))
    return jnp.where(valid[:, None], jnp.where(shares > 1, 1, shares), jnp.nan)


def _says(closeness: Array) -> Array:
    """Each row's say, against 1 for the closest."""
    nearest = lax.stop_gradient(closeness.max(1, keepdims=True))
    return jnp.exp(closeness - jnp.where(nearest > -jnp.inf, nearest, 0))


def _label_by_label(closeness: Array, y: Array, voters: Array, weight: Array | None) -> Array:
    """A softmax for each label, which is slower than one product, but cannot underflow."""
    if weight is not None:
        closeness += jnp.log(jnp.where(weight > 0, weight, 1))
        voters = masked(voters, weight > 0)

    @jax.checkpoint
    def share(label: tuple[Array, Array]) -> Array:
        is_true, votes = label
        says = _says(jnp.where(votes, closeness, -jnp.inf))
        total = says.sum(1)
        return (says * is_true).sum(1) / jnp.where(total > 0, total, 1)

    return lax.map(share, (y.T, jnp.broadcast_to(voters, y.shape).T)).T
