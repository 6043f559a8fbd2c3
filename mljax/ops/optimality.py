"""A second opinion on an SVM's solution, from the features as they were given.

The solver stops on a duality gap that it measures along principal axes, and so cannot see what
rounding did to those axes, or what a few extreme rows did to their variances.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.distances import centre
from mljax.ops.products import matmul, shifted_product
from mljax.ops.sparse import Features, Rows


class Original(NamedTuple):
    z: Features
    mean: Array
    # (d, n), less a row from their midst: less the mean, an outlier would round the others away.
    columns: Features
    squares: Features

    def outputs(self, weights: Array, bias: Array) -> Array:
        """w·z + b, rounded as it is in the model's scores."""
        return shifted_product(self.z, self.mean, weights) + bias

    def largest_gain(self, weights: Array, t: Array, duals: Array, stiffness: Array) -> Array:
        """An estimate of how far the objective could fall if any one weight were to move.

        Only the rows with a dual resist a move: a feature's curvature is its variance among them.
        """
        shares = duals / jnp.maximum(duals.sum(), jnp.finfo(duals.dtype).tiny)
        middle, square = matmul(self.columns, shares), matmul(self.squares, shares)
        variance = jnp.maximum(square * (1 - 8 * jnp.finfo(t.dtype).eps) - middle**2, 0)
        gradient = weights - matmul(self.columns, duals * t) + middle * (duals * t).sum()
        return jnp.square(gradient * jax.lax.rsqrt(1 + stiffness * variance)).max() / 2


def original(z: Features, mean: Array, where: Array) -> Original:
    """`z` must be 0 outside `where`, and if sparse should know its transpose."""
    z = jax.lax.stop_gradient(z)
    if isinstance(z, Rows):
        return Original(z, mean, z.T, z.T.with_values(jnp.square(z.T.values)))
    columns = centre(z, where)[1].T
    return Original(z, mean, columns, jnp.square(columns))
