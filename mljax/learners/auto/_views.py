"""Two ways to see features that do not depend on their units: as ranks, or weighted by rarity."""

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.sparse import Features, Rows, placed
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.kernel.kernels import even_steps

QUANTILES = 64
_QUANTILE_ROWS = 1024


def quantiles(x: Array, where: Array) -> Array:
    """(d, QUANTILES): each column's values at even steps through its order."""
    picked, used = even_steps(where, min(len(x), _QUANTILE_ROWS))
    ordered, _ = lax.top_k(jnp.where(used, x[picked].T, -jnp.inf), len(picked))
    return ordered[:, (2 * jnp.arange(QUANTILES) + 1) * used.sum() // (2 * QUANTILES)]


def ranks(x: Array, quantiles: Array) -> Array:
    """The share of its column's quantiles that each value is above. An equal one counts half.

    They run from 1 to 2, so that no column of them passes for a sparse one.
    """

    def block(rows: Array) -> Array:
        return 1.5 + jnp.sign(rows[:, :, None] - quantiles).mean(-1) / 2

    return map_rows(block, x, quantiles.size, fewest=1)


def occurrences(x: Features) -> tuple[Array, Array]:
    """In how many rows each column is not 0, and its mean size there, or 1 if there are none."""
    if isinstance(x, Rows):
        counts, sizes = (x.column_sums(v) for v in (jnp.abs(jnp.sign(x.values)), jnp.abs(x.values)))
    else:
        counts, sizes = (x != 0).sum(0, dtype=x.dtype), jnp.abs(x).sum(0)
    return counts, jnp.where(counts > 0, sizes / jnp.maximum(counts, 1), 1)


def idf(counts: Array, rows: Array) -> Array:
    """The inverse document frequency, or 0 for a column that no training row has."""
    return jnp.where(counts > 0, 1 + jnp.log((1 + rows) / (1 + counts)), 0)


def by_rarity(x: Features, typical: Array, idf: Array) -> Features:
    """Each value levels off beyond its column's `typical` size, and is weighted by its `idf`."""
    if isinstance(x, Rows):
        return x.with_values(by_rarity(x.values, typical[x.columns], idf[x.columns]))
    return idf * x / (jnp.abs(x) + typical)


def dense_columns(x: Features, columns: Array) -> Array:
    """`x[:, columns]` as a dense matrix. No column may repeat."""
    if not isinstance(x, Rows):
        return x[:, columns]
    slots = jnp.full(x.width, -1).at[columns].set(jnp.arange(len(columns)), unique_indices=True)
    slots = slots[x.columns]
    is_entry = (slots >= 0) & (jnp.arange(len(slots)) < x.starts[-1])
    return placed((len(x), len(columns)), x.owners, slots, x.values, is_entry)
