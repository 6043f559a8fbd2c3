"""From scores to predictions. Compiled here, since JAX would keep a bare comparison's code."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax.runtime.cache import jit


@jit
def above(scores: Array, threshold: float) -> Array:
    return scores > threshold


@jit
def at_least(scores: Array, threshold: float) -> Array:
    return scores >= threshold


def share(votes: Array, voters: ArrayLike) -> Array:
    """`votes / voters`. XLA may multiply by a reciprocal, so a tie is set to exactly a half."""
    return jnp.where(2 * votes == voters, 0.5, votes / voters)
