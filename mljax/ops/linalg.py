"""Every matrix factorisation, and the solves that use one.

On a CPU none becomes a batched LAPACK call under `vmap`, and nor do their derivatives, since such
calls can hang. An accelerator batches small matrices alone. `eigh`, `qr` and `tridiagonal` have no
reverse-mode derivative.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array

from mljax.ops import loops
from mljax.ops.products import matmul
from mljax.runtime import device

_SPARE_ROWS = 32


def _suits_a_batch(matrix: Array) -> bool:
    return min(matrix.shape) <= device.strategy().largest_batched_factor


def batched_if_small(function: Callable) -> Callable:
    """`function` of a matrix, such that `vmap` loops over it unless the device does better."""
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda matrix: (function if _suits_a_batch(matrix) else looped)(matrix)


@batched_if_small
def eigh(symmetric: Array) -> tuple[Array, Array]:
    """The eigenvalues in rising order, and the eigenvectors as columns."""
    values, vectors = jnp.linalg.eigh(symmetric)
    return values, vectors


@batched_if_small
def qr(matrix: Array) -> tuple[Array, Array]:
    orthonormal, triangle = jnp.linalg.qr(matrix)
    return orthonormal, triangle


@batched_if_small
def tridiagonal(symmetric: Array) -> tuple[Array, Array, Array]:
    """T's diagonal and the one below it, and Qᵀ, where `symmetric` = Q T Qᵀ.

    Householder's reflections pile the largest eigenvalues onto the first rows, whose rounding then
    spoils the small ones. So spare rows go first, and T and Qᵀ have as many more.
    """
    spare, n = _SPARE_ROWS + 1, len(symmetric)
    padded, index = jnp.pad(symmetric, (spare, 0)), jnp.arange(spare + n)
    padded += (index[:, None] == index) * (index < spare) * jnp.trace(symmetric) / n
    # The first column only sets the first direction, here to one near the top eigenvector.
    padded = padded.at[0, spare:].set(symmetric.sum(0))
    # LAPACK goes by columns, so these transposes save copies.
    reflectors, diagonal, below, scales = jax.lax.linalg.tridiagonal(padded.T)
    orthogonal = jax.lax.linalg.householder_product(reflectors[1:, :-1], scales)
    return diagonal[1:], below[1:], orthogonal.T[:, _SPARE_ROWS:]


@jax.custom_jvp
@batched_if_small
def inverse_root(gram: Array) -> Array:
    """C⁻ᵀ, where `gram` = C Cᵀ."""
    return _substitute(True, jnp.linalg.cholesky(gram), jnp.eye(len(gram), dtype=gram.dtype))


@inverse_root.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = inverse_root(*primals)
    whole = matmul(root.T, matmul(*tangents, root))
    return root, -matmul(root, jnp.triu(whole, 1) + jnp.diag(jnp.diag(whole)) / 2)


def least_squares(matrix: Array, targets: Array) -> Array:
    """The shortest x that brings `matrix` @ x nearest to the vector `targets`."""
    fixed, cutoff = jax.lax.stop_gradient(matrix), 100 * jnp.finfo(matrix.dtype).eps
    inverse = batched_if_small(partial(jnp.linalg.pinv, rtol=cutoff))(fixed)
    rough = matmul(inverse, jax.lax.stop_gradient(targets))
    # One step of refinement carries the derivatives, so that none passes through the SVD.
    residual = targets - matmul(matrix, rough)
    turning = matmul(matmul(residual, matrix - fixed), inverse)
    return rough + matmul(inverse, residual + turning)


@jax.custom_jvp
def top_projector(symmetric: Array, count: Array) -> Array:
    """EEᵀ, where E holds the eigenvectors of the `count` largest eigenvalues."""
    vectors = eigh(symmetric)[1]
    return matmul(vectors * (jnp.arange(len(vectors))[::-1] < count), vectors.T)


@top_projector.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
    # Only pairs of one kept and one dropped eigenvector count, so other repeats do no harm.
    values, vectors = eigh(primals[0])
    kept = (jnp.arange(len(values))[::-1] < primals[1]).astype(values.dtype)
    gaps = values[:, None] - values
    rates = jnp.where(gaps == 0, 0, (kept[:, None] - kept) / jnp.where(gaps == 0, 1, gaps))
    turned = matmul(matmul(vectors.T, tangents[0]), vectors)
    return matmul(vectors * kept, vectors.T), matmul(matmul(vectors, rates * turned), vectors.T)


@jax.custom_jvp
def spectral_norm(symmetric: Array) -> Array:
    return jnp.abs(batched_if_small(lambda a: jnp.linalg.eigvalsh(a))(symmetric)).max()


@spectral_norm.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    vector = outermost(*primals)
    value, change = (matmul(vector, matmul(a, vector)) for a in (*primals, *tangents))
    return spectral_norm(*primals), jnp.sign(value) * change


def outermost(symmetric: Array) -> Array:
    """The eigenvector whose eigenvalue is largest in size. No gradient passes through it."""
    values, vectors = eigh(jax.lax.stop_gradient(symmetric))
    return vectors[:, jnp.abs(values).argmax()]


@jax.custom_jvp
def cholesky(symmetric: Array) -> Array:
    """The lower triangular C with C Cᵀ = `symmetric`, or NaN if there is none."""
    return batched_if_small(lambda a: jax.lax.linalg.cholesky(a, symmetrize_input=False))(symmetric)


@cholesky.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # From dA = dC Cᵀ + C dCᵀ, C⁻¹dC is the lower half of C⁻¹ dA C⁻ᵀ.
    factor = cholesky(*primals)
    whole = solve_lower(factor, solve_lower(factor, *tangents).T)
    return factor, matmul(factor, jnp.tril(whole, -1) + jnp.diag(jnp.diag(whole)) / 2)


def solve_lower(factor: Array, right: Array, *, transposed: bool = False) -> Array:
    """C⁻¹ `right`, or C⁻ᵀ `right`, for a lower triangular C and a matrix `right`."""
    if _suits_a_batch(factor):
        return _substitute(transposed, factor, right)
    # A custom vmap has no reverse mode, but a linear solve's derivatives are only more solves.
    return jax.lax.custom_linear_solve(
        partial(matmul, factor.T if transposed else factor),
        right,
        solve=lambda _, right: _substitute_unbatched(transposed)(factor, right),
        transpose_solve=lambda _, right: _substitute_unbatched(not transposed)(factor, right),
    )


def solve_cholesky(factor: Array, right: Array) -> Array:
    """(C Cᵀ)⁻¹ `right`."""
    return solve_lower(factor, solve_lower(factor, right), transposed=True)


def _substitute(transposed: bool, factor: Array, right: Array) -> Array:
    return jax.scipy.linalg.solve_triangular(factor, right, lower=True, trans=int(transposed))


def _substitute_unbatched(transposed: bool) -> Callable[[Array, Array], Array]:
    solve = jax.custom_batching.custom_vmap(lambda *args: _substitute(transposed, *args))

    @solve.def_vmap
    def _(size: int, batched: list[bool], factor: Array, right: Array) -> tuple[Array, bool]:
        if batched[0]:
            return loops.loop_over_batch(solve, size, batched, (factor, right)), True
        # With one factor, the whole batch is just more columns.
        columns = solve(factor, right.swapaxes(0, 1).reshape(len(factor), -1))
        return columns.reshape(len(factor), size, -1).swapaxes(0, 1), True

    return solve
