"""One Gram matrix for all splits, from which each subtracts the few rows that it leaves out."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.ops.distances import safe_sqrt
from mljax.ops.products import gram, has_small_gram, matmul
from mljax.ops.rows import column_means, masked, unit_rows, weighted
from mljax.ops.shared import ROUNDING, WORTHWHILE, Shared, places
from mljax.ops.sparse import Features, Rows
from mljax.runtime.padding import shared_rows
from mljax.runtime.stages import stage


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Total:
    rows: Array  # 0 unless `used`.
    used: Array
    gram: Array
    left_out: int = field(metadata={"static": True})  # No split leaves out more of the rows.
    centred: bool = field(metadata={"static": True})


def left_out(x: Features, masks: np.ndarray) -> int | None:
    """The most rows that a split must subtract, or None if sharing would save too little."""
    sizes, used = masks.sum(1), int(masks.any(0).sum())
    count = min(shared_rows(used - int(sizes.min())), len(x))
    saved = (int(sizes.sum()) - used - len(masks) * count) * x.shape[1] ** 2
    pays = not isinstance(x, Rows) and has_small_gram(x) and saved >= WORTHWHILE
    return count if pays else None


@partial(stage, static_argnames=("left_out", "normalize", "centred"))
def total(
    x: Array, masks: Array, weight: Array | None, left_out: int, normalize: bool, centred: bool
) -> tuple[Total, Array]:
    """That of the rows in any of the training `masks`, and whether it serves them all.

    It does not if a column is far larger in the rows that a split leaves out, since the rounding of
    those would stay behind.
    """
    used, masks = masks.any(0), masks.astype(x.dtype)
    x = weighted(
        unit_rows(masked(x, used), normalize), None if weight is None else safe_sqrt(weight)
    )
    rows = masked(x - column_means(x, used), used) if centred else x
    own = matmul(masks, jnp.square(rows))
    if centred:
        own -= jnp.square(matmul(masks, rows)) / masks.sum(1, keepdims=True)
    is_empty = matmul(masks, jnp.abs(x)) == 0
    is_accurate = (is_empty | (jnp.square(rows).sum(0) <= ROUNDING * own)).all()
    return Total(rows, used, gram(rows), left_out, centred), is_accurate


def own(shared: Shared | None, x: Features, where: Array) -> Array | None:
    """xᵀx from the shared `Total`, if any. `x` must be scaled and centred as its rows were."""
    if shared is None:
        return None
    work: Total = shared.work
    is_other = work.used & (places(shared, where, len(work.used)) < 0)
    is_other, numbers = jax.lax.top_k(is_other.astype(jnp.float32), work.left_out)
    others = masked(work.rows[numbers], is_other > 0)
    rest = work.gram - gram(others)
    if work.centred:
        sums = work.rows.sum(0) - others.sum(0)
        rest -= jnp.outer(sums, sums) / where.sum(dtype=x.dtype)
    is_filled = (x != 0).any(0)
    return jnp.where(is_filled[:, None] & is_filled, rest, 0)
