"""Growing one tree by the labels' summed entropy, with an exact search over all cuts.

Only non-zero entries are visited. They are kept in runs of one node, feature and sign, from the
outside towards 0. So each entry stands for the cut that parts its run so far from the node's other
rows, and a running sum gives that cut's label counts. All nodes of a level are split at once.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import batch_max
from mljax.ops.sparse import Features, Rows
from mljax.runtime import row_blocks
from mljax.solvers.trees import decision_tree

_TIE = 2e-6  # Entropies this close differ only by rounding. The first feature then wins.
_ARRAYS = 8  # Of a block's size, that should share the cache.


class _Entries(NamedTuple):
    row: Array
    run: Array  # 2·feature + (1 if positive).
    size: Array  # The absolute value.


class _Growth(NamedTuple):
    tree: decision_tree.Trees
    leaf: Array  # Of each row.
    link: Array  # For each leaf, where its parent refers to it.
    leaves: Array
    entries: _Entries
    active: Array  # So many entries, at the front, are in leaves that may still split.


def grow(x: Features, y: Array, where: Array, min_leaf: Any) -> tuple[decision_tree.Trees, Array]:
    """The tree, without a first axis, and each leaf's counts of the labels and then of its rows.

    `x` and `y` must be 0 outside `where`.
    """
    n, table = len(y), decision_tree.for_lookup(x)
    labelled, row = jnp.column_stack([y, where]).astype(jnp.int32), jnp.arange(n, dtype=jnp.int32)

    def one_level(growth: _Growth) -> _Growth:
        leaf, entries = growth.leaf, growth.entries
        place = jnp.arange(len(entries.row), dtype=jnp.int32)
        owner = jnp.where(place < growth.active, leaf[entries.row], n)
        counts = jax.ops.segment_sum(labelled, leaf, n)
        entropy = _entropies(entries, owner, growth.active, labelled, counts, min_leaf, x.dtype)
        least = jax.ops.segment_min(entropy, owner, n)
        is_best = entropy <= least[jnp.minimum(owner, n - 1)] * (1 + _TIE)
        best = jnp.minimum(jax.ops.segment_min(place, jnp.where(is_best, owner, n), n), place[-1])
        splits = jnp.isfinite(least) & ((counts > 0) & (counts < counts[:, -1:])).any(1)

        feature, is_positive = entries.run[best] // 2, entries.run[best] % 2 == 1
        values, edge = decision_tree.lookup(table, row, feature[leaf]), entries.size[best][leaf]
        is_above = jnp.where(is_positive[leaf], values >= edge, values > -edge)
        low = jax.ops.segment_max(values, jnp.where(where & ~is_above, leaf, n), n)
        high = jax.ops.segment_min(values, jnp.where(where & is_above, leaf, n), n)
        cut = jnp.where(low / 2 + high / 2 < high, low / 2 + high / 2, low)

        # The first child keeps its leaf's number. The node and the second share a new one.
        new = growth.leaves - 1 + jnp.cumsum(splits, dtype=jnp.int32)
        put = partial(decision_tree.put, where=splits)
        children = put(growth.tree.children, growth.link, new)
        children = put(put(children, 2 * new, -1 - row), 2 * new + 1, -1 - new)
        tree = put(growth.tree.feature, new, feature), put(growth.tree.cut, new, cut), children
        link = put(jnp.where(splits, 2 * new, growth.link), new, 2 * new + 1)

        # First children's entries go to the front in their order, and then second children's.
        is_kept = (place < growth.active) & splits[leaf][entries.row]
        first, second = is_kept & ~is_above[entries.row], is_kept & is_above[entries.row]
        ahead, behind = (jnp.cumsum(side, dtype=jnp.int32) for side in (first, second))
        target = jnp.where(first, ahead, ahead[-1] + behind) - 1
        source = decision_tree.put(0 * place, target, place, is_kept)
        return _Growth(
            decision_tree.Trees(*tree),
            jnp.where(where & splits[leaf] & is_above, new[leaf], leaf),
            link,
            new[-1] + 1,
            _Entries(*(part[source] for part in entries)),
            ahead[-1] + behind[-1],
        )

    bare = decision_tree.Trees(0 * row, jnp.zeros(n, x.dtype), jnp.full(2 * n, -1, jnp.int32))
    growth = _Growth(bare, 0 * row, 0 * row, jnp.int32(1), *_sorted_entries(x))
    growth = jax.lax.while_loop(lambda growth: batch_max(growth.active > 0), one_level, growth)
    tree = growth.tree._replace(children=growth.tree.children.reshape(n, 2))
    return tree, jax.ops.segment_sum(labelled, growth.leaf, n)


def _sorted_entries(x: Features) -> tuple[_Entries, Array]:
    """The entries in runs, with any zeros last, and how many are not 0."""
    if isinstance(x, Rows):
        rows, columns, values = x.owners, x.columns, x.values
    else:
        (rows, columns), values = jnp.indices(x.shape, jnp.int32).reshape(2, -1), x.ravel()
    run = jnp.where(values == 0, 2 * x.shape[1], 2 * columns + (values > 0)).astype(jnp.int32)
    run, inwards, rows = jax.lax.sort((run, -jnp.abs(values), rows), num_keys=2)
    run = jnp.minimum(run, 2 * x.shape[1] - 1)
    return _Entries(rows, run, -inwards), (values != 0).sum(dtype=jnp.int32)


def _entropies(
    entries: _Entries,
    owner: Array,
    count: Array,
    labelled: Array,
    counts: Array,
    min_leaf: Any,
    dtype: Any,
) -> Array:
    """Rows × summed entropy, over both sides of each entry's cut, or inf if it is not allowed."""
    total = len(owner)
    step = row_blocks.height(total, _ARRAYS * labelled.shape[1])
    place = jnp.arange(step, dtype=jnp.int32)

    def block(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, running, results = carry
        at = jnp.minimum(start + place, total - 1)

        def in_one_run(other: Array) -> Array:
            same = (owner[other] == owner[at]) & (entries.run[other] == entries.run[at])
            return same & (other >= 0) & (other < total)

        sums = running + jnp.cumsum(labelled[entries.row[at]], 0, dtype=jnp.int32)
        run_start = jax.lax.cummax(jnp.where(in_one_run(at - 1), -1, place))
        earlier = jnp.vstack([0 * running, running, sums])
        outer = sums - earlier[run_start + 1]
        rest = counts[jnp.minimum(owner[at], len(counts) - 1)] - outer
        is_tied = in_one_run(at + 1) & (entries.size[at + 1] == entries.size[at])
        allowed = ~is_tied & (jnp.minimum(outer[:, -1], rest[:, -1]) >= min_leaf) & (at < count)
        entropy = jnp.where(allowed, _entropy(outer, dtype) + _entropy(rest, dtype), jnp.inf)
        return start + step, outer[-1], jax.lax.dynamic_update_slice(results, entropy, (start,))

    carry = jnp.int32(0), 0 * labelled[0], jnp.full(step * -(-total // step), jnp.inf, dtype)
    return jax.lax.while_loop(lambda c: c[0] < batch_max(count), block, carry)[2][:total]


def _entropy(counts: Array, dtype: Any) -> Array:
    true, size = counts[:, :-1].astype(dtype), counts[:, -1:].astype(dtype)
    rare = jnp.minimum(true, size - true)
    terms = rare * jnp.log(size / rare) + (size - rare) * jnp.log(size / (size - rare))
    return jnp.where(rare > 0, terms, 0).sum(1)
