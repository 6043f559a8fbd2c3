"""A shortcut to an SVM on a few rows whose inner products are known: sequential minimal
optimisation (Platt 1998), with the second-order choice of Fan, Chen and Lin (JMLR 6, 2005).

The unknowns are β = α·t, so that w = Σ β_i x_i and Σ β_i = 0. Each step moves two of them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import batch_max

_MOST_PASSES = 20  # Where it takes more steps than this for each row, another solver is quicker.
# Margins may be off by this many times `tol`. At the default that is LIBSVM's own rule.
_MARGIN_TOL = 10


class Solution(NamedTuple):
    beta: Array
    bias: Array
    passes: Array  # Steps for each row.
    objective: Array
    converged: Array


def solve(
    kernel: Array, rows: Array, t: Array, c: Array, smoothing: Array, tol: Array, max_passes: Array
) -> Solution:
    """For the `rows` of `kernel`, with the targets `t`: ±1, and 0 for a row to ignore."""
    low, high, place = c * jnp.minimum(t, 0), c * jnp.maximum(t, 0), jnp.arange(len(t))
    softness = smoothing / c  # A rounded hinge adds this to the kernel's diagonal.
    diagonal = kernel[rows, rows] + softness

    def column(i: Array) -> Array:
        return kernel[rows[i]][rows] + softness * (place == i)

    def extremes(beta: Array, slope: Array) -> tuple[Array, Array]:
        """The steepest slopes among the β that may rise, and among those that may fall."""
        return jnp.where(beta < high, slope, -jnp.inf), jnp.where(beta > low, slope, jnp.inf)

    def first_highest(values: Array) -> Array:
        """`argmax`, as two reductions that a CPU takes in vectors."""
        places = jnp.where(values == values.max(), place.astype(t.dtype), len(t) - 1)
        return places.min().astype(jnp.int32)

    def step(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        beta, slope, steps, _ = carry
        rising, falling = extremes(beta, slope)
        i = first_highest(rising)
        gaps, to_i = rising[i] - falling, column(i)
        curvatures = jnp.maximum(diagonal[i] + diagonal - 2 * to_i, 1e-12)
        j = first_highest(jnp.where(gaps > 0, gaps**2 / curvatures, -1))
        is_open = gaps.max() > _MARGIN_TOL * tol
        room = jnp.minimum(high[i] - beta[i], beta[j] - low[j])
        length = jnp.where(is_open, jnp.minimum(gaps[j] / curvatures[j], room), 0)
        beta = jnp.clip(beta + length * (place == i) - length * (place == j), low, high)
        return beta, slope - length * (to_i - column(j)), steps + is_open, is_open

    count = jnp.maximum(jnp.count_nonzero(t), 1).astype(jnp.int32)
    most = jnp.minimum(max_passes, _MOST_PASSES) * count

    def unfinished(carry: tuple[Array, ...]) -> Array:
        return batch_max(carry[3]) & ~batch_max(carry[3] & (carry[2] >= most))

    start: tuple[Array, ...] = jnp.zeros_like(t), t, jnp.zeros((), jnp.int32), jnp.array(True)
    beta, slope, steps, is_open = jax.lax.while_loop(unfinished, step, start)

    rising, falling = extremes(beta, slope)
    one_class = ~((t > 0).any() & (t < 0).any())
    bias = jnp.where(one_class, jnp.sign(t.sum()), (rising.max() + falling.min()) / 2)
    objective = (beta * (t + slope)).sum() / 2  # The dual's.
    return Solution(beta, bias, -(-steps // count), objective, ~is_open & jnp.isfinite(bias))
