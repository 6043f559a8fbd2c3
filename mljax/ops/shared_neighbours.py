"""One neighbour search for all splits.

It is somewhat wider than k. A split keeps the first k that are among its training rows, and
searches again for a row that has too few.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.ops import sparse
from mljax.ops.distances import centre, squared_distances
from mljax.ops.loops import batch_max
from mljax.ops.neighbours import Queries, nearest
from mljax.ops.products import inner
from mljax.ops.rows import finite_rows, row_squares, taken
from mljax.ops.shared import Shared, has_common_origin, places
from mljax.ops.sparse import Features
from mljax.runtime.stages import made_of_stages, stage

_SEARCHED_AGAIN = 32  # Rows at a time.
_SAMPLE_ROWS, _MOST_ROUNDED_TIES = 128, 0.003
# Sharing costs a compilation, so it must save so many searches, or else distances.
_FEWEST_SEARCHES, _FEWEST_PAIRS = 5, 2**27


class Search(NamedTuple):
    queries: Queries
    rows: Features  # Less the origin.
    candidates: Array  # (n, width), the nearest first. A row is its own candidate.
    is_finite: Array  # (n,). A row that no split trains or tests on need not be.


def width(masks: np.ndarray, max_k: int) -> int | None:
    """So many candidates that hardly a row has too few, or None if that would save nothing."""
    sizes, used = masks.sum(1), masks.any(0).sum()
    kept = np.quantile(sizes, 0.25) / used
    # The candidates that are skipped before k are kept have a negative binomial distribution.
    likely = (max_k + 4 * math.sqrt(max_k * (1 - kept))) / kept + 4
    count = 8 * math.ceil(likely / 8)
    saved = sizes.sum() / used - 1  # In searches.
    pays = saved >= _FEWEST_SEARCHES or (saved >= 0.5 and saved * used**2 >= _FEWEST_PAIRS)
    return count if pays and 2 * count <= sizes.mean() else None


@partial(made_of_stages, static_argnames="width")
def search(x: Features, masks: Array, width: int) -> tuple[Search, Array]:
    """The search among the rows of any of the training `masks`, and whether it serves them all."""
    used = masks.any(0)
    origin, rows = centre(x, used)
    queries = Queries(x, origin)
    found = Search(queries, rows, nearest(rows, used, width, queries), finite_rows(x))
    return found, has_common_origin(rows, masks) & ~(origin.any() & _has_rounded_ties(found, used))


def _has_rounded_ties(found: Search, used: Array) -> Array:
    """Whether rounding orders many candidates, as it does if the features have one decimal place.

    The order then follows the origin, which a split's test rows have helped to choose.
    """
    count = min(_SAMPLE_ROWS, len(used))
    sample = jnp.arange(count) * (len(used) // count)
    points, near = sparse.dense_rows(found.rows, sample), found.candidates[sample]
    squares = jnp.take_along_axis(squared_distances(points, found.rows), near, 1)
    lengths = row_squares(points)[:, None] + row_squares(found.rows)[near[:, 1:]]
    steps = jnp.abs(jnp.diff(squares))
    is_rounded = (steps > 0) & (steps < 4 * jnp.finfo(steps.dtype).eps * lengths)
    return is_rounded.mean(where=used[sample, None]) > _MOST_ROUNDED_TIES


@partial(stage, static_argnames=("max_k", "leave_one_out"))
def kept(shared: Shared, where: Array, max_k: int, leave_one_out: bool = False) -> Array:
    """As `nearest`, for the rows of `shared`, whose work is a `Search`."""
    (queries, rows, candidates, _), numbers = shared.work, shared.rows
    place, max_k = places(shared, where, len(candidates)), min(max_k, len(where))
    index = jnp.arange(len(numbers), dtype=jnp.int32)
    own = index if leave_one_out else jnp.full_like(index, -1)

    def next_slot(count: Array, is_kept: Array) -> tuple[Array, Array]:
        return count + is_kept, jnp.where(is_kept, jnp.minimum(count, max_k), max_k)

    candidates = taken(place, taken(candidates, numbers).T)
    is_kept = (candidates >= 0) & (candidates != own)
    count, slots = jax.lax.scan(next_slot, jnp.zeros_like(index), is_kept)
    found = jnp.zeros((max_k + 1) * len(index), jnp.int32)  # The last slot takes all the others.
    found = found.at[(slots * len(index) + index).ravel()].max(
        candidates.ravel(), wrap_negative_indices=False
    )
    found = found.reshape(max_k + 1, -1)[:max_k]
    is_short = count < jnp.minimum(max_k, where.sum() - leave_one_out)

    def search_again(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        found, is_short = carry
        wanted, some = jax.lax.top_k(is_short.astype(jnp.float32), min(_SEARCHED_AGAIN, len(index)))
        points = sparse.dense_rows(queries.x, numbers[some]) - queries.origin
        closeness = inner(points, rows) - row_squares(rows) / 2
        closeness = jnp.where((place >= 0) & (place != own[some, None]), closeness, -jnp.inf)
        again = jnp.maximum(place[jax.lax.top_k(closeness, max_k)[1]], 0)
        again = jnp.where(wanted[:, None] > 0, again, found[some])
        found = found.at[some].set(again, unique_indices=True)
        return found, is_short.at[some].set(False, unique_indices=True)

    start = found.T, is_short & where if leave_one_out else is_short
    return jax.lax.while_loop(lambda carry: batch_max(carry[1].any()), search_again, start)[0]
