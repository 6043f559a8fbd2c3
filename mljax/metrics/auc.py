"""Areas under the ROC and precision-recall curves, which judge the order of a label's rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, _ranks
from mljax.metrics._formulas import Counted
from mljax.runtime.cache import jit


def macro_auc(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Mean over labels of P(positive row's score > negative row's score) + ½ P(equal).

    Labels that are constant in the counted rows are left out, and are NaN with `average=False`.

    >>> print(macro_auc([[1, 0], [0, 0], [0, 0]], [[0.5, 0.1], [0.2, 0.3], [0.8, 0.4]]))
    0.5
    """
    return _measure(_auc, y, scores, Counted(where, sample_weight, known), average)


def micro_auc(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Array:
    """P(true entry's score > false entry's score) + ½ P(equal), over all entries pooled.

    >>> print(micro_auc([[1, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.3]]))
    0.75
    """
    return _measure(_auc, y, scores, Counted(where, sample_weight, known), True, pooled=True)


def mean_average_precision(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """mAP: the mean over labels, and a label's true rows, of the precision at that row's score.

    Rows with equal scores come in together. A label with no true row is left out.

    >>> print(f"{mean_average_precision([[1], [0], [1]], [[0.9], [0.5], [0.1]]):.3f}")
    0.833
    """
    return _measure(_average_precision, y, scores, Counted(where, sample_weight, known), average)


def _at_least(scores: Array, marks: Array) -> Array:
    if marks.dtype == bool:
        return _ranks.count_at_least(scores, marks).astype(scores.dtype)
    return _ranks.weight_at_least(scores, marks)


def _auc(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    """The area along the last axis, which is sorted, and whether both classes are there."""
    # Each (true, false) pair is seen from both ends, so a tie is half won and half lost.
    won = (false * _at_least(scores, true)).sum(-1)
    lost = (true * _at_least(scores, false)).sum(-1)
    pairs = true.sum(-1, dtype=scores.dtype) * false.sum(-1, dtype=scores.dtype)
    area = 0.5 + 0.5 * (won - lost) / jnp.where(pairs > 0, pairs, 1)
    return jnp.clip(area, 0, 1), pairs > 0


def _average_precision(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    hits, support = _at_least(scores, true), true.sum(-1, dtype=scores.dtype)
    precisions = _formulas.share(hits, hits + _at_least(scores, false))
    return _formulas.share((true * precisions).sum(-1), support), support > 0


def over_rows(
    area: Callable, y: Array, scores: Array, counted: Counted, average: bool, pooled: bool
) -> Array:
    """The mean over labels of `area(true, false, sorted scores)`, or that of all cells `pooled`."""
    true, false = y * counted.cells, counted.false(y) * counted.cells
    if counted.weight is not None:
        # No area depends on the weights' scale, and their products must stay in range.
        weight = jnp.where(counted.where, counted.weight, 0)
        largest = jax.lax.stop_gradient(weight.max(-1, keepdims=True, initial=0))
        scaled = counted._replace(weight=weight / jnp.where(largest > 0, largest, 1))
        true, false = (scaled.weighted(side.astype(scores.dtype)) for side in (true, false))
    broken = counted.weighted_cells & jnp.isnan(scores)
    scores = jnp.where(counted.cells & ~jnp.isnan(scores), scores, 0)
    scores, true, false, broken = (
        jax.lax.collapse(entry, entry.ndim - 2)[..., None, :] if pooled else entry.mT
        for entry in jnp.broadcast_arrays(scores, true, false, broken)
    )
    if scores.shape[-1] == 0:
        return jnp.full(scores.shape[: -2 if average else -1], jnp.nan)
    scores, true, false = _ranks.descending(scores, true, false)
    values, defined = area(true, false, scores)
    return _formulas.mean_where(jnp.where(broken.any(-1), jnp.nan, values), defined, average)


def _measure(
    area: Callable, y: Any, scores: Any, counted: Counted, average: Any, pooled: bool = False
) -> Array:
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    scores, average = _inputs.ordered(scores, within_rows=False), checks.switch(average, "average")
    return _inputs.nan_unless(valid, _compute(area, y, scores, counted, average, pooled), average)


_compute = jit(over_rows, static_argnames=("area", "average", "pooled"))
