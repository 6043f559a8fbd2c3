"""Sparse features as a pytree, and their products with dense matrices."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.sparse import BCSR

from mljax.ops import segments
from mljax.ops.loops import loop_over_batch
from mljax.runtime import device
from mljax.runtime.padding import padded_size
from mljax.runtime.row_blocks import map_rows

# The CPU kernel is several times slower on columns that do not fill its vectors.
VECTOR = 16  # A product's columns are taken this many at a time.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Compressed sparse rows. Entries past `starts[-1]` are padding, with the value 0."""

    values: Any
    columns: Any
    starts: Any
    width: int = field(metadata={"static": True})
    longest: int = field(metadata={"static": True})  # No row has more entries.
    transpose: "Rows | None" = None  # Kept when a loop needs it at every step.

    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.starts.shape[:-1], len(self), self.width)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return self.starts.shape[-1] - 1

    def __getitem__(self, index: Any) -> "Rows":
        """The rows numbered `index`, of which none may repeat."""
        index = jnp.asarray(index)
        return self._taken(index, min(len(index) * self.longest, len(self.values)))

    def repeated(self, index: Array) -> "Rows":
        """The rows numbered `index`, which may repeat."""
        return self._taken(index, len(index) * self.longest)

    def _taken(self, index: Array, entries: int) -> "Rows":
        lengths = jnp.diff(self.starts)[index]
        starts = jnp.pad(jnp.cumsum(lengths, dtype=jnp.int32), (1, 0))
        place = jnp.arange(entries, dtype=jnp.int32)
        moves = jnp.asarray(self.starts)[index] - starts[:-1]
        source = place + moves[segments.owners(starts, len(place))]
        values, columns = (
            jnp.where(place < starts[-1], jnp.take(leaf, source, mode="clip"), 0)
            for leaf in (self.values, self.columns)
        )
        return Rows(values, columns, starts, self.width, self.longest)

    def __matmul__(self, matrix: Any) -> Array:
        return product(self, matrix)

    @property
    def owners(self) -> Array:
        """The row of each entry."""
        return segments.owners(self.starts, len(self.values))

    @property
    def T(self) -> "Rows":
        if self.transpose is not None:
            return replace(self.transpose, transpose=replace(self, transpose=None))
        place = jnp.arange(len(self.values), dtype=jnp.int32)
        columns = jnp.where(place < self.starts[-1], self.columns, self.width)
        _, order = jax.lax.sort((columns, place), num_keys=1)
        lengths = jnp.zeros(self.width, jnp.int32).at[columns].add(1, mode="drop")
        starts = jnp.pad(jnp.cumsum(lengths, dtype=jnp.int32), (1, 0))
        return Rows(
            jnp.asarray(self.values)[order], self.owners[order], starts, len(self), len(self)
        )

    def two_way(self) -> "Rows":
        return replace(self, transpose=replace(self.T, transpose=None))

    def with_values(self, values: Any) -> "Rows":
        return replace(self, values=values, transpose=None)

    def row_sums(self, values: Array) -> Array:
        """The sum over each row of `values`, which has one number per entry."""
        if device.strategy().fast_scatter:
            return jax.ops.segment_sum(values, self.owners, len(self), indices_are_sorted=True)
        return self._sums(lambda places: jnp.asarray(values)[places])

    def column_sums(self, values: Array) -> Array:
        """The sum over each column of `values`, which has one number per entry and 0 as padding."""
        if device.strategy().fast_scatter:
            return jax.ops.segment_sum(values, self.columns, self.width)
        columns = self.with_values(values).T
        return columns.row_sums(columns.values)

    def _sums(self, terms: Callable[[Array], Array]) -> Array:
        return segments.sums(terms, self.starts, len(self.values), self.longest)

    def dense(self) -> Array:
        is_entry = jnp.arange(len(self.values)) < self.starts[-1]
        return placed(self.shape, self.owners, self.columns, self.values, is_entry)


Features = Any  # A dense matrix, or `Rows`.


def placed(shape: Any, rows: Array, columns: Array, values: Array, is_entry: Array) -> Array:
    """A dense matrix of the entries. Each piece of padding gets a place of its own outside it."""
    columns = jnp.where(is_entry, columns, shape[1] + jnp.arange(is_entry.shape[-1]))
    places = jnp.zeros(shape, values.dtype).at[rows, columns]
    return places.set(values, mode="drop", unique_indices=True)


def from_scipy(matrix: Any) -> Rows:
    """A CSR matrix without duplicates, padded so that similar ones share a compilation."""
    padding = (0, padded_size(matrix.nnz, least_step=256) - matrix.nnz)
    return checked(
        np.pad(matrix.data[: matrix.nnz], padding),
        np.pad(matrix.indices[: matrix.nnz], padding).astype(np.int32),
        matrix.indptr.astype(np.int32),
        matrix.shape,
    )


def to_scipy(x: Rows) -> Any:
    from scipy.sparse import csr_array

    values, columns, starts = (np.asarray(leaf) for leaf in (x.values, x.columns, x.starts))
    return csr_array((values[: starts[-1]], columns[: starts[-1]], starts), x.shape, copy=True)


def checked(values: Any, columns: Any, starts: Any, shape: tuple[int, int]) -> Rows:
    """`Rows` of NumPy arrays. The product's kernel trusts its indices, so they are checked here."""
    lengths = np.diff(starts)
    in_order = (lengths >= 0).all() and 0 <= starts.min() <= starts.max() <= values.shape[-1]
    in_range = 0 <= columns.min() <= columns.max() < shape[1]
    if not (in_order and in_range and lengths.shape[-1] == shape[0]):
        raise ValueError(f"the indices of a sparse matrix do not fit its shape, {shape}")
    longest = 2 ** int(lengths.max(initial=1) - 1).bit_length()
    return Rows(values, columns, starts, shape[1], longest)


def dense(x: Any) -> Array:
    return x.dense() if isinstance(x, Rows) else x


def dense_rows(x: Any, index: Array) -> Array:
    """`x[index]` as a dense matrix. Rows may repeat."""
    if not isinstance(x, Rows):
        return x[index]
    place = x.starts[index, None] + jnp.arange(x.longest)
    rows, is_entry = jnp.arange(len(index))[:, None], place < x.starts[index + 1, None]
    return placed((len(index), x.width), rows, x.columns[place], x.values[place], is_entry)


def transposed(x: Any) -> Any:
    """`x.T`, to be kept in params."""
    return replace(x.T, transpose=None) if isinstance(x, Rows) else x.T


def two_way(x: Any) -> Any:
    """`x`, ready for a loop that multiplies by both it and its transpose."""
    return x.two_way() if isinstance(x, Rows) else x


@jax.custom_vjp
def product(x: Rows, matrix: Array) -> Array:
    """`x @ matrix`, for a matrix or a vector."""
    dtype = jnp.result_type(x.dtype, matrix)
    x = x.with_values(x.values.astype(dtype))
    columns = _product(x, matrix.reshape(len(matrix), -1).astype(dtype))
    return columns.reshape(len(x), *matrix.shape[1:])


def _pull_back(factors: tuple[Rows, Array], cotangent: Array) -> tuple[Rows, Array]:
    x, matrix = factors
    left, right = cotangent.reshape(len(x), -1), matrix.reshape(len(matrix), -1)
    # The compiler drops this part unless the values are differentiated, as by a row's weight.
    values = (left[x.owners] * right[x.columns]).sum(1).astype(x.dtype)
    values = jnp.where(jnp.arange(len(values)) < x.starts[-1], values, 0)
    return Rows(values, None, None, x.width, x.longest), product(x.T, cotangent)


product.defvjp(lambda x, matrix: (product(x, matrix), (x, matrix)), _pull_back)


@jax.custom_batching.custom_vmap
def _product(x: Rows, matrix: Array) -> Array:
    count = matrix.shape[1]
    if not device.strategy().fast_sparse_product:
        values, columns = jnp.asarray(x.values), jnp.asarray(x.columns)

        def some(vectors: Array) -> Array:
            return x._sums(lambda places: values[places, None] * vectors.T[columns[places]]).T

        return map_rows(some, matrix.T, len(values) // VECTOR + len(x)).T
    compressed = BCSR((x.values, x.columns, x.starts), shape=x.shape)
    return (compressed @ jnp.pad(matrix, ((0, 0), (0, -count % VECTOR))))[:, :count]


@_product.def_vmap
def _(size: int, batched: list[Any], x: Rows, matrix: Array) -> tuple[Array, bool]:
    """JAX's batched product has no fast kernel, so the batch becomes columns, or else a loop."""
    if not any(jax.tree.leaves(batched[0])):
        columns = jnp.moveaxis(matrix, 0, 1).reshape(matrix.shape[1], -1)
        return jnp.moveaxis(_product(x, columns).reshape(len(x), size, -1), 1, 0), True
    return loop_over_batch(_product, size, batched, (x, matrix)), True
