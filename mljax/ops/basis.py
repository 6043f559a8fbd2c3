"""Centred features along their principal axes, in which an SVM's problem is easy to scale."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg
from mljax.ops.products import gram, has_small_gram, matmul, tall_inner
from mljax.ops.rows import masked
from mljax.ops.sparse import Features, Rows


class DenseBasis(NamedTuple):
    """The coordinates are stored both ways round, since both products are in a loop."""

    axes: Array  # (d, r), orthonormal.
    coordinates: Array  # (n, r)
    transposed: Array
    variances: Array  # (r,), the eigenvalues of the Gram matrix.

    def weights(self, u: Array) -> Array:
        """The features' weights, from those of the axes."""
        return matmul(self.axes, u)

    def times(self, u: Array) -> Array:
        return tall_inner(u, self.coordinates)

    def correlate(self, values: Array) -> Array:
        return tall_inner(values, self.transposed)


class SparseBasis(NamedTuple):
    """Centres and turns at each product, so that the rows stay sparse. Wide ones are not turned."""

    axes: Array | None
    rows: Rows
    mean: Array
    variances: Array

    def weights(self, u: Array) -> Array:
        return u if self.axes is None else tall_inner(u, self.axes)

    def times(self, u: Array) -> Array:
        w = self.weights(u)
        return matmul(self.rows, w) - matmul(w, self.mean)

    def correlate(self, values: Array) -> Array:
        sums = matmul(self.rows.T, values) - values.sum() * self.mean
        return sums if self.axes is None else matmul(sums, self.axes)


Basis = DenseBasis | SparseBasis


def principal_axes(z: Features, mean: Array, where: Array) -> Basis:
    """The basis of `z` − `mean`. With more dense features than rows it spans the rows alone."""
    z = jax.lax.stop_gradient(z)
    if isinstance(z, Rows):
        return _of_sparse(z.two_way(), mean, where.sum().astype(z.dtype))
    z, span = masked(z - mean, where), None
    if z.shape[1] > z.shape[0]:
        span, triangle = linalg.qr(z.T)
        z = triangle.T
    _, axes = linalg.eigh(gram(z))
    coordinates = matmul(z, axes)
    # Measured, since small eigenvalues are lost to rounding.
    variances = jnp.square(coordinates).sum(0)
    axes = axes if span is None else matmul(span, axes)
    return DenseBasis(axes, coordinates, jax.lax.optimization_barrier(coordinates.T), variances)


def _of_sparse(z: Rows, mean: Array, count: Array) -> SparseBasis:
    if has_small_gram(z):
        variances, axes = linalg.eigh(gram(z) - count * jnp.outer(mean, mean))
    else:
        axes, variances = None, jax.ops.segment_sum(z.values**2, z.columns, z.width)
        variances -= count * mean**2
    return SparseBasis(axes, z, mean, jnp.maximum(variances, 0))
