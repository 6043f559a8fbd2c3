"""Rows that are spread over the devices of a mesh, as traced code sees them.

The compiler divides sums and products over rows by itself. For a sort, a loop over blocks or a row
picked by its number it would gather them, so those steps are written for one shard. With no mesh,
there is one shard, and nothing here has any effect.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec, get_abstract_mesh

Axes = tuple[str, ...]


def axes(rows: int) -> Axes:
    """The axes of the mesh over which so many rows are spread: all that divide them evenly."""
    mesh, (_, free), chosen = get_abstract_mesh(), _usable_axes(), set()
    for name in sorted(free, key=lambda name: -mesh.shape[name]):
        if mesh.shape[name] > 1 and rows and rows % mesh.shape[name] == 0:
            chosen.add(name)
            rows //= mesh.shape[name]
    return tuple(name for name in free if name in chosen)


def _usable_axes() -> tuple[Axes, Axes]:
    """The automatic axes that `shard_map` may take, and of those, the ones that are free for rows.

    A batch of `vmap` can lie along an axis, which shows only within a `shard_map`. An explicit one
    is then missing, and a new batch varies along a `spmd_axis_name`.
    """
    if not (automatic := get_abstract_mesh().auto_axes):
        return (), ()
    usable: list[str] = []
    batched: list[str] = []

    def note() -> None:
        usable.extend(name for name in automatic if name in get_abstract_mesh().manual_axes)
        batch = jax.vmap(lambda: jnp.zeros(()), axis_size=1)()
        batched.extend(jax.typeof(batch).manual_axis_type.varying)

    with suppress(ValueError):  # Newer releases of JAX raise it if no axis is left.
        jax.eval_shape(jax.shard_map(note, in_specs=(), out_specs=None))
    return tuple(usable), tuple(name for name in usable if name not in batched)


def count(over: Axes) -> int:
    return math.prod(get_abstract_mesh().shape[name] for name in over)


def spread(rows: Any) -> Any:
    """Have the compiler keep the rows of an array spread."""
    if not (isinstance(rows, Array) and (over := axes(len(rows)))):
        return rows
    return lax.with_sharding_constraint(rows, PartitionSpec(over))


def on_each(function: Callable, in_spec: PartitionSpec, out_spec: PartitionSpec) -> Callable:
    """`function`, as each device runs it on its own part of the arguments.

    Other arrays that it needs, whole, are bound by `jax.tree_util.Partial`. A closure's would
    keep the type that they have outside.
    """
    if not (names := frozenset(_usable_axes()[0])):
        return function
    leaves, tree = jax.tree.flatten(function)
    bound = {place: leaf for place, leaf in enumerate(leaves) if isinstance(leaf, Array)}

    def on_device(bound: dict[int, Array], args: tuple[Any, ...]) -> Any:
        return jax.tree.unflatten(tree, starmap(bound.get, enumerate(leaves)))(*args)

    specs: dict[str, Any] = {"in_specs": (PartitionSpec(), in_spec), "out_specs": out_spec}
    mapped = jax.shard_map(on_device, **specs, axis_names=names, check_vma=False)
    return lambda *args: mapped(bound, args)


def whole(function: Callable, *args: Any) -> Any:
    """`function(*args)`, for which every device gathers all of the `args` and does all the work."""
    return on_each(function, PartitionSpec(), PartitionSpec())(*args)


def by_shard(function: Callable, *arrays: Any, axis: int = 0) -> Any:
    """`function(*arrays)`, for one that takes each row alone. Results keep the rows' `axis`."""
    spec = PartitionSpec(*[None] * axis, axes(arrays[0].shape[axis]) or None)
    is_dense = all(isinstance(array, Array) for array in arrays)
    return on_each(function, spec, spec)(*arrays) if is_dense else whole(function, *arrays)


def row(x: Array, number: Array) -> Array:
    """`x[number]`"""
    if not axes(len(x)):
        return x[number]
    return jnp.where(jnp.arange(len(x))[:, None] == number, x, 0).sum(0)


def sum_of_others(function: Callable, own: Any, over: Axes) -> Any:
    """Within `on_each`, the sum of `function` of every other shard's `own`, one at a time."""
    if not over:
        return 0
    ring = [(place, (place + 1) % count(over)) for place in range(count(over))]

    def turn(carry: tuple[Any, Array], _: None) -> tuple[tuple[Any, Array], None]:
        visitor = lax.ppermute(carry[0], over, ring)
        return (visitor, carry[1] + jax.checkpoint(function)(visitor)), None

    start = own, jnp.zeros_like(jax.eval_shape(function, own))
    return lax.scan(turn, start, length=len(ring) - 1)[0][1]
