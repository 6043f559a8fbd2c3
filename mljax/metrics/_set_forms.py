"""The hard and the soft form of a set metric."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, _smooth, _sparse_forms
from mljax.metrics._declaration import Definition, Family
from mljax.metrics._formulas import Counted, Overlap
from mljax.runtime.cache import jit

BETA = 2.0
_RANGES: dict[str, Any] = {"zero_division": {"at_least": 0, "at_most": 1}, "beta": {"above": 0}}


def _hard_overlap(
    metric: Definition,
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _hard(metric, y, predicted, counted, average, zero_division=zero_division)


def _hard_with_beta(
    metric: Definition,
    y: ArrayLike,
    predicted: ArrayLike,
    beta: ArrayLike = BETA,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _hard(metric, y, predicted, counted, average, zero_division=zero_division, beta=beta)


def _hard_agreement(
    metric: Definition,
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    return _hard(metric, y, predicted, Counted(where, sample_weight, known), average)


def _soft_overlap(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    counted = Counted(where, sample_weight, known)
    given = y, scores, temperature, threshold, counted, average, straight_through
    return soft(Overlap(metric.formula, metric.per), *given, zero_division=zero_division)


def _soft_with_beta(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    beta: ArrayLike = BETA,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    counted = Counted(where, sample_weight, known)
    given = y, scores, temperature, threshold, counted, average, straight_through
    return soft(Overlap(metric.formula, metric.per), *given, zero_division=zero_division, beta=beta)


def _soft_agreement(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    counted = Counted(where, sample_weight, known)
    given = y, scores, temperature, threshold, counted, average, straight_through
    return soft(metric.formula, *given)


# Their formulas give the numerator and the denominator, from `Counts`.
overlap = Family("overlap", _hard_overlap, _soft_overlap)
with_beta = Family("overlap", _hard_with_beta, _soft_with_beta)
# Its formula takes the labels and the predictions as floats, and gives the mean itself.
agreement = Family("set", _hard_agreement, _soft_agreement)


def checked(options: dict[str, Any]) -> dict[str, Any]:
    return {name: checks.number(value, name, **_RANGES[name]) for name, value in options.items()}


def _hard(
    metric: Definition, y: Any, predicted: Any, counted: Counted, average: Any, **options: Any
) -> Array:
    average, options = checks.switch(average, "average"), checked(options)
    if _sparse_forms.are_sparse_sets(y, predicted, counted):
        return _sparse_forms.of_sets(metric, y, predicted, counted, average, **options)
    y, predicted, counted, valid = _inputs.predictions(y, predicted, counted)
    formula = Overlap(metric.formula, metric.per) if metric.family == "overlap" else metric.formula
    values = _hard_value(formula, y, predicted, counted, average, options)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("formula", "average"))
def _hard_value(
    formula: Callable, y: Array, predicted: Array, counted: Counted, average: bool, options: dict
) -> Array:
    y, predicted = y & counted.cells, (predicted > 0) & counted.cells
    return formula(y.astype(float), predicted.astype(float), counted, average, **options)


def soft(
    formula: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    threshold: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    **options: Any,
) -> Any:
    """`formula` of the predictions σ((scores − threshold) / temperature)."""
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=True)
    threshold = _inputs.threshold(threshold, y.shape[-1])
    is_by_row = _inputs.is_by_row(threshold, _inputs.batch_shape(y, scores, counted), y.shape[-2])
    values = _soft_value(
        formula,
        y,
        _inputs.floats(scores),
        counted,
        checks.per_label(temperature, "temperature", y.shape[-1], above=0),
        threshold if is_by_row else threshold[..., None, :],
        checked(options),
        checks.switch(average, "average"),
        checks.switch(straight_through, "straight_through"),
    )
    return jax.tree.map(partial(_inputs.nan_unless, valid, average=average), values)


@partial(jit, static_argnames=("formula", "average", "straight_through"))
def _soft_value(
    formula: Callable,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    threshold: Array,
    options: dict,
    average: bool,
    straight_through: bool,
) -> Any:
    y, scores = _formulas.counted_floats(y, scores, counted)
    temperature, threshold = _smooth.positive(temperature, scores), threshold.astype(y.dtype)
    predicted = jax.nn.sigmoid(_smooth.gap(scores, threshold, temperature)) * counted.cells
    soft = formula(y, predicted, counted, average, **options)
    if not straight_through:
        return soft
    predicted = ((scores > threshold) & counted.cells).astype(y.dtype)
    hard = formula(y, predicted, counted, average, **options)
    return jax.tree.map(_smooth.with_gradient_of, hard, soft)
