"""The leading principal axes of dense or sparse rows, by subspace iteration."""

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops import linalg
from mljax.ops.products import gram, matmul, shifted_product
from mljax.ops.sparse import Features

_PASSES = 4
_NEGLIGIBLE = 1e-5  # Of the largest squared length. Shorter directions may be mere rounding.


def leading_axes(x: Features, mean: Array, weight: Array, start: Array) -> Array:
    """Columns that roughly span as many of the top axes of x − mean as the random `start` has.

    They are orthonormal, except that those beyond the rank of the rows fade to 0.
    """

    def turn(axes: Array, _: None) -> tuple[Array, None]:
        coordinates = weight[:, None] * shifted_product(x, mean, axes)
        # They add up to 0 over the rows, so the mean needs no second subtraction.
        axes = matmul(x.T, coordinates)
        axes /= jnp.maximum(jnp.abs(axes).max(), jnp.finfo(axes.dtype).tiny)
        products = gram(axes)
        shift = _NEGLIGIBLE * jnp.maximum(jnp.diag(products).max(), 1)
        root = linalg.inverse_root(products + shift * jnp.eye(len(products), dtype=axes.dtype))
        return matmul(axes, root), None

    return lax.scan(turn, start, length=_PASSES)[0]
