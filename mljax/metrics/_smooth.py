"""The soft metrics' counterparts of the step function and the ranks, and their boundary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax import checks
from mljax.metrics import _formulas, _inputs
from mljax.metrics._formulas import Counted, Ranks
from mljax.runtime.cache import jit

# Pairs of labels in one block of rows.
BLOCK_PAIRS = 2**22

# Beyond this many temperatures a sigmoid is flat, even in float64.
_SATURATED = 80


def gap(a: Array, b: Array, temperature: Array) -> Array:
    """(a − b) / temperature, bounded so that neither it nor any gradient can overflow."""
    largest = jnp.finfo(a.dtype).max
    half = jnp.clip(a, -largest, largest) / 2 - jnp.clip(b, -largest, largest) / 2
    bound = lax.stop_gradient(temperature) * (_SATURATED / 2)
    return 2 * jnp.clip(half, -bound, bound) / temperature


def ranks(true: Array, false: Array, scores: Array, temperature: Array) -> Ranks:
    """Ranks in which label k counts as above label j by σ((s_k − s_j) / temperature)."""
    true, false, scores = jnp.broadcast_arrays(true, false, scores)
    labels = scores.shape[-1]

    def of_row(row: tuple[Array, ...]) -> tuple[Array, Array]:
        true, false, scores = row
        above = jax.nn.sigmoid(gap(scores[:, None], scores, temperature))
        above = jnp.where(jnp.eye(labels, dtype=bool), 0, above)
        return (true[:, None] * above).sum(0), (false[:, None] * above).sum(0)

    rows = tuple(array.reshape(-1, labels) for array in (true, false, scores))
    block = max(BLOCK_PAIRS // labels**2, 1)
    if len(rows[0]) <= block:
        trues, falses = jax.vmap(of_row)(rows)
    else:  # Without the checkpoint, the backward pass would keep every block.
        trues, falses = lax.map(jax.checkpoint(of_row), rows, batch_size=block)
    return Ranks(true, false, trues.reshape(true.shape), falses.reshape(true.shape))


def one_error(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    top = lax.stop_gradient(scores.max(-1, keepdims=True))
    weights = jnp.exp(gap(scores, top, temperature))
    wrong, right = (false * weights).sum(-1), (true * weights).sum(-1)
    return _formulas.share(wrong, wrong + right)


def coverage(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    worst = lax.stop_gradient(jnp.where(true > 0, scores, jnp.inf).min(-1, keepdims=True))
    weights = true * jnp.exp(jnp.where(true > 0, gap(worst, scores, temperature), 0))
    above = ranks(true, false, scores, temperature).rank - 1
    total, deepest = weights.sum(-1), (true + false).sum(-1) - 1
    depth = (weights * above).sum(-1) / jnp.where(total > 0, total, 1)
    return jnp.where(depth > deepest, deepest, depth)  # Only by rounding.


def ranking_loss(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    return _formulas.ranking_loss(ranks(true, false, scores, temperature))


def average_precision(true: Array, false: Array, scores: Array, temperature: Array) -> Array:
    return _formulas.average_precision(ranks(true, false, scores, temperature))


def set_metric(
    formula: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    threshold: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    zero_division: Any = 0.0,
) -> Array:
    """`formula` of the predictions σ((scores − threshold) / temperature)."""
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=True)
    values = _set_metric(
        formula,
        y,
        _inputs.floats(scores),
        counted,
        checks.number(temperature, "temperature", above=0),
        _inputs.threshold(threshold, y.shape[-1]),
        checks.number(zero_division, "zero_division", at_least=0, at_most=1),
        checks.switch(average, "average"),
        checks.switch(straight_through, "straight_through"),
    )
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("formula", "average", "straight_through"))
def _set_metric(
    formula: Callable,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    threshold: Array,
    zero_division: Any,
    average: bool,
    straight_through: bool,
) -> Array:
    y, scores = _formulas.counted_floats(y, scores, counted)
    temperature, threshold = positive(temperature, scores), threshold[..., None, :].astype(y.dtype)
    predicted = jax.nn.sigmoid(gap(scores, threshold, temperature)) * counted.cells
    soft = formula(y, predicted, counted, average, zero_division)
    if not straight_through:
        return soft
    predicted = ((scores > threshold) & counted.cells).astype(y.dtype)
    hard = formula(y, predicted, counted, average, zero_division)
    return _with_gradient_of(hard, soft)


def ranking_metric(
    per_row: Callable,
    hard: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    **top: Any,
) -> Array:
    """The mean of `per_row`, or with `straight_through` its gradient on the value of `hard`."""
    straight_through = checks.switch(straight_through, "straight_through")
    # With soft labels there is no worst true label, and no hard rank.
    soft_labels = not straight_through and per_row is not coverage
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=soft_labels)
    average = checks.switch(average, "average")
    temperature = checks.number(temperature, "temperature", above=0)
    options = tuple(_inputs.top_k(k, y.shape[-1]) for k in top.values())
    floats = _inputs.floats(scores)
    soft = _ranking_metric(per_row, y, floats, counted, temperature, average, options)
    soft = _inputs.nan_unless(valid, soft, average)
    if not straight_through:
        return soft
    return with_value_of(partial(hard, average=average, **top), y, scores, counted, soft)


@partial(jit, static_argnames=("per_row", "average", "options"))
def _ranking_metric(
    per_row: Callable,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    average: bool,
    options: tuple,
) -> Array:
    true, scores = _formulas.counted_floats(y, scores, counted)
    # A NaN would reach the gradient even from a row that the mean leaves out.
    false, clean = counted.false(true), jnp.where(jnp.isnan(scores), 0, scores)
    if counted.known is not None:
        clean = jnp.where(counted.known, clean, -jnp.inf)
    values = per_row(true, false, clean, positive(temperature, scores), *options)
    return _formulas.mean_over_ranked_rows(values, true, false, scores, counted, average)


def with_value_of(hard: Callable, y: Any, scores: Any, counted: Counted, soft: Array) -> Array:
    """The value of the metric `hard`, with the gradient of `soft`."""
    frozen = scores if checks.is_concrete(scores) else lax.stop_gradient(scores)
    value = hard(y, frozen, where=counted.where, sample_weight=counted.weight, known=counted.known)
    return _with_gradient_of(value, soft)


def positive(temperature: Any, like: Array) -> Array:
    """A traced temperature cannot be refused, so a bad one gives NaN."""
    return jnp.where(temperature > 0, temperature, jnp.nan).astype(like.dtype)


def _with_gradient_of(value: Array, soft: Array) -> Array:
    return lax.stop_gradient(value) + (soft - lax.stop_gradient(soft))
