"""Forest of multi-label extra trees (after Geurts, Ernst and Wehenkel, Machine Learning 63, 2006).

Each tree grows on a bootstrap sample. A node tries one random cut on each of a few random features,
and keeps the best for the labels' summed Gini impurity. The scores are the mean of the leaves'
label shares, and the threshold is PCut on the out-of-bag scores.
"""

import math
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import _budget, _checks
from mljax._reprs import shown_by_shape
from mljax.learners._decisions import above
from mljax.learners.contract import Learner, TiedAxes
from mljax.metrics import _cuts
from mljax.ops import draws, extra_trees
from mljax.ops import trees as tree_ops
from mljax.ops.rows import column_means, finite_rows, masked
from mljax.ops.sparse import Features
from mljax.ops.stages import stage
from mljax.ops.trees import Trees

__all__ = ["fit", "loo_scores", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    """The leaves' label shares are not stored: trees × leaves × labels can take gigabytes."""

    trees: Annotated[Trees, TiedAxes(trees="trees", nodes="n")]
    samples: Int[Array, "trees n"]  # Row numbers in the order of the leaves, and then −1.
    y: Bool[Array, "n L"]
    threshold: Float[Array, ""]
    loo: Float[Array, "n L"]
    used: Bool[Array, " d"]  # The features on which any node splits.


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    trees: int = 100,
    candidates: int | None = None,
    min_leaf: ArrayLike = 1,
) -> Params:
    """Grow the trees on the rows in `where`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the samples, features and cuts. Required.
        where: Boolean mask of the training rows. By default, all.
        trees: Number of trees.
        candidates: How many features a node draws, with replacement. By default, ⌊√d⌋.
        min_leaf: The fewest of a sample's rows that a leaf may have.
    """
    x, y, where = _checks.training_set(x, y, where)
    candidates = math.isqrt(x.shape[1]) if candidates is None else candidates
    return _budget.call(
        _fit,
        x,
        y,
        where,
        _checks.random_key(key, "The forest"),
        _checks.number(min_leaf, "min_leaf", at_least=1, at_most=2**30 - 1, whole=True),
        trees=_checks.size(trees, "trees"),
        candidates=_checks.size(candidates, "candidates"),
    )


@partial(stage, static_argnames=("trees", "candidates"))
def _fit(
    x: Features, y: Array, where: Array, key: Array, min_leaf: Any, trees: int, candidates: int
) -> Params:
    x, y = masked(x, where), masked(y, where)
    x, min_leaf = jax.lax.stop_gradient((x, min_leaf))
    valid = finite_rows(x).all() & (min_leaf >= 1) & where.any()
    seed, count, place = draws.seed_of(key), where.sum(dtype=jnp.int32), jnp.arange(len(y))
    training_rows = jnp.argsort(~where, stable=True).astype(jnp.int32)
    ranks = draws.below(count, seed, 0, jnp.arange(trees)[:, None], place)
    # In order, neighbouring rows' values are read together.
    ranks = -jax.lax.top_k(-jnp.where(place < count, ranks, len(y) - 1).astype(float), len(y))[0]
    samples = training_rows[ranks.astype(jnp.int32)]
    grown, samples = extra_trees.grow(
        x, y & valid, samples, count, draws.bits(seed, 1), candidates, jnp.maximum(min_leaf, 1)
    )
    samples = jnp.where(place < count, samples, -1)

    table = tree_ops.for_lookup(x)

    def add_tree(totals: Any, tree: tuple[Trees, Array]) -> tuple[Any, None]:
        drawn = jnp.zeros(len(y), jnp.int32).at[tree[1]].add(tree[1] >= 0)
        unseen = where & (drawn == 0)
        return (totals[0] + masked(_shares(*tree, y, table), unseen), totals[1] + unseen), None

    nothing = jnp.zeros(y.shape, x.dtype), jnp.zeros(len(y), x.dtype)
    (sums, voters), _ = jax.lax.scan(add_tree, nothing, (grown, samples))
    # With few trees, some rows are in every sample.
    frequency = column_means(y.astype(x.dtype), where)
    loo = masked(jnp.where(voters[:, None] > 0, sums / voters[:, None], frequency), where)
    cut = _cuts.common(_cuts.CARDINALITY, y, loo, where & ((voters > 0) | (voters == 0).all()))[0]
    cut = jnp.where(valid, jnp.clip(cut, 0, 1 - jnp.finfo(x.dtype).eps), jnp.nan)
    used = tree_ops.features_used(grown, x.shape[1])
    return Params(grown, samples, y, cut, jnp.where(valid, loo, jnp.nan), used)


def _shares(tree: Trees, sample: Array, y: Array, table: Features) -> Array:
    """The label shares of each row's leaf in one tree."""
    place = jnp.arange(len(sample))
    starts_leaf = tree_ops.is_split(tree)
    leaf = jnp.where(sample < 0, len(sample), jax.lax.cummax(jnp.where(starts_leaf, place, 0)))
    labelled = jnp.pad(y, ((0, 0), (0, 1)), constant_values=True)[sample].astype(jnp.int32)
    counts = jax.ops.segment_sum(labelled, leaf, len(sample), indices_are_sorted=True)
    counts = counts[tree_ops.leaves(tree, table)].astype(tree.cut.dtype)
    return counts[:, :-1] / counts[:, -1:]


@_budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """The mean over the trees of each label's share in the row's leaf."""
    return _scores(params, _checks.queries(x, params, Params, "used"))


@stage
def _scores(params: Params, x: Features) -> Array:
    table = tree_ops.for_lookup(x)

    def add_tree(total: Array, tree: tuple[Trees, Array]) -> tuple[Array, None]:
        return total + _shares(*tree, params.y, table), None

    nothing = jnp.zeros((len(x), params.y.shape[1]), params.loo.dtype)
    total, _ = jax.lax.scan(add_tree, nothing, (params.trees, params.samples))
    valid = finite_rows(x)[:, None] & ~jnp.isnan(params.threshold)
    return jnp.where(valid, total / len(params.samples), jnp.nan)


def loo_scores(params: Params) -> Float[Array, "n L"]:
    """Each training row's scores from the trees whose sample lacks it; 0 outside `where`."""
    return params.loo


def threshold(params: Params) -> Array:
    """The score above which a label is predicted."""
    return params.threshold


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels above the threshold."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="forest",
    title="Forest",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("min_leaf",),
    sequential=("min_leaf",),
    loo_scores=loo_scores,
    validates=True,
    sparse=True,
)
