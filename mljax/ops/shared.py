"""Work on a data set's rows that is done once, and from which each split takes its part."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul
from mljax.ops.rows import row_squares
from mljax.ops.sparse import Features

# How many times the rounding of a split's own work the shared work may have.
ROUNDING = 16
# A shared product must save so many multiplications in all, since it costs a compilation.
WORTHWHILE = 2**33


class Shared(NamedTuple):
    """What a sweep passes as `shared=` to a learner that has `share`.

    Attributes:
        work: What `share` gave.
        rows: For each row of this call's `x`, its number among those that `share` got.
        training_rows: The same for the `x` that `fit` got. In `fit`, it equals `rows`.
    """

    work: Any
    rows: Any
    training_rows: Any


def places(shared: Shared, where: Array, total: int) -> Array:
    """For each of all the rows, its place among the training rows, or −1 if `where` lacks it."""
    own = jnp.arange(len(where), dtype=jnp.int32)
    numbers = jnp.where(where, shared.training_rows, total + own)
    return jnp.full(total, -1, jnp.int32).at[numbers].set(own, mode="drop", unique_indices=True)


def has_common_origin(rows: Features, masks: Array) -> Array:
    """Whether the centred `rows` give accurate distances within each mask.

    They do not if a mask's rows lie far off, as they may when those of another are huge.
    """
    shares = masks.T / masks.sum(1, dtype=rows.dtype)
    squares = matmul(row_squares(rows), shares)
    variances = squares - jnp.square(matmul(rows.T, shares)).sum(0)
    return (squares <= ROUNDING * variances).all()
