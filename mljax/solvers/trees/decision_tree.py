"""Decision trees as arrays, and the way down them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from mljax.ops import sparse
from mljax.ops.loops import batch_max
from mljax.ops.sparse import Features, Rows
from mljax.runtime import row_blocks

_MOST_DENSE_ENTRIES = 2**24  # Up to here, sparse rows are made dense to look values up.


class Trees(NamedTuple):
    """A row goes to a node's second child if its feature is above the cut.

    A child of 0 or more is a node, and −1 − k is leaf k. Node 0's first child is the root.
    """

    feature: Int[Array, "trees nodes"]
    cut: Float[Array, "trees nodes"]
    children: Int[Array, "trees nodes 2"]


def for_lookup(x: Features) -> Features:
    """Dense features column by column, since many rows ask for one feature; or `x` if too large."""
    most_entries = min(_MOST_DENSE_ENTRIES, row_blocks.byte_limit.value // 64)
    return x if isinstance(x, Rows) and len(x) * x.width > most_entries else sparse.dense(x).T


def lookup(x: Features, rows: Array, columns: Array) -> Array:
    """The values in what `for_lookup` gives. A sparse row is in order, and searched by halves."""
    if not isinstance(x, Rows):
        return x.at[columns, rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
    values, held, starts = (jnp.asarray(leaf) for leaf in (x.values, x.columns, x.starts))
    place, end = jnp.broadcast_arrays(starts[rows], starts[rows + 1], columns)[:2]

    def halve(number: Array, place: Array) -> Array:
        further = place + (x.longest >> (number + 1)).astype(place.dtype)
        return jnp.where((further < end) & (held[further] <= columns), further, place)

    place = jax.lax.fori_loop(0, x.longest.bit_length() - 1, halve, place)
    return jnp.where((place < end) & (held[place] == columns), values[place], 0)


def leaves(tree: Any, table: Features) -> Array:
    """The leaf of each row in one tree, which is `Trees` without their first axis."""
    rows = len(table) if isinstance(table, Rows) else table.shape[1]
    row, children = jnp.arange(rows), tree.children.ravel()

    def descend(node: Array) -> Array:
        at = jnp.maximum(node, 0)
        is_above = lookup(table, row, tree.feature[at]) > tree.cut[at]
        return jnp.where(node < 0, node, children[2 * at + is_above])

    root = jnp.full(rows, children[0])
    return -1 - jax.lax.while_loop(lambda node: batch_max((node >= 0).any()), descend, root)


def put(array: Array, places: Array, values: Array, where: Array) -> Array:
    """`array` with `values` at those of the `places` that are in `where`, which must all differ."""
    outside = len(array) + jnp.arange(places.size, dtype=places.dtype).reshape(places.shape)
    places = jnp.where(where, places, outside)
    return array.at[places].set(values, mode="drop", unique_indices=True)


def is_split(trees: Trees) -> Array:
    """Which places hold a node that splits. Node 0 does not."""
    return (trees.children[..., 0] != trees.children[..., 1]).at[..., 0].set(False)


def features_used(trees: Trees, features: int) -> Array:
    splits = is_split(trees).astype(jnp.int32)
    return jnp.zeros(features, jnp.int32).at[trees.feature].add(splits) > 0
