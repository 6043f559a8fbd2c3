"""Finding rows that are equal, or in one group."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import draws
from mljax.ops.sparse import Features, Rows

# Rows that repeat more often than this on average, or whose labels agree less often, are equal by
# chance: the features have few combinations, and new rows will repeat them too.
MOST_REPEATS = 5
LEAST_AGREEMENT = 0.9


def fingerprints(x: Features) -> Array:
    """A number for each row, which equal rows share."""
    values, columns = (x.values, x.columns) if isinstance(x, Rows) else (x, jnp.arange(x.shape[1]))
    words = jax.lax.bitcast_convert_type(values, jnp.uint32).reshape(*values.shape, -1)
    terms = jnp.where(values == 0, 0, draws.bits(0, columns, *jnp.moveaxis(words, -1, 0)))
    if isinstance(x, Rows):
        return jax.ops.segment_sum(terms, x.owners, len(x))
    return terms.sum(1, dtype=jnp.uint32)


def first_equal(keys: Array, where: Array) -> Array:
    """For each row in `where`, the first there with its key. Any other row is its own."""
    number = jnp.arange(len(keys))
    outside, keys, order = jax.lax.sort((~where, keys, number), num_keys=3)
    starts_run = outside | (keys != jnp.roll(keys, 1))
    first = order[jax.lax.cummax(jnp.where(starts_run, number, 0))]
    return number.at[order].set(first, unique_indices=True)


def originals(x: Features, y: Array, where: Array) -> Array:
    """For each row, the earlier one whose features and labels it copies, or else itself."""
    number, features = jnp.arange(len(y)), fingerprints(x)
    whole = draws.bits(1, features, fingerprints(y.astype(jnp.float32)))
    alike, same = jax.lax.map(lambda keys: first_equal(keys, where), jnp.stack([features, whole]))
    repeats, copies = (alike != number).sum(), (same != number).sum()
    are_few = where.sum() <= MOST_REPEATS * (where.sum() - repeats)
    return jnp.where(are_few & (copies >= LEAST_AGREEMENT * repeats), same, number)


def folds(groups: Array, where: Array, count: int) -> Array:
    """Each row's fold. The groups are dealt out in the order in which they appear in `where`."""
    first = first_equal(groups, where)
    return (jnp.cumsum(where & (first == jnp.arange(len(first))))[first] - 1) % count
