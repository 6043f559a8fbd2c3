"""The distinct rows of a label matrix."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class LabelSets(NamedTuple):
    """In an order that depends on the sets alone. The spare places are empty, with a count of 0."""

    sets: Array  # (capacity, L)
    counts: Array  # (capacity,)
    of_rows: Array  # Each row's place, or −1 outside the training rows.
    fits: Array  # False if there are more sets than places.


def distinct(y: Array, where: Array, capacity: int) -> LabelSets:
    number, first = numbered(y, where)
    counts = jnp.zeros(capacity, jnp.int32).at[number].add(where.astype(jnp.int32), mode="drop")
    example = jnp.zeros(capacity, jnp.int32).at[number].max(first, mode="drop")
    sets = y[example] & (counts > 0)[:, None]
    return LabelSets(sets, counts, number, counts.sum() == where.sum())


def numbered(y: Array, where: Array) -> tuple[Array, Array]:
    """Each row's set as a number, and the first row with that set. Other rows get −1 and 0."""
    row = jnp.arange(len(y), dtype=jnp.int32)
    words = packed(y & where[:, None]).T
    *_, order = jax.lax.sort((~where, *words, row), num_keys=len(words) + 1)
    is_new = (words[:, order] != words[:, jnp.roll(order, 1)]).any(0).at[0].set(True)
    number = jnp.cumsum(is_new, dtype=jnp.int32) - 1
    first = order[jax.lax.cummax(jnp.where(is_new, row, 0))]
    number, first = (row.at[order].set(part, unique_indices=True) for part in (number, first))
    return jnp.where(where, number, -1), jnp.where(where, first, 0)


def packed(flags: Array) -> Array:
    """The last axis as 32-bit words, lowest bit first."""
    padded = jnp.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 32)])
    bits = padded.reshape(*flags.shape[:-1], -1, 32).astype(jnp.uint32)
    return (bits << jnp.arange(32, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)
