"""Propensity-scored precision (Jain, Prabhu and Varma, KDD 2016).

A rare label is more often left off a row that it applies to, so finding it counts for more.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from mljax import checks
from mljax.checks import sparse_labels
from mljax.metrics import _formulas, _inputs, _ranks, _smooth, _smooth_top, _sparse_forms
from mljax.metrics._declaration import Definition, Family
from mljax.metrics._formulas import Counted
from mljax.ops.rows import masked
from mljax.ops.sparse import Rows
from mljax.runtime import placement
from mljax.runtime.cache import jit

KEYWORD = "propensity"


@placement.measuring
def propensities(
    y: ArrayLike, *, where: ArrayLike | None = None, a: float = 0.55, b: float = 1.5
) -> Array:
    """For each label, the chance that it is given to a row that it applies to.

    It is 1 / (1 + C (N_l + b)^−a), with C = (ln N − 1)(b + 1)^a, where N_l of the N training rows
    `y` have the label. `y` may be `scipy.sparse`.

    >>> print(*(f"{p:.2f}" for p in propensities([[1, 0]] * 99 + [[1, 1]])))
    0.68 0.22
    """
    y = checks.label_matrix(sparse_labels.as_rows(y) if sparse_labels.stay_sparse(y) else y)
    where, is_mask = checks.row_mask(where, len(y))
    a, b = checks.number(a, "a", at_least=0), checks.number(b, "b", above=0)
    values = _propensities(checks.counted_labels(y, where), where, a, b)
    return _inputs.nan_unless(is_mask, _inputs.nan_unless(checks.validity(y, where), values))


@jit
def _propensities(y: Any, where: Array, a: Any, b: Any) -> Array:
    y = masked(y, where)
    counts = y.column_sums(y.values) if isinstance(y, Rows) else y.sum(0)
    c = jnp.maximum(jnp.log(where.sum(dtype=float)) - 1, 0) * (b + 1) ** a
    return 1 / (1 + c * (counts.astype(float) + b) ** -a)


def checked(propensity: Any, labels: int) -> Any:
    if propensity is None or np.shape(propensity) != (labels,):
        raise ValueError(
            f"propensity must have a number for each of the {labels} labels, as "
            f"metrics.propensities(training_labels) gives, but has shape {np.shape(propensity)}."
        )
    return checks.per_label(propensity, KEYWORD, labels, above=0, at_most=1)


def most(true: Array, worth: Array, k: int) -> Array:
    """What each row's best possible top k is worth."""
    return lax.top_k(true * worth, k)[0].sum(-1)


def _hard(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    propensity: ArrayLike,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    counted, average = Counted(where, sample_weight, known), checks.switch(average, "average")
    if isinstance(scores, _inputs.TopK):
        options = {"k": checks.size(k, "k"), KEYWORD: checked(propensity, np.shape(y)[-1])}
        return _sparse_forms.of_top(metric, y, scores, counted, average, **options)
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    own = checked(propensity, y.shape[-1]), _inputs.top_k(k, y.shape[-1])
    values = _value(metric, y, _inputs.ordered(scores), counted, None, average, *own)
    return _inputs.nan_unless(valid, values, average)


def _soft(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    propensity: ArrayLike,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    def soft(y: Any, *rest: Any) -> Array:
        own = checked(propensity, y.shape[-1]), _inputs.top_k(k, y.shape[-1])
        return _value(metric, y, *rest, *own)

    hard = partial(metric.hard, k=k, propensity=propensity, average=average)
    options = Counted(where, sample_weight, known), average, straight_through, metric.soft_labels
    return _smooth.measure(soft, hard, y, scores, temperature, *options)


@partial(jit, static_argnames=("metric", "average", "k"))
def _value(
    metric: Definition,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    average: bool,
    propensity: Array,
    k: int,
) -> Array:
    true, scores = _formulas.counted_floats(y, scores, counted)
    clean, worth = jnp.where(jnp.isnan(scores), 0, scores), 1 / propensity.astype(scores.dtype)
    if counted.known is not None:
        clean = jnp.where(counted.known, clean, -jnp.inf)
    soft = [] if temperature is None else [_smooth.positive(temperature, scores)]
    gained = _formulas.row_by_row(
        metric.formula, (true, counted.false(true), clean), worth, k, *soft
    )
    gained = jnp.where(jnp.isnan(scores).any(-1), jnp.nan, gained)
    return _formulas.pooled_share(
        gained, _formulas.row_by_row(most, (true,), worth, k), counted, average
    )


@Family("ranking", _hard, _soft)()
def psp_at_k(true: Array, false: Array, scores: Array, worth: Array, k: int) -> Array:
    """Σ 1/propensity over the true labels in all rows' top k, over the most that it could be.

    In a tie, false labels go first, and then the commoner ones. A sweep takes the propensities
    from each split's training rows.

    >>> print(psp_at_k([[1, 0, 1]], [[0.9, 0.7, 0.5]], k=2, propensity=[0.75, 0.5, 0.25]))
    0.25
    """
    order = jnp.argsort(worth)
    true, false, scores = (part[..., order] for part in jnp.broadcast_arrays(true, false, scores))
    labels, position = _ranks.of_best_true(true > 0, false > 0, scores, k)
    return jnp.where(position < k, worth[order][labels], 0).sum(-1)


@partial(psp_at_k.soft, soft_labels=False)  # With those, the best possible ranking is no bound.
def soft_psp_at_k(
    true: Array, false: Array, scores: Array, worth: Array, k: int, temperature: Array
) -> Array:
    """Σ ym / propensity over the most that it could be, where m is the membership of the top k.

    >>> print(f"{psp_at_k([[1, 0, 1]], [[2, -1, 0]], k=2, propensity=[0.75, 0.5, 0.25]):.3f}")
    0.725
    """
    return _smooth_top.hits(true, false, scores, temperature, jnp.array([k]), worth)[0]
