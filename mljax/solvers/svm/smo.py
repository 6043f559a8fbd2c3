"""A shortcut to an SVM on rows whose inner products are known: sequential minimal optimisation
(Platt 1998), with the second-order choice of Fan, Chen and Lin (JMLR 6, 2005).

The unknowns are β = α·t, so that w = Σ β_i x_i and Σ β_i = 0. Each step moves two of them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import batch_max
from mljax.runtime import row_blocks

_MOST_KERNEL_ROWS = 10_000
_STEPS_PER_CHECK = 16
VECTOR = 32  # A CPU is five times quicker if the number of rows is a multiple of this.


class Solution(NamedTuple):
    beta: Array
    bias: Array
    passes: Array  # Steps for each row.
    objective: Array
    converged: Array


def kernel_fits(rows: int) -> bool:
    """Whether the inner products of so many rows fit in memory."""
    return rows <= _MOST_KERNEL_ROWS and 32 * rows**2 <= row_blocks.byte_limit.value


def solve(
    kernel: Array,
    rows: Array | None,
    t: Array,
    c: Array,
    smoothing: Array,
    margin_tol: Array,
    max_passes: Array,
) -> Solution:
    """For the `rows` of `kernel`, or all, with the targets `t`: ±1, and 0 for a row to ignore.

    `c` is one for all rows, or one for each. No margin ends more than `margin_tol` off.
    """
    low, high, place = c * jnp.minimum(t, 0), c * jnp.maximum(t, 0), jnp.arange(len(t))
    softness = smoothing / c  # A rounded hinge adds this to the kernel's diagonal.
    diagonal = (jnp.diag(kernel) if rows is None else kernel[rows, rows]) + softness

    def column(i: Array) -> Array:
        return (kernel[i] if rows is None else kernel[rows[i]][rows]) + softness * (place == i)

    def extremes(beta: Array, slope: Array) -> tuple[Array, Array]:
        """The slopes of the β that may rise, and of those that may fall."""
        return jnp.where(beta < high, slope, -jnp.inf), jnp.where(beta > low, slope, jnp.inf)

    def some_steps(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        beta, slope, steps, highest, is_open = carry

        def step(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            beta, slope = carry
            rising, falling = extremes(beta, slope)
            i = nearly_highest(rising - highest)  # Near 0, small differences keep their digits.
            gaps, to_i = slope[i] - falling, column(i)
            curvatures = jnp.maximum(diagonal[i] + diagonal - 2 * to_i, 1e-12)
            j = nearly_highest(jnp.where(gaps > 0, gaps**2 / curvatures, -1))
            curvature = jnp.maximum(diagonal[i] + diagonal[j] - 2 * to_i[j], 1e-12)
            to_bound = jnp.minimum(high[i] - beta[i], beta[j] - low[j])
            length = jnp.where(is_open, jnp.clip((slope[i] - slope[j]) / curvature, 0, to_bound), 0)
            new_i = jnp.minimum(beta[i] + length, high[i])
            new_j = jnp.maximum(beta[j] - length, low[j])
            # By the moves as they were rounded, or the slopes would drift away from β.
            slope -= (new_i - beta[i]) * to_i + (new_j - beta[j]) * column(j)
            return jnp.where(place == i, new_i, jnp.where(place == j, new_j, beta)), slope

        beta, slope = jax.lax.fori_loop(0, _STEPS_PER_CHECK, step, (beta, slope))
        return checked(beta, slope, steps + _STEPS_PER_CHECK * is_open)

    def checked(beta: Array, slope: Array, steps: Array) -> tuple[Array, ...]:
        rising, falling = extremes(beta, slope)
        return beta, slope, steps, rising.max(), rising.max() - falling.min() > margin_tol

    count = jnp.maximum(jnp.count_nonzero(t), 1).astype(jnp.int32)

    def unfinished(carry: tuple[Array, ...]) -> Array:
        *_, steps, _, is_open = carry
        return batch_max(is_open) & ~batch_max(is_open & (steps // count >= max_passes))

    start = checked(jnp.zeros_like(t), t, jnp.zeros((), jnp.int32))
    beta, slope, steps, highest, is_open = jax.lax.while_loop(unfinished, some_steps, start)

    one_class = ~((t > 0).any() & (t < 0).any())
    bias = jnp.where(one_class, jnp.sign(t.sum()), (highest + extremes(beta, slope)[1].min()) / 2)
    objective = (beta * (t + slope)).sum() / 2  # The dual's.
    return Solution(beta, bias, -(-steps // count), objective, ~is_open & jnp.isfinite(bias))


def nearly_highest(values: Array) -> Array:
    """The first place of a value that equals the highest in all but its last log₂ n bits.

    On a CPU this is several times quicker than `argmax`, which would be most of a step. Those bits
    make way for the place, and one maximum of whole numbers then finds both.
    """
    whole = jnp.iinfo(f"int{jnp.finfo(values.dtype).bits}")
    last_bits = 2 ** len(values).bit_length() - 1
    bits = jax.lax.bitcast_convert_type(values, whole.dtype)
    ordered = jnp.where(bits < 0, bits ^ whole.max, bits)
    keys = (ordered | last_bits) - jnp.arange(len(values), dtype=whole.dtype)
    keys = jnp.pad(keys, (0, -len(values) % VECTOR), constant_values=whole.min)
    # Of each vector, and then of those: this is quick whether or not XLA splits up long reductions.
    highest = jax.lax.optimization_barrier(keys.reshape(-1, VECTOR).max(1)).max()
    return (last_bits - (highest & last_bits)).astype(jnp.uint32)
