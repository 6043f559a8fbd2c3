"""TF-IDF of features that are counts of words, dense or sparse."""

import jax.numpy as jnp
from jax import Array

from mljax.ops.sparse import Features, Rows


def are_counts(x: Features) -> Array:
    values = x.values if isinstance(x, Rows) else x
    return ((values >= 0) & (values == jnp.round(values))).all()


def idf(x: Features, where: Array) -> Array:
    """1 + ln((1 + rows) / (1 + those that have the word)). The rows outside `where` are 0."""
    if isinstance(x, Rows):
        having = jnp.zeros(x.width, jnp.int32).at[x.columns].add(x.values != 0)
    else:
        having = (x != 0).sum(0)
    return 1 + jnp.log((1 + where.sum(dtype=x.dtype)) / (1 + having.astype(x.dtype)))


def weighted(x: Features, idf: Array, enabled: Array) -> Features:
    """(1 + ln count) · idf, if `enabled`. A value below 1 takes no logarithm."""
    if isinstance(x, Rows):
        return x.with_values(weighted(x.values, idf[x.columns], enabled))
    return jnp.where(enabled, idf * (jnp.minimum(x, 1) + jnp.log(jnp.maximum(x, 1))), x)
