"""Control flow for lanes of unequal work: labels, settings and splits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# Each room costs a compilation, which takes many labels or much work to repay.
_LABELS_PER_ROOM = 8
_DIVISORS = (3, 16)
_MUCH_WORK = 10**11  # Lanes × rows × capacity².
_DIVISORS_FOR_MUCH_WORK = (1.5, 2.2, 3.4, 6, 12, 25, 60)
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


def in_turn(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`function(own, common)`, such that on a CPU a `vmap` that varies `own` is a loop.

    Lanes with their own matrices share no product. Side by side they would only crowd each other
    out of the cache, and wait for the slowest.
    """
    function = jax.jit(function)  # So that it is traced once.
    looped = jax.custom_batching.custom_vmap(function)

    @looped.def_vmap
    def _(size: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        if any(jax.tree.leaves(batched[0])):
            results = each_lane(looped, size, batched, args)
        else:
            axes = jax.tree.map(lambda has: 0 if has else None, tuple(batched))
            results = jax.vmap(function, axes, axis_size=size)(*args)
        return results, jax.tree.map(lambda _: True, results)

    differentiable = jax.custom_jvp(looped)  # A custom vmap has no reverse mode.
    differentiable.defjvp(partial(jax.jvp, function))
    return lambda *args: (differentiable if jax.default_backend() == "cpu" else function)(*args)


def each_lane(function: Callable, size: int, batched: list[Any], args: tuple[Any, ...]) -> Any:
    """A `vmap` rule's result, by a loop."""

    def lane(index: Array) -> Any:
        return function(*jax.tree.map(lambda a, has: a[index] if has else a, args, tuple(batched)))

    return jax.lax.map(lane, jnp.arange(size))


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

    rooms = _rooms(capacity, len(sizes), rows)
    widest = jax.jit(partial(function, capacity))  # Traced once, for its shapes and as a branch.
    shapes = widest.eval_shape(jax.tree.map(lambda leaf: leaf[0], lanes))

    def padded(room: int, lane: Any) -> Any:
        return jax.tree.map(_pad, function(room, lane), shapes)

    branches: list[Callable] = [*(partial(padded, room) for room in rooms), widest]
    buckets = (largest(sizes)[:, None] > jnp.array(rooms, sizes.dtype)).sum(1)
    return jax.lax.map(lambda job: jax.lax.switch(job[0], branches, job[1]), (buckets, lanes))


def _rooms(capacity: int, lanes: int, rows: int) -> list[int]:
    """The rooms below `capacity`, in rising order."""
    much = lanes * rows * capacity**2 >= _MUCH_WORK
    divisors = _DIVISORS_FOR_MUCH_WORK if much else _DIVISORS[: (lanes - 1) // _LABELS_PER_ROOM]
    rooms = {4 * math.ceil(capacity / (4 * divisor)) for divisor in divisors}
    # Two rooms this close run at nearly the same speed.
    return sorted(room for room in rooms if room < capacity and not (room == 8 and 4 in rooms))


def _pad(array: Array, like: Any) -> Array:
    widths = [(0, a - b, 0) for a, b in zip(like.shape, array.shape, strict=True)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), widths)
