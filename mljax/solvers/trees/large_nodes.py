"""Splitting the large nodes of sparse data by their candidates' non-zeros alone.

A split of text parts a few rows from the rest, so a tree has hundreds of nodes with most of its
rows. Here no node visits its rows. Each row carries its node's name, which the side of the zeros
inherits, and the rows are put in order once at the end. The splits are those of `extra_trees`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import segments
from mljax.ops.loops import batch_max
from mljax.ops.products import matmul
from mljax.ops.rows import taken as take
from mljax.ops.sparse import Rows
from mljax.runtime import row_blocks
from mljax.solvers.trees import splitting
from mljax.solvers.trees.decision_tree import Trees, put
from mljax.solvers.trees.splitting import Growth, Nodes, Splits, Stack, Task

_FIELDS = len(Nodes._fields)


class _State(NamedTuple):
    trees: Trees
    large: Stack  # An entry goes on with the node's name, and its counts.
    small: Stack
    names: Array  # Of each tree's rows. A name is a place that no other node has as its name.
    starts: Array  # Of the node that has each name.


class _Entries(NamedTuple):
    """The workspace: the non-zeros of all candidates."""

    candidate: Array  # Counted on from node to node.
    row: Array
    cell: Array  # The row, counted on from tree to tree.
    value: Array
    weight: Array  # How often the node has the row.


def split(task: Task, x: Rows, roots: Growth, count: Array, fewest: int) -> Growth:
    """The trees once the open nodes have under `fewest` rows, or need a further try."""
    n, columns, flags = len(x), x.T, jnp.pad(task.flags, ((0, 0), (0, 1)), constant_values=True)
    samples, is_drawn = roots.rows.reshape(-1, n), jnp.arange(n) < count
    number, tree = len(samples), jnp.arange(len(samples))[:, None]
    weights = jnp.zeros(samples.shape, jnp.int32).at[tree, samples].add(is_drawn)

    per_node = task.candidates * -(-len(x.values) // x.width)
    most_nodes = row_blocks.height(number, per_node * flags.shape[1], fewest=1)
    capacity = max(most_nodes * per_node, 2 * n)

    def one_round(state: _State) -> _State:
        top, is_open = state.large.top(most_nodes)
        nodes, name, whole = Nodes(*top.T[:_FIELDS]), top[:, _FIELDS], top[:, _FIELDS + 1 :]
        _, features, shares = splitting.draw(task, nodes, x.width)
        taken, lengths = _fitting(jnp.diff(columns.starts)[features], is_open, capacity)
        entries = _entries(columns, features, lengths, capacity, nodes.start // n * n)
        node = entries.candidate // task.candidates
        is_own = take(state.names, entries.cell) == name[node]
        entries = entries._replace(
            weight=entries.weight * is_own * take(weights.ravel(), entries.cell)
        )
        splits, moves = _best_splits(task, flags, entries, taken, features, shares, whole)

        middle, zeros_first = splitting.middles(nodes, splits), splits.cut >= 0
        names = jnp.stack(
            [jnp.where(zeros_first, name, middle), jnp.where(zeros_first, middle, name)]
        )
        children, is_mixed = splitting.children(task, nodes, splits)
        is_large = children[:, 1] >= fewest
        counts = jnp.vstack([splits.first_counts, splits.second_counts])
        return _State(
            splitting.recorded(state.trees, nodes, splits, n),
            state.large.popped(taken).pushed(
                jnp.hstack([children, names.reshape(-1, 1), counts]), is_mixed & is_large
            ),
            state.small.pushed(
                jnp.vstack([children, top[:, :_FIELDS]]),
                jnp.concatenate([is_mixed & ~is_large, taken & ~splits.is_found]),
            ),
            put(state.names, entries.cell, middle[node], moves),
            put(state.starts, names, jnp.stack([nodes.start, middle]), splits.is_found),
        )

    nodes = roots.stack.entries[:number]
    counts = matmul(weights.astype(jnp.float32), flags.astype(jnp.float32)).astype(jnp.int32)
    large = jnp.hstack([nodes, nodes[:, :1], counts])
    state = _State(
        roots.trees,
        Stack(jnp.pad(large, ((0, number * (n // fewest)), (0, 0))), roots.stack.height),
        roots.stack._replace(height=jnp.int32(0)),
        names=jnp.repeat(nodes[:, 0], n),
        starts=jnp.arange(samples.size, dtype=jnp.int32),
    )
    state = jax.lax.while_loop(lambda state: batch_max(state.large.height > 0), one_round, state)

    starts = jnp.where(is_drawn, state.starts[state.names[n * tree + samples]] % n, n)
    order = jax.lax.top_k(-starts.astype(jnp.float32), n)[1]  # Rows of one node keep their order.
    return Growth(samples[tree, order].ravel(), state.trees, state.small)


def _fitting(lengths: Array, is_open: Array, capacity: int) -> tuple[Array, Array]:
    """Which nodes the workspace holds, and their columns' lengths there.

    A node that is too much by itself is taken with no entries, and so finds no split.
    """
    # Integers could overflow, so a little room is left for rounding.
    needed, room = lengths.astype(jnp.float32).sum(1), 0.999 * capacity
    fits = needed <= room
    taken = is_open & (jnp.cumsum(jnp.where(fits, needed, 0)) <= room)
    return taken, jnp.where((taken & fits)[:, None], lengths, 0)


def _entries(
    columns: Rows, features: Array, lengths: Array, capacity: int, first_cells: Array
) -> _Entries:
    """With the weight 1, or 0 in the spare places."""
    bounds = jnp.pad(jnp.cumsum(lengths.ravel(), dtype=jnp.int32), (1, 0))
    candidate, place = segments.owners(bounds, capacity), jnp.arange(capacity, dtype=jnp.int32)
    source = place + take(columns.starts[features.ravel()] - bounds[:-1], candidate)
    row, value = take(columns.columns, source), take(columns.values, source)
    cell = row + take(jnp.repeat(first_cells, features.shape[1]), candidate)
    return _Entries(candidate, row, cell, value, (place < bounds[-1]).astype(jnp.int32))


def _best_splits(
    task: Task,
    flags: Array,
    entries: _Entries,
    taken: Array,
    features: Array,
    shares: Array,
    whole: Array,
) -> tuple[Splits, Array]:
    """The splits, and which entries leave the side of the zeros."""

    def by_candidate(reduce: Any, values: Array) -> Array:
        reduced = reduce(values, entries.candidate, features.size, indices_are_sorted=True)
        return reduced.reshape(*features.shape, *values.shape[1:])

    is_own = entries.weight > 0
    zero = jnp.where(by_candidate(jax.ops.segment_sum, entries.weight) < whole[:, -1:], 0, jnp.inf)
    low = by_candidate(jax.ops.segment_min, jnp.where(is_own, entries.value, jnp.inf))
    high = by_candidate(jax.ops.segment_max, jnp.where(is_own, entries.value, -jnp.inf))
    cuts = splitting.cuts_between(jnp.minimum(low, zero), jnp.maximum(high, -zero), shares)

    cut = take(cuts.ravel(), entries.candidate)
    moves = is_own & ((entries.value <= cut) != (cut >= 0))
    counted = (moves * entries.weight)[:, None] * take(flags, entries.row)
    moved = by_candidate(jax.ops.segment_sum, counted).mT
    first = jnp.where(cuts[:, None] >= 0, whole[:, :, None] - moved, moved)
    splits = splitting.best(task, taken, features, cuts, first, whole)
    is_best = splits.is_found[:, None] & (splits.candidate[:, None] == jnp.arange(task.candidates))
    return splits, moves & take(is_best.ravel(), entries.candidate)
