"""Exact nearest neighbours, in blocks of rows so that memory is not n²."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jax.tree_util import Partial

from mljax.ops import sparse, sparse_labels
from mljax.ops.products import inner
from mljax.ops.rows import row_squares, taken
from mljax.ops.sparse import Features, Rows
from mljax.runtime import shards
from mljax.runtime.row_blocks import FEWEST_ROWS, map_rows
from mljax.runtime.stages import stage


class Queries(NamedTuple):
    """New rows, and the `origin` that was subtracted from the training rows."""

    x: Features
    origin: Array


@partial(stage, static_argnames=("max_k", "leave_one_out"))
def nearest(
    rows: Features,
    where: Array,
    max_k: int,
    queries: Queries | None = None,
    leave_one_out: bool = False,
) -> Array:
    """(queries, max_k): the numbers of each query's nearest training rows, the nearest first.

    Without `queries` the rows are their own, each left out by index, so that its duplicates still
    count. `leave_one_out` says that the queries are the rows too. Of equally distant rows the lower
    index wins.
    """
    rows, queries = jax.lax.stop_gradient((rows, queries))
    index, max_k = jnp.arange(len(rows)), min(max_k, len(rows))
    half_squares = jnp.where(where, row_squares(rows) / 2, jnp.inf)

    def search(
        origin: Array | None, candidates: tuple[Any, ...], block: tuple[Features, Array]
    ) -> tuple[Array, Array]:
        """The closeness of the nearest `candidates`, and their places among those."""
        rows, half_squares, index = candidates
        points, own_index = sparse.dense(block[0]), block[1]
        points = points if origin is None else points - origin
        closeness = inner(points, rows) - half_squares
        if queries is None or leave_one_out:
            closeness = jnp.where(own_index[:, None] == index, -jnp.inf, closeness)
        values, places = _largest(closeness, max_k)
        return values.T, places.T

    points, origin = queries or (rows, None)
    candidates = rows, half_squares, index
    if not isinstance(rows, Rows) and shards.axes(len(rows)):
        return _across_shards(Partial(search, origin), candidates, sparse.dense(points))
    # A sparse product gains nothing from a tall block, and is slow to transpose outside the cache.
    fewest = sparse.VECTOR if isinstance(rows, Rows) else FEWEST_ROWS
    numbered, width = (points, jnp.arange(len(points))), max(rows.shape)
    return map_rows(lambda some: search(origin, candidates, some)[1], numbered, width, fewest)


def _across_shards(search: Callable, candidates: tuple[Array, ...], points: Array) -> Array:
    """Each device asks all the others for their nearest rows to a block of its own `points`."""
    over, total = shards.axes(len(candidates[0])), len(points)
    count = shards.count(over)
    points = jnp.pad(points, ((0, -total % count), (0, 0)))

    def of_shard(search: Callable, candidates: tuple[Array, ...], numbered: Any) -> Array:
        def of_block(block: tuple[Array, Array]) -> Array:
            values, places = search(candidates, jax.lax.all_gather(block, over, tiled=True))
            offers = values, candidates[2][places]
            values, numbers = jax.lax.all_to_all(offers, over, 0, 1, tiled=True)
            return jnp.take_along_axis(numbers, largest_first(values, places.shape[1]).T, 1)

        rows = candidates[0]  # The blocks of all devices together are no more than these.
        most = max(len(rows) // count, 1)
        return map_rows(of_block, numbered, count * max(rows.shape), FEWEST_ROWS // count, most)

    spec, numbered = PartitionSpec(over), (points, jnp.arange(len(points)))
    return shards.on_each(Partial(of_shard, search), spec, spec)(candidates, numbered)[:total]


def label_counts(neighbours: Array, y: Array | Rows, k: Any) -> Array:
    """For each query and label, how many of its first `k` `neighbours` have the label."""
    if isinstance(y, Rows):
        return sparse_labels.label_counts(neighbours, y, k)
    return shards.by_shard(Partial(_dense_label_counts, y, k), neighbours)


def _dense_label_counts(y: Array, k: Any, neighbours: Array) -> Array:
    labels, dtype = y.shape[1], jnp.uint8 if neighbours.shape[1] < 2**8 else jnp.uint32
    # A word holds four small counts, which are then added at once.
    words = jnp.pad(y.astype(dtype), ((0, 0), (0, -labels % 4))).view(jnp.uint32)

    def add(total: Array, neighbour: Array) -> tuple[Array, Array]:
        total += taken(words, neighbour)
        return total, total

    def count(block: Array) -> Array:
        # The running totals do not depend on k, so a batch of k shares them.
        _, totals = jax.lax.scan(add, jnp.zeros((len(block), words.shape[1]), jnp.uint32), block.T)
        return totals[jnp.asarray(k, jnp.int32) - 1]

    return map_rows(count, neighbours, neighbours.shape[1] * words.shape[1]).view(dtype)[:, :labels]


def largest_first(values: Array, k: int) -> Array:
    """(k, rows): the columns of each row's `k` largest values. A tie goes to the lower column."""
    return _largest(values, k)[1]


def _largest(values: Array, k: int) -> tuple[Array, Array]:
    """The values too.

    `top_k` takes one number at a time on a CPU, and sorts whole rows on a GPU. So this keeps the
    maximum of each run of columns, and for all rows at once takes the best run's best entry and
    rescans that run alone.
    """
    rows, columns = values.shape
    length = 16 * math.ceil(math.sqrt(columns) / 24)
    runs = jnp.pad(values, ((0, 0), (0, -columns % length)), constant_values=-jnp.inf)
    runs = runs.reshape(rows, runs.shape[1] // length, length)
    # Numbered in floats, whose minimum is the quicker to find.
    number, place = (jnp.arange(size, dtype=jnp.float32) for size in runs.shape[1:])

    def take(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Any]:
        maxima, before, run_before, at_before = carry
        best = maxima.max(1, keepdims=True)
        run = jnp.where(maxima == best, number, number[-1]).min(1, keepdims=True)
        entries = runs[jnp.arange(rows), run[:, 0].astype(jnp.int32)]
        taken = jnp.where((best == before) & (run == run_before), at_before, -1)
        at = jnp.where((entries == best) & (place > taken), place, length).min(1, keepdims=True)
        left = (entries < best) | (entries == best) & (place > at)
        following = jnp.where(left, entries, -jnp.inf).max(1, keepdims=True)
        column = run.astype(jnp.int32) * length + at.astype(jnp.int32)
        maxima = jnp.where(number == run, following, maxima)
        return (maxima, best, run, at), (best[:, 0], column[:, 0])

    none = jnp.full((rows, 1), -1, jnp.float32)
    start: tuple[Array, ...] = (runs.max(2), none.astype(values.dtype), none, none)
    found, places = jax.lax.scan(take, start, length=k)[1]
    return found, jnp.minimum(places, columns - 1)


def has_neighbours(k: Any, max_k: int, where: Array) -> Array:
    """Whether a traced `k` is a whole number that the capacity and the training rows allow."""
    return (k >= 1) & (k <= max_k) & (k < where.sum()) & (k == jnp.round(k))
