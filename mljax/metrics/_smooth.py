"""The soft metrics' counterparts of the step function and the ranks."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax import checks
from mljax.metrics import _inputs
from mljax.metrics._formulas import Counted, Ranks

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


def above(scores: Array, temperature: Array, *weights: Array) -> tuple[Array, ...]:
    """For each of the `weights` and each label j, Σ_{k≠j} weight_k σ((s_k − s_j) / temperature)."""
    arrays, labels = jnp.broadcast_arrays(scores, *weights), scores.shape[-1]

    def of_row(row: tuple[Array, ...]) -> tuple[Array, ...]:
        scores, *weights = row
        pairs = jax.nn.sigmoid(gap(scores[:, None], scores, temperature))
        pairs = jnp.where(jnp.eye(labels, dtype=bool), 0, pairs)
        return tuple((weight[:, None] * pairs).sum(0) for weight in weights)

    rows = tuple(array.reshape(-1, labels) for array in arrays)
    block = max(BLOCK_PAIRS // labels**2, 1)
    if len(rows[0]) <= block:
        sums = jax.vmap(of_row)(rows)
    else:  # Without the checkpoint, the backward pass would keep every block.
        sums = lax.map(jax.checkpoint(of_row), rows, batch_size=block)
    return tuple(total.reshape(arrays[0].shape) for total in sums)


def ranks(true: Array, false: Array, scores: Array, temperature: Array) -> Ranks:
    true, false, scores = jnp.broadcast_arrays(true, false, scores)
    return Ranks(true, false, *above(scores, temperature, true, false))


def common_temperature(temperature: Any, labels: int) -> Any:
    """The one temperature of what compares labels with each other."""
    if jnp.ndim(temperature := checks.per_label(temperature, "temperature", labels, above=0)):
        raise ValueError(
            "temperature has a number for each label, but this compares labels with each other, "
            "and so takes one for all."
        )
    return temperature


def measure(
    soft: Callable,
    hard: Callable,
    y: Any,
    scores: Any,
    temperature: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    soft_labels: bool,
    *,
    compares_labels: bool = True,
) -> Array:
    """`soft` of the checked arguments, or with `straight_through` its gradient on `hard`."""
    straight_through = checks.switch(straight_through, "straight_through")
    soft_labels = soft_labels and not straight_through  # They have no hard rank.
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=soft_labels)
    average = checks.switch(average, "average")
    if compares_labels:
        temperature = common_temperature(temperature, y.shape[-1])
    else:
        temperature = checks.per_label(temperature, "temperature", y.shape[-1], above=0)
    values = soft(y, _inputs.floats(scores), counted, temperature, average)
    values = _inputs.nan_unless(valid, values, average)
    if not straight_through:
        return values
    frozen = scores if checks.is_concrete(scores) else lax.stop_gradient(scores)
    exact = hard(y, frozen, where=counted.where, sample_weight=counted.weight, known=counted.known)
    return with_gradient_of(exact, values)


def positive(temperature: Any, like: Array) -> Array:
    """A traced temperature cannot be refused, so a bad one gives NaN."""
    return jnp.where(temperature > 0, temperature, jnp.nan).astype(like.dtype)


def with_gradient_of(value: Array, soft: Array) -> Array:
    return lax.stop_gradient(value) + (soft - lax.stop_gradient(soft))
