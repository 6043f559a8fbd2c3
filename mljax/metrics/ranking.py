"""Ranking metrics, which judge the order of each row's labels.

A label's rank is the number of labels that score at least as high, so a tie counts against the
model and column order never matters. Rows with no label or every label are left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import _checks
from mljax.metrics import _formulas, _inputs, _ranks
from mljax.ops.cache import jit


def one_error(
    y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None, average: bool = True
) -> Array:
    """Share of rows in which some top-scoring label is not true. Lower is better.

    >>> print(one_error([[1, 0, 0], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.7, 0.7, 0.1]]))
    0.5
    """
    return _measure(_one_error, y, scores, where, average)


def coverage(
    y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None, average: bool = True
) -> Array:
    """Mean over rows of (worst rank of a true label − 1). Lower is better.

    scikit-learn's `coverage_error` is 1 higher.

    >>> print(coverage([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    3.0
    """
    return _measure(_coverage, y, scores, where, average)


def ranking_loss(
    y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None, average: bool = True
) -> Array:
    """Mean share of a row's (true, false) pairs with true score ≤ false score. Lower is better.

    >>> print(ranking_loss([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.5
    """
    return _measure(_ranking_loss, y, scores, where, average)


def average_precision(
    y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None, average: bool = True
) -> Array:
    """Mean over rows, and a row's true labels, of (true labels at or above it) / (its rank).

    >>> print(average_precision([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]]))
    0.75
    """
    return _measure(_average_precision, y, scores, where, average)


def precision_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of (true labels among the top k) / k. In a tie, false labels go first.

    >>> print(precision_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2))
    0.5
    """
    return _measure(_precision_at_k, y, scores, where, average, k=k)


def ndcg_at_k(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over rows of Σ 1/log₂(1 + position) over the true labels in the top k, over its maximum.

    In a tie, false labels go first.

    >>> print(f"{ndcg_at_k([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.1]], k=2):.3f}")
    0.613
    """
    return _measure(_ndcg_at_k, y, scores, where, average, k=k)


def _one_error(y: Array, scores: Array) -> Array:
    top = scores == scores.max(-1, keepdims=True)
    return (top & ~y).any(-1).astype(scores.dtype)


def _coverage(y: Array, scores: Array) -> Array:
    worst = jnp.where(y, scores, jnp.inf).min(-1, keepdims=True)
    return (scores >= worst).sum(-1, dtype=scores.dtype) - 1


def _ranking_loss(y: Array, scores: Array) -> Array:
    return _formulas.ranking_loss(_ranks.ranks(y, scores))


def _average_precision(y: Array, scores: Array) -> Array:
    return _formulas.average_precision(_ranks.ranks(y, scores))


def _top_k_hits(y: Array, scores: Array, k: int) -> Array:
    """Whether each of the first k positions holds a true label."""
    true, _ = jax.lax.top_k(jnp.where(y, scores, -jnp.inf), k)
    false, _ = jax.lax.top_k(jnp.where(y, -jnp.inf, scores), k)
    # The i-th best true label comes after i true labels and every false one at least as high.
    index = jnp.arange(k)
    position = index + (false[..., None, :] >= true[..., :, None]).sum(-1)
    position = jnp.minimum(position, index + (~y).sum(-1, keepdims=True))
    present = index < y.sum(-1, keepdims=True)
    return (present[..., None] & (position[..., None] == index)).any(-2).astype(scores.dtype)


def _precision_at_k(y: Array, scores: Array, k: int) -> Array:
    return _top_k_hits(y, scores, k).mean(-1)


def _ndcg_at_k(y: Array, scores: Array, k: int) -> Array:
    index = jnp.arange(k, dtype=scores.dtype)
    gain = 1 / jnp.log2(index + 2)
    ideal = jnp.where(index < y.sum(-1, keepdims=True), gain, 0).sum(-1)
    return _formulas.ratio((_top_k_hits(y, scores, k) * gain).sum(-1), ideal)


def _measure(per_row: Callable, y: Any, scores: Any, where: Any, average: Any, **top: Any) -> Array:
    y, scores, where, valid = _inputs.arrays(y, scores, where, "scores")
    options = tuple(_checks.size(value, name) for name, value in top.items())
    if options and options[0] > y.shape[-1]:
        raise ValueError(
            f"The metric's k must be at most the {y.shape[-1]} labels, but is {options[0]}."
        )
    average = _checks.switch(average, "average")
    values = _compute(per_row, y, _inputs.ordered(scores), where, average, options)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("per_row", "average", "options"))
def _compute(
    per_row: Callable, y: Array, scores: Array, where: Array, average: bool, options: tuple
) -> Array:
    values = per_row(y, scores, *options)
    return _formulas.mean_over_ranked_rows(values, y, scores, where, average)
