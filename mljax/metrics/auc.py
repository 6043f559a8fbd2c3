"""Areas under the ROC and precision-recall curves, which judge the order of a label's rows."""

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _formulas, _ranks, _smooth
from mljax.metrics._area_forms import area, pooled_area


@area(per="label")
def macro_auc(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    """Mean over labels of P(positive row's score > negative row's score) + ½ P(equal).

    Labels that are constant in the counted rows are left out, and are NaN with `average=False`.

    >>> print(macro_auc([[1, 0], [0, 0], [0, 0]], [[0.5, 0.1], [0.2, 0.3], [0.8, 0.4]]))
    0.5
    """
    return _auc(true, false, scores)


@macro_auc.soft
def soft_macro_auc(
    true: Array, false: Array, scores: Array, temperature: Array
) -> tuple[Array, Array]:
    """Mean over labels, and their pairs of a true and a false row, of the chance of that order.

    >>> print(f"{macro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.913
    """
    return _soft_auc(true, false, scores, temperature)


@pooled_area(per="micro")
def micro_auc(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    """P(true entry's score > false entry's score) + ½ P(equal), over all entries pooled.

    >>> print(micro_auc([[1, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.3]]))
    0.75
    """
    return _auc(true, false, scores)


@micro_auc.soft
def soft_micro_auc(
    true: Array, false: Array, scores: Array, temperature: Array
) -> tuple[Array, Array]:
    """Mean over all pairs of a true and a false entry of the chance of that order.

    >>> print(f"{micro_auc([[1, 0, 1], [0, 1, 0]], [[2, -1, 0], [1, 3, -2]]):.3f}")
    0.848
    """
    return _soft_auc(true, false, scores, temperature)


@area(per="label")
def mean_average_precision(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    """mAP: the mean over labels, and a label's true rows, of the precision at that row's score.

    Rows with equal scores come in together. A label with no true row is left out.

    >>> print(f"{mean_average_precision([[1], [0], [1]], [[0.9], [0.5], [0.1]]):.3f}")
    0.833
    """
    hits, support = _at_least(scores, true), true.sum(-1, dtype=scores.dtype)
    precisions = _formulas.share(hits, hits + _at_least(scores, false))
    return _formulas.share((true * precisions).sum(-1), support), support > 0


@mean_average_precision.soft
def soft_mean_average_precision(
    true: Array, false: Array, scores: Array, temperature: Array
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
    hits, rows = jnp.cumsum(marks, -1) + (after - before + tied) / 2
    support = true.sum(-1)
    # A row that does not count may have next to nothing above it.
    precisions = _formulas.share(hits, jnp.where(true > 0, rows, 1))
    return _formulas.share((true * precisions).sum(-1), support), support > 0


def _at_least(scores: Array, marks: Array) -> Array:
    if marks.dtype == bool:
        return _ranks.count_at_least(scores, marks).astype(scores.dtype)
    return _ranks.weight_at_least(scores, marks)


def _auc(true: Array, false: Array, scores: Array) -> tuple[Array, Array]:
    # Each (true, false) pair is seen from both ends, so a tie is half won and half lost.
    won = (false * _at_least(scores, true)).sum(-1)
    lost = (true * _at_least(scores, false)).sum(-1)
    pairs = true.sum(-1, dtype=scores.dtype) * false.sum(-1, dtype=scores.dtype)
    share = 0.5 + 0.5 * (won - lost) / jnp.where(pairs > 0, pairs, 1)
    return jnp.clip(share, 0, 1), pairs > 0


def _soft_auc(true: Array, false: Array, scores: Array, temperature: Array) -> tuple[Array, Array]:
    near_true, near_false = _nearby(scores, jnp.stack([true, false]), temperature)
    true_first = false * (jnp.cumsum(true, -1) - near_true / 2)
    false_first = true * (near_false - false) / 2
    pairs = true.sum(-1) * false.sum(-1)
    return _formulas.share((true_first + false_first).sum(-1), pairs), pairs > 0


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
