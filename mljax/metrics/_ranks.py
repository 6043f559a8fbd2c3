"""Exact ranks along the last axis, in which a tie counts against the model.

Nothing here relies on a score being equal to itself. XLA may compute it afresh for each use, and
fuse a multiplication with an addition in only some of them, which rounds differently.
"""

import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics._formulas import Ranks

# Up to this many labels, comparing all pairs is quicker than sorting.
PAIRWISE_LIMIT = 512

# XLA's CPU backend fuses a sum of up to this many terms. For more, it would store every pair.
FUSED_LIMIT = 32


def descending(scores: Array, *companions: Array) -> tuple[Array, ...]:
    """`scores` from high to low along the last axis, and the companions in the same order."""
    # On CPU, `top_k` sorts many times faster than `argsort`.
    values, order = lax.top_k(scores, scores.shape[-1])
    moved = (jnp.broadcast_to(companion, scores.shape) for companion in companions)
    return values, *(jnp.take_along_axis(array, order, -1, mode="clip") for array in moved)


def ends_tie(values: Array) -> Array:
    """Which of the sorted `values` are the last of their run of equals."""
    last = jnp.ones_like(values[..., :1], bool)
    return jnp.concatenate([values[..., :-1] != values[..., 1:], last], -1)


def count_at_least(values: Array, marked: Array) -> Array:
    """For each of the sorted `values`, how many marked ones are at least as high."""
    running = jnp.cumsum(marked, -1, dtype=jnp.int32)
    at_ends = jnp.where(ends_tie(values), running, values.shape[-1])
    return lax.cummin(at_ends, at_ends.ndim - 1, reverse=True)


def weight_at_least(values: Array, weights: Array) -> Array:
    """For each of the sorted `values`, the sum of the `weights` of those at least as high."""
    places = count_at_least(values, jnp.ones(values.shape, bool)) - 1
    return jnp.take_along_axis(jnp.cumsum(weights, -1), places, -1, mode="clip")


def weight_of_ties(values: Array, weights: Array) -> Array:
    """For each of the sorted `values`, the sum of the `weights` of its equals, and its own."""
    starts = jnp.where(jnp.roll(ends_tie(values), 1, -1), jnp.arange(values.shape[-1]), 0)
    before = jnp.cumulative_sum(weights, axis=-1, include_initial=True)
    higher = jnp.take_along_axis(before, lax.cummax(starts, starts.ndim - 1), -1, mode="clip")
    return weight_at_least(values, weights) - higher


def ranks(true: Array, false: Array, scores: Array) -> Ranks:
    """The ranks of `scores` among the labels that are `true` or `false`."""
    true, false, scores = jnp.broadcast_arrays(true, false, scores)
    if scores.shape[-1] <= PAIRWISE_LIMIT:
        # One integer holds both counts, so that the pairs are visited once.
        packed = _sum_of_others_at_least(scores, jnp.where(true, jnp.int32(1 << 16), false))
        trues, falses = packed >> 16, packed & 0xFFFF
    else:
        scores, true, false = descending(scores, true, false)
        trues, falses = (count_at_least(scores, kind) - kind for kind in (true, false))
    return Ranks(*(part.astype(scores.dtype) for part in (true, false, trues, falses)))


def _sum_of_others_at_least(scores: Array, weights: Array) -> Array:
    """For each score, the sum of the weights of the others that are at least as high."""
    index = jnp.arange(scores.shape[-1], dtype=jnp.int32)
    if len(index) <= FUSED_LIMIT:
        above = (scores[..., :, None] >= scores[..., None, :]) & (index[:, None] != index)
        return (above * weights[..., :, None]).sum(-2, dtype=weights.dtype)

    def add(total: Array, column: tuple[Array, Array, Array]) -> tuple[Array, None]:
        score, weight, number = column
        above = (score[..., None] >= scores) & (number != index)
        return total + jnp.where(above, weight[..., None], 0), None

    columns = jnp.moveaxis(scores, -1, 0), jnp.moveaxis(weights, -1, 0), index
    return lax.scan(add, jnp.zeros_like(weights), columns, unroll=4)[0]


def of_best_true(true: Array, false: Array, scores: Array, k: int) -> tuple[Array, Array]:
    """The k best true labels, and their positions from 0. One outside the top k has k or more."""
    lowest = jnp.finfo(scores.dtype).min  # So that a true label at −∞ comes before the others.
    best_true, labels = lax.top_k(jnp.where(true, jnp.maximum(scores, lowest), -jnp.inf), k)
    best_false, _ = lax.top_k(jnp.where(false, jnp.maximum(scores, lowest), -jnp.inf), k)
    # The i-th best true label comes after i true labels and every false one at least as high.
    position = jnp.arange(k) + (best_false[..., None, :] >= best_true[..., :, None]).sum(-1)
    return labels, jnp.where(best_true > -jnp.inf, position, k)


def is_highest(values: Array) -> Array:
    """Which are the highest along the last axis. At least one is."""
    is_first = jnp.arange(values.shape[-1]) == values.argmax(-1, keepdims=True)
    return is_first | (values == values.max(-1, keepdims=True))
