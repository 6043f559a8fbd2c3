"""The hard and the soft form of a ranking metric, whose formula gives each row's value."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, _smooth, _sparse_forms
from mljax.metrics._declaration import Definition, Family
from mljax.metrics._formulas import Counted
from mljax.runtime.cache import jit


def _hard_ranking(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    return _hard(metric, y, scores, Counted(where, sample_weight, known), average)


def _hard_at_k(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    return _hard(metric, y, scores, Counted(where, sample_weight, known), average, k=k)


def _soft_ranking(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _soft(metric, y, scores, temperature, counted, average, straight_through)


def _soft_at_k(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _soft(metric, y, scores, temperature, counted, average, straight_through, k=k)


ranking = Family("ranking", _hard_ranking, _soft_ranking)
at_k = Family("ranking", _hard_at_k, _soft_at_k)


def _hard(
    metric: Definition, y: Any, scores: Any, counted: Counted, average: Any, **top: Any
) -> Array:
    average = checks.switch(average, "average")
    if isinstance(scores, _inputs.TopK):
        top = {name: checks.size(k, name) for name, k in top.items()}
        return _sparse_forms.of_top(metric, y, scores, counted, average, **top)
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    options = tuple(_inputs.top_k(k, y.shape[-1]) for k in top.values())
    values = _hard_value(metric.formula, y, _inputs.ordered(scores), counted, average, options)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("per_row", "average", "options"))
def _hard_value(
    per_row: Callable, y: Array, scores: Array, counted: Counted, average: bool, options: tuple
) -> Array:
    true, false = y, counted.false(y)
    if counted.known is not None:
        true, scores = y & counted.known, jnp.where(counted.known, scores, -jnp.inf)
    values = _formulas.row_by_row(per_row, (true, false, scores), *options)
    return _formulas.mean_over_ranked_rows(values, true, false, scores, counted, average)


def _soft(
    metric: Definition,
    y: Any,
    scores: Any,
    temperature: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    **top: Any,
) -> Array:
    def soft(y: Any, *rest: Any) -> Array:
        options = tuple(_inputs.top_k(k, y.shape[-1]) for k in top.values())
        return _soft_value(metric.formula, y, *rest, options)

    hard = partial(metric.hard, average=average, **top)
    options = temperature, counted, average, straight_through, metric.soft_labels
    return _smooth.measure(soft, hard, y, scores, *options)


@partial(jit, static_argnames=("per_row", "average", "options"))
def _soft_value(
    per_row: Callable,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    average: bool,
    options: tuple,
) -> Array:
    true, scores = _formulas.counted_floats(y, scores, counted)
    # A NaN would reach the gradient even from a row that the mean leaves out.
    false, clean = counted.false(true), jnp.where(jnp.isnan(scores), 0, scores)
    if counted.known is not None:
        clean = jnp.where(counted.known, clean, -jnp.inf)
    temperature = _smooth.positive(temperature, scores)
    values = _formulas.row_by_row(per_row, (true, false, clean), temperature, *options)
    return _formulas.mean_over_ranked_rows(values, true, false, scores, counted, average)
