"""Matrix products at full precision, for dense or sparse rows."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import sparse
from mljax.ops.sparse import Features, Rows
from mljax.runtime.row_blocks import map_rows

_SMALL_GRAM = 2048
_TINY_GRAM = 256
_DENSE_ENTRIES_PER_SPARSE = 16  # That cost as much, in a product with `x` and then its transpose.


def matmul(a: Features, b: Array) -> Array:
    """`a @ b` at full precision: by default GPUs and TPUs round the factors."""
    if isinstance(a, Rows):
        return sparse.product(a, b)
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Features, b: Features) -> Array:
    """The inner product of each row of `a` with each row of `b`."""
    if isinstance(b, Rows):
        return map_rows(lambda block: matmul(b, sparse.dense(block).T).T, a, b.width)
    if isinstance(a, Rows):
        return matmul(a, b.T)
    return jnp.einsum("id,jd->ij", a, b, precision=jax.lax.Precision.HIGHEST)


def tall_inner(few: Array, many: Features) -> Array:
    """`few @ many.T`, for a loop in which `many` is large and fixed.

    A CPU repacks a product's right factor on every call, so `many` goes on the left, and the
    barrier stops XLA from swapping it back.
    """
    return jax.lax.optimization_barrier(matmul(many, few.T)).T


def has_small_gram(x: Features) -> bool:
    """Whether a d × d matrix is affordable: it is small, or no larger than a dense `x`."""
    return x.shape[1] <= max(_SMALL_GRAM, 0 if isinstance(x, Rows) else len(x))


def gram_pays(x: Features) -> bool:
    """Whether a loop can also afford a product with a d × d matrix at each step."""
    if not isinstance(x, Rows) or x.width <= _TINY_GRAM:
        return has_small_gram(x)
    return has_small_gram(x) and x.width**2 <= _DENSE_ENTRIES_PER_SPARSE * len(x.values)


def gram(x: Features) -> Array:
    """xᵀx"""
    return inner(x.T, x.T) if isinstance(x, Rows) else matmul(x.T, x)


def gram_of_some(x: Features, index: Array) -> Array:
    """(m, k, k): the inner products among each of the m sets of k different rows in `index`."""

    def of_sparse(numbers: Array) -> Array:
        # Each column takes the number of one of its entries, so the rows become narrow.
        some = x[numbers]
        places = jnp.arange(len(some.values), dtype=jnp.int32)
        columns = jnp.zeros(x.width, jnp.int32).at[some.columns].max(places)[some.columns]
        narrow = Rows(some.values, columns, some.starts, len(places), x.longest)
        is_entry = places < some.starts[-1]
        shape = len(places), len(numbers)
        return matmul(narrow, sparse.placed(shape, columns, some.owners, some.values, is_entry))

    def of_dense(numbers: Array) -> Array:
        return inner(x[numbers], x[numbers])

    if isinstance(x, Rows):
        return jax.lax.map(of_sparse, index)
    return map_rows(jax.vmap(of_dense), index, index.shape[1] * x.shape[1], fewest=1)


def shifted_product(x: Features, shift: Array, matrix: Array) -> Array:
    """`(x − shift) @ matrix`, which keeps a sparse `x` sparse."""
    if isinstance(x, Rows):
        return matmul(x, matrix) - matmul(shift, matrix)
    return matmul(x - shift, matrix)
