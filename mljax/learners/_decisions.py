"""From scores to predictions. Compiled here, since JAX would keep a bare comparison's code."""

from jax import Array

from mljax.ops.cache import jit


@jit
def above(scores: Array, threshold: float) -> Array:
    return scores > threshold


@jit
def at_least(scores: Array, threshold: float) -> Array:
    return scores >= threshold
