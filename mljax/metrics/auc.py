"""Areas under the ROC and precision-recall curves, which judge the order of a label's rows."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _formulas, _ranks, _smooth
from mljax.metrics._area_forms import area, pooled_area
from mljax.runtime.shards import Axes, sum_of_others


@area(per="label")
def macro_auc(true: Array, false: Array, scores: Array, over: Axes) -> tuple[Array, Array]:
    """Mean over labels of P(positive row's score > negative row's score) + ½ P(equal).

    Labels that are constant in the counted rows are left out, and are NaN with `average=False`.

    >>> print(macro_auc([[1, 0], [0, 0], [0, 0]], [[0.5, 0.1], [0.2, 0.3], [0.8, 0.4]]))
    0.5
    """
    return _auc(true, false, scores, over)


@macro_auc.soft
def soft_macro_auc(
    true: Array, false: Array, scores: Array, over: Axes, temperature: Array
) -> tuple[Array, Array]:
    """Mean over labels, and their pairs of a true and a false row, of the chance of that order.

    >>> print(f"{macro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.913
    """
    return _soft_auc(true, false, scores, over, temperature)


@pooled_area(per="micro")
def micro_auc(true: Array, false: Array, scores: Array, over: Axes) -> tuple[Array, Array]:
    """P(true entry's score > false entry's score) + ½ P(equal), over all entries pooled.

    >>> print(micro_auc([[1, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.3]]))
    0.75
    """
    return _auc(true, false, scores, over)


@micro_auc.soft
def soft_micro_auc(
    true: Array, false: Array, scores: Array, over: Axes, temperature: Array
) -> tuple[Array, Array]:
    """Mean over all pairs of a true and a false entry of the chance of that order.

    >>> print(f"{micro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.848
    """
    return _soft_auc(true, false, scores, over, temperature)


@area(per="label")
def mean_average_precision(
    true: Array, false: Array, scores: Array, over: Axes
) -> tuple[Array, Array]:
    """mAP: the mean over labels, and a label's true rows, of the precision at that row's score.

    Rows with equal scores come in together. A label with no true row is left out.

    >>> print(f"{mean_average_precision([[1], [0], [1]], [[0.9], [0.5], [0.1]]):.3f}")
    0.833
    """
    hits, support = _at_least(scores, true, over), _total(true, over, scores.dtype)
    precisions = _formulas.share(hits, hits + _at_least(scores, false, over))
    return _formulas.share(_total(true * precisions, over), support), support > 0


@mean_average_precision.soft
def soft_mean_average_precision(
    true: Array, false: Array, scores: Array, over: Axes, temperature: Array
) -> tuple[Array, Array]:
    """mAP, in which each other row counts by the chance that it is above the true one.

    A row with an equal score counts wholly, as in the hard metric.

    >>> print(f"{mean_average_precision([[1], [0], [1]], [[2], [1], [-1]]):.3f}")
    0.764
    """
    marks = jnp.stack([true, true + false])
    before = _nearby(scores, marks, temperature) - marks
    after = _nearby(-scores[..., ::-1], marks[..., ::-1], temperature)[..., ::-1] - marks
    # So far, the other rows with an equal score count by half. With these, they count wholly.
    tied = _ranks.weight_of_ties(jnp.broadcast_to(scores, marks.shape), marks) - marks
    elsewhere = _above_elsewhere(scores, marks, over, temperature, tie=1)
    hits, rows = jnp.cumsum(marks, -1) + (after - before + tied) / 2 + elsewhere
    support = _total(true, over)
    # A row that does not count may have next to nothing above it.
    precisions = _formulas.share(hits, jnp.where(true > 0, rows, 1))
    return _formulas.share(_total(true * precisions, over), support), support > 0


def _total(values: Array, over: Axes, dtype: Any = None) -> Array:
    return lax.psum(values.sum(-1, dtype=dtype), over)


def _at_least(scores: Array, marks: Array, over: Axes) -> Array:
    def among(other: tuple[Array, Array]) -> Array:
        return _of_first(_rank_among(other[0], scores, "right"), jnp.cumsum(other[1], -1))

    of_own = _ranks.count_at_least if marks.dtype == bool else _ranks.weight_at_least
    return (of_own(scores, marks) + sum_of_others(among, (scores, marks), over)).astype(
        scores.dtype
    )


def _auc(true: Array, false: Array, scores: Array, over: Axes) -> tuple[Array, Array]:
    # Each (true, false) pair is seen from both ends, so a tie is half won and half lost.
    won = _total(false * _at_least(scores, true, over), over)
    lost = _total(true * _at_least(scores, false, over), over)
    pairs = _total(true, over, scores.dtype) * _total(false, over, scores.dtype)
    share = 0.5 + 0.5 * (won - lost) / jnp.where(pairs > 0, pairs, 1)
    return jnp.clip(share, 0, 1), pairs > 0


def _soft_auc(
    true: Array, false: Array, scores: Array, over: Axes, temperature: Array
) -> tuple[Array, Array]:
    near_true, near_false = _nearby(scores, jnp.stack([true, false]), temperature)
    true_first = false * (jnp.cumsum(true, -1) - near_true / 2)
    false_first = true * (near_false - false) / 2
    elsewhere = false * _above_elsewhere(scores, true, over, temperature, tie=0.5)
    pairs = _total(true, over) * _total(false, over)
    return _formulas.share(_total(true_first + false_first + elsewhere, over), pairs), pairs > 0


def _above_elsewhere(
    scores: Array, marks: Array, over: Axes, temperature: Array, tie: float
) -> Array | int:
    """At each score, Σ mark · the chance of being above it, over the other shards' entries.

    Their sums of `_nearby` marks need only to decay from the entry on either side of the score.
    """
    if not over:
        return 0
    stacked = marks.reshape(-1, *scores.shape)
    before = _nearby(scores, stacked, temperature)
    after = _nearby(-scores[..., ::-1], stacked[..., ::-1], temperature)

    def among(other: tuple[Array, ...]) -> Array:
        theirs, running, before, after = other
        high = _rank_among(theirs, scores, "right")
        low, reached = theirs.shape[-1] - high, _of_first(high, running)
        up = _smooth.gap(scores, _of_first(high, theirs, scores), temperature)
        down = _smooth.gap(_of_first(low, theirs[..., ::-1], scores), scores, temperature)
        near = _of_first(low, after) * jnp.exp(down) - _of_first(high, before) * jnp.exp(up)
        tied = reached - _of_first(_rank_among(theirs, scores, "left"), running)
        return reached + near / 2 + (tie - 0.5) * tied

    own = scores, jnp.cumsum(stacked, -1), before, after
    return jnp.reshape(sum_of_others(among, own, over), marks.shape)


def _rank_among(theirs: Array, scores: Array, side: str) -> Array:
    """How many of the sorted `theirs` are above each score, or with "right", at least as high."""
    search = jnp.vectorize(partial(jnp.searchsorted, side=side), signature="(n),(m)->(m)")
    return search(-theirs, -scores)


def _of_first(count: Array, running: Array, otherwise: Any = 0) -> Array:
    """What a `running` value is after the first `count` entries, if there are any."""
    count = jnp.broadcast_to(count, running.shape)
    return jnp.where(count > 0, jnp.take_along_axis(running, count - 1, -1), otherwise)


def _nearby(scores: Array, marks: Array, temperature: Array) -> Array:
    """At each sorted score, Σ mark · exp(−distance / temperature) over it and those before it.

    A pair's step function becomes Laplace's distribution function. Unlike a sigmoid's, its tails
    are exponentials, which factor: so one pass along the scores sums them over all pairs.
    """
    higher = jnp.concatenate([scores[..., :1], scores[..., :-1]], -1)
    decay = jnp.exp(_smooth.gap(scores, higher, temperature))

    def then(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return first[0] * second[0], first[1] * second[0] + second[1]

    return lax.associative_scan(then, (decay[None], marks), axis=-1)[1]
