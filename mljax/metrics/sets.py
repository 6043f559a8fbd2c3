"""Set metrics, which compare predicted label sets with the true ones.

In the formulas, Y and P are a row's true and predicted sets, and TP, FP and FN count entries.
A soft twin is the same formula of the predictions p that `mljax.metrics.soft` describes.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from mljax.metrics import _formulas
from mljax.metrics._formulas import LABELS, Counted, Counts
from mljax.metrics._set_forms import agreement, overlap, with_beta


@overlap(per="example")
def example_accuracy(counts: Counts) -> tuple[Array, Array]:
    """Mean over rows of |Y ∩ P| / |Y ∪ P|, the Jaccard index.

    >>> print(f"{example_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.417
    """
    return _formulas.jaccard(counts)


soft_example_accuracy = example_accuracy.soft(
    """Mean over rows of Σyp / Σ(y + p − yp).

    >>> print(f"{example_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.562
    """
)


@overlap(per="example")
def example_f1(counts: Counts) -> tuple[Array, Array]:
    """Mean over rows of 2|Y ∩ P| / (|Y| + |P|).

    >>> print(f"{example_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.583
    """
    return _formulas.f1(counts)


soft_example_f1 = example_f1.soft(
    """Mean over rows of 2Σyp / Σ(y + p).

    >>> print(f"{example_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.718
    """
)


@with_beta(per="example")
def example_fbeta(counts: Counts, beta: Any) -> tuple[Array, Array]:
    """Mean over rows of (1 + β²)|Y ∩ P| / (β²|Y| + |P|). Recall counts β times as much.

    >>> print(f"{example_fbeta([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.609
    """
    return _formulas.fbeta(counts, beta)


soft_example_fbeta = example_fbeta.soft(
    """Mean over rows of (1 + β²)Σyp / Σ(β²y + p).

    >>> print(f"{example_fbeta([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.768
    """
)


@overlap(per="example")
def example_precision(counts: Counts) -> tuple[Array, Array]:
    """Mean over rows of |Y ∩ P| / |P|.

    >>> print(f"{example_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.750
    """
    return _formulas.precision(counts)


soft_example_precision = example_precision.soft(
    """Mean over rows of Σyp / Σp.

    >>> print(f"{example_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.683
    """
)


@overlap(per="example")
def example_recall(counts: Counts) -> tuple[Array, Array]:
    """Mean over rows of |Y ∩ P| / |Y|.

    >>> print(f"{example_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.667
    """
    return _formulas.recall(counts)


soft_example_recall = example_recall.soft(
    """Mean over rows of Σyp / Σy.

    >>> print(f"{example_recall([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.821
    """
)


@overlap(per="label")
def label_accuracy(counts: Counts) -> tuple[Array, Array]:
    """Mean over labels of TP / (TP + FP + FN).

    >>> print(f"{label_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.333
    """
    return _formulas.jaccard(counts)


soft_label_accuracy = label_accuracy.soft(
    """Mean over labels of Σyp / Σ(y + p − yp).

    >>> print(f"{label_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.569
    """
)


@overlap(per="label")
def label_f1(counts: Counts) -> tuple[Array, Array]:
    """Mean over labels of 2TP / (2TP + FP + FN): macro F1.

    >>> print(f"{label_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.444
    """
    return _formulas.f1(counts)


soft_label_f1 = label_f1.soft(
    """Mean over labels of 2Σyp / Σ(y + p).

    >>> print(f"{label_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.717
    """
)


@with_beta(per="label")
def label_fbeta(counts: Counts, beta: Any) -> tuple[Array, Array]:
    """Mean over labels of (1 + β²)TP / ((1 + β²)TP + FP + β²FN): macro Fβ.

    >>> print(f"{label_fbeta([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.463
    """
    return _formulas.fbeta(counts, beta)


soft_label_fbeta = label_fbeta.soft(
    """Mean over labels of (1 + β²)Σyp / Σ(β²y + p).

    >>> print(f"{label_fbeta([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.746
    """
)


@overlap(per="label")
def label_precision(counts: Counts) -> tuple[Array, Array]:
    """Mean over labels of TP / (TP + FP): macro precision.

    >>> print(f"{label_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    return _formulas.precision(counts)


soft_label_precision = label_precision.soft(
    """Mean over labels of Σyp / Σp.

    >>> print(f"{label_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.609
    """
)


@overlap(per="label")
def label_recall(counts: Counts) -> tuple[Array, Array]:
    """Mean over labels of TP / (TP + FN): macro recall.

    >>> print(f"{label_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    return _formulas.recall(counts)


soft_label_recall = label_recall.soft(
    """Mean over labels of Σyp / Σy.

    >>> print(f"{label_recall([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.778
    """
)


@overlap(per="support")
def weighted_f1(counts: Counts) -> tuple[Array, Array]:
    """The labels' F1, each weighted by its support: the number of rows in which it is true.

    >>> print(f"{weighted_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    return _formulas.f1(counts)


soft_weighted_f1 = weighted_f1.soft(
    """The labels' 2Σyp / Σ(y + p), each weighted by its Σy.

    >>> print(f"{weighted_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.717
    """
)


@overlap(per="micro")
def micro_f1(counts: Counts) -> tuple[Array, Array]:
    """2TP / (2TP + FP + FN) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_f1([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.571
    """
    return _formulas.f1(counts)


soft_micro_f1 = micro_f1.soft(
    """2Σyp / Σ(y + p) over all entries.

    >>> print(f"{micro_f1([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.723
    """
)


@with_beta(per="micro")
def micro_fbeta(counts: Counts, beta: Any) -> tuple[Array, Array]:
    """(1 + β²)TP / ((1 + β²)TP + FP + β²FN), pooled; per label with `average=False`.

    >>> print(f"{micro_fbeta([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.526
    """
    return _formulas.fbeta(counts, beta)


soft_micro_fbeta = micro_fbeta.soft(
    """(1 + β²)Σyp / Σ(β²y + p) over all entries.

    >>> print(f"{micro_fbeta([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.755
    """
)


@overlap(per="micro")
def micro_precision(counts: Counts) -> tuple[Array, Array]:
    """TP / (TP + FP) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_precision([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.667
    """
    return _formulas.precision(counts)


soft_micro_precision = micro_precision.soft(
    """Σyp / Σp over all entries.

    >>> print(f"{micro_precision([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.676
    """
)


@overlap(per="micro")
def micro_recall(counts: Counts) -> tuple[Array, Array]:
    """TP / (TP + FN) of all entries pooled; per label with `average=False`.

    >>> print(f"{micro_recall([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    return _formulas.recall(counts)


soft_micro_recall = micro_recall.soft(
    """Σyp / Σy over all entries.

    >>> print(f"{micro_recall([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.778
    """
)


@agreement(per="example")
def subset_accuracy(y: Array, predicted: Array, counted: Counted, average: bool) -> Array:
    """Share of rows with P = Y.

    >>> print(f"{subset_accuracy([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [0, 1, 0]]):.3f}")
    0.500
    """
    exact = (1 - _wrong(y, predicted)).prod(LABELS)
    return _formulas.mean_where(exact, counted.rows, average, counted.weight)


soft_subset_accuracy = subset_accuracy.soft(
    """Mean over rows of Π(yp + (1 − y)(1 − p)), the chance that every label is right.

    >>> print(f"{subset_accuracy([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.274
    """
)


@agreement(per="cell")
def hamming_loss(y: Array, predicted: Array, counted: Counted, average: bool) -> Array:
    """Share of wrong entries, (FP + FN) / (rows × labels). Lower is better.

    >>> print(f"{hamming_loss([[1, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]):.3f}")
    0.500
    """
    wrong = _wrong(y, predicted)
    if counted.known is None:
        return _formulas.mean_where(wrong.mean(LABELS), counted.where, average, counted.weight)
    # It is a share of cells, so a row counts by how many of its labels are known.
    cells = counted.known.sum(LABELS, dtype=wrong.dtype)
    weight = cells if counted.weight is None else cells * counted.weight
    return _formulas.mean_where(
        wrong.sum(LABELS) / jnp.maximum(cells, 1), counted.rows, average, weight
    )


soft_hamming_loss = hamming_loss.soft(
    """Mean over entries of y(1 − p) + (1 − y)p.

    >>> print(f"{hamming_loss([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.298
    """
)


def _wrong(y: Array, predicted: Array) -> Array:
    return y * (1 - predicted) + (1 - y) * predicted
