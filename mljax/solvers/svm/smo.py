"""A working set's dual by sequential minimal optimisation (Platt 1998), for `solver="smo"`.

Each update moves two of the β, by the second-order choice of Fan, Chen and Lin (JMLR 6, 2005).
"""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.runtime import device
from mljax.solvers.svm.working_set import Limits, Point

_UPDATES_PER_STEP = 64
_VECTOR = 32


def solve(kernel: Array, start: Point, limits: Limits) -> tuple[Point, Array]:
    """A `working_set.Method`."""
    low, high, place, diagonal = start.low, start.high, jnp.arange(len(kernel)), jnp.diag(kernel)

    def update(_: Array, point: Point) -> Point:
        beta, slope, (rising, falling) = point.beta, point.slope, point.movable_slopes()
        i = nearly_highest(rising - point.bias)  # Near 0, small differences keep their digits.
        gaps, curvatures = rising[i] - falling, diagonal[i] + diagonal - 2 * kernel[i]
        curvatures = jnp.maximum(curvatures, 1e-12)
        j = nearly_highest(jnp.where(gaps > 0, gaps**2 / curvatures, -1))
        to_bound = jnp.minimum(high[i] - beta[i], beta[j] - low[j])
        length = jnp.clip(gaps[j] / curvatures[j], 0, to_bound)
        new_i, new_j = jnp.minimum(beta[i] + length, high[i]), jnp.maximum(beta[j] - length, low[j])
        # By the moves as they were rounded, or the slopes would drift away from β.
        slope -= (new_i - beta[i]) * kernel[i] + (new_j - beta[j]) * kernel[j]
        beta = jnp.where(place == i, new_i, jnp.where(place == j, new_j, beta))
        return point._replace(beta=beta, slope=slope)

    def step(carry: tuple[Point, Array]) -> tuple[Point, Array]:
        point = jax.lax.fori_loop(0, _UPDATES_PER_STEP, update, carry[0])
        return point._replace(bias=point.middle()), carry[1] + 1

    def unfinished(carry: tuple[Point, Array]) -> Array:
        return (carry[1] == 0) | limits.are_open(*carry)

    return jax.lax.while_loop(unfinished, step, (start, jnp.int32(0)))


def nearly_highest(values: Array) -> Array:
    """The first place of a value that equals the highest in all but its last log₂ n bits.

    On a CPU this is several times quicker than `argmax`, which would be most of a step. Those bits
    make way for the place, and one maximum of whole numbers then finds both.
    """
    if values.dtype != jnp.float32 and not device.has_float64():  # A TPU cannot give its bits.
        return values.argmax().astype(jnp.uint32)
    whole = jnp.iinfo(f"int{jnp.finfo(values.dtype).bits}")
    last_bits = 2 ** len(values).bit_length() - 1
    bits = jax.lax.bitcast_convert_type(values, whole.dtype)
    ordered = jnp.where(bits < 0, bits ^ whole.max, bits)
    keys = (ordered | last_bits) - jnp.arange(len(values), dtype=whole.dtype)
    keys = jnp.pad(keys, (0, -len(values) % _VECTOR), constant_values=whole.min)
    # Of each vector, and then of those: this is quick whether or not XLA splits up long reductions.
    highest = jax.lax.optimization_barrier(keys.reshape(-1, _VECTOR).max(1)).max()
    return (last_bits - (highest & last_bits)).astype(jnp.uint32)
