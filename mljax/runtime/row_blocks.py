"""Work on a few rows at a time, so that memory does not grow with rows × rows."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mljax.runtime import device

# The memory that arrays may take. It sets shapes, so it must be part of jit's cache key.
byte_limit = jax.make_user_context(sys.maxsize)

FEWEST_ROWS = 256  # That keep a matrix product at full speed.
# Of the limit: several arrays of a block's size are alive at once.
_BYTES_PER_ELEMENT = 64


def height(rows: int, width: int, fewest: int = FEWEST_ROWS) -> int:
    """The rows of the fewest equal blocks, when each row takes `width` elements."""
    elements = device.strategy().block_elements
    allowed = byte_limit.value // (_BYTES_PER_ELEMENT * max(width, 1))
    most = max(min(max(elements // max(width, 1), fewest), allowed), 1)
    return max(-(-rows // max(-(-rows // most), 1)), 1)


def fold_rows(
    visit: Callable[..., Any], start: Any, rows: int, width: int, fewest: int = FEWEST_ROWS
) -> Any:
    """`carry = visit(carry, index, is_row)` for each block, of which the last one wraps round."""
    step = height(rows, width, fewest)

    def block(carry: Any, first: jax.Array) -> tuple[Any, None]:
        numbers = first + jnp.arange(step, dtype=jnp.int32)
        return visit(carry, numbers % rows, numbers < rows), None

    return jax.lax.scan(block, start, jnp.arange(0, rows, step, dtype=jnp.int32))[0]


def map_rows(
    function: Callable[[Any], Any],
    rows: Any,
    width: int,
    fewest: int = FEWEST_ROWS,
    most: int = sys.maxsize,
) -> Any:
    """`function(rows)`, for a function that treats each row alone and takes `width` per row.

    `rows` is a dense or sparse matrix, or a plain tuple of arrays with the same rows.
    """
    parts = rows if type(rows) is tuple else (rows,)
    total = len(parts[0])
    step = min(height(total, width, fewest), most)
    if step >= total:
        return function(rows)
    parts = jax.tree.map(jnp.asarray, parts)

    def block(first: jax.Array) -> Any:
        # The last block wraps round to the first rows, and those results are dropped.
        taken = tuple(part[(first + jnp.arange(step)) % total] for part in parts)
        return function(taken if type(rows) is tuple else taken[0])

    results = jax.lax.map(block, jnp.arange(0, total, step))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:total], results)
