"""A label's rows in equal tiles of one side each, so that both sides share one batched product.

The sides' sizes are not static. Masking each side out of all the rows would double the work.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul

_FULL_TILES = 8  # One more allows for the padding between the sides.


class Tiles(NamedTuple):
    """The methods other than `arrange` take arrays whose rows it has arranged."""

    places: Array  # (n,) Where each row goes. Past the end for a row to ignore.
    sources: Array  # The row at each place, and n at the padding.
    sides: Array  # Of each tile.

    def arrange(self, values: Array, padding: Any) -> Array:
        return values.at[self.sources].get(mode="fill", fill_value=padding)

    def restore(self, values: Array) -> Array:
        return values.at[self.places].get(mode="fill", fill_value=0)

    def sums(self, values: Array) -> Array:
        """(2, columns) sums over the rows of each side."""
        member = jnp.repeat(self.sides, len(values) // len(self.sides)) == jnp.arange(2)[:, None]
        return matmul(member.astype(values.dtype), values)

    def gram(self, a: Array, b: Array) -> Array:
        """aᵀb over the rows of each side."""
        each = matmul(self._cut(a).mT, self._cut(b))
        member = (self.sides == jnp.arange(2)[:, None]).astype(each.dtype)
        return matmul(member, each.reshape(len(each), -1)).reshape(2, *each.shape[1:])

    def times(self, vectors: Array, matrices: Array) -> Array:
        """Each row times its side's matrix."""
        return matmul(self._cut(vectors), matrices[self.sides]).reshape(len(vectors), -1)

    def keep(self, vectors: Array, columns: Array) -> Array:
        """`vectors`, with zeros outside each side's mask of `columns`."""
        return jnp.where(columns[self.sides, None], self._cut(vectors), 0).reshape(vectors.shape)

    def _cut(self, values: Array) -> Array:
        return values.reshape(len(self.sides), -1, values.shape[1])


def by_side(side: Array) -> Tiles:
    """The negative rows in order, and from the next tile on, the positive ones."""
    n, height = len(side), -(-len(side) // _FULL_TILES)
    total, negative_tiles = (_FULL_TILES + 1) * height, -(-(side == 0).sum() // height)
    places = jnp.select(
        [side == 0, side == 1],
        [jnp.cumsum(side == 0) - 1, negative_tiles * height + jnp.cumsum(side == 1) - 1],
        total + jnp.arange(n),
    )
    sources = jnp.full(total, n).at[places].set(jnp.arange(n), mode="drop", unique_indices=True)
    return Tiles(places, sources, (jnp.arange(_FULL_TILES + 1) >= negative_tiles).astype(jnp.int32))
