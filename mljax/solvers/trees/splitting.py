"""An extra tree's node: the candidates that it draws, the best of them, and its children.

Each tree has an array of its sample's rows, in which a node is a run of places. A split gives the
rows at or below its cut the front of the run. The node is then numbered by the place where its
second child starts, and a leaf by its own first place.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from mljax.ops import draws
from mljax.solvers.trees.decision_tree import Trees, put


class Task(NamedTuple):
    flags: Array  # Rows × what is counted: the true labels, and then any mask of the known ones.
    labels: int
    seed: Array
    candidates: int
    min_leaf: Any


class Nodes(NamedTuple):
    """Places count on from tree to tree."""

    start: Array
    size: Array
    link: Array  # Where its parent refers to it.
    tries: Array


class Stack(NamedTuple):
    """The open nodes of all trees. An entry begins with the fields of `Nodes`."""

    entries: Array
    height: Array

    def top(self, count: int) -> tuple[Array, Array]:
        """The last `count` entries, and which of them there are."""
        slot = jnp.arange(count, dtype=jnp.int32)
        return self.entries[jnp.maximum(self.height - 1 - slot, 0)], slot < self.height

    def popped(self, taken: Array) -> "Stack":
        return self._replace(height=self.height - taken.sum(dtype=jnp.int32))

    def pushed(self, entries: Array, where: Array) -> "Stack":
        heights = self.height + jnp.cumsum(where, dtype=jnp.int32)
        return Stack(put(self.entries, heights - 1, entries, where), heights[-1])


class Growth(NamedTuple):
    rows: Array
    trees: Trees  # Flat.
    stack: Stack


class Splits(NamedTuple):
    """Each node's best candidate. Counts are of each flag, and then of the rows."""

    candidate: Array
    feature: Array
    cut: Array
    first_counts: Array
    second_counts: Array
    is_found: Array


def draw(task: Task, nodes: Nodes, d: int) -> tuple[Array, Array, Array]:
    """Each node's seed, its candidates' features, and where in their ranges to cut."""
    n, candidate = len(task.flags), jnp.arange(task.candidates)
    lot = draws.bits(task.seed, nodes.start // n, nodes.start % n, nodes.size, nodes.tries)[:, None]
    return lot, draws.below(jnp.int32(d), lot, 0, candidate), draws.uniform(lot, 3, candidate)


def cuts_between(low: Array, high: Array, shares: Array) -> Array:
    cuts = low + shares * (high - low)
    return jnp.where(cuts < high, cuts, low)


def best(
    task: Task, taken: Array, features: Array, cuts: Array, first: Array, whole: Array
) -> Splits:
    """From the counts of the nodes, and of their first sides as nodes × counts × candidates."""
    gains = _gini_gains(task, first, whole[:, :, None])
    slot, candidate = jnp.arange(len(gains)), gains.argmax(1)
    return Splits(
        candidate,
        features[slot, candidate],
        cuts[slot, candidate],
        first_counts=first[slot, :, candidate],
        second_counts=whole - first[slot, :, candidate],
        is_found=taken & is_mixed(task, whole) & (gains.max(1) >= 0),
    )


def middles(nodes: Nodes, splits: Splits) -> Array:
    """Where the second children start."""
    return nodes.start + splits.first_counts[:, -1]


def recorded(grown: Trees, nodes: Nodes, splits: Splits, n: int) -> Trees:
    """The trees with the new nodes, whose children are leaves until they split in turn."""
    middle, record = middles(nodes, splits), partial(put, where=splits.is_found)
    links = jnp.stack([nodes.link, 2 * middle, 2 * middle + 1])
    linked = jnp.stack([middle % n, -1 - nodes.start % n, -1 - middle % n])
    return Trees(
        record(grown.feature, middle, splits.feature),
        record(grown.cut, middle, splits.cut),
        record(grown.children, links, linked),
    )


def children(task: Task, nodes: Nodes, splits: Splits) -> tuple[Array, Array]:
    """The entries of all first children and then all second ones, and which are still mixed."""
    size, fresh = splits.first_counts[:, -1], jnp.zeros_like(nodes.tries)
    middle = middles(nodes, splits)
    first = Nodes(nodes.start, size, 2 * middle, fresh)
    second = Nodes(middle, nodes.size - size, 2 * middle + 1, fresh)
    sides = splits.first_counts, splits.second_counts
    is_open = jnp.concatenate([splits.is_found & is_mixed(task, counts) for counts in sides])
    return jnp.vstack([jnp.stack(first, 1), jnp.stack(second, 1)]), is_open


def is_mixed(task: Task, counts: Array) -> Array:
    """Whether a node with these counts is worth splitting."""
    true, known = _true_and_known(counts, task.labels)
    return ((true > 0) & (true < known)).any(1) & (counts[:, -1] >= 2 * task.min_leaf)


def _true_and_known(counts: Array, labels: int) -> tuple[Array, Array]:
    """Each label's true rows and known rows. With no gaps, one column serves for the latter."""
    return counts[:, :labels], counts[:, labels : 2 * labels]


def _gini_gains(task: Task, first: Array, whole: Array) -> Array:
    """In proportion to the fall in summed Gini impurity, or −1 if a side is too small."""
    first, whole = first.astype(jnp.float32), whole.astype(jnp.float32)
    (true_first, known_first), (true, known) = (
        _true_and_known(counts, task.labels) for counts in (first, whole)
    )
    surplus = jnp.square(true_first * known - true * known_first)
    one, other = first[:, -1], whole[:, -1] - first[:, -1]
    if task.flags.shape[1] == task.labels:
        gains = surplus.sum(1) / (one * other)
    else:
        gains = (surplus / jnp.maximum(known_first * (known - known_first) * known, 1)).sum(1)
    return jnp.where(jnp.minimum(one, other) >= task.min_leaf, gains, -1)
