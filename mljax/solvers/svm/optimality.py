"""A second opinion on an SVM's solution, from the features as they were given.

The solver stops on a duality gap that it measures along principal axes, and so cannot see what
rounding did to those axes, or what a few extreme rows did to their variances.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul, shifted_product, tall_inner
from mljax.ops.rows import masked, row_squares
from mljax.ops.sparse import Features, Rows
from mljax.runtime import shards


class Original(NamedTuple):
    """Dense features are kept less their mean, and sparse ones as they are."""

    z: Features
    mean: Array
    # Less a row from their midst: less the mean, an outlier would round the others away.
    shifted: Features

    def outputs(self, weights: Array, bias: Array) -> Array:
        """w·z + b, rounded as it is in the model's scores."""
        if isinstance(self.z, Rows):
            return shifted_product(self.z, self.mean, weights) + bias
        return tall_inner(weights, self.z) + bias

    def combined(self, beta: Array) -> Array:
        """Σ β_i z_i, for β that add up to 0."""
        return matmul(self.z.T, beta) if isinstance(self.z, Rows) else matmul(beta, self.z)

    def variances(self, shares: Array) -> Array:
        """Each feature's, among rows that count by their `shares`."""
        return self._variances(shares, matmul(self.shifted.T, shares))

    def _variances(self, shares: Array, middle: Array) -> Array:
        if isinstance(self.shifted, Rows):
            columns = self.shifted.T
            square = matmul(columns.with_values(jnp.square(columns.values)), shares)
        else:
            square = matmul(shares, jnp.square(self.shifted))
        return jnp.maximum(square * (1 - 8 * jnp.finfo(shares.dtype).eps) - middle**2, 0)

    def largest_gain(self, weights: Array, t: Array, duals: Array, stiffness: Array) -> Array:
        """An estimate of how far the objective could fall if any one weight were to move.

        Only the rows with a dual resist a move: a feature's curvature is its variance among them.
        """
        shares = duals / jnp.maximum(duals.sum(), jnp.finfo(duals.dtype).tiny)
        if isinstance(self.shifted, Rows):
            columns = self.shifted.T
            middle, pull = matmul(columns, shares), matmul(columns, duals * t)
        else:
            middle, pull = matmul(jnp.stack([shares, duals * t]), self.shifted)
        variance = self._variances(shares, middle)
        gradient = weights - pull + middle * (duals * t).sum()
        return jnp.square(gradient * jax.lax.rsqrt(1 + stiffness * variance)).max() / 2


class Extended(NamedTuple):
    """`Original`, followed by centred 0/1 columns, which rounding cannot harm."""

    first: Original
    columns: Array

    @property
    def mean(self) -> Array:
        return jnp.pad(self.first.mean, (0, self.columns.shape[1]))

    def outputs(self, weights: Array, bias: Array) -> Array:
        d = len(self.first.mean)
        return self.first.outputs(weights[:d], bias) + tall_inner(weights[d:], self.columns)

    def combined(self, beta: Array) -> Array:
        return jnp.append(self.first.combined(beta), matmul(beta, self.columns))

    def largest_gain(self, weights: Array, t: Array, duals: Array, stiffness: Array) -> Array:
        return self.first.largest_gain(weights[: len(self.first.mean)], t, duals, stiffness)


def original(z: Features, mean: Array, where: Array) -> Original:
    """`z` must be 0 outside `where`, and if sparse should know its transpose."""
    z = jax.lax.stop_gradient(z)
    if isinstance(z, Rows):
        return Original(z, mean, z)
    centred = masked(z - mean, where)
    middle = shards.row(z, jnp.argmin(jnp.where(where, row_squares(centred), jnp.inf)))
    return Original(centred, mean, masked(z - middle, where))
