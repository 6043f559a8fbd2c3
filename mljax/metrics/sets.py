"""Set metrics, which compare predicted label sets with the true ones.

In the formulas, Y and P are a row's true and predicted sets, and TP, FP and FN count entries.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs
from mljax.metrics._formulas import Counted, Overlap
from mljax.runtime.cache import jit


def example_accuracy(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of |Y ∩ P| / |Y ∪ P|, the Jaccard index.

    >>> print(f"{example_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.417
    """
    formula = Overlap(_formulas.jaccard, "example")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def example_f1(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of 2|Y ∩ P| / (|Y| + |P|).

    >>> print(f"{example_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.583
    """
    formula = Overlap(_formulas.f1, "example")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def example_precision(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of |Y ∩ P| / |P|.

    >>> print(f"{example_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.750
    """
    formula = Overlap(_formulas.precision, "example")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def example_recall(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of |Y ∩ P| / |Y|.

    >>> print(f"{example_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.667
    """
    formula = Overlap(_formulas.recall, "example")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def label_accuracy(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of TP / (TP + FP + FN).

    >>> print(f"{label_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.333
    """
    formula = Overlap(_formulas.jaccard, "label")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def label_f1(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of 2TP / (2TP + FP + FN): macro F1.

    >>> print(f"{label_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.444
    """
    formula = Overlap(_formulas.f1, "label")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def label_precision(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of TP / (TP + FP): macro precision.

    >>> print(f"{label_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    formula = Overlap(_formulas.precision, "label")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def label_recall(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of TP / (TP + FN): macro recall.

    >>> print(f"{label_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    formula = Overlap(_formulas.recall, "label")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def weighted_f1(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """The labels' F1, each weighted by its support: the number of rows in which it is true.

    >>> print(f"{weighted_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    formula = Overlap(_formulas.f1, "support")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def micro_f1(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """2TP / (2TP + FP + FN) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.571
    """
    formula = Overlap(_formulas.f1, "micro")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def micro_precision(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """TP / (TP + FP) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.667
    """
    formula = Overlap(_formulas.precision, "micro")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def micro_recall(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    zero_division: float = 0.0,
) -> Array:
    """TP / (TP + FN) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    formula = Overlap(_formulas.recall, "micro")
    counted = Counted(where, sample_weight, known)
    return _measure(formula, y, predicted, counted, average, zero_division)


def subset_accuracy(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Share of rows with P = Y.

    >>> print(f"{subset_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [0, 1, 0]]):.3f}")
    0.500
    """
    counted = Counted(where, sample_weight, known)
    return _measure(_formulas.subset_accuracy, y, predicted, counted, average, 0.0)


def hamming_loss(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Share of wrong entries, (FP + FN) / (rows × labels). Lower is better.

    >>> print(f"{hamming_loss([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    counted = Counted(where, sample_weight, known)
    return _measure(_formulas.hamming_loss, y, predicted, counted, average, 0.0)


def _measure(
    formula: Callable, y: Any, predicted: Any, counted: Counted, average: Any, zero_division: Any
) -> Array:
    y, predicted, counted, valid = _inputs.predictions(y, predicted, counted)
    zero_division = checks.number(zero_division, "zero_division", at_least=0, at_most=1)
    average = checks.switch(average, "average")
    values = _compute(formula, y, predicted, counted, average, zero_division)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("formula", "average"))
def _compute(
    formula: Callable,
    y: Array,
    predicted: Array,
    counted: Counted,
    average: bool,
    zero_division: Any,
) -> Array:
    y, predicted = y & counted.cells, (predicted > 0) & counted.cells
    return formula(y.astype(float), predicted.astype(float), counted, average, zero_division)
