"""What follows the step function or the ranks, and so is common to hard and soft metrics.

Labels and predictions are floats in [0, 1] here, and `where` is a boolean mask over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

ROWS, LABELS = -2, -1


def counted_floats(y: Array, scores: Array, where: Array) -> tuple[Array, Array]:
    """Labels as floats in [0, 1], and scores. Both are 0 outside `where`, to protect gradients."""
    keep = where[..., None]
    return jnp.where(keep & ~(y < 0), y, 0).astype(scores.dtype), jnp.where(keep, scores, 0)


def mean_over_rows(values: Array, counted: Array, average: bool) -> Array:
    """The mean of the counted values, or all of them with NaN for the others."""
    if not average:
        return jnp.where(counted, values, jnp.nan)
    rows = counted.sum(-1, dtype=values.dtype)
    # Dividing by a zero count would give the same value, but a NaN gradient.
    mean = jnp.where(counted, values, 0).sum(-1) / jnp.maximum(rows, 1)
    return jnp.where(rows > 0, mean, jnp.nan)


class Counts(NamedTuple):
    """The sizes of two sets and of their intersection."""

    hits: Array
    true: Array
    predicted: Array


def jaccard(counts: Counts) -> tuple[Array, Array]:
    return counts.hits, counts.true + counts.predicted - counts.hits


def f1(counts: Counts) -> tuple[Array, Array]:
    return 2 * counts.hits, counts.true + counts.predicted


def precision(counts: Counts) -> tuple[Array, Array]:
    return counts.hits, counts.predicted


def recall(counts: Counts) -> tuple[Array, Array]:
    return counts.hits, counts.true


def ratio(numerator: Array, denominator: Array, zero_division: Any = 0.0) -> Array:
    """A ratio of counts in which 0/0 is `zero_division`.

    A soft denominator under 1 is topped up to 1, which keeps the value continuous and its
    gradient bounded as a set becomes empty.
    """
    missing = jnp.where(denominator < 1, 1 - denominator, 0)
    return (numerator + zero_division * missing) / (denominator + missing)


@dataclass(frozen=True)
class Overlap:
    """A set metric that is a ratio of counts, taken per "example", per "label" or "micro"."""

    fraction: Callable[[Counts], tuple[Array, Array]]
    per: str

    def __call__(
        self, y: Array, predicted: Array, where: Array, average: bool, zero_division: Any
    ) -> Array:
        entries = Counts(y * predicted, y, predicted)
        if self.per == "example":
            counts = Counts(*(entry.sum(LABELS) for entry in entries))
            return mean_over_rows(ratio(*self.fraction(counts), zero_division), where, average)
        counts = Counts(*(jnp.where(where[..., None], entry, 0).sum(ROWS) for entry in entries))
        if self.per == "micro" and average:
            counts = Counts(*(count.sum(-1, keepdims=True) for count in counts))
        values = ratio(*self.fraction(counts), zero_division)
        values = jnp.where(where.any(-1, keepdims=True), values, jnp.nan)
        return values.mean(-1) if average else values


def _wrong(y: Array, predicted: Array) -> Array:
    return y * (1 - predicted) + (1 - y) * predicted


def hamming_loss(y: Array, predicted: Array, where: Array, average: bool, _: Any) -> Array:
    return mean_over_rows(_wrong(y, predicted).mean(LABELS), where, average)


def subset_accuracy(y: Array, predicted: Array, where: Array, average: bool, _: Any) -> Array:
    return mean_over_rows((1 - _wrong(y, predicted)).prod(LABELS), where, average)


class Ranks(NamedTuple):
    """For each label, in any order: is it true, and which other labels score at least as high."""

    y: Array
    true_above: Array
    false_above: Array

    @property
    def rank(self) -> Array:
        return 1 + self.true_above + self.false_above


def _share(part: Array, whole: Array) -> Array:
    # The bound only undoes rounding. Rows with nothing to share are left out by the caller.
    share = part / jnp.where(whole > 0, whole, 1)
    return jnp.where(share > 1, 1, share)


def ranking_loss(ranks: Ranks) -> Array:
    y = ranks.y
    pairs = (y * ((1 - y).sum(LABELS, keepdims=True) - (1 - y))).sum(LABELS)
    return _share((y * ranks.false_above).sum(LABELS), pairs)


def average_precision(ranks: Ranks) -> Array:
    return _share((ranks.y * (1 + ranks.true_above) / ranks.rank).sum(LABELS), ranks.y.sum(LABELS))


def mean_over_ranked_rows(
    values: Array, y: Array, scores: Array, where: Array, average: bool
) -> Array:
    """The mean over the rows that have both a true and a false label; NaN if one has NaN scores."""
    counted = where & (y > 0).any(LABELS) & (y < 1).any(LABELS)
    values = jnp.where(jnp.isnan(scores).any(LABELS), jnp.nan, values)
    return mean_over_rows(values, counted, average)
