"""Growing extremely randomised trees, all together.

Each tree has an array of its sample's rows, in which a node is a run of places. A split moves the
rows at or below its cut to the front of the run. The node is then numbered by the place where its
second child starts, and a leaf by its own first place.

The open nodes of all trees wait on one stack. Each round splits as many as fit a fixed workspace,
so deep and lopsided trees, as text gives, waste nothing.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import copies, draws, segments
from mljax.ops.label_sets import packed
from mljax.ops.loops import batch_max
from mljax.ops.sparse import Features, Rows
from mljax.runtime import row_blocks
from mljax.solvers.trees import decision_tree

_TILE = 32  # Rows of one node, whose flags fill one word.
_ARRAYS = 4  # Of the workspace's size, that should share the cache.
_MOST_TRIES = 1000  # At drawing a feature that varies within a node.
_FEW_TRIES = 30  # At drawing a cut that leaves `min_leaf` rows a side, since there may be none.


class _Data(NamedTuple):
    table: Features  # For `trees.lookup`.
    flags: Array  # Rows × what is counted: the true labels, and then any mask of the known ones.
    labels: int
    non_zeros: "_Filled"
    fingerprints: Array
    seed: Array
    min_leaf: Any


class _Nodes(NamedTuple):
    """Places count on from tree to tree."""

    start: Array
    size: Array
    link: Array  # Where its parent refers to it.
    tries: Array


class _Growth(NamedTuple):
    rows: Array
    trees: decision_tree.Trees  # Flat.
    stack: Array  # The fields of `_Nodes`, as columns.
    height: Array


class _Tiles(NamedTuple):
    """The workspace. A node's last tile is filled up with its last row."""

    rows: Array  # (tiles, _TILE), as are `place` and `is_real`.
    place: Array  # Within the node.
    is_real: Array
    owner: Array  # Each tile's node. A spare tile's is past the last.
    first: Array  # The first tile of each tile's node.

    def by_node(self, reduce: Any, values: Array) -> Array:
        return reduce(values, self.owner, len(self.owner), indices_are_sorted=True)

    def spans(self, values: Array) -> tuple[Array, Array]:
        low = self.by_node(jax.ops.segment_min, values.min(-1))
        return low, self.by_node(jax.ops.segment_max, values.max(-1))

    def counts(self, words: Array) -> Array:
        return self.by_node(jax.ops.segment_sum, _bit_count(words))


class _Splits(NamedTuple):
    """Each node's best candidate. Counts are of each flag, and then of the rows."""

    feature: Array
    cut: Array
    first_counts: Array
    second_counts: Array
    is_found: Array
    try_again: Array
    goes_first: Array  # A word for each tile.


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
    data = _Data(
        decision_tree.for_lookup(x),
        flags,
        labels,
        _non_zeros(x),
        copies.fingerprints(x),
        seed,
        min_leaf,
    )

    def one_round(growth: _Growth) -> _Growth:
        nodes, taken, tiles = _take(growth, capacity)
        features, shares = _draw(data, nodes, growth.rows, x.shape[1], candidates)
        splits = _best_splits(data, nodes, taken, tiles, features, shares)
        return _Growth(
            _moved(growth.rows, nodes, tiles, splits),
            _recorded(growth.trees, nodes, splits, n),
            *_pushed(growth.stack, growth.height - taken.sum(), nodes, splits, data),
        )

    tree = jnp.arange(number, dtype=jnp.int32)
    roots = jnp.stack(_Nodes(n * tree, count + 0 * tree, 2 * n * tree, 0 * tree), 1)
    stack = jnp.pad(roots.astype(jnp.int32), ((0, total // 2), (0, 0)))
    bare = decision_tree.Trees(
        jnp.zeros(total, jnp.int32), jnp.zeros(total, x.dtype), jnp.full(2 * total, -1, jnp.int32)
    )
    growth = _Growth(samples.ravel(), bare, stack, jnp.int32(number))
    growth = jax.lax.while_loop(lambda growth: batch_max(growth.height > 0), one_round, growth)
    feature, cut, children = growth.trees
    grown = decision_tree.Trees(
        feature.reshape(-1, n), cut.reshape(-1, n), children.reshape(-1, n, 2)
    )
    return grown, growth.rows.reshape(-1, n)


def _take(growth: _Growth, capacity: int) -> tuple[_Nodes, Array, _Tiles]:
    """The top of the stack, which of those nodes fit the workspace, and their rows."""
    slot = jnp.arange(capacity, dtype=jnp.int32)
    nodes = _Nodes(*growth.stack[jnp.maximum(growth.height - 1 - slot, 0)].T)
    needed = jnp.where(slot < growth.height, -(-nodes.size // _TILE), capacity + 1)
    taken = jnp.cumsum(needed.astype(jnp.float32)) <= capacity  # Integers could overflow.
    bounds = jnp.pad(jnp.cumsum(jnp.where(taken, needed, 0), dtype=jnp.int32), (1, 0))
    owner = segments.owners(jnp.append(bounds, capacity), capacity)
    place = _TILE * (slot - bounds[owner])[:, None] + jnp.arange(_TILE, dtype=jnp.int32)
    start, size = nodes.start[owner, None], nodes.size[owner, None]
    rows = growth.rows[start + jnp.minimum(place, size - 1)]
    is_real = (owner < capacity)[:, None] & (place < size)
    return nodes, taken, _Tiles(rows, place, is_real, owner, bounds[owner])


def _draw(data: _Data, nodes: _Nodes, rows: Array, d: int, candidates: int) -> tuple[Array, Array]:
    """Each candidate's feature, and where in that feature's range to cut."""
    n, candidate = len(data.flags), jnp.arange(candidates)
    lot = draws.bits(data.seed, nodes.start // n, nodes.start % n, nodes.size, nodes.tries)[:, None]
    features = draws.below(jnp.int32(d), lot, 0, candidate)
    # In sparse data all of those can be constant. A further try takes one from a row's non-zeros.
    donor = rows[nodes.start[:, None] + draws.below(nodes.size[:, None], lot, 1)]
    columns, starts = data.non_zeros
    entry = starts[donor] + draws.below(starts[donor + 1] - starts[donor], lot, 2)
    features = jnp.where((nodes.tries[:, None] > 0) & (candidate == 0), columns[entry], features)
    return features, draws.uniform(lot, 3, candidate)


def _best_splits(
    data: _Data, nodes: _Nodes, taken: Array, tiles: _Tiles, features: Array, shares: Array
) -> _Splits:
    values = decision_tree.lookup(data.table, tiles.rows[:, None], features[tiles.owner, :, None])
    low, high = tiles.spans(values)
    cuts = low + shares * (high - low)
    cuts = jnp.where(cuts < high, cuts, low)
    goes_first = packed(values <= cuts[tiles.owner, :, None])[..., 0]

    real = packed(tiles.is_real)
    labelled = jnp.hstack([packed(data.flags[tiles.rows].mT)[..., 0] & real, real])
    first, whole = tiles.counts(labelled[:, :, None] & goes_first[:, None]), tiles.counts(labelled)
    gains = _gini_gains(first, whole[:, :, None], data)
    slot, best = jnp.arange(len(gains)), gains.argmax(1)

    is_open = taken & _is_mixed(whole, data)
    is_found, most_tries = (
        gains.max(1) >= 0,
        jnp.where((low < high).any(1), _FEW_TRIES, _MOST_TRIES),
    )
    rows_differ = jnp.not_equal(*tiles.spans(data.fingerprints[tiles.rows]))
    return _Splits(
        features[slot, best],
        cuts[slot, best],
        first_counts=first[slot, :, best],
        second_counts=whole - first[slot, :, best],
        is_found=is_open & is_found,
        try_again=is_open & rows_differ & ~is_found & (nodes.tries < most_tries),
        goes_first=goes_first[slot, best[tiles.owner]] & real[:, 0],
    )


def _moved(rows: Array, nodes: _Nodes, tiles: _Tiles, splits: _Splits) -> Array:
    """`rows`, with each node's first side at its front. Both sides keep their order."""
    bit, word = 1 << jnp.arange(_TILE, dtype=jnp.uint32), splits.goes_first[:, None]
    in_tile = _bit_count(splits.goes_first)
    before = jnp.cumsum(in_tile, dtype=jnp.int32) - in_tile
    before = (before - before[tiles.first])[:, None] + _bit_count(word & (bit - 1))
    first_size = splits.first_counts[tiles.owner, -1:]
    place = jnp.where(word & bit > 0, before, first_size + tiles.place - before)
    return decision_tree.put(
        rows, nodes.start[tiles.owner, None] + place, tiles.rows, tiles.is_real
    )


def _recorded(
    grown: decision_tree.Trees, nodes: _Nodes, splits: _Splits, n: int
) -> decision_tree.Trees:
    """The trees with the new nodes, whose children are leaves until they split in turn."""
    middle, put = (
        nodes.start + splits.first_counts[:, -1],
        partial(decision_tree.put, where=splits.is_found),
    )
    links = jnp.stack([nodes.link, 2 * middle, 2 * middle + 1])
    linked = jnp.stack([middle % n, -1 - nodes.start % n, -1 - middle % n])
    feature, cut = put(grown.feature, middle, splits.feature), put(grown.cut, middle, splits.cut)
    return decision_tree.Trees(feature, cut, put(grown.children, links, linked))


def _pushed(
    stack: Array, height: Array, nodes: _Nodes, splits: _Splits, data: _Data
) -> tuple[Array, Array]:
    """The stack and its height, with the children that are still mixed, and the nodes to retry."""
    size, fresh = splits.first_counts[:, -1], jnp.zeros_like(nodes.tries)
    middle = nodes.start + size
    first = _Nodes(nodes.start, size, 2 * middle, fresh)
    second = _Nodes(middle, nodes.size - size, 2 * middle + 1, fresh)
    again = nodes._replace(tries=nodes.tries + 1)
    is_open = jnp.concatenate(
        [
            splits.is_found & _is_mixed(splits.first_counts, data),
            splits.is_found & _is_mixed(splits.second_counts, data),
            splits.try_again,
        ]
    )
    heights = (height + jnp.cumsum(is_open)).astype(jnp.int32)
    added = jnp.vstack([jnp.stack(some, 1) for some in (first, second, again)])
    return decision_tree.put(stack, heights - 1, added, is_open), heights[-1]


def _bit_count(words: Array) -> Array:
    return jax.lax.population_count(words).astype(jnp.int32)


def _true_and_known(counts: Array, labels: int) -> tuple[Array, Array]:
    """Each label's true rows and known rows. With no gaps, one column serves for the latter."""
    return counts[:, :labels], counts[:, labels : 2 * labels]


def _gini_gains(first: Array, whole: Array, data: _Data) -> Array:
    """In proportion to the fall in summed Gini impurity, or −1 if a side is too small."""
    first, whole = first.astype(jnp.float32), whole.astype(jnp.float32)
    (true_first, known_first), (true, known) = (
        _true_and_known(counts, data.labels) for counts in (first, whole)
    )
    surplus = jnp.square(true_first * known - true * known_first)
    one, other = first[:, -1], whole[:, -1] - first[:, -1]
    if data.flags.shape[1] == data.labels:
        gains = surplus.sum(1) / (one * other)
    else:
        gains = (surplus / jnp.maximum(known_first * (known - known_first) * known, 1)).sum(1)
    return jnp.where(jnp.minimum(one, other) >= data.min_leaf, gains, -1)


def _is_mixed(counts: Array, data: _Data) -> Array:
    """Whether a node with these counts is worth splitting."""
    true, known = _true_and_known(counts, data.labels)
    return ((true > 0) & (true < known)).any(1) & (counts[:, -1] >= 2 * data.min_leaf)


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
