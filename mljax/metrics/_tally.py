"""The hard set and ranking metrics without a rows × labels array.

All that they need of a model is each true label's rank, whether it was predicted, and how many
labels were predicted in each row and column.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _formulas
from mljax.metrics._declaration import Definition
from mljax.metrics._formulas import Counted, Counts, Overlap
from mljax.ops.rows import weighted
from mljax.ops.sparse import Rows
from mljax.runtime.cache import jit


class Tally(NamedTuple):
    """Ranking metrics need `rank`, and set metrics the next three fields."""

    rank: Any = None  # For each entry of y: how many labels score at least as high.
    is_found: Any = None  # For each entry of y.
    per_row: Any = None  # The number of predicted labels.
    per_label: Any = None  # The weight of the rows that count and have it predicted.
    # If some cells are unknown, how many are known in each row and of each label. None of the
    # fields above then counts those cells, and the rows have no weights.
    known: Any = None


class _Ranked(NamedTuple):
    """For each entry of y, with a row's true labels from the best to the worst."""

    order: Array  # Among the row's true labels, from 0.
    rank: Array
    false_above: Array
    size: Array  # The number of true labels in its row.
    labels: Array  # The number of known ones.

    @property
    def position(self) -> Array:
        """From 0. In a tie, false labels go first."""
        return self.order + self.false_above


def _discount(position: Array, k: int) -> Array:
    return (position < k) / jnp.log2(position + 2)


# What a true label adds to its row's numerator, and to the denominator.
_TERMS: dict[str, Callable] = {
    "one_error": lambda r: ((r.order == 0) & (r.false_above > 0), r.order == 0),
    "coverage": lambda r: ((r.order == r.size - 1) * (r.rank - 1), r.order == 0),
    "ranking_loss": lambda r: (r.false_above, r.labels - r.size),
    "average_precision": lambda r: ((r.rank - r.false_above) / r.rank, 1),
    "precision_at_k": lambda r, k: (r.position < k, k * (r.order == 0)),
    "recall_at_k": lambda r, k: (r.position < k, 1),
    "ndcg_at_k": lambda r, k: (_discount(r.position, k), _discount(r.order, k)),
}


def can_give(metric: Definition) -> bool:
    return metric.hard is None and metric.family != "area"


@partial(jit, static_argnames=("metric", "average", "k"))
def value(
    metric: Definition,
    y: Rows,
    tally: Tally,
    counted: Counted,
    average: bool = True,
    k: int | None = None,
    **options: Any,
) -> Array:
    """The `options` are the metric's own: `zero_division`, `beta` or `propensity`."""
    y = y.with_values(y.values.astype(float))
    weight = counted.weighted(jnp.ones((len(y), 1), y.dtype))[:, 0]
    labels, rows = tally.known or (jnp.full(len(y), y.width), weight.sum()[None])
    if metric.family == "ranking":
        name = metric.formula.__name__
        return _of_ranks(name, y, tally.rank, labels, counted, average, k, **options)
    found = y.with_values(y.values * tally.is_found)
    of_rows = counts(y.row_sums(found.values), y.row_sums(y.values), tally.per_row, labels)
    if metric.family == "set":
        wrong = of_rows.fp + of_rows.fn
        if metric.per == "cell":
            return _formulas.pooled_share(wrong, labels.astype(y.dtype), counted, average)
        return _formulas.mean_where((wrong == 0).astype(y.dtype), counted.where, average, weight)
    formula = Overlap(metric.formula, metric.per)
    if metric.per == "example":
        return formula.of_rows(of_rows, counted, average, **options)
    hits, true = (y.column_sums(weighted(each, weight).values) for each in (found, y))
    of_labels = counts(hits, true, tally.per_label, rows)
    return formula.of_labels(of_labels, rows > 0, average, counted.unit, **options)


def counts(hits: Any, true: Any, predicted: Any, cells: Any) -> Counts:
    return Counts(hits, predicted - hits, true - hits, cells - true - predicted + hits)


def _of_ranks(
    name: str,
    y: Rows,
    rank: Array,
    labels: Array,
    counted: Counted,
    average: bool,
    k: Any,
    propensity: Any = None,
) -> Array:
    owner, number = y.owners, jnp.arange(len(y.values))
    worth = y.values if propensity is None else y.values / propensity[y.columns]
    rank = jnp.where(y.values > 0, rank, y.width + 1)  # Padding stays at the end.
    _, rank, worth = lax.sort((owner, rank, worth), num_keys=3)
    ends_tie = (owner != jnp.roll(owner, -1)) | (rank != jnp.roll(rank, -1))
    last = lax.cummin(jnp.where(ends_tie, number, number[-1]), reverse=True)
    first, sizes = y.starts[owner], y.row_sums(y.values)
    parts = number - first, rank, rank - (last + 1 - first), sizes[owner], labels[owner]
    ranked = _Ranked._make(part.astype(y.dtype) for part in parts)

    def by_row(terms: Any) -> Array:
        return y.row_sums(jnp.where(y.values > 0, terms, 0).astype(y.dtype))

    if propensity is not None:
        dearest = -lax.sort((owner, -worth), num_keys=2)[1]
        gained, most = by_row(worth * (ranked.position < k)), by_row(dearest * (ranked.order < k))
        return _formulas.pooled_share(gained, most, counted, average)
    part, whole = map(by_row, _TERMS[name](ranked, *([] if k is None else [k])))
    is_ranked = counted.where & (sizes > 0) & (sizes < labels)
    values = part / jnp.where(is_ranked, whole, 1)
    return _formulas.mean_where(values, is_ranked, average, counted.weight)
