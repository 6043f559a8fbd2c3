"""Finding rows that are equal, or in one group."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import draws, segments, sparse
from mljax.ops.rows import masked
from mljax.ops.sparse import Features, Rows
from mljax.runtime import device
from mljax.runtime.stages import stage

FEWEST_DISTINCT = 10
_PROBES = 32
_LIKELY = 0.1  # Equal rows, for each row.


def fingerprints(x: Features) -> Array:
    """A number for each row, which equal rows share. That of a row of zeros is 0."""
    values, columns = (x.values, x.columns) if isinstance(x, Rows) else (x, jnp.arange(x.shape[1]))
    terms = jnp.where(values == 0, 0, draws.bits(0, columns, *_words(values)))
    if isinstance(x, Rows):
        return jax.ops.segment_sum(terms, x.owners, len(x))
    return terms.sum(1, dtype=jnp.uint32)


def _words(values: Array) -> list[Array]:
    """The bits of each float. A TPU has none for a float64, which it holds as two float32."""
    if values.dtype == jnp.float32 or device.has_float64():
        words = jax.lax.bitcast_convert_type(values, jnp.uint32).reshape(*values.shape, -1)
        return list(jnp.moveaxis(words, -1, 0))
    high = values.astype(jnp.float32)
    return _words(high) + _words((values - high).astype(jnp.float32))


def first_equal(keys: Array, where: Array) -> Array:
    """For each row in `where`, the first there with its key. Any other row is its own."""
    number = jnp.arange(len(keys))
    outside, keys, order = jax.lax.sort((~where, keys, number), num_keys=3)
    starts_run = outside | (keys != jnp.roll(keys, 1))
    first = order[jax.lax.cummax(jnp.where(starts_run, number, 0))]
    return number.at[order].set(first, unique_indices=True)


@stage
def originals(x: Features, where: Array) -> Array:
    """For each row, the first in `where` whose features it copies, or else itself.

    Rows that are equal by chance are no copies, since new rows will equal them too. Such are empty
    rows, and all rows if the features are coarse.
    """
    x = masked(jax.lax.stop_gradient(x), where)
    number, keys = jnp.arange(len(x)), fingerprints(x)
    where &= keys != 0
    first = first_equal(keys, where)
    is_distinct = where & (first == number)
    is_repeated = jnp.zeros(len(x), jnp.int32).at[first].add(1) > 1
    return jnp.where(_are_coarse(x, is_distinct, is_repeated), number, first)


def _are_coarse(x: Features, is_distinct: Array, is_repeated: Array) -> Array:
    """Whether there are few distinct rows, or most that repeat would have an equal by chance.

    Take one of a row's values, and the rows that differ from it in that alone: in a number, or in
    the column that has a category's 1. Times the value's share of all rows, they are the equal rows
    that chance would give. For a measurement that hardly repeats, that is none.
    """
    is_sparse, distinct = isinstance(x, Rows), is_distinct.sum()
    values = x.values if is_sparse else x

    def by_row(flags: Array) -> Array:
        return x.row_sums(flags.astype(x.dtype)) if is_sparse else flags.sum(1)

    def by_column(flags: Array, rows: Array) -> Array:
        if is_sparse:
            return jnp.zeros(x.width, jnp.int32).at[x.columns].add(flags & rows[x.owners])
        return (flags & rows[:, None]).sum(0)

    filled = by_row(values != 0)

    def is_likely(row: Array) -> Array:
        own = sparse.dense_rows(x, row[None])[0]
        same = (values != 0) & (values == (own[x.columns] if is_sparse else own))
        is_near = is_distinct & (jnp.maximum(filled, filled[row]) - by_row(same) == 1)
        others, near = by_column(same, is_distinct) - 1, is_near.sum() - by_column(same, is_near)
        varies = (own != 0) & (others < distinct - 1)
        is_alone = near >= distinct - 2  # No other column tells the rows apart.
        likely = is_alone | (near * (others / distinct) >= _LIKELY)
        return 2 * (likely & varies).sum() > varies.sum()

    lots = jnp.where(is_repeated, draws.uniform(0, jnp.cumsum(is_repeated)), -1)
    probes = jax.lax.top_k(lots, min(_PROBES, len(x)))[1]
    likely = jax.lax.map(is_likely, probes) & is_repeated[probes]
    return (distinct < FEWEST_DISTINCT) | (2 * likely.sum() > is_repeated[probes].sum())


def totals(values: Array, originals: Array) -> Array:
    """For each original, the sum of its copies' `values`, its own among them. Other rows get 0."""
    if device.strategy().fast_scatter:
        return jax.ops.segment_sum(values, originals, len(originals))
    order = jnp.argsort(originals, stable=True)
    starts = jnp.searchsorted(originals[order], jnp.arange(len(order) + 1))
    return segments.sums(lambda places: values[order[places]], starts, len(order), len(order))


def folds(groups: Array, where: Array, count: int) -> Array:
    """Each row's fold. The groups are dealt out in the order in which they appear in `where`."""
    first = first_equal(groups, where)
    return (jnp.cumsum(where & (first == jnp.arange(len(first))))[first] - 1) % count
