"""The soft metrics' counterparts of the step function and the ranks, and their boundary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax import _checks
from mljax.metrics import _formulas, _inputs
from mljax.metrics._formulas import Ranks
from mljax.ops.cache import jit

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


def ranks(y: Array, scores: Array, temperature: Array) -> Ranks:
    """Ranks in which label k counts as above label j by σ((s_k − s_j) / temperature)."""
    y, scores = jnp.broadcast_arrays(y, scores)
    labels = y.shape[-1]

    def of_row(row: tuple[Array, Array]) -> tuple[Array, Array]:
        y, scores = row
        above = jax.nn.sigmoid(gap(scores[:, None], scores, temperature))
        above = jnp.where(jnp.eye(labels, dtype=bool), 0, above)
        return (y[:, None] * above).sum(0), ((1 - y)[:, None] * above).sum(0)

    rows = y.reshape(-1, labels), scores.reshape(-1, labels)
    block = max(BLOCK_PAIRS // labels**2, 1)
    if len(rows[0]) <= block:
        true, false = jax.vmap(of_row)(rows)
    else:  # Without the checkpoint, the backward pass would keep every block.
        true, false = lax.map(jax.checkpoint(of_row), rows, batch_size=block)
    return Ranks(y, true.reshape(y.shape), false.reshape(y.shape))


def one_error(y: Array, scores: Array, temperature: Array) -> Array:
    top = lax.stop_gradient(scores.max(-1, keepdims=True))
    weights = jnp.exp(gap(scores, top, temperature))
    false, true = ((1 - y) * weights).sum(-1), (y * weights).sum(-1)
    return false / (false + true)


def coverage(y: Array, scores: Array, temperature: Array) -> Array:
    worst = lax.stop_gradient(jnp.where(y > 0, scores, jnp.inf).min(-1, keepdims=True))
    weights = y * jnp.exp(jnp.where(y > 0, gap(worst, scores, temperature), 0))
    above = ranks(y, scores, temperature).rank - 1
    total = weights.sum(-1)
    depth = (weights * above).sum(-1) / jnp.where(total > 0, total, 1)
    return jnp.where(depth > y.shape[-1] - 1, y.shape[-1] - 1, depth)  # Only by rounding.


def ranking_loss(y: Array, scores: Array, temperature: Array) -> Array:
    return _formulas.ranking_loss(ranks(y, scores, temperature))


def average_precision(y: Array, scores: Array, temperature: Array) -> Array:
    return _formulas.average_precision(ranks(y, scores, temperature))


def set_metric(
    formula: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    threshold: Any,
    where: Any,
    average: Any,
    straight_through: Any,
    zero_division: Any = 0.0,
) -> Array:
    """`formula` of the predictions σ((scores − threshold) / temperature)."""
    y, scores, where, valid = _inputs.arrays(y, scores, where, "scores", soft=True)
    values = _set_metric(
        formula,
        y,
        _inputs.floats(scores),
        where,
        _checks.number(temperature, "temperature", above=0),
        _inputs.threshold(threshold, y.shape[-1]),
        _checks.number(zero_division, "zero_division", at_least=0, at_most=1),
        _checks.switch(average, "average"),
        _checks.switch(straight_through, "straight_through"),
    )
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("formula", "average", "straight_through"))
def _set_metric(
    formula: Callable,
    y: Array,
    scores: Array,
    where: Array,
    temperature: Any,
    threshold: Array,
    zero_division: Any,
    average: bool,
    straight_through: bool,
) -> Array:
    y, scores = _formulas.counted_floats(y, scores, where)
    temperature, threshold = _positive(temperature, scores), threshold[..., None, :].astype(y.dtype)
    predicted = jax.nn.sigmoid(gap(scores, threshold, temperature))
    soft = formula(y, predicted, where, average, zero_division)
    if not straight_through:
        return soft
    hard = formula(y, (scores > threshold).astype(y.dtype), where, average, zero_division)
    return _with_gradient_of(hard, soft)


def ranking_metric(
    per_row: Callable,
    hard: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    where: Any,
    average: Any,
    straight_through: Any,
) -> Array:
    """The mean of `per_row`, or with `straight_through` its gradient on the value of `hard`."""
    straight_through = _checks.switch(straight_through, "straight_through")
    # With soft labels there is no worst true label, and no hard rank.
    soft_labels = not straight_through and per_row is not coverage
    y, scores, where, valid = _inputs.arrays(y, scores, where, "scores", soft=soft_labels)
    average = _checks.switch(average, "average")
    temperature = _checks.number(temperature, "temperature", above=0)
    soft = _ranking_metric(per_row, y, _inputs.floats(scores), where, temperature, average)
    soft = _inputs.nan_unless(valid, soft, average)
    if not straight_through:
        return soft
    frozen = scores if _checks.is_concrete(scores) else lax.stop_gradient(scores)
    return _with_gradient_of(hard(y, frozen, where=where, average=average), soft)


@partial(jit, static_argnames=("per_row", "average"))
def _ranking_metric(
    per_row: Callable, y: Array, scores: Array, where: Array, temperature: Any, average: bool
) -> Array:
    y, scores = _formulas.counted_floats(y, scores, where)
    # A NaN would reach the gradient even from a row that the mean leaves out.
    values = per_row(y, jnp.where(jnp.isnan(scores), 0, scores), _positive(temperature, scores))
    return _formulas.mean_over_ranked_rows(values, y, scores, where, average)


def _positive(temperature: Any, like: Array) -> Array:
    """A traced temperature cannot be refused, so a bad one gives NaN."""
    return jnp.where(temperature > 0, temperature, jnp.nan).astype(like.dtype)


def _with_gradient_of(value: Array, soft: Array) -> Array:
    return lax.stop_gradient(value) + (soft - lax.stop_gradient(soft))
