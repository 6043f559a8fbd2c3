"""Sums over consecutive runs of entries, always added in the same order.

A GPU's scattered sums add in whatever order its threads arrive, so they round differently from run
to run. Segment i is the entries from `starts[i]` up to `starts[i + 1]`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_PIECE = 16


def owners(starts: Array, entries: int) -> Array:
    """The segment of each entry. Entries past the last segment count as part of it."""
    starts = jax.lax.optimization_barrier(starts)  # Or XLA takes seconds to fold a constant.
    marks = jnp.zeros(entries, jnp.int32).at[starts[1:-1]].add(1, mode="drop")
    return jnp.cumsum(marks, dtype=jnp.int32)


def sums(terms: Callable[[Array], Array], starts: Array, entries: int, longest: int) -> Array:
    """Each segment's sum of `terms(places)`, which gives a number or an array for each place.

    Padding every segment to the `longest` could fill a dense matrix. So they are cut into short
    pieces, whose sums form shorter segments in turn.
    """
    starts = jnp.asarray(starts)
    if longest <= _PIECE:
        places = starts[:-1, None] + jnp.arange(longest, dtype=starts.dtype)
        values = terms(jnp.minimum(places, entries - 1))
        inside = jnp.expand_dims(places < starts[1:, None], range(2, values.ndim))
        return jnp.where(inside, values, 0).sum(1)

    first = jnp.pad(jnp.cumsum(-(-jnp.diff(starts) // _PIECE), dtype=starts.dtype), (1, 0))
    pieces = len(starts) - 1 + entries // _PIECE  # At most.
    owner, number = owners(first, pieces + 1), jnp.arange(pieces + 1, dtype=starts.dtype)
    cuts = jnp.minimum(starts[owner] + _PIECE * (number - first[owner]), starts[-1])
    of_pieces = sums(terms, cuts, entries, _PIECE)
    return sums(lambda places: of_pieces[places], first, pieces, -(-longest // _PIECE))
