"""Ranking metrics, which judge the order of each row's labels.

A label's rank is the number of labels that score at least as high, so a tie counts against the
model and column order never matters. Rows with no label or every label are left out.
Unknown labels take no place in the order.
"""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _formulas, _ranks, _smooth, _smooth_top
from mljax.metrics._ranking_forms import at_k, ranking


@ranking()
def one_error(true: Array, false: Array, scores: Array) -> Array:
    """Share of rows in which some top-scoring label is not true. Lower is better.

    >>> print(one_error([[1, 0, 0], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.7, 0.7, 0.1]]))
    0.5
    """
    best_true = jnp.where(true, scores, -jnp.inf).max(-1, keepdims=True)
    return (false & (scores >= best_true)).any(-1).astype(scores.dtype)


@one_error.soft
def soft_one_error(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    """Mean over rows of the share of softmax(s / T) that falls on false labels.

    >>> print(f"{one_error([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.083
    """
    top = lax.stop_gradient(scores.max(-1, keepdims=True))
    weights = jnp.exp(_smooth.gap(scores, top, temperature))
    wrong, right = (false * weights).sum(-1), (true * weights).sum(-1)
    return _formulas.share(wrong, wrong + right)


@ranking()
def coverage(true: Array, false: Array, scores: Array) -> Array:
    """Mean over rows of (worst rank of a true label − 1). Lower is better.

    scikit-learn's `coverage_error` is 1 higher.

    >>> print(coverage([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    3.0
    """
    worst = jnp.where(true, scores, jnp.inf).min(-1, keepdims=True)
    # The worst is not compared with itself, for the reason in `_ranks`.
    return (true | (false & (scores >= worst))).sum(-1, dtype=scores.dtype) - 1


@partial(coverage.soft, soft_labels=False)  # With those, no true label is the worst.
def soft_coverage(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    """Mean over rows of (the true labels' ranks, weighted by softmax(−s / T) among them) − 1.

    >>> print(f"{coverage([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.579
    """
    worst = lax.stop_gradient(jnp.where(true > 0, scores, jnp.inf).min(-1, keepdims=True))
    weights = true * jnp.exp(jnp.where(true > 0, _smooth.gap(worst, scores, temperature), 0))
    above = _smooth.ranks(true, false, scores, temperature).rank - 1
    total, deepest = weights.sum(-1), (true + false).sum(-1) - 1
    depth = (weights * above).sum(-1) / jnp.where(total > 0, total, 1)
    return jnp.where(depth > deepest, deepest, depth)  # Only by rounding.


@ranking()
def ranking_loss(true: Array, false: Array, scores: Array) -> Array:
    """Mean share of a row's (true, false) pairs with true score ≤ false score. Lower is better.

    >>> print(ranking_loss([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.5
    """
    return _formulas.ranking_loss(_ranks.ranks(true, false, scores))


@ranking_loss.soft
def soft_ranking_loss(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    """Mean over rows, and a row's pairs of a true label j and a false label k, of a_kj.

    >>> print(f"{ranking_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.111
    """
    return _formulas.ranking_loss(_smooth.ranks(true, false, scores, temperature))


@ranking()
def average_precision(true: Array, false: Array, scores: Array) -> Array:
    """Mean over rows, and a row's true labels, of (true labels at or above it) / (its rank).

    >>> print(average_precision([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.75
    """
    return _formulas.average_precision(_ranks.ranks(true, false, scores))


@average_precision.soft
def soft_average_precision(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    """Mean over rows, and a row's true labels j, of (1 + Σ_{k≠j} y_k a_kj) / rank_j.

    >>> print(f"{average_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.903
    """
    return _formulas.average_precision(_smooth.ranks(true, false, scores, temperature))


@at_k()
def precision_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    """Mean over rows of (true labels among the top k) / k. In a tie, false labels go first.

    >>> print(precision_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2))
    0.5
    """
    return _top_k_hits(true, false, scores, k).mean(-1)


@precision_at_k.soft
def soft_precision_at_k(
    true: Array, false: Array, scores: Array, temperature: Array, k: int
) -> Array:
    """Mean over rows of Σym / k, where m is the membership of the top k.

    >>> print(f"{precision_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.640
    """
    hits = _smooth_top.hits(true, false, scores, temperature, jnp.array([k]))[0]
    return _formulas.share(hits, jnp.full_like(hits, k))


@at_k()
def recall_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    """Mean over rows of the share of the true labels that are among the top k.

    In a tie, false labels go first.

    >>> print(recall_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=3))
    0.5
    """
    hits = _top_k_hits(true, false, scores, k).sum(-1)
    return _formulas.ratio(hits, true.sum(-1, dtype=scores.dtype))


@recall_at_k.soft
def soft_recall_at_k(true: Array, false: Array, scores: Array, temperature: Array, k: int) -> Array:
    """Mean over rows of Σym / Σy, where m is the membership of the top k.

    >>> print(f"{recall_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.884
    """
    return _formulas.share(
        _smooth_top.hits(true, false, scores, temperature, jnp.array([k]))[0], true.sum(-1)
    )


@at_k()
def ndcg_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    """Mean over rows of Σ 1/log₂(1 + position) over the true labels in the top k, over its maximum.

    In a tie, false labels go first.

    >>> print(f"{ndcg_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2):.3f}")
    0.613
    """
    gain = _formulas.discounts(k, scores.dtype)
    ideal = jnp.where(jnp.arange(k) < true.sum(-1, keepdims=True), gain, 0).sum(-1)
    return _formulas.ratio((_top_k_hits(true, false, scores, k) * gain).sum(-1), ideal)


@ndcg_at_k.soft
def soft_ndcg_at_k(true: Array, false: Array, scores: Array, temperature: Array, k: int) -> Array:
    """nDCG, in which a label is in position i by how much more it is in the top i than i − 1.

    >>> print(f"{ndcg_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.850
    """
    # Summed by parts, DCG is the hits in each top i, times what position i is worth above the next.
    sizes, steps = 1 + jnp.arange(k), -jnp.diff(_formulas.discounts(k, scores.dtype), append=0)
    hits = jnp.moveaxis(_smooth_top.hits(true, false, scores, temperature, sizes), 0, -1)
    most = jnp.minimum(true.sum(-1, keepdims=True), sizes.astype(scores.dtype))
    return _formulas.share((steps * hits).sum(-1), (steps * most).sum(-1))


def _top_k_hits(true: Array, false: Array, scores: Array, k: int) -> Array:
    """Whether each of the first k positions holds a true label."""
    _, position = _ranks.of_best_true(true, false, scores, k)
    return (position[..., None] == jnp.arange(k)).any(-2).astype(scores.dtype)
