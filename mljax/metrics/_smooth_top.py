"""The soft top k of each row.

A label's membership is σ((score − level) / temperature), at the level for which a row's memberships
add up to k. So the true ones add up to at most min(k, true labels), as in the hard metrics.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.metrics import _ranks
from mljax.metrics._smooth import gap

_REACH = 100  # In temperatures from the k-th score. Every membership is 0 or 1 there.


def hits(
    true: Array, false: Array, scores: Array, temperature: Array, sizes: Array, worth: Any = 1
) -> Array:
    """For each of the `sizes`, along a first axis, the true labels' memberships of that top.

    Each is multiplied by its label's `worth`.
    """
    true, false, scores = jnp.broadcast_arrays(true, false, scores)
    known, (ordered,) = true + false > 0, _ranks.descending(lax.stop_gradient(scores))

    @jax.checkpoint  # Or a gradient would keep rows × labels numbers for each size.
    def of_size(k: Array) -> Array:
        logits = gap(scores, ordered[..., k - 1, None], temperature)
        members = jax.nn.sigmoid(logits - _level(logits, known, k))
        return (true * worth * jnp.where(known.sum(-1, keepdims=True) > k, members, 1)).sum(-1)

    return lax.map(of_size, sizes)


@jax.custom_jvp
def _level(logits: Array, known: Array, k: Array) -> Array:
    """The level at which the known labels' memberships add up to k, by bisection."""

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle, reach = bracket
        # Each membership is taken as its distance from the nearer of 0 and 1, or rounding would
        # swallow the small ones.
        above, tail = logits > middle, known * jax.nn.sigmoid(-jnp.abs(logits - middle))
        surplus = ((known & above).sum(-1) - k).astype(tail.dtype)
        surplus += jnp.where(above, -tail, tail).sum(-1)
        return middle + reach * jnp.sign(surplus)[..., None], reach / 2

    start = jnp.zeros_like(logits[..., :1]), jnp.asarray(_REACH / 2, logits.dtype)
    return lax.fori_loop(0, jnp.finfo(logits.dtype).nmant + 8, halve, start)[0]


@_level.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """To keep the sum, the level follows each logit by the slope of its membership."""
    (logits, known, _), level = primals, _level(*primals)
    log_slopes = jax.nn.log_sigmoid(logits - level) + jax.nn.log_sigmoid(level - logits)
    shares = jax.nn.softmax(jnp.where(known, log_slopes, -10 * _REACH), -1)
    return level, (shares * tangents[0]).sum(-1, keepdims=True)
