"""Many solves with H = K/ridge + I, in a basis that makes them cheap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg
from mljax.ops.products import matmul


class Basis(NamedTuple):
    """It is orthonormal, so sums of products are the same in it."""

    into: Callable[[Array], Array]
    solve: Callable[[Array], Array]  # The product with H⁻¹, within the basis.
    back: Callable[[Array], Array]


def standard(kernel: Array, ridge: Any) -> Basis:
    """Each ridge takes a Cholesky factor, and a solve costs n²."""
    factor = linalg.cholesky(kernel / ridge + jnp.eye(len(kernel), dtype=kernel.dtype))
    return Basis(lambda z: z, lambda z: linalg.solve_cholesky(factor, z), lambda z: z)


def of_eigenvectors(kernel: Array, ridge: Any) -> Basis:
    """All ridges share it, and a solve costs n."""
    values, vectors = linalg.eigh(jax.lax.stop_gradient(kernel))
    scales = 1 + jnp.maximum(values, 0)[:, None] / ridge

    def times(z: Array) -> Array:  # Only derivatives call it, so none passes through `eigh`.
        return z + matmul(vectors.T, matmul(kernel, matmul(vectors, z))) / ridge

    def solve(z: Array) -> Array:
        return jax.lax.custom_linear_solve(times, z, lambda _, z: z / scales, symmetric=True)

    return Basis(lambda z: matmul(vectors.T, z), solve, lambda z: matmul(vectors, z))
