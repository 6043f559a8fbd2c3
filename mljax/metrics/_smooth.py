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
) -> Array:
    """`soft` of the checked arguments, or with `straight_through` its gradient on `hard`."""
    straight_through = checks.switch(straight_through, "straight_through")
    soft_labels = soft_labels and not straight_through  # They have no hard rank.
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=soft_labels)
    average = checks.switch(average, "average")
    temperature = checks.number(temperature, "temperature", above=0)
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
