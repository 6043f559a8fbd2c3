"""Control flow for lanes of unequal work: labels, settings and splits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# Each bucket of sizes costs a compilation, which a few labels do not repay.
_LABELS_PER_BUCKET = 8
_MOST_BUCKETS = 3
# Rows × clusters that an accelerator works on at once.
_BATCH_ELEMENTS = 2**24


@jax.custom_batching.custom_vmap
def largest(value: Array) -> Array:
    """`value`, or under `vmap` its maximum over all lanes.

    A loop or branch on this stays real under `vmap`. Otherwise JAX would run every branch, and
    copy a loop's whole state at each step.
    """
    return value


@largest.def_vmap
def _(axis_size: int, in_batched: list[bool], value: Array) -> tuple[Array, bool]:
    return largest(value.max(0) if in_batched[0] else value), False


def one_at_a_time(function: Callable) -> Callable:
    """`function`, a matrix factorisation, such that on a CPU `vmap` loops over it.

    jaxlib's batched LAPACK kernels wait on XLA's thread pool from inside it, so that as many
    concurrent calls as there are cores never return.
    """
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *args: (looped if jax.default_backend() == "cpu" else function)(*args)


def keep_if(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), new, old)


def map_ragged(
    function: Callable[[int, Any], Any], lanes: Any, sizes: Array, capacity: int, rows: int
) -> Any:
    """Stack `function(room, lane)` over the lanes, with `room` static and at least `sizes[lane]`.

    The results are padded with zeros to their shapes at `room = capacity`. An accelerator takes
    many lanes at once. A CPU takes one at a time, in the smallest of a few rooms that holds it, so
    that each lane stays in cache, stops when it is done, and pays for little padding.
    """
    if jax.default_backend() != "cpu":
        batch = max(_BATCH_ELEMENTS // max(rows * capacity, 1), 1)
        return jax.lax.map(partial(function, capacity), lanes, batch_size=min(batch, len(sizes)))

    rooms = _rooms(capacity, len(sizes))
    widest = jax.jit(partial(function, capacity))  # Traced once, for its shapes and as a branch.
    shapes = widest.eval_shape(jax.tree.map(lambda leaf: leaf[0], lanes))

    def padded(room: int, lane: Any) -> Any:
        return jax.tree.map(_pad, function(room, lane), shapes)

    branches: list[Callable] = [*(partial(padded, room) for room in rooms), widest]
    buckets = (largest(sizes)[:, None] > jnp.array(rooms, sizes.dtype)).sum(1)
    return jax.lax.map(lambda job: jax.lax.switch(job[0], branches, job[1]), (buckets, lanes))


def _rooms(capacity: int, lanes: int) -> list[int]:
    """The rooms below `capacity`, in rising order."""
    count = min(-(-lanes // _LABELS_PER_BUCKET), _MOST_BUCKETS)
    rooms = {4 * -(-capacity // (4 * divisor)) for divisor in (3, 16)[: count - 1]}
    return sorted(room for room in rooms if room < capacity)


def _pad(array: Array, like: Any) -> Array:
    widths = [(0, a - b, 0) for a, b in zip(like.shape, array.shape, strict=True)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), widths)
