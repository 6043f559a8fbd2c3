"""The threshold that is best for a set metric.

As a threshold falls, entries turn on one at a time, and each changes the value of only its own
row, its own label or the pool. So two sorts and a running sum give a metric at every threshold.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _formulas, _ranks
from mljax.metrics._formulas import Counts
from mljax.ops.cache import jit

CANDIDATES = 256


class Objective(NamedTuple):
    """A sum of ratios of counts, one per "example", per "label", or one in all ("micro")."""

    fraction: Callable[[Counts], tuple]
    per: str


def _fewest_errors(counts: Counts) -> tuple:
    return 2 * counts.hits - counts.true - counts.predicted, 1


def _no_errors(counts: Counts) -> tuple:
    return (2 * counts.hits == counts.true + counts.predicted).astype(counts.hits.dtype), 1


def _same_size(counts: Counts) -> tuple:
    return -jnp.abs(counts.predicted - counts.true), 1


CARDINALITY = Objective(_same_size, "micro")
OBJECTIVES = {
    "example_accuracy": Objective(_formulas.jaccard, "example"),
    "label_accuracy": Objective(_formulas.jaccard, "label"),
    "subset_accuracy": Objective(_no_errors, "example"),
    "hamming_loss": Objective(_fewest_errors, "micro"),
    **{
        f"{per}_{fraction.__name__}": Objective(fraction, per)
        for per in ("example", "label", "micro")
        for fraction in (_formulas.f1, _formulas.precision, _formulas.recall)
    },
}


@partial(jit, static_argnames="objective")
def common(objective: Objective, y: Array, scores: Array, where: Array) -> Array:
    """The best threshold for all labels, with shape (..., 1)."""
    y, scores = _counted(y, scores, where)
    if objective.per == "micro":
        return _best(*_curve(objective, _pooled(y), _pooled(scores)))[..., None]
    if objective.per == "label":
        y, scores = y.mT, scores.mT
    ordered, values = _curve(objective, y, scores)
    ordered, gains = _ranks.descending(_pooled(ordered), _pooled(jnp.diff(values)))
    return _best(ordered, jnp.cumulative_sum(gains, axis=-1, include_initial=True))[..., None]


@partial(jit, static_argnames="objective")
def per_label(objective: Objective, y: Array, scores: Array, where: Array) -> Array:
    """Each label's best threshold, with shape (..., L)."""
    y, scores = _counted(y, scores, where)
    return _best(*_curve(objective, y.mT, scores.mT))


@partial(jit, static_argnames=("metric", "higher_is_better"))
def searched(
    metric: Callable, higher_is_better: bool, y: Array, scores: Array, where: Array
) -> Array:
    """The best of `CANDIDATES` thresholds for any function of one (n, L) prediction."""

    @partial(jnp.vectorize, signature="(n,l),(n,l),(n)->()")
    def search(y: Array, scores: Array, where: Array) -> Array:
        (ordered,) = _ranks.descending(_counted(y, scores, where)[1].ravel())
        # Predicting 0, 1, 2, … entries, then in growing steps up to all: true ones are often few.
        step = jnp.arange(CANDIDATES)
        entries = where.sum() * y.shape[-1]
        sizes = jnp.clip(
            jnp.round(entries ** (step / (CANDIDATES - 1)) - (step == 0)), step, entries
        )
        candidates = _thresholds(ordered)[sizes.astype(int)]
        values = lax.map(lambda cut: metric(y, scores > cut, where=where), candidates)
        chosen = candidates[jnp.nanargmax(values if higher_is_better else -values)]
        return jnp.where(jnp.isnan(ordered).any(), jnp.nan, chosen)

    return search(y, scores, where)[..., None]


def _counted(y: Array, scores: Array, where: Array) -> tuple[Array, Array]:
    """Rows outside `where` become false and score −inf, which no threshold turns on."""
    scores = jnp.where(where[..., None], lax.stop_gradient(scores), -jnp.inf)
    y, scores = jnp.broadcast_arrays(y & where[..., None], scores)
    return y, scores


def _pooled(entries: Array) -> Array:
    return lax.collapse(entries, entries.ndim - 2)


def _curve(objective: Objective, y: Array, scores: Array) -> tuple[Array, Array]:
    """Along the last axis: the sorted scores, and the value when the best 0, 1, … are on."""
    ordered, y = _ranks.descending(scores, y)
    hits = jnp.cumulative_sum(y, axis=-1, dtype=jnp.int32, include_initial=True).astype(
        scores.dtype
    )
    counts = Counts(hits, hits[..., -1:], jnp.arange(hits.shape[-1], dtype=scores.dtype))
    return ordered, _formulas.ratio(*objective.fraction(counts))


def _thresholds(ordered: Array) -> Array:
    """The thresholds that turn on the best 0, 1, … of the sorted scores: midway between two."""
    edge = jnp.full_like(ordered[..., :1], jnp.inf)
    below = jnp.concatenate([ordered[..., 1:], -edge], -1)
    middle = ordered / 2 + below / 2
    # Between adjacent floats, or under +inf, the midpoint is not below the upper score.
    return jnp.concatenate([edge, jnp.where(middle < ordered, middle, below)], -1)


def _best(ordered: Array, values: Array) -> Array:
    """The highest threshold with the best value. A threshold cannot part equal scores."""
    possible = _ranks.ends_tie(ordered) & (ordered > -jnp.inf)
    values = values.at[..., 1:].set(jnp.where(possible, values[..., 1:], -jnp.inf))
    is_best = values == values.max(-1, keepdims=True)
    chosen = jnp.where(is_best, _thresholds(ordered), -jnp.inf).max(-1)
    return jnp.where(jnp.isnan(ordered).any(-1), jnp.nan, chosen)
