"""What follows the step function or the ranks, and so is common to hard and soft metrics.

Labels and predictions are floats in [0, 1] here, and are 0 in the cells that do not count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from mljax.runtime import shards

ROWS, LABELS = -2, -1


class Counted(NamedTuple):
    """Which rows and cells count, and how much. None stands for equal weights, or all known."""

    where: Any
    weight: Any = None
    known: Any = None

    @property
    def cells(self) -> Array:
        rows = self.where[..., None]
        return rows if self.known is None else rows & self.known

    @property
    def rows(self) -> Array:
        return self.where if self.known is None else self.where & self.known.any(LABELS)

    @property
    def weighted_cells(self) -> Array:
        """The cells that count, less those of the rows with the weight 0."""
        return self.cells if self.weight is None else self.cells & (self.weight > 0)[..., None]

    @property
    def unit(self) -> Any:
        """The least that a weighted count can be, short of 0, if that is below 1. Else 1."""
        if self.weight is None:
            return 1
        is_positive = self.where & (self.weight > 0)
        return jnp.where(is_positive, self.weight, 1).min(-1, keepdims=True, initial=1)

    def weighted(self, entries: Array) -> Array:
        """Each entry times its row's weight, and 0 where it does not count."""
        if self.weight is None:
            return jnp.where(self.cells, entries, 0)
        weight = jnp.where(self.where, self.weight, 0)[..., None].astype(entries.dtype)
        # A row with the weight 0 is as good as absent, so its NaN must not spread.
        return weight * jnp.where(self.cells & ~((weight == 0) & jnp.isnan(entries)), entries, 0)

    def false(self, y: Array) -> Array:
        """The complement of the boolean or float `y` among the known cells."""
        complement = ~y if y.dtype == bool else 1 - y
        return complement if self.known is None else complement * self.known

    def frozen(self) -> "Counted":
        return self._replace(weight=lax.stop_gradient(self.weight))


def counted_floats(y: Array, scores: Array, counted: Counted) -> tuple[Array, Array]:
    """Labels as floats in [0, 1], and scores. Both are 0 unless counted, to protect gradients."""
    keep = counted.cells
    return jnp.where(keep & ~(y < 0), y, 0).astype(scores.dtype), jnp.where(keep, scores, 0)


def row_by_row(formula: Callable, cells: tuple[Array, ...], *options: Any) -> Array:
    """`formula(*cells, *options)`, which takes each row alone, on the device that has the row."""
    if not shards.axes(cells[0].shape[ROWS]):
        return formula(*cells, *options)
    whole = jnp.broadcast_arrays(*cells)
    of_shard = Partial(lambda options, *own: formula(*own, *options), options)
    return shards.by_shard(of_shard, *whole, axis=whole[0].ndim + ROWS)


def mean_where(values: Array, included: Array, average: bool, weight: Any = None) -> Array:
    """The weighted mean of the included values, or all of them with NaN for the others."""
    if not average:
        values = jnp.where(included, values, jnp.nan)
        return values if weight is None else jnp.broadcast_arrays(values, weight)[0]
    if weight is None:
        total, mass = jnp.where(included, values, 0).sum(-1), included.sum(-1, dtype=values.dtype)
    else:
        weight = jnp.where(included, weight, 0).astype(values.dtype)
        included = included & ~((weight == 0) & ~jnp.isfinite(values))
        total, mass = (weight * jnp.where(included, values, 0)).sum(-1), weight.sum(-1)
    # Dividing by a zero count would give the same value, but a NaN gradient.
    return jnp.where(mass > 0, total / jnp.where(mass > 0, mass, 1), jnp.nan)


class Counts(NamedTuple):
    """The true positives, false positives, false negatives and true negatives."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


# The axes that are summed over.
AXES: dict[str, Any] = {"example": LABELS, "label": ROWS, "micro": (ROWS, LABELS)}


def counts(y: Array, predicted: Array, counted: Counted, per: str) -> Counts:
    false, rejected = 1 - y, 1 - predicted
    cells = y * predicted, false * predicted, y * rejected, false * rejected
    return Counts(*(counted.weighted(entries).sum(AXES[per]) for entries in cells))


def jaccard(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fp + counts.fn


def f1(counts: Counts) -> tuple[Array, Array]:
    return 2 * counts.tp, 2 * counts.tp + counts.fp + counts.fn


def fbeta(counts: Counts, beta: Any) -> tuple[Array, Array]:
    # Scaled so that no error counts for less than 1, below which `ratio` would top it up.
    square = jnp.where(beta > 0, beta**2, jnp.nan)
    miss, alarm = jnp.maximum(square, 1), jnp.maximum(1 / square, 1)
    hits = (miss + alarm) * counts.tp
    return hits, hits + miss * counts.fn + alarm * counts.fp


def precision(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fp


def recall(counts: Counts) -> tuple[Array, Array]:
    return counts.tp, counts.tp + counts.fn


def ratio(numerator: Array, denominator: Array, zero_division: Any = 0.0, unit: Any = 1) -> Array:
    """A ratio of counts in which 0/0 is `zero_division`.

    A soft denominator under one `unit` is topped up to that, which keeps the value continuous and
    its gradient bounded as a set becomes empty.
    """
    missing = jnp.where(denominator < unit, unit - denominator, 0)
    return (numerator + zero_division * missing) / (denominator + missing)


@dataclass(frozen=True)
class Overlap:
    """A set metric that is a ratio of counts.

    It is taken per "example", per "label", per label and weighted by "support", or "micro". The
    `options` are `zero_division`, and any that the `fraction` takes.
    """

    fraction: Callable[..., tuple[Array, Array]]
    per: str

    def __call__(
        self, y: Array, predicted: Array, counted: Counted, average: bool, **options: Any
    ) -> Array:
        if self.per == "example":
            of_rows = counts(y, predicted, counted._replace(weight=None), "example")
            return self.of_rows(of_rows, counted, average, **options)
        of_labels, seen = counts(y, predicted, counted, "label"), counted.weighted_cells.any(ROWS)
        return self.of_labels(of_labels, seen, average, counted.unit, **options)

    def of_rows(self, counts: Counts, counted: Counted, average: bool, **options: Any) -> Array:
        return mean_where(self._ratio(counts, 1, **options), counted.rows, average, counted.weight)

    def of_labels(
        self, counts: Counts, seen: Array, average: bool, unit: Any, **options: Any
    ) -> Array:
        """From each label's counts. A label that was not `seen` in any cell is left out."""
        values = self._ratio(counts, unit, **options)
        if self.per == "label" or not average:
            values, seen = jnp.broadcast_arrays(values, seen)
            return mean_where(values, seen, average)
        pooled = partial(jnp.sum, axis=-1, keepdims=True)
        if self.per == "support":
            support = counts.tp + counts.fn
            value = ratio(pooled(support * values), pooled(support), options["zero_division"], unit)
        else:
            value = self._ratio(Counts(*map(pooled, counts)), unit, **options)
        return jnp.where(seen.any(-1), value[..., 0], jnp.nan)

    def _ratio(self, counts: Counts, unit: Any, zero_division: Any, **options: Any) -> Array:
        return ratio(*self.fraction(counts, **options), zero_division, unit)


class Ranks(NamedTuple):
    """For each label, in any order: is it true or false, and which others score as high or more."""

    true: Array
    false: Array
    true_above: Array
    false_above: Array

    @property
    def rank(self) -> Array:
        return 1 + self.true_above + self.false_above


def share(part: Array, whole: Array) -> Array:
    # The bound only undoes rounding. Rows with nothing to share are left out by the caller.
    quotient = part / jnp.where(whole > 0, whole, 1)
    return jnp.where(quotient > 1, 1, quotient)


def pooled_share(part: Array, whole: Array, counted: Counted, average: bool) -> Array:
    """The sum of the rows' parts over that of their wholes, or else each row's share."""
    weight = whole if counted.weight is None else whole * counted.weight
    return mean_where(share(part, whole), counted.where & (whole > 0), average, weight)


def ranking_loss(ranks: Ranks) -> Array:
    true, false = ranks.true, ranks.false
    pairs = (true * (false.sum(LABELS, keepdims=True) - false)).sum(LABELS)
    return share((true * ranks.false_above).sum(LABELS), pairs)


def average_precision(ranks: Ranks) -> Array:
    precisions = ranks.true * (1 + ranks.true_above) / ranks.rank
    return share(precisions.sum(LABELS), ranks.true.sum(LABELS))


def discounts(k: int, dtype: Any) -> Array:
    """What a true label is worth to nDCG in each of the first k positions."""
    return 1 / jnp.log2(jnp.arange(k, dtype=dtype) + 2)


def ranked_rows(true: Array, false: Array, counted: Counted) -> Array:
    """The rows that a ranking metric counts: those with both a true and a false label."""
    return counted.where & (true > 0).any(LABELS) & (false > 0).any(LABELS)


def mean_over_ranked_rows(
    values: Array, true: Array, false: Array, scores: Array, counted: Counted, average: bool
) -> Array:
    """It is NaN if one of them has a NaN score."""
    values = jnp.where(jnp.isnan(scores).any(LABELS), jnp.nan, values)
    return mean_where(values, ranked_rows(true, false, counted), average, counted.weight)
