"""Centred features along their principal axes, in which an SVM's problem is easy to scale."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg, principal
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.products import gram, gram_pays, has_small_gram, matmul, tall_inner
from mljax.ops.rows import masked
from mljax.ops.sparse import Features, Rows
from mljax.runtime import shards

_FEWEST_TURNED, _MOST_TURNED = 16, 64
# Beyond this many times a typical column's variance, one that is not turned may hide others.
_DWARFS = 1e6
_NEGLIGIBLE = 3  # Beside the penalty on the weights, a variance of this over c hardly counts.


class DenseBasis(NamedTuple):
    """The coordinates are stored both ways round, since both products are in a loop."""

    axes: Array  # (d, r), orthonormal.
    coordinates: Array  # (n, r)
    transposed: Array
    variances: Array  # (r,), the eigenvalues of the Gram matrix.
    rounding: Array  # (r,), how much of each variance may be rounding error.

    def weights(self, u: Array) -> Array:
        """The features' weights, from those of the axes."""
        return matmul(self.axes, u)

    def along(self, row: Array) -> Array:
        """The transpose of `weights`."""
        return matmul(row, self.axes)

    def times(self, u: Array) -> Array:
        return tall_inner(u, self.coordinates)

    def correlate(self, values: Array) -> Array:
        return tall_inner(values, self.transposed)


class SparseBasis(NamedTuple):
    """Centres and turns at each product, so that the rows stay sparse.

    Where turning all columns costs too much, only the largest are, among themselves.
    """

    axes: Array
    turned: Array | None  # The numbers of the columns that `axes` is for, or None for all.
    rows: Features
    mean: Array
    variances: Array
    rounding: Array

    def weights(self, u: Array) -> Array:
        if self.turned is None:
            return tall_inner(u, self.axes)
        return _replaced(u, self.turned, matmul(self.axes, u[self.turned]))

    def times(self, u: Array) -> Array:
        w = self.weights(u)
        return matmul(self.rows, w) - matmul(w, self.mean)

    def correlate(self, values: Array) -> Array:
        return self.along(matmul(self.rows.T, values) - values.sum() * self.mean)

    def along(self, row: Array) -> Array:
        if self.turned is None:
            return matmul(row, self.axes)
        return _replaced(row, self.turned, matmul(row[self.turned], self.axes))


class ExtendedBasis(NamedTuple):
    """A basis, followed by those of some centred `columns` that are `used`. They are not turned."""

    first: DenseBasis | SparseBasis
    columns: Array
    used: Array
    variances: Array
    rounding: Array

    def weights(self, u: Array) -> Array:
        size = len(self.used)
        return jnp.append(self.first.weights(u[:-size]), u[-size:])

    def times(self, u: Array) -> Array:
        size = len(self.used)
        return self.first.times(u[:-size]) + tall_inner(u[-size:], self.columns)

    def correlate(self, values: Array) -> Array:
        # An unused column feels no pull, so its weight stays 0.
        return jnp.append(self.first.correlate(values), self.used * matmul(values, self.columns))


Basis = DenseBasis | SparseBasis | ExtendedBasis


def extended(basis: DenseBasis | SparseBasis, columns: Array, used: Array) -> ExtendedBasis:
    variances = jnp.append(basis.variances, used * jnp.square(columns).sum(0))
    return ExtendedBasis(basis, columns, used, variances, jnp.pad(basis.rounding, (0, len(used))))


def principal_axes(
    z: Features, mean: Array, where: Array, negligible: Array
) -> DenseBasis | SparseBasis:
    """The basis of `z` − `mean`, in which variances are right to within `negligible`.

    With more dense features than rows it spans the rows alone. Sparse rows should be `two_way`.
    """
    z = jax.lax.stop_gradient(z)
    if isinstance(z, Rows):
        return _partly_turned(z, mean, where, negligible)
    z = masked(z - mean, where)
    if shards.axes(len(z)) and not has_small_gram(z):  # Spanning the rows would gather them.
        return _partly_turned(z, jnp.zeros_like(mean), where, negligible)
    axes, coordinates, variances = principal.axes(z, negligible)
    transposed = jax.lax.optimization_barrier(coordinates.T)
    rounding = _rounding(jnp.square(z).sum(0), axes)
    return DenseBasis(axes, coordinates, transposed, variances, rounding)


def basis_for(z: Features, mean: Array, where: Array, c: Array) -> DenseBasis | SparseBasis:
    """For ½‖w‖² + c·loss. The largest c of a batch stands for all, so that they share a basis."""
    return principal_axes(z, mean, where, _NEGLIGIBLE / batch_max(jax.lax.stop_gradient(c)))


def of_kernel(kernel: Array, where: Array) -> DenseBasis:
    """The basis in a kernel's feature space. Its `weights` are those of the kernel's columns."""
    axes, coordinates, variances = principal.of_kernel(kernel, where)
    transposed = jax.lax.optimization_barrier(coordinates.T)
    return DenseBasis(axes, coordinates, transposed, variances, jnp.zeros_like(variances))


def is_plain(basis: Basis, c: Array) -> Array:
    """Whether a Gram matrix of the rows would keep all that counts in ½‖w‖² + c·loss."""
    return ~principal.is_blurred(basis.variances.sum(), 0, _NEGLIGIBLE / batch_max(c))


def _partly_turned(z: Features, mean: Array, where: Array, negligible: Array) -> SparseBasis:
    count, eps, width = where.sum().astype(z.dtype), jnp.finfo(z.dtype).eps, z.shape[1]
    squares = z.column_sums(z.values**2) if isinstance(z, Rows) else jnp.square(z).sum(0)
    variances = jnp.maximum(squares - count * mean**2, 0)

    # Enough for the full columns that may stand beside sparse ones, in no more memory than z's.
    filled = len(z.values) // len(z) if isinstance(z, Rows) else width
    _, largest = jax.lax.top_k(squares, min(max(filled, _FEWEST_TURNED), _MOST_TURNED, width))
    columns = matmul(z, jax.nn.one_hot(largest, width, dtype=z.dtype, axis=0))
    turn, _, turned = principal.tall_axes(masked(columns - mean[largest], where), negligible)
    rest = _replaced(variances, largest, 0)
    typical = jnp.exp(jnp.mean(jnp.log(variances), where=variances > 0))
    rounding = jnp.where(rest > _DWARFS * jnp.maximum(typical, negligible), rest, eps**2 * squares)
    rounding = _replaced(rounding, largest, _rounding(squares[largest], turn))
    variances = _replaced(variances, largest, turned)
    if not gram_pays(z):
        return SparseBasis(turn, largest, z, mean, variances, rounding)

    values, axes = linalg.eigh(gram(z) - count * jnp.outer(mean, mean))
    values = jnp.maximum(values, 0)
    some_turned = _replaced(jnp.eye(width, dtype=z.dtype), (largest[:, None], largest), turn)
    axes, variances, rounding = keep_if(
        principal.is_blurred(squares.sum(), values[0], negligible),
        (some_turned, variances, rounding),
        (axes, values, _rounding(squares, axes)),
    )
    return SparseBasis(axes, None, z, mean, variances, rounding)


def _replaced(array: Array, places: Any, values: Any) -> Array:
    return array.at[places].set(values, unique_indices=True)


def _rounding(squares: Array, axes: Array) -> Array:
    """Along each axis, the squared error from rounding columns with these sums of `squares`."""
    return matmul(jnp.finfo(axes.dtype).eps ** 2 * squares, jnp.square(axes))
