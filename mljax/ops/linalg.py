"""Every matrix factorisation, and the solves that use one.

`eigh`, `qr` and `inverse_root` are safe under `vmap`, and have no reverse-mode derivative.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array

from mljax.ops import device


def never_batched(function: Callable) -> Callable:
    """`function`, such that `vmap` loops over it wherever a batched factorisation could hang."""
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *args: (looped if device.strategy().batched_lapack_hangs else function)(*args)


@never_batched
def eigh(symmetric: Array) -> tuple[Array, Array]:
    """The eigenvalues in rising order, and the eigenvectors as columns."""
    values, vectors = jnp.linalg.eigh(symmetric)
    return values, vectors


@never_batched
def qr(matrix: Array) -> tuple[Array, Array]:
    orthonormal, triangle = jnp.linalg.qr(matrix)
    return orthonormal, triangle


@never_batched
def inverse_root(gram: Array) -> Array:
    """C⁻ᵀ, where `gram` = C Cᵀ."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return solve_lower(jnp.linalg.cholesky(gram), identity, transposed=True)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin decomposition U, s, Vᵀ."""
    left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left, values, right


def spectral_norm(symmetric: Array) -> Array:
    """No gradient passes through it."""
    return jnp.abs(jnp.linalg.eigvalsh(jax.lax.stop_gradient(symmetric))).max()


def cholesky(symmetric: Array) -> Array:
    """The lower triangular C with C Cᵀ = `symmetric`, or NaN if there is none."""
    return jax.lax.linalg.cholesky(symmetric, symmetrize_input=False)


def solve_lower(factor: Array, right: Array, *, transposed: bool = False) -> Array:
    """C⁻¹ `right`, or C⁻ᵀ `right`, for a lower triangular C."""
    return jax.scipy.linalg.solve_triangular(factor, right, lower=True, trans=int(transposed))


def solve_cholesky(factor: Array, right: Array) -> Array:
    """(C Cᵀ)⁻¹ `right`."""
    return jax.scipy.linalg.cho_solve((factor, True), right)
