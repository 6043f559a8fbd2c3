"""Soft AUC, over all pairs but in n log n time.

A pair's step function becomes Laplace's distribution function. Unlike a sigmoid's, its tails are
exponentials, which factor: so one pass along the sorted scores sums them over all the pairs.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from mljax import checks
from mljax.metrics import _formulas, _inputs, _smooth, auc
from mljax.metrics._formulas import Counted
from mljax.runtime.cache import jit


def measure(
    y: Any,
    scores: Any,
    temperature: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
    *,
    pooled: bool,
) -> Array:
    straight_through = checks.switch(straight_through, "straight_through")
    soft_labels = not straight_through
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=soft_labels)
    average = checks.switch(average, "average")
    temperature = checks.number(temperature, "temperature", above=0)
    soft = _compute(y, _inputs.floats(scores), counted, temperature, average, pooled)
    soft = _inputs.nan_unless(valid, soft, average)
    if not straight_through:
        return soft
    hard = auc.micro_auc if pooled else partial(auc.macro_auc, average=average)
    return _smooth.with_value_of(hard, y, scores, counted, soft)


@partial(jit, static_argnames=("average", "pooled"))
def _compute(
    y: Array, scores: Array, counted: Counted, temperature: Any, average: bool, pooled: bool
) -> Array:
    y, scores = _formulas.counted_floats(y, scores, counted)
    area = partial(_area, temperature=_smooth.positive(temperature, scores))
    return auc.over_rows(area, y, scores, counted, average, pooled)


def _area(true: Array, false: Array, scores: Array, temperature: Array) -> tuple[Array, Array]:
    """Along the last axis, on which the scores fall. Also whether both classes are there."""
    higher = jnp.concatenate([scores[..., :1], scores[..., :-1]], -1)
    decay = jnp.exp(_smooth.gap(scores, higher, temperature))

    def then(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
        carried = (a * second[0] + b for a, b in zip(first[1:], second[1:], strict=True))
        return first[0] * second[0], *carried

    # At each entry, the sums of exp(−distance / temperature) to it and to the entries before it.
    _, near_true, near_false = lax.associative_scan(then, (decay, true, false), axis=-1)
    true_first = false * (jnp.cumsum(true, -1) - near_true / 2)
    false_first = true * (near_false - false) / 2
    pairs = true.sum(-1) * false.sum(-1)
    return _formulas.share((true_first + false_first).sum(-1), pairs), pairs > 0
