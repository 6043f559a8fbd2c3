"""The kernels exp(−width · (distance / median distance)^power)."""

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.distances import safe_sqrt, squared_distances
from mljax.ops.rows import row_squares
from mljax.ops.sparse import Features, Rows

MEDIAN_ROWS = 500

# The rounding error of ‖a‖² + ‖b‖² − 2a·b, in units of eps · (‖a‖² + ‖b‖²).
_ROUNDING = 16


def squares(a: Features, b: Features) -> Array:
    """Squared distances between centred rows, with exactly 0 between equal rows.

    A root would otherwise blow a rounding error of 1e-7 up to 3e-4, and its gradient to 1e3.
    """
    values = squared_distances(a, b)
    lengths = row_squares(a)[:, None] + row_squares(b)
    return jnp.where(values < _ROUNDING * jnp.finfo(values.dtype).eps * lengths, 0, values)


def log_distances(a: Features, b: Features) -> Array:
    """Log distances, −inf between equal rows. All kernels of a search share them."""
    values = squares(a, b)
    return jnp.where(values == 0, -jnp.inf, jnp.log(jnp.where(values == 0, 1, values)) / 2)


def kernel(logs: Array, power: Array, width: Array) -> Array:
    """exp(−width · distance^power) from log distances. Gradients are 0 between equal rows."""
    equal = logs == -jnp.inf
    return jnp.where(equal, 1, jnp.exp(-width * jnp.exp(power * jnp.where(equal, 0, logs))))


def even_steps(where: Array, size: int) -> tuple[Array, Array]:
    """`size` different row numbers at even steps through `where`, and which of them are in it.

    If `where` has too few rows, all of them come first.
    """
    # `top_k` is stable, and on CPU much quicker than `sort`, to compile as well as to run.
    _, training_rows = lax.top_k(where.astype(jnp.float32), len(where))
    places, used = _even_places(where.sum(), size)
    return training_rows[places], used


def _even_places(count: Array, size: int) -> tuple[Array, Array]:
    slot, spread = jnp.arange(size), jnp.maximum(count, size)
    return slot * (spread // size) + slot * (spread % size) // size, slot < count


def _even_copies(x: Features, weight: Array, size: int) -> tuple[Features, Array]:
    """The rows at even steps, if each were there `weight` times, and the lightest at least once."""
    weight = lax.stop_gradient(weight)
    unit = jnp.maximum(jnp.min(weight, where=weight > 0, initial=1), weight.sum() / 2**30)
    ends = jnp.cumsum(weight / unit)
    places, used = _even_places(jnp.round(ends[-1]).astype(jnp.int32), size)
    picked = jnp.minimum(jnp.searchsorted(ends, places + 0.5), len(x) - 1)
    return x.repeated(picked) if isinstance(x, Rows) else x[picked], used


def median_distance(x: Features, where: Array, weight: Array | None = None) -> Array:
    """The median distance between two training rows; if that is 0 the mean, and then 1.

    Of more than `MEDIAN_ROWS` training rows, that many are taken at even steps.
    """
    if weight is None:
        picked, used = even_steps(where, min(len(x), MEDIAN_ROWS))
        sample = x[picked]
    else:
        sample, used = _even_copies(x, weight, MEDIAN_ROWS)
    size, slot = len(used), jnp.arange(len(used))
    is_pair = (slot[:, None] < slot) & used
    distances = jnp.where(is_pair, safe_sqrt(squares(sample, sample)), 0).ravel()

    pairs = jnp.maximum(is_pair.sum(), 1)
    upper_half, _ = lax.top_k(distances, size * (size - 1) // 4 + 1)
    median = (upper_half[(pairs - 1) // 2] + upper_half[pairs // 2]) / 2
    mean = distances.sum() / pairs.astype(x.dtype)
    return jnp.where(median > 0, median, jnp.where(mean > 0, mean, 1))
