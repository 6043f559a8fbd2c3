"""Differentiable versions of the eleven standard metrics, for any model's scores.

Each stays in its hard metric's range, points the same way, and tends to it on untied scores as
`temperature` goes to 0. In the formulas, with T the temperature:

- a prediction is p = σ((score − threshold) / T), where `threshold` is a number or one per label;
- label k is above label j by a_kj = σ((s_k − s_j) / T), and rank_j = 1 + Σ_{k≠j} a_kj.

`straight_through=True` gives the hard value with the soft gradient. `y` may hold soft labels in
[0, 1], except in `coverage` and in a straight-through ranking metric.
"""

from jax import Array
from jax.typing import ArrayLike

from mljax.metrics import _formulas, _smooth, ranking
from mljax.metrics._formulas import Overlap

__all__ = [
    "average_precision",
    "coverage",
    "example_accuracy",
    "example_f1",
    "hamming_loss",
    "label_accuracy",
    "label_f1",
    "macro_accuracy",
    "macro_f1",
    "micro_f1",
    "one_error",
    "ranking_loss",
    "subset_accuracy",
]


def example_accuracy(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of Σyp / Σ(y + p − yp).

    >>> print(f"{example_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.562
    """
    options = temperature, threshold, where, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.jaccard, "example"), y, scores, *options)


def example_f1(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    """Mean over rows of 2Σyp / Σ(y + p).

    >>> print(f"{example_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.718
    """
    options = temperature, threshold, where, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "example"), y, scores, *options)


def label_accuracy(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of Σyp / Σ(y + p − yp).

    >>> print(f"{label_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.569
    """
    options = temperature, threshold, where, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.jaccard, "label"), y, scores, *options)


def label_f1(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    """Mean over labels of 2Σyp / Σ(y + p).

    >>> print(f"{label_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.717
    """
    options = temperature, threshold, where, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "label"), y, scores, *options)


def micro_f1(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
    zero_division: float = 0.0,
) -> Array:
    """2Σyp / Σ(y + p) over all entries.

    >>> print(f"{micro_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.723
    """
    options = temperature, threshold, where, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "micro"), y, scores, *options)


def subset_accuracy(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over rows of Π(yp + (1 − y)(1 − p)), the chance that every label is right.

    >>> print(f"{subset_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.274
    """
    options = temperature, threshold, where, average, straight_through
    return _smooth.set_metric(_formulas.subset_accuracy, y, scores, *options)


def hamming_loss(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over entries of y(1 − p) + (1 − y)p.

    >>> print(f"{hamming_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.298
    """
    options = temperature, threshold, where, average, straight_through
    return _smooth.set_metric(_formulas.hamming_loss, y, scores, *options)


def one_error(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over rows of the share of softmax(s / T) that falls on false labels.

    >>> print(f"{one_error([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.083
    """
    options = temperature, where, average, straight_through
    return _smooth.ranking_metric(_smooth.one_error, ranking.one_error, y, scores, *options)


def coverage(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over rows of (the true labels' ranks, weighted by softmax(−s / T) among them) − 1.

    >>> print(f"{coverage([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.579
    """
    options = temperature, where, average, straight_through
    return _smooth.ranking_metric(_smooth.coverage, ranking.coverage, y, scores, *options)


def ranking_loss(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over rows, and a row's pairs of a true label j and a false label k, of a_kj.

    >>> print(f"{ranking_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.111
    """
    options = temperature, where, average, straight_through
    return _smooth.ranking_metric(_smooth.ranking_loss, ranking.ranking_loss, y, scores, *options)


def average_precision(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    """Mean over rows, and a row's true labels j, of (1 + Σ_{k≠j} y_k a_kj) / rank_j.

    >>> print(f"{average_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.903
    """
    options = temperature, where, average, straight_through
    return _smooth.ranking_metric(
        _smooth.average_precision, ranking.average_precision, y, scores, *options
    )


macro_accuracy = label_accuracy
macro_f1 = label_f1
