"""The threshold that is best for a set metric, or that reaches a precision or a recall.

As a threshold falls, entries turn on one at a time, and each changes the value of only its own
row, its own label or the pool. So two sorts and a running sum give a metric at every threshold.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.checks import row_weights
from mljax.metrics import _formulas, _ranks, registry
from mljax.metrics._formulas import Counted, Counts
from mljax.runtime.cache import jit

CANDIDATES = 256

_running = partial(jnp.cumulative_sum, axis=-1, include_initial=True)


class Objective(NamedTuple):
    """A sum of ratios of counts, one per "example", per "label", or one in all ("micro")."""

    fraction: Callable[..., tuple]
    per: str
    options: tuple[float, ...] = ()  # The fraction's further arguments.


def _fewest_errors(counts: Counts) -> tuple:
    return -(counts.fp + counts.fn), 1


def _no_errors(counts: Counts) -> tuple:
    return (counts.fp + counts.fn == 0).astype(counts.tp.dtype), 1


def _same_size(counts: Counts) -> tuple:
    return -jnp.abs(counts.fp - counts.fn), 1


def _supported_f1(counts: Counts) -> tuple:
    numerator, denominator = _formulas.f1(counts)
    return (counts.tp + counts.fn) * numerator, denominator


CARDINALITY = Objective(_same_size, "micro")
_OBJECTIVES = {
    "subset_accuracy": Objective(_no_errors, "example"),
    "weighted_f1": Objective(_supported_f1, "label"),
    "hamming_loss": Objective(_fewest_errors, "micro"),
}


def objective_of(name: str) -> Objective:
    """What has the same best threshold as the built-in set metric of that name."""
    definition, options = registry.definition(name), registry.options(name)
    return _OBJECTIVES.get(
        name, Objective(definition.formula, definition.per, (*options.values(),))
    )


@partial(jit, static_argnames="objective")
def common(objective: Objective, y: Array, scores: Array, counted: Counted) -> Array:
    """The best threshold for all labels, with shape (..., 1)."""
    cells = _cells(y, scores, counted)
    if objective.per == "micro":
        return _best(*_curve(objective, *jax.tree.map(_pooled, cells)))[..., None]
    if objective.per == "label":
        ordered, values = _curve(objective, *jax.tree.map(jnp.matrix_transpose, cells))
    else:
        ordered, values = _curve(objective, *cells[:2], None)
        values = values if cells[2] is None else values * cells[2].max(-1, keepdims=True)
    ordered, gains = _ranks.descending(_pooled(ordered), _pooled(jnp.diff(values)))
    return _best(ordered, _running(gains))[..., None]


@partial(jit, static_argnames="objective")
def per_label(objective: Objective, y: Array, scores: Array, counted: Counted) -> Array:
    """Each label's best threshold, with shape (..., L)."""
    return _best(
        *_curve(objective, *jax.tree.map(jnp.matrix_transpose, _cells(y, scores, counted)))
    )


@partial(jit, static_argnames=("metric", "higher_is_better"))
def searched(
    metric: Callable, higher_is_better: bool, y: Array, scores: Array, counted: Counted
) -> Array:
    """The best of `CANDIDATES` thresholds for any function of one (n, L) prediction."""
    weighting = row_weights.given(*counted.frozen()[1:])
    axes = "".join(",(n,l)" if name == "known" else ",(n)" for name in weighting)

    @partial(jnp.vectorize, signature=f"(n,l),(n,l),(n){axes}->()")
    def search(y: Array, scores: Array, where: Array, *more: Array) -> Array:
        keywords = dict(zip(weighting, more, strict=True))
        counted = Counted(where, keywords.get("sample_weight"), keywords.get("known"))
        (ordered,) = _ranks.descending(_cells(y, scores, counted)[1].ravel())
        # Predicting 0, 1, 2, … entries, then in growing steps up to all: true ones are often few.
        step = jnp.arange(CANDIDATES)
        entries = jnp.broadcast_to(counted.weighted_cells, y.shape).sum()
        sizes = jnp.clip(
            jnp.round(entries ** (step / (CANDIDATES - 1)) - (step == 0)), step, entries
        )
        candidates = _thresholds(ordered)[sizes.astype(int)]
        values = lax.map(lambda cut: metric(y, scores > cut, where=where, **keywords), candidates)
        chosen = candidates[jnp.nanargmax(values if higher_is_better else -values)]
        return jnp.where(jnp.isnan(ordered).any(), jnp.nan, chosen)

    return search(y, scores, counted.where, *weighting.values())[..., None]


@partial(jit, static_argnames=("metric", "per_label"))
def reaching(
    metric: str, per_label: bool, target: Any, y: Array, scores: Array, counted: Counted
) -> tuple[Array, Array]:
    """The threshold at which "precision" or "recall" reaches `target`, and the other is best.

    If there is none, the best value stands in for the target, but a label that cannot be precise
    enough gets +inf. The second result is how far short the best value falls, and otherwise 0.
    Both have shape (..., 1), or (..., L) if `per_label`.
    """
    arranged = jnp.matrix_transpose if per_label else lambda cells: _pooled(cells)[..., None, :]
    y, scores, weights = jax.tree.map(arranged, _cells(y, scores, counted))
    if weights is None:
        (ordered, y), weights = _ranks.descending(scores, y), jnp.ones(y.shape, jnp.int32)
    else:
        ordered, y, weights = _ranks.descending(scores, y, weights)
    # Unlike the weighted sums, these counts rise with each entry, however light it is.
    found, wrong = (_running(entries, dtype=jnp.int32) for entries in (y, ~y))
    hits, predicted = (_running(part).astype(scores.dtype) for part in (y * weights, weights))
    limits = jnp.finfo(scores.dtype)
    precision = _formulas.ratio(hits, predicted, unit=limits.tiny)
    if metric == "precision":
        values, is_perfect = precision, wrong == 0
    else:
        values = _formulas.ratio(hits, hits[..., -1:], unit=limits.tiny)
        is_perfect = found == found[..., -1:]
    slack = 1 - 4 * limits.eps  # 9 of 10 reaches 0.9, whichever way either is rounded.

    def highest(values: Array, among: Array) -> tuple[Array, Array]:
        best = jnp.where(among, values, 0).max(-1, keepdims=True)
        return best, among & (values >= best * slack)

    possible = jnp.insert(_possible(ordered), 0, True, axis=-1)
    meets = possible & jnp.where(target < 1, values >= target * slack, is_perfect) & (found > 0)
    is_met, (best, nearest) = meets.any(-1, keepdims=True), highest(values, possible)
    eligible = jnp.where(is_met, meets, nearest)
    if metric == "recall":
        _, eligible = highest(precision, eligible)
    elif per_label:  # A rare label's best can be a hit in a hundred, which would swamp the rest.
        eligible = meets.at[..., 0].set(True)
    threshold = _best(ordered, jnp.where(eligible, found.astype(scores.dtype), -jnp.inf))
    shortfall = jnp.where(is_met, 0, jnp.maximum(target - best, limits.tiny))[..., 0]
    return threshold, jnp.where(jnp.isnan(threshold), jnp.nan, shortfall.astype(scores.dtype))


def _cells(y: Array, scores: Array, counted: Counted) -> tuple[Array, Array, Any]:
    """Each cell's label, score and weight, which is None, or else at most 1.

    A cell that does not count becomes false and scores −inf, which no threshold turns on.
    """
    counted = counted.frozen()
    scores = jnp.where(counted.weighted_cells, lax.stop_gradient(scores), -jnp.inf)
    y, scores = jnp.broadcast_arrays(y & counted.weighted_cells, scores)
    if counted.weight is None:
        return y, scores, None
    weights = counted.weighted(jnp.ones_like(scores))
    # So that no sum overflows. A power of two keeps whole weights exact, and so their ties.
    return y, scores, jnp.ldexp(weights, -jnp.frexp(weights.max((-2, -1), keepdims=True))[1])


def _pooled(entries: Array) -> Array:
    return lax.collapse(entries, entries.ndim - 2)


def _curve(objective: Objective, y: Array, scores: Array, weights: Any) -> tuple[Array, Array]:
    """Along the last axis: the sorted scores, and the value when the best 0, 1, … are on."""
    if weights is None:
        ordered, y = _ranks.descending(scores, y)
        hits = _running(y, dtype=jnp.int32).astype(scores.dtype)
        predicted = jnp.arange(hits.shape[-1], dtype=scores.dtype)
    else:
        ordered, y, weights = _ranks.descending(scores, y, weights)
        hits, predicted = _running(y * weights), _running(weights)
    wrong = predicted - hits
    counts = Counts(hits, wrong, hits[..., -1:] - hits, wrong[..., -1:] - wrong)
    numerator, denominator = objective.fraction(counts, *objective.options)
    return ordered, _formulas.ratio(numerator, denominator, unit=jnp.finfo(scores.dtype).tiny)


def _thresholds(ordered: Array) -> Array:
    """The thresholds that turn on the best 0, 1, … of the sorted scores: midway between two."""
    edge = jnp.full_like(ordered[..., :1], jnp.inf)
    below = jnp.concatenate([ordered[..., 1:], -edge], -1)
    middle = ordered / 2 + below / 2
    # Between adjacent floats, or under +inf, the midpoint is not below the upper score.
    return jnp.concatenate([edge, jnp.where(middle < ordered, middle, below)], -1)


def _possible(ordered: Array) -> Array:
    """Whether each sorted score can be the last that is on. No threshold parts equal scores."""
    return _ranks.ends_tie(ordered) & (ordered > -jnp.inf)


def _best(ordered: Array, values: Array) -> Array:
    """The highest possible threshold with the best value."""
    values = values.at[..., 1:].set(jnp.where(_possible(ordered), values[..., 1:], -jnp.inf))
    chosen = jnp.where(_ranks.is_highest(values), _thresholds(ordered), -jnp.inf).max(-1)
    return jnp.where(jnp.isnan(ordered).any(-1), jnp.nan, chosen)
