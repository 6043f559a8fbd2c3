"""Ranking metrics, which judge the order of each row's labels.

A label's rank is the number of labels that score at least as high, so a tie counts against the
model and column order never matters. Rows with no label or every label are left out.
Unknown labels take no place in the order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, _ranks
from mljax.metrics._formulas import Counted
from mljax.runtime.cache import jit


def one_error(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Share of rows in which some top-scoring label is not true. Lower is better.

    >>> print(one_error([[1, 0, 0], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.7, 0.7, 0.1]]))
    0.5
    """
    return _measure(_one_error, y, scores, Counted(where, sample_weight, known), average)


def coverage(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of (worst rank of a true label − 1). Lower is better.

    scikit-learn's `coverage_error` is 1 higher.

    >>> print(coverage([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    3.0
    """
    return _measure(_coverage, y, scores, Counted(where, sample_weight, known), average)


def ranking_loss(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean share of a row's (true, false) pairs with true score ≤ false score. Lower is better.

    >>> print(ranking_loss([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.5
    """
    return _measure(_ranking_loss, y, scores, Counted(where, sample_weight, known), average)


def average_precision(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows, and a row's true labels, of (true labels at or above it) / (its rank).

    >>> print(average_precision([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.75
    """
    return _measure(_average_precision, y, scores, Counted(where, sample_weight, known), average)


def precision_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of (true labels among the top k) / k. In a tie, false labels go first.

    >>> print(precision_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2))
    0.5
    """
    return _measure(_precision_at_k, y, scores, Counted(where, sample_weight, known), average, k=k)


def recall_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of the share of the true labels that are among the top k.

    In a tie, false labels go first.

    >>> print(recall_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=3))
    0.5
    """
    return _measure(_recall_at_k, y, scores, Counted(where, sample_weight, known), average, k=k)


def ndcg_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of Σ 1/log₂(1 + position) over the true labels in the top k, over its maximum.

    In a tie, false labels go first.

    >>> print(f"{ndcg_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2):.3f}")
    0.613
    """
    return _measure(_ndcg_at_k, y, scores, Counted(where, sample_weight, known), average, k=k)


def _one_error(true: Array, false: Array, scores: Array) -> Array:
    best_true = jnp.where(true, scores, -jnp.inf).max(-1, keepdims=True)
    return (false & (scores >= best_true)).any(-1).astype(scores.dtype)


def _coverage(true: Array, false: Array, scores: Array) -> Array:
    worst = jnp.where(true, scores, jnp.inf).min(-1, keepdims=True)
    # The worst is not compared with itself, for the reason in `_ranks`.
    return (true | (false & (scores >= worst))).sum(-1, dtype=scores.dtype) - 1


def _ranking_loss(true: Array, false: Array, scores: Array) -> Array:
    return _formulas.ranking_loss(_ranks.ranks(true, false, scores))


def _average_precision(true: Array, false: Array, scores: Array) -> Array:
    return _formulas.average_precision(_ranks.ranks(true, false, scores))


def _top_k_hits(true: Array, false: Array, scores: Array, k: int) -> Array:
    """Whether each of the first k positions holds a true label."""
    best_true, _ = jax.lax.top_k(jnp.where(true, scores, -jnp.inf), k)
    best_false, _ = jax.lax.top_k(jnp.where(false, scores, -jnp.inf), k)
    # The i-th best true label comes after i true labels and every false one at least as high.
    index = jnp.arange(k)
    position = index + (best_false[..., None, :] >= best_true[..., :, None]).sum(-1)
    position = jnp.minimum(position, index + false.sum(-1, keepdims=True))
    present = index < true.sum(-1, keepdims=True)
    return (present[..., None] & (position[..., None] == index)).any(-2).astype(scores.dtype)


def _precision_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    return _top_k_hits(true, false, scores, k).mean(-1)


def _recall_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    hits = _top_k_hits(true, false, scores, k).sum(-1)
    return _formulas.ratio(hits, true.sum(-1, dtype=scores.dtype))


def _ndcg_at_k(true: Array, false: Array, scores: Array, k: int) -> Array:
    gain = _formulas.discounts(k, scores.dtype)
    ideal = jnp.where(jnp.arange(k) < true.sum(-1, keepdims=True), gain, 0).sum(-1)
    return _formulas.ratio((_top_k_hits(true, false, scores, k) * gain).sum(-1), ideal)


def _measure(
    per_row: Callable, y: Any, scores: Any, counted: Counted, average: Any, **top: Any
) -> Array:
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    options = tuple(_inputs.top_k(k, y.shape[-1]) for k in top.values())
    average = checks.switch(average, "average")
    values = _compute(per_row, y, _inputs.ordered(scores), counted, average, options)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("per_row", "average", "options"))
def _compute(
    per_row: Callable, y: Array, scores: Array, counted: Counted, average: bool, options: tuple
) -> Array:
    true, false = y, counted.false(y)
    if counted.known is not None:
        true, scores = y & counted.known, jnp.where(counted.known, scores, -jnp.inf)
    values = per_row(true, false, scores, *options)
    return _formulas.mean_over_ranked_rows(values, true, false, scores, counted, average)
