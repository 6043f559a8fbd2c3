"""Growing extremely randomised trees, all together.

Each tree has an array of its sample's rows, in which a node is a run of places. A split moves the
rows at or below its cut to the front of the run. The node is then numbered by the place where its
second child starts, and a leaf by its own first place.

The open nodes of all trees wait on one stack. Each round splits as many as fit a fixed workspace,
so deep and lopsided trees, as text gives, waste nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.ops import blocks, draws, segments, trees
from mljax.ops.label_sets import packed
from mljax.ops.loops import batch_max
from mljax.ops.sparse import Features, Rows

_TILE = 32  # Places, which share a node, and whose flags fill one word.
_ARRAYS = 4  # Of the workspace's size, that should share the cache.
_ALL = np.uint32(2**32 - 1)
_MOST_TRIES = 1000  # At finding a feature that varies within a node.


class _Nodes(NamedTuple):
    """Places count on from tree to tree."""

    start: Array
    size: Array
    link: Array  # Where its parent refers to it.
    tries: Array


class _Growth(NamedTuple):
    rows: Array
    trees: trees.Trees  # Flat.
    stack: Array  # The fields of `_Nodes`, as columns.
    height: Array


def grow(
    x: Features, y: Array, samples: Array, count: Array, seed: Array, candidates: int, min_leaf: Any
) -> tuple[trees.Trees, Array]:
    """A tree for each row of `samples`, whose first `count` places hold row numbers.

    It also gives those row numbers in the order of the leaves.
    """
    (number, n), total = samples.shape, samples.size
    wanted = blocks.height(total // 2, _ARRAYS * candidates * _TILE, fewest=1)
    slots = max(-(-n // _TILE), wanted)
    table, filled, fingerprints = trees.for_lookup(x), _non_zeros(x), _fingerprints(x)
    slot, lane = jnp.arange(slots, dtype=jnp.int32), jnp.arange(_TILE, dtype=jnp.int32)

    def one_round(growth: _Growth) -> _Growth:
        # Take nodes from the stack for as long as their tiles fit.
        nodes = _Nodes(*growth.stack[jnp.maximum(growth.height - 1 - slot, 0)].T)
        tiles = jnp.where(slot < growth.height, -(-nodes.size // _TILE), slots + 1)
        taken = jnp.cumsum(tiles.astype(jnp.float32)) <= slots
        bounds = jnp.pad(jnp.cumsum(jnp.where(taken, tiles, 0), dtype=jnp.int32), (1, 0))
        owner = segments.owners(jnp.append(bounds, slots), slots)  # `slots` for a spare tile.
        own = jnp.minimum(owner, slots - 1)
        start, size = nodes.start[own, None], nodes.size[own, None]
        within = _TILE * (slot - bounds[own])[:, None] + lane
        is_real = (owner < slots)[:, None] & (within < size)
        rows = growth.rows[start + jnp.minimum(within, size - 1)]  # Padding repeats the last row.

        def spans(values: Array) -> tuple[Array, Array]:
            low = jax.ops.segment_min(values.min(-1), owner, slots, indices_are_sorted=True)
            return low, jax.ops.segment_max(values.max(-1), owner, slots, indices_are_sorted=True)

        lot = draws.bits(seed, nodes.start // n, nodes.start % n, nodes.size, nodes.tries)
        lot = draws.bits(lot[:, None], jnp.arange(candidates))
        features = draws.below(jnp.int32(x.shape[1]), lot, 0)
        # In sparse data all of those can be constant. One more try then draws from the non-zeros.
        donors = growth.rows[nodes.start[:, None] + draws.below(nodes.size[:, None], lot[:, :1], 1)]
        entries = filled.starts[donors] + draws.below(
            jnp.diff(filled.starts)[donors], lot[:, :1], 2
        )
        rescue = filled.columns[jnp.minimum(entries, len(filled.columns) - 1)]
        features = jnp.where(
            (nodes.tries[:, None] > 0) & (jnp.arange(candidates) == 0), rescue, features
        )
        values = trees.lookup(table, rows[:, None], features[own, :, None])
        low, high = spans(values)
        cuts = low + draws.uniform(lot, 3) * (high - low)
        cuts = jnp.where(cuts < high, cuts, low)
        goes_first = packed(values <= cuts[own, :, None])[..., 0]

        # Count each label, and the rows themselves, on the first side of each candidate.
        labelled = jnp.pad(packed(y[rows].mT)[..., 0], ((0, 0), (0, 1)), constant_values=_ALL)
        labelled &= packed(is_real)

        def counts(words: Array) -> Array:
            bits = jax.lax.population_count(words).astype(jnp.int32)
            return jax.ops.segment_sum(bits, owner, slots, indices_are_sorted=True)

        first, whole = counts(labelled[:, :, None] & goes_first[:, None]), counts(labelled)
        gains = _gini_gains(first, whole[:, :, None], min_leaf)
        best = gains.argmax(1)
        chosen = jnp.take_along_axis(first, best[:, None, None], 2)[..., 0]

        is_mixed = _is_mixed(whole, min_leaf)
        splits = taken & is_mixed & (gains.max(1) >= 0)
        may_vary = jnp.not_equal(*spans(fingerprints[rows])) & (nodes.tries < _MOST_TRIES)
        again = taken & is_mixed & may_vary & ~(low < high).any(1)
        first_size = chosen[:, -1]
        middle = nodes.start + first_size

        # Move the rows, keeping their order on each side.
        is_first = goes_first[slot, best[own], None] & labelled[:, -1:]
        in_tile = jax.lax.population_count(is_first[:, 0]).astype(jnp.int32)
        before = jnp.cumsum(in_tile, dtype=jnp.int32) - in_tile
        before -= before[jnp.minimum(bounds[own], slots - 1)]
        bit = jnp.uint32(1) << lane.astype(jnp.uint32)
        before = before[:, None] + jax.lax.population_count(is_first & (bit - 1)).astype(jnp.int32)
        target = jnp.where(is_first & bit > 0, before, first_size[own, None] + within - before)
        target = jnp.where(is_real, start + target, total + _TILE * slot[:, None] + lane)
        moved = growth.rows.at[target].set(rows, mode="drop", unique_indices=True)

        def put(array: Array, places: Array, values: Array, where: Array = splits) -> Array:
            places = jnp.where(where, places, len(array) + jnp.arange(len(places)))
            return array.at[places].set(values, mode="drop", unique_indices=True)

        feature, cut, children = growth.trees
        links = jnp.concatenate([nodes.link, 2 * middle, 2 * middle + 1])
        linked = jnp.concatenate([middle % n, -1 - nodes.start % n, -1 - middle % n])
        grown = trees.Trees(
            put(feature, middle, features[slot, best]),
            put(cut, middle, cuts[slot, best]),
            put(children, links, linked, jnp.tile(splits, 3)),
        )

        one = jnp.where(
            again[:, None],
            jnp.stack(nodes._replace(tries=nodes.tries + 1), 1),
            jnp.stack(_Nodes(nodes.start, first_size, 2 * middle, 0 * slot), 1),
        )
        other = jnp.stack(_Nodes(middle, nodes.size - first_size, 2 * middle + 1, 0 * slot), 1)
        is_open = jnp.concatenate(
            [
                again | splits & _is_mixed(chosen, min_leaf),
                splits & _is_mixed(whole - chosen, min_leaf),
            ]
        )
        below = growth.height - taken.sum(dtype=jnp.int32)
        heights = below + jnp.cumsum(is_open, dtype=jnp.int32)
        stack = put(growth.stack, heights - 1, jnp.vstack([one, other]), is_open)
        return _Growth(moved, grown, stack, heights[-1])

    tree = jnp.arange(number, dtype=jnp.int32)
    roots = jnp.stack(_Nodes(n * tree, count + 0 * tree, 2 * n * tree, 0 * tree), 1)
    stack = jnp.pad(roots.astype(jnp.int32), ((0, total // 2), (0, 0)))
    bare = trees.Trees(
        jnp.zeros(total, jnp.int32), jnp.zeros(total, x.dtype), jnp.full(2 * total, -1, jnp.int32)
    )
    growth = _Growth(samples.ravel(), bare, stack, jnp.int32(number))
    growth = jax.lax.while_loop(lambda growth: batch_max(growth.height > 0), one_round, growth)
    feature, cut, children = growth.trees
    grown = trees.Trees(feature.reshape(-1, n), cut.reshape(-1, n), children.reshape(-1, n, 2))
    return grown, growth.rows.reshape(-1, n)


def _gini_gains(first: Array, whole: Array, min_leaf: Any) -> Array:
    """In proportion to the fall in summed Gini impurity, or −1 if a side is too small."""
    first, whole = first.astype(jnp.float32), whole.astype(jnp.float32)
    size, one = whole[:, -1:], first[:, -1:]
    surplus = jnp.square(first * size - whole * one).sum(1)
    one, other = one[:, 0], (size - one)[:, 0]
    return jnp.where(jnp.minimum(one, other) >= min_leaf, surplus / (one * other), -1)


def _is_mixed(counts: Array, min_leaf: Any) -> Array:
    """Whether a node, with these counts of each label and then of its rows, is worth splitting."""
    size = counts[:, -1]
    return ((counts > 0) & (counts < size[:, None])).any(1) & (size >= 2 * min_leaf)


class _Filled(NamedTuple):
    columns: Array
    starts: Array


def _non_zeros(x: Features) -> _Filled:
    """The columns that are not 0, row after row."""
    if isinstance(x, Rows):
        is_filled, columns, starts = x.values != 0, x.columns, x.starts
    else:
        is_filled, starts = (x != 0).ravel(), x.shape[1] * jnp.arange(len(x) + 1)
        columns = jnp.tile(jnp.arange(x.shape[1], dtype=jnp.int32), len(x))
    before = jnp.pad(jnp.cumsum(is_filled, dtype=jnp.int32), (1, 0))
    places = jnp.where(is_filled, before[:-1], len(columns) + jnp.arange(len(columns)))
    moved = jnp.zeros_like(columns).at[places].set(columns, mode="drop", unique_indices=True)
    return _Filled(moved, before[starts])


def _fingerprints(x: Features) -> Array:
    """A number for each row, which equal rows share."""
    values, columns = (x.values, x.columns) if isinstance(x, Rows) else (x, jnp.arange(x.shape[1]))
    words = jax.lax.bitcast_convert_type(values, jnp.uint32).reshape(*values.shape, -1)
    terms = jnp.where(values == 0, 0, draws.bits(0, columns, *jnp.moveaxis(words, -1, 0)))
    if isinstance(x, Rows):
        return jax.ops.segment_sum(terms, x.owners, len(x))
    return terms.sum(1, dtype=jnp.uint32)
