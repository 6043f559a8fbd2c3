"""Growing extremely randomised trees, all together.

The open nodes of all trees wait on one stack. Each round splits as many as fit a fixed workspace,
so deep and lopsided trees, as text gives, waste nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import copies, draws, segments
from mljax.ops.label_sets import packed
from mljax.ops.loops import batch_max
from mljax.ops.sparse import Features, Rows
from mljax.runtime import row_blocks
from mljax.solvers.trees import decision_tree, large_nodes, splitting
from mljax.solvers.trees.splitting import Growth, Nodes, Splits, Stack, Task

_TILE = 32  # Rows of one node, whose flags fill one word.
_TILES_PER_NODE = 2  # In the workspace. Room for a node costs as much as room for a tile.
_ARRAYS = 4  # Of the workspace's size, that should share the cache.
_MOST_TRIES = 1000  # At drawing a feature that varies within a node.
_FEW_TRIES = 30  # At drawing a cut that leaves `min_leaf` rows a side, since there may be none.
# How many rows cost as much as one of a column's non-zeros, if they are dense and if they are not.
_DENSE_ROWS_PER_ENTRY, _SPARSE_ROWS_PER_ENTRY = 12, 3


class _Data(NamedTuple):
    table: Features  # For `decision_tree.lookup`.
    non_zeros: "_Filled"
    fingerprints: Array


class _Tiles(NamedTuple):
    """The workspace. A node's last tile is filled up with its last row."""

    rows: Array  # (tiles, _TILE), as are `place` and `is_real`.
    place: Array  # Within the node.
    is_real: Array
    owner: Array  # Each tile's node. A spare tile's is past the last.
    first: Array  # The first tile of each tile's node.
    most_nodes: int

    def by_node(self, reduce: Any, values: Array) -> Array:
        return reduce(values, self.owner, self.most_nodes, indices_are_sorted=True)

    def spans(self, values: Array) -> tuple[Array, Array]:
        low = self.by_node(jax.ops.segment_min, values.min(-1))
        return low, self.by_node(jax.ops.segment_max, values.max(-1))

    def counts(self, words: Array) -> Array:
        return self.by_node(jax.ops.segment_sum, _bit_count(words))


def grow(
    x: Features,
    y: Array,
    known: Array | None,
    samples: Array,
    count: Array,
    seed: Array,
    candidates: int,
    min_leaf: Any,
) -> tuple[decision_tree.Trees, Array]:
    """A tree for each row of `samples`, whose first `count` places hold row numbers.

    It also gives those row numbers in the order of the leaves.
    """
    (number, n), total = samples.shape, samples.size
    flags, labels = y if known is None else jnp.hstack([y, known]), y.shape[1]
    width = _ARRAYS * candidates * max(_TILE, flags.shape[1] // _ARRAYS)
    capacity = max(-(-n // _TILE), row_blocks.height(total // 2, width, fewest=1))
    task = Task(flags, labels, seed, candidates, min_leaf)
    data = _Data(decision_tree.for_lookup(x), _non_zeros(x), copies.fingerprints(x))

    def one_round(growth: Growth) -> Growth:
        nodes, taken, tiles = _take(growth, capacity)
        features, shares = _draw(task, data, nodes, growth.rows, x.shape[1])
        splits, goes_first, try_again = _best_splits(
            task, data, nodes, taken, tiles, features, shares
        )
        children, is_mixed = splitting.children(task, nodes, splits)
        again = jnp.stack(nodes._replace(tries=nodes.tries + 1), 1)
        return Growth(
            _moved(growth.rows, nodes, tiles, splits, goes_first),
            splitting.recorded(growth.trees, nodes, splits, n),
            growth.stack.popped(taken).pushed(
                jnp.vstack([children, again]), jnp.concatenate([is_mixed, try_again])
            ),
        )

    tree = jnp.arange(number, dtype=jnp.int32)
    roots = jnp.stack(Nodes(n * tree, count + 0 * tree, 2 * n * tree, 0 * tree), 1)
    stack = Stack(jnp.pad(roots.astype(jnp.int32), ((0, total // 2), (0, 0))), jnp.int32(number))
    bare = decision_tree.Trees(
        jnp.zeros(total, jnp.int32), jnp.zeros(total, x.dtype), jnp.full(2 * total, -1, jnp.int32)
    )
    growth = Growth(samples.ravel(), bare, stack)
    if isinstance(x, Rows) and 2 * (fewest := _large_node(x, data.table)) <= n:
        growth = large_nodes.split(task, x, growth, count, fewest)
    growth = jax.lax.while_loop(lambda now: batch_max(now.stack.height > 0), one_round, growth)
    feature, cut, children = growth.trees
    grown = decision_tree.Trees(
        feature.reshape(-1, n), cut.reshape(-1, n), children.reshape(-1, n, 2)
    )
    return grown, growth.rows.reshape(-1, n)


def _large_node(x: Rows, table: Features) -> int:
    """The size from which a node is quicker to split by its candidates' non-zeros."""
    rows = _SPARSE_ROWS_PER_ENTRY if isinstance(table, Rows) else _DENSE_ROWS_PER_ENTRY
    return max(rows * len(x.values) // x.width, _TILE)


def _take(growth: Growth, capacity: int) -> tuple[Nodes, Array, _Tiles]:
    """The top of the stack, which of those nodes fit the workspace, and their rows."""
    most_nodes, tile = -(-capacity // _TILES_PER_NODE), jnp.arange(capacity, dtype=jnp.int32)
    top, is_open = growth.stack.top(most_nodes)
    nodes = Nodes(*top.T)
    needed = jnp.where(is_open, -(-nodes.size // _TILE), capacity + 1)
    taken = jnp.cumsum(needed.astype(jnp.float32)) <= capacity  # Integers could overflow.
    bounds = jnp.pad(jnp.cumsum(jnp.where(taken, needed, 0), dtype=jnp.int32), (1, 0))
    owner = segments.owners(jnp.append(bounds, capacity), capacity)
    place = _TILE * (tile - bounds[owner])[:, None] + jnp.arange(_TILE, dtype=jnp.int32)
    start, size = nodes.start[owner, None], nodes.size[owner, None]
    rows = growth.rows[start + jnp.minimum(place, size - 1)]
    is_real = (owner < most_nodes)[:, None] & (place < size)
    return nodes, taken, _Tiles(rows, place, is_real, owner, bounds[owner], most_nodes)


def _draw(task: Task, data: _Data, nodes: Nodes, rows: Array, d: int) -> tuple[Array, Array]:
    """Each candidate's feature, and where in that feature's range to cut."""
    lot, features, shares = splitting.draw(task, nodes, d)
    # In sparse data all of those can be constant. A further try takes one from a row's non-zeros.
    donor = rows[nodes.start[:, None] + draws.below(nodes.size[:, None], lot, 1)]
    columns, starts = data.non_zeros
    entry = starts[donor] + draws.below(starts[donor + 1] - starts[donor], lot, 2)
    is_donated = (nodes.tries[:, None] > 0) & (jnp.arange(task.candidates) == 0)
    return jnp.where(is_donated, columns[entry], features), shares


def _best_splits(
    task: Task,
    data: _Data,
    nodes: Nodes,
    taken: Array,
    tiles: _Tiles,
    features: Array,
    shares: Array,
) -> tuple[Splits, Array, Array]:
    """The splits, a word for each tile with the rows that go first, and the nodes to try again."""
    values = decision_tree.lookup(data.table, tiles.rows[:, None], features[tiles.owner, :, None])
    low, high = tiles.spans(values)
    cuts = splitting.cuts_between(low, high, shares)
    goes_first = packed(values <= cuts[tiles.owner, :, None])[..., 0]

    real = packed(tiles.is_real)
    labelled = jnp.hstack([packed(task.flags[tiles.rows].mT)[..., 0] & real, real])
    first, whole = tiles.counts(labelled[:, :, None] & goes_first[:, None]), tiles.counts(labelled)
    splits = splitting.best(task, taken, features, cuts, first, whole)
    goes_first = goes_first[jnp.arange(len(real)), splits.candidate[tiles.owner]] & real[:, 0]

    has_failed = taken & splitting.is_mixed(task, whole) & ~splits.is_found
    most_tries = jnp.where((low < high).any(1), _FEW_TRIES, _MOST_TRIES)
    rows_differ = jnp.not_equal(*tiles.spans(data.fingerprints[tiles.rows]))
    return splits, goes_first, has_failed & rows_differ & (nodes.tries < most_tries)


def _moved(rows: Array, nodes: Nodes, tiles: _Tiles, splits: Splits, goes_first: Array) -> Array:
    """`rows`, with each node's first side at its front. Both sides keep their order."""
    bit, word = 1 << jnp.arange(_TILE, dtype=jnp.uint32), goes_first[:, None]
    in_tile = _bit_count(goes_first)
    before = jnp.cumsum(in_tile, dtype=jnp.int32) - in_tile
    before = (before - before[tiles.first])[:, None] + _bit_count(word & (bit - 1))
    first_size = splits.first_counts[tiles.owner, -1:]
    place = jnp.where(word & bit > 0, before, first_size + tiles.place - before)
    return decision_tree.put(
        rows, nodes.start[tiles.owner, None] + place, tiles.rows, tiles.is_real
    )


def _bit_count(words: Array) -> Array:
    return jax.lax.population_count(words).astype(jnp.int32)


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
    moved = decision_tree.put(jnp.zeros_like(columns), before[:-1], columns, is_filled)
    return _Filled(moved, before[starts])
