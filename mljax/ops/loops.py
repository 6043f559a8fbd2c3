"""Control flow under `vmap`, for a batch whose members need unequal work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mljax.runtime import device, row_blocks


@jax.custom_batching.custom_vmap
def batch_max(value: Array) -> Array:
    """`value`, or under `vmap` its maximum over the batch.

    A loop or branch on this stays real under `vmap`. Otherwise JAX would run every branch, and
    copy a loop's whole state at each step.
    """
    return value


@batch_max.def_vmap
def _(axis_size: int, in_batched: list[bool], value: Array) -> tuple[Array, bool]:
    return batch_max(value.max(0) if in_batched[0] else value), False


def vmap_as_loop(function: Callable, own: Any, common: Any) -> Any:
    """`function(own, common)`. Where loops are preferred, a `vmap` that varies `own` is a loop.

    `function` should be jitted, so that it is traced once.
    """
    if not device.strategy().prefers_loops:
        return function(own, common)
    limit = row_blocks.byte_limit.value

    def call(*args: Any) -> Any:
        with row_blocks.byte_limit(
            limit
        ):  # JAX may apply the rules below after the caller is done.
            return function(*args)

    looped = jax.custom_batching.custom_vmap(call)

    @looped.def_vmap
    def _(size: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        if any(jax.tree.leaves(batched[0])):
            results = loop_over_batch(looped, size, batched, args)
        else:
            axes = jax.tree.map(lambda has: 0 if has else None, tuple(batched))
            results = jax.vmap(call, axes, axis_size=size)(*args)
        return results, jax.tree.map(lambda _: True, results)

    differentiable = jax.custom_jvp(looped)  # A custom vmap has no reverse mode.

    @differentiable.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
        # Under `vmap` JAX takes these results to be laid out as the loop's, so they must be too.
        results, changes = jax.jvp(call, primals, tangents)
        return jax.tree.map(partial(jnp.where, True), results, differentiable(*primals)), changes

    return differentiable(own, common)


def loop_over_batch(function: Callable, size: int, batched: list[Any], args: Any) -> Any:
    """A `vmap` rule's result, by a loop."""

    def member(index: Array) -> Any:
        return function(*jax.tree.map(lambda a, has: a[index] if has else a, args, tuple(batched)))

    return jax.lax.map(member, jnp.arange(size))


def sum_over(function: Callable, stacked: tuple[Any, ...], width: int) -> Any:
    """The sum of `function(*member)` over `stacked`. A member takes `width` elements.

    An accelerator takes many members at once, since each step of a loop has it wait for the host.
    """
    total = len(jax.tree.leaves(stacked)[0])
    most = 1 if device.strategy().prefers_loops else row_blocks.height(total, width, fewest=1)
    step = max(size for size in range(1, most + 1) if total % size == 0)

    @jax.jit  # Traced once, for its shapes and in the loop.
    def of_block(some: Any) -> Any:
        if step == 1:
            return function(*jax.tree.map(lambda leaf: leaf[0], some))
        return jax.tree.map(lambda leaf: leaf.sum(0), jax.vmap(function)(*some))

    def add(sums: Any, some: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, of_block(some)), None

    blocks = jax.tree.map(lambda leaf: leaf.reshape(-1, step, *leaf.shape[1:]), stacked)
    shapes = of_block.eval_shape(jax.tree.map(lambda leaf: leaf[0], blocks))
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), blocks)[0]


def keep_if(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), new, old)
