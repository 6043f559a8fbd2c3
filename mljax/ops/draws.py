"""Random numbers that are looked up by counters, so that none depends on padding or on chunks.

A counter is something like a tree's number, or a row's rank among the training rows.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def seed_of(key: Array) -> Array:
    return jax.random.bits(key, dtype=jnp.uint32)


def bits(seed: Any, *counters: Any) -> Array:
    """32 random bits for each combination of the counters, which broadcast. They are a seed too."""
    state = jnp.asarray(seed, jnp.uint32)
    for counter in counters:
        state = _mixed(state ^ _mixed(jnp.asarray(counter).astype(jnp.uint32) + 0x3C6EF372))
    return state


def uniform(seed: Any, *counters: Any) -> Array:
    """In [0, 1). It is float32 whatever JAX's setting, so that a float64 fit draws the same."""
    return (bits(seed, *counters) >> 8).astype(jnp.float32) / 2**24


def below(limit: Array, seed: Any, *counters: Any) -> Array:
    """Whole numbers from 0 to `limit` − 1, or 0 if there are none."""
    scaled = uniform(seed, *counters) * limit.astype(jnp.float32)
    return jnp.maximum(jnp.minimum(scaled.astype(jnp.int32), limit - 1), 0).astype(jnp.int32)


def permutation(size: int, seed: Any, *counters: Any) -> Array:
    """The numbers below `size` in a random order, along a new last axis."""
    return jax.lax.top_k(uniform(bits(seed, *counters)[..., None], jnp.arange(size)), size)[1]


def _mixed(state: Array) -> Array:
    """A bijection in which each bit flips each other bit about half of the time."""
    state = (state ^ (state >> 16)) * jnp.uint32(0x85EBCA6B)
    state = (state ^ (state >> 13)) * jnp.uint32(0xC2B2AE35)
    return state ^ (state >> 16)
