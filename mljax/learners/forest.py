"""Forest of multi-label extra trees (after Geurts, Ernst and Wehenkel, Machine Learning 63, 2006).

Each tree grows on a bootstrap sample. A node tries one random cut on each of a few random features,
and keeps the best for the labels' summed Gini impurity. The scores are the mean of the leaves'
label shares, and the threshold is PCut on the out-of-bag scores.
"""

import math
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners.arguments import Copies, Data, Key, Labels, LeafSize, Size
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.metrics import _cuts
from mljax.metrics._formulas import Counted
from mljax.ops import copies, draws, loops
from mljax.ops.rows import finite_rows, label_frequencies, masked, with_weight
from mljax.ops.sparse import Features
from mljax.solvers.trees import decision_tree, extra_trees
from mljax.solvers.trees.decision_tree import Trees

__all__ = ["fit", "loo_scores", "predict", "scores", "threshold"]


class Gaps(NamedTuple):
    """A tree has no vote on a label that is unknown in all of a leaf's rows."""

    known: Bool[Array, "n L"]
    frequency: Float[Array, " L"]  # The score if no tree has a vote.


@shown_by_shape
class Params(NamedTuple):
    """The leaves' label shares are not stored: trees × leaves × labels can take gigabytes."""

    trees: Annotated[Trees, TiedAxes(trees="trees", nodes="n")]
    samples: Int[Array, "trees n"]  # Row numbers in the order of the leaves, and then −1.
    y: Bool[Array, "n L"]
    threshold: Float[Array, ""]
    loo: Float[Array, "n L"]
    used: Bool[Array, " d"]  # The features on which any node splits.
    gaps: Annotated[Gaps, TiedAxes(n="n", L="L")] | None = None


def loo_scores(params: Params) -> Float[Array, "n L"]:
    """Each training row's scores from the trees whose sample lacks it; 0 outside `where`."""
    return params.loo


def _threshold(params: Params) -> Array:
    """The score above which a label is predicted."""
    return params.threshold


@learner(
    "forest",
    title="Forest",
    decide=above(_threshold),
    loo_scores=loo_scores,
    nan_in=("threshold", "loo"),
    compiled="loops",
    sequential="min_leaf",
    holds="each training row's labels",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    trees: Size = 100,
    candidates: Size | None = None,
    min_leaf: LeafSize = 1,
    label_groups: Size | None = None,
    hold_out_copies: Copies = None,
) -> Params:
    """Grow the trees on the rows in `where`.

    Args:
        key: Draws the samples, features and cuts. Required.
        sample_weight: In proportion to each row's chance of being drawn into a sample.
        trees: Number of trees.
        candidates: How many features a node draws, with replacement. By default, ⌊√d⌋.
        min_leaf: The fewest of a sample's rows that a leaf may have.
        label_groups: Choose splits for at most this many groups of labels, which is quicker if
            there are hundreds. A row is in a group if it has any of its labels. Leaves still score
            each label. By default, labels are not grouped.
    """
    x, weight, min_leaf = jax.lax.stop_gradient((x, sample_weight, min_leaf))
    where = with_weight(where, weight)
    x, y, known = (
        masked(x, where),
        masked(y, where),
        None if known is None else masked(known, where),
    )
    valid = finite_rows(x).all() & where.any()
    seed, number = draws.seed_of(key), jnp.arange(len(y))
    if hold_out_copies:  # Were they drawn apart, a row would hardly ever be out of the bag.
        originals = copies.originals(x, where)
        drawable = where & (originals == number)
        heaviest = None if weight is None else jnp.zeros_like(weight).at[originals].max(weight)
        samples = _any_copy(seed, originals, _bootstrap(seed, drawable, heaviest, trees))
    else:
        originals, drawable, samples = number, where, _bootstrap(seed, where, weight, trees)
    count = drawable.sum(dtype=jnp.int32)
    grown, samples = extra_trees.grow(
        x,
        *_grouped(y & valid, known, label_groups),
        samples,
        count,
        draws.bits(seed, 1),
        candidates or math.isqrt(x.shape[1]),
        jnp.maximum(min_leaf, 1),
    )
    samples = jnp.where(number < count, samples, -1)

    table = decision_tree.for_lookup(x)

    def out_of_bag(tree: Trees, sample: Array) -> list[Array]:
        drawn = jnp.zeros(len(y), jnp.int32).at[originals[sample]].add(sample >= 0)
        votes = _votes(tree, sample, y, known, table)
        return [masked(part, where & (drawn[originals] == 0)) for part in votes]

    sums, voters = loops.sum_over(out_of_bag, (grown, samples), y.size)
    frequency = label_frequencies(y, where, weight, known, x.dtype)
    # With few trees, some rows are in every sample.
    loo = masked(jnp.where(voters > 0, sums / voters, frequency), where)
    has_votes = voters.any(1) | ~voters.any()
    cut = _cuts.common(_cuts.CARDINALITY, y, loo, Counted(where & has_votes, weight, known))[0]
    cut = jnp.where(valid, jnp.clip(cut, 0, 1 - jnp.finfo(x.dtype).eps), jnp.nan)
    used = decision_tree.features_used(grown, x.shape[1])
    gaps = None if known is None else Gaps(known, frequency)
    return Params(grown, samples, y, cut, jnp.where(valid, loo, jnp.nan), used, gaps)


def _grouped(y: Array, known: Array | None, groups: int | None) -> tuple[Array, Array | None]:
    """The labels are dealt out in order of frequency, so that common ones stay apart."""
    if groups is None or groups >= y.shape[1]:
        return y, known
    order = jnp.argsort(-y.sum(0), stable=True)

    def merged(flags: Array) -> Array:
        flags = jnp.pad(flags[:, order], ((0, 0), (0, -len(order) % groups)))
        return flags.reshape(len(flags), -1, groups).any(1)

    return merged(y), None if known is None else merged(known)


def _bootstrap(seed: Array, where: Array, weight: Array | None, trees: int) -> Array:
    """For each tree, as many row numbers as `where` has rows, and then some to fill it up."""
    count, place = where.sum(dtype=jnp.int32), jnp.arange(len(where))
    training_rows = jnp.argsort(~where, stable=True).astype(jnp.int32)
    counters = seed, 0, jnp.arange(trees)[:, None], place
    if weight is None:
        ranks = draws.below(count, *counters)
    else:
        ends = jnp.cumsum(weight[training_rows] / weight.max()).astype(jnp.float32)
        ranks = jnp.searchsorted(ends, draws.uniform(*counters) * ends[-1], side="right")
        ranks = jnp.clip(ranks, 0, count - 1)
    # In order, neighbouring rows' values are read together.
    ranks = jnp.where(place < count, ranks, len(where) - 1).astype(float)
    return training_rows[-jax.lax.top_k(-ranks, len(where))[0].astype(jnp.int32)]


def _any_copy(seed: Array, originals: Array, samples: Array) -> Array:
    """For each original that was drawn, one of its copies at random. Their labels may differ."""
    sizes = jnp.zeros(len(originals), jnp.int32).at[originals].add(1)
    counters = jnp.arange(len(samples))[:, None], jnp.arange(len(originals))
    places = (jnp.cumsum(sizes) - sizes)[samples] + draws.below(sizes[samples], seed, 2, *counters)
    return jnp.argsort(originals, stable=True).astype(jnp.int32)[places]


def _votes(
    tree: Trees, sample: Array, y: Array, known: Array | None, table: Features
) -> tuple[Array, Array]:
    """The label shares of each row's leaf in one tree, and 1 where the leaf knows the labels."""
    place, labels = jnp.arange(len(sample)), y.shape[1]
    starts_leaf = decision_tree.is_split(tree)
    leaf = jnp.where(sample < 0, len(sample), jax.lax.cummax(jnp.where(starts_leaf, place, 0)))
    flags = jnp.hstack([y, jnp.ones((len(y), 1), bool) if known is None else known])
    flags = flags[sample].astype(jnp.int32)
    counts = jax.ops.segment_sum(flags, leaf, len(sample), indices_are_sorted=True)
    counts = counts[decision_tree.leaves(tree, table)].astype(tree.cut.dtype)
    return counts[:, :labels] / jnp.maximum(counts[:, labels:], 1), counts[:, labels:].clip(max=1)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """The mean over the trees of each label's share in the row's leaf."""
    table, (known, frequency) = decision_tree.for_lookup(x), params.gaps or (None, 0)
    votes = partial(_votes, y=params.y, known=known, table=table)
    width = params.y.size + len(x) * params.y.shape[1]
    sums, voters = loops.sum_over(votes, (params.trees, params.samples), width)
    valid = finite_rows(x)[:, None] & ~jnp.isnan(params.threshold)
    return jnp.where(valid, jnp.where(voters > 0, sums / voters, frequency), jnp.nan)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
