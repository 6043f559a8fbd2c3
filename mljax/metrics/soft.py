"""Differentiable versions of the standard metrics, those at k and the AUCs, for any model's scores.

Each stays in its hard metric's range, points the same way, and tends to it on untied scores as
`temperature` goes to 0. In the formulas, with T the temperature:

- a prediction is p = σ((score − threshold) / T), where `threshold` is a number or one per label;
- label k is above label j by a_kj = σ((s_k − s_j) / T), and rank_j = 1 + Σ_{k≠j} a_kj;
- a label is in the top k by m = σ((s − t) / T), with the t at which a row's m add up to k;
- for an AUC, the chance that an entry is above one that scores d ≥ 0 less is 1 − ½ exp(−d / T).

`straight_through=True` gives the hard value with the soft gradient. `y` may hold soft labels in
[0, 1], except in `coverage` and in a straight-through ranking metric or AUC.
"""

from jax import Array
from jax.typing import ArrayLike

from mljax.metrics import _formulas, _smooth, _smooth_auc, _smooth_top, ranking
from mljax.metrics._formulas import Counted, Overlap

__all__ = [
    "average_precision",
    "coverage",
    "example_accuracy",
    "example_f1",
    "hamming_loss",
    "label_accuracy",
    "label_f1",
    "macro_accuracy",
    "macro_auc",
    "macro_f1",
    "micro_auc",
    "micro_f1",
    "ndcg_at_k",
    "one_error",
    "precision_at_k",
    "ranking_loss",
    "recall_at_k",
    "subset_accuracy",
]


def example_accuracy(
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
    """Mean over rows of Σyp / Σ(y + p − yp).

    >>> print(f"{example_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.562
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.jaccard, "example"), y, scores, *options)


def example_f1(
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
    """Mean over rows of 2Σyp / Σ(y + p).

    >>> print(f"{example_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.718
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "example"), y, scores, *options)


def label_accuracy(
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
    """Mean over labels of Σyp / Σ(y + p − yp).

    >>> print(f"{label_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.569
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.jaccard, "label"), y, scores, *options)


def label_f1(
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
    """Mean over labels of 2Σyp / Σ(y + p).

    >>> print(f"{label_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.717
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "label"), y, scores, *options)


def micro_f1(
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
    """2Σyp / Σ(y + p) over all entries.

    >>> print(f"{micro_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.723
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through, zero_division
    return _smooth.set_metric(Overlap(_formulas.f1, "micro"), y, scores, *options)


def subset_accuracy(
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
    """Mean over rows of Π(yp + (1 − y)(1 − p)), the chance that every label is right.

    >>> print(f"{subset_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.274
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through
    return _smooth.set_metric(_formulas.subset_accuracy, y, scores, *options)


def hamming_loss(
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
    """Mean over entries of y(1 − p) + (1 − y)p.

    >>> print(f"{hamming_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.298
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, threshold, counted, average, straight_through
    return _smooth.set_metric(_formulas.hamming_loss, y, scores, *options)


def one_error(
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
    """Mean over rows of the share of softmax(s / T) that falls on false labels.

    >>> print(f"{one_error([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.083
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(_smooth.one_error, ranking.one_error, y, scores, *options)


def coverage(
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
    """Mean over rows of (the true labels' ranks, weighted by softmax(−s / T) among them) − 1.

    >>> print(f"{coverage([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.579
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(_smooth.coverage, ranking.coverage, y, scores, *options)


def ranking_loss(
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
    """Mean over rows, and a row's pairs of a true label j and a false label k, of a_kj.

    >>> print(f"{ranking_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.111
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(_smooth.ranking_loss, ranking.ranking_loss, y, scores, *options)


def average_precision(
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
    """Mean over rows, and a row's true labels j, of (1 + Σ_{k≠j} y_k a_kj) / rank_j.

    >>> print(f"{average_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.903
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(
        _smooth.average_precision, ranking.average_precision, y, scores, *options
    )


def precision_at_k(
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
    """Mean over rows of Σym / k, where m is the membership of the top k.

    >>> print(f"{precision_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.640
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(
        _smooth_top.precision, ranking.precision_at_k, y, scores, *options, k=k
    )


def recall_at_k(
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
    """Mean over rows of Σym / Σy, where m is the membership of the top k.

    >>> print(f"{recall_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.884
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(_smooth_top.recall, ranking.recall_at_k, y, scores, *options, k=k)


def ndcg_at_k(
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
    """nDCG, in which a label is in position i by how much more it is in the top i than i − 1.

    >>> print(f"{ndcg_at_k([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]], k=2):.3f}")
    0.850
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth.ranking_metric(_smooth_top.ndcg, ranking.ndcg_at_k, y, scores, *options, k=k)


def macro_auc(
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
    """Mean over labels, and their pairs of a true and a false row, of the chance of that order.

    >>> print(f"{macro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.913
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, average, straight_through
    return _smooth_auc.measure(y, scores, *options, pooled=False)


def micro_auc(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    straight_through: bool = False,
) -> Array:
    """Mean over all pairs of a true and a false entry of the chance of that order.

    >>> print(f"{micro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.848
    """
    counted = Counted(where, sample_weight, known)
    options = temperature, counted, True, straight_through
    return _smooth_auc.measure(y, scores, *options, pooled=True)


macro_accuracy = label_accuracy
macro_f1 = label_f1
