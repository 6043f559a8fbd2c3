"""Exact nearest neighbours, in blocks of rows so that memory is not n²."""

import math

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
        nearest = largest_first(closeness, max_k)
        return jnp.tensordot(counted, y[nearest].astype(jnp.float32), 1).astype(jnp.int32)

    width = max(*rows.shape, max_k * y.shape[1])
    return map_rows(count, (queries, jnp.arange(len(queries))), width)


def largest_first(values: Array, k: int) -> Array:
    """(k, rows): the columns of each row's `k` largest values. A tie goes to the lower column.

    A CPU's `top_k` takes one number at a time. This keeps the maximum of each run of columns, and
    for all rows at once takes the best run's best entry and rescans that run alone.
    """
    if jax.default_backend() != "cpu":
        return jax.lax.top_k(values, k)[1].T
    rows, columns = values.shape
    length = 16 * math.ceil(math.sqrt(columns) / 24)
    runs = jnp.pad(values, ((0, 0), (0, -columns % length)), constant_values=-jnp.inf)
    runs = runs.reshape(rows, -1, length)
    # Numbered in floats, whose minimum is the quicker to find.
    number, place = (jnp.arange(size, dtype=jnp.float32) for size in runs.shape[1:])

    def take(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Array]:
        maxima, before, run_before, at_before = carry
        best = maxima.max(1, keepdims=True)
        run = jnp.where(maxima == best, number, number[-1]).min(1, keepdims=True)
        entries = runs[jnp.arange(rows), run[:, 0].astype(jnp.int32)]
        taken = jnp.where((best == before) & (run == run_before), at_before, -1)
        at = jnp.where((entries == best) & (place > taken), place, length).min(1, keepdims=True)
        left = (entries < best) | (entries == best) & (place > at)
        following = jnp.where(left, entries, -jnp.inf).max(1, keepdims=True)
        column = run.astype(jnp.int32) * length + at.astype(jnp.int32)
        return (jnp.where(number == run, following, maxima), best, run, at), column[:, 0]

    none = jnp.full((rows, 1), -1, jnp.float32)
    start: tuple[Array, ...] = (runs.max(2), none.astype(values.dtype), none, none)
    return jnp.minimum(jax.lax.scan(take, start, length=k)[1], columns - 1)


def has_neighbours(k: Array, max_k: int, where: Array) -> Array:
    """Whether a traced `k` is a whole number that the capacity and the training rows allow."""
    return (k >= 1) & (k <= max_k) & (k < where.sum()) & (k == jnp.round(k))
