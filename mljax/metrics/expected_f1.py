"""The label set with the best expected F1 (Dembczyński, Waegeman, Cheng and Hüllermeier 2011).

With Δ_jk = Σ_y p(y) 2y_j / (|y| + k), the best set of k labels is the top k of column k, and its
expected F1 is their sum. That of the empty set is `empty_f1` · p(∅). Of equals, the smallest wins.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mljax import checks
from mljax.metrics import _ranks
from mljax.metrics.registry import Metric
from mljax.metrics.sets import example_f1
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.products import matmul
from mljax.runtime.cache import jit

_ROUNDING = 1e-5  # By which a probability may lie outside [0, 1].


def zero_division_of(metric: Metric) -> float | None:
    """That of a metric that is example F1, or None for any other."""
    function: Any = metric.function
    keywords = getattr(function, "keywords", {})
    if getattr(function, "func", function) is not example_f1 or keywords.keys() - {"zero_division"}:
        return None
    return checks.number(keywords.get("zero_division", 0), "zero_division", at_least=0, at_most=1)


def is_improbable(scores: Any) -> Any:
    return (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)


def require_probabilities(scores: Any) -> None:
    if checks.is_concrete(scores) and (found := scores[is_improbable(scores)]).size:
        raise ValueError(
            f"expected_f1 needs scores that are probabilities, but one is {found[0]:.3g}. Turn "
            "them into probabilities, or use the rule best:example_f1."
        )


def of_sets(p: Array, sets: Array, empty_f1: Array) -> Array:
    """For rows whose labels are one of the boolean `sets`, with the probabilities `p`."""
    p, place = lax.stop_gradient(p), jnp.arange(sets.shape[1])
    members, sizes = sets.astype(p.dtype), sets.sum(1, dtype=p.dtype)

    def may_gain(carry: tuple[Array, Array, Array]) -> Array:
        k, best, _ = carry
        # No set of k labels or more does better than one that would hold all the true ones.
        bound = matmul(p, 2 * sizes / (sizes + jnp.maximum(sizes, k)))
        return batch_max((bound > best).any()) & (k <= len(place))

    def try_size(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, best, chosen = carry
        delta = matmul(p * (2 / (sizes + k)), members)
        ordered, order = lax.top_k(delta, len(place))
        value = ordered.sum(-1, where=place < k)
        chosen = keep_if((value > best)[:, None], _first(order, k), chosen)
        return k + 1, jnp.maximum(best, value), chosen

    empty = empty_f1.astype(p.dtype) * p.sum(1, where=sizes == 0)
    start = jnp.int32(1), empty, jnp.zeros((len(p), len(place)), bool)
    return lax.while_loop(may_gain, try_size, start)[2]


@jit
def of_labels(p: Array, empty_f1: Array) -> Array:
    """For independent labels with the probabilities `p`. The best set is then some top k.

    Since 1 / (|y| + k) = ∫₀¹ t^(|y| + k − 1) dt, the top k have the expected F1
    2 ∫₀¹ t^k Π_i q_i Σ_{j ≤ k} p_j / q_j dt, where q = 1 − p + pt. That is a polynomial with
    positive terms, which Gauss's rule integrates to rounding with about 4√L points.
    """
    labels, is_sound = p.shape[-1], ~(jnp.isnan(p) | is_improbable(p)).any(-1, keepdims=True)
    p, order = _ranks.descending(jnp.clip(lax.stop_gradient(p), 0, 1), jnp.arange(labels))
    sizes = jnp.arange(1, labels + 1, dtype=p.dtype)

    def add(total: Array, node: Array) -> tuple[Array, None]:
        u, weight = node  # u = 1 − t keeps its digits where the powers of t need them.
        logs = jnp.log1p(-p * u).sum(-1, keepdims=True) + sizes * jnp.log1p(-u)
        return total + weight * jnp.exp(logs) * jnp.cumsum(p / (1 - p * u), -1), None

    points, weights = np.polynomial.legendre.leggauss(min(labels, 4 * math.isqrt(labels) + 6))
    nodes = jnp.asarray(np.column_stack([(points + 1) / 2, weights]), p.dtype)
    values = lax.scan(add, jnp.zeros_like(p), nodes)[0]
    is_worth = values.max(-1) > empty_f1[..., None] * (1 - p).prod(-1)
    return _first(order, values.argmax(-1, keepdims=True) + 1) & is_worth[..., None] & is_sound


def _first(order: Array, count: Array) -> Array:
    """A mask of the labels that are among the first `count` in each row's `order`."""
    is_first = jnp.broadcast_to(jnp.arange(order.shape[-1]) < count, order.shape)
    return jnp.put_along_axis(jnp.zeros_like(is_first), order, is_first, -1, inplace=False)
