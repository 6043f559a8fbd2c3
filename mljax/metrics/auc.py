"""Areas under the ROC curve, which judge the order of the rows within a label."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import _checks
from mljax.metrics import _formulas, _inputs, _ranks
from mljax.ops.cache import jit


def macro_auc(
    y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None, average: bool = True
) -> Array:
    """Mean over labels of P(positive row's score > negative row's score) + ½ P(equal).

    Labels that are constant in the counted rows are left out, and are NaN with `average=False`.

    >>> print(macro_auc([[1, 0], [0, 0], [0, 0]], [[0.5, 0.1], [0.2, 0.3], [0.8, 0.4]]))
    0.5
    """
    y, scores, where, valid = _inputs.arrays(y, scores, where, "scores")
    scores, average = _inputs.ordered(scores, within_rows=False), _checks.switch(average, "average")
    return _inputs.nan_unless(valid, _macro(y, scores, where, average), average)


def micro_auc(y: ArrayLike, scores: ArrayLike, *, where: ArrayLike | None = None) -> Array:
    """P(true entry's score > false entry's score) + ½ P(equal), over all entries pooled.

    >>> print(micro_auc([[1, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.3]]))
    0.75
    """
    y, scores, where, valid = _inputs.arrays(y, scores, where, "scores")
    return _inputs.nan_unless(valid, _micro(y, _inputs.ordered(scores, within_rows=False), where))


def _auc(y: Array, scores: Array, where: Array) -> tuple[Array, Array]:
    """The area along the last axis, and whether both classes are there."""
    if scores.shape[-1] == 0:
        return jnp.full(scores.shape[:-1], jnp.nan), jnp.zeros(scores.shape[:-1], bool)
    broken = (where & jnp.isnan(scores)).any(-1)
    scores, true, false = _ranks.descending(jnp.where(where, scores, 0), where & y, where & ~y)
    # Each (true, false) pair is seen from both ends, so a tie is half won and half lost.
    won = jnp.where(false, _ranks.count_at_least(scores, true), 0).sum(-1, dtype=scores.dtype)
    lost = jnp.where(true, _ranks.count_at_least(scores, false), 0).sum(-1, dtype=scores.dtype)
    pairs = true.sum(-1, dtype=scores.dtype) * false.sum(-1, dtype=scores.dtype)
    area = jnp.clip(0.5 + 0.5 * _formulas.ratio(won - lost, pairs), 0, 1)
    return jnp.where(broken, jnp.nan, area), pairs > 0


@partial(jit, static_argnames="average")
def _macro(y: Array, scores: Array, where: Array, average: bool) -> Array:
    entries = jnp.broadcast_arrays(y, scores, where[..., None])
    return _formulas.mean_over_rows(*_auc(*(entry.mT for entry in entries)), average)


@jit
def _micro(y: Array, scores: Array, where: Array) -> Array:
    entries = jnp.broadcast_arrays(y, scores, where[..., None])
    area, defined = _auc(*(jax.lax.collapse(entry, entry.ndim - 2) for entry in entries))
    return jnp.where(defined, area, jnp.nan)
