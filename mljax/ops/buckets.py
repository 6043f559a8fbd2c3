"""Mapping over labels of unequal size, each in the smallest of a few static sizes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import batch_max
from mljax.runtime import device
from mljax.runtime.row_blocks import map_rows

# Each bucket costs a compilation, which takes many labels or much work to repay.
_LABELS_PER_BUCKET = 8
_DIVISORS = (3, 16)
_MUCH_WORK = 10**11  # Labels × rows × capacity².
_DIVISORS_FOR_MUCH_WORK = (1.5, 2.2, 3.4, 6, 12, 25, 60)
_SOME_WORK, _DIVISOR_IF_COSTLY = 10**8, 1.4
_ELEMENTS_PER_CLUSTER = 4  # For each row: its distances to both sides' centres, and their copies.


def map_labels(
    function: Callable[[int, Any], Any],
    labels: Any,
    sizes: Array,
    capacity: int,
    rows: int,
    *,
    is_costly: bool = False,
) -> Any:
    """Stack `function(bucket, label)`, with `bucket` static and at least the label's size.

    The results are padded with zeros to their shapes at `bucket = capacity`. An accelerator takes
    many labels at once. A CPU takes one at a time, in the smallest bucket that holds it, so that
    each label stays in cache, stops when it is done, and pays for little padding. A function that
    `is_costly` gets one more bucket.
    """
    if not device.strategy().prefers_loops:
        width = _ELEMENTS_PER_CLUSTER * rows * capacity
        return map_rows(jax.vmap(partial(function, capacity)), labels, width, fewest=1)

    buckets = _smaller_buckets(capacity, len(sizes), rows, is_costly)
    widest = jax.jit(partial(function, capacity))  # Traced once, for its shapes and as a branch.
    shapes = widest.eval_shape(jax.tree.map(lambda leaf: leaf[0], labels))

    def padded(bucket: int, label: Any) -> Any:
        return jax.tree.map(_pad, function(bucket, label), shapes)

    branches: list[Callable] = [*(partial(padded, bucket) for bucket in buckets), widest]
    branch = (batch_max(sizes)[:, None] > jnp.array(buckets, sizes.dtype)).sum(1)
    return jax.lax.map(lambda job: jax.lax.switch(job[0], branches, job[1]), (branch, labels))


def _smaller_buckets(capacity: int, labels: int, rows: int, is_costly: bool = False) -> list[int]:
    """The sizes below `capacity`, in rising order."""
    divisors: tuple[float, ...] = _DIVISORS[: (labels - 1) // _LABELS_PER_BUCKET]
    work = labels * rows * capacity**2
    if work >= _MUCH_WORK:
        divisors = _DIVISORS_FOR_MUCH_WORK
    elif work >= _SOME_WORK and is_costly:
        divisors += (_DIVISOR_IF_COSTLY,)
    sizes = {4 * math.ceil(capacity / (4 * divisor)) for divisor in divisors}
    if 4 in sizes:  # Two buckets this close run at nearly the same speed.
        sizes.discard(8)
    return sorted(size for size in sizes if size < capacity)


def _pad(array: Array, like: Any) -> Array:
    widths = [(0, a - b, 0) for a, b in zip(like.shape, array.shape, strict=True)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), widths)
