"""A design matrix X, for least squares with one row of weights per label."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

from mljax.ops import linalg, sparse
from mljax.ops.products import gram, has_small_gram, matmul
from mljax.ops.sparse import Features

_LANCZOS_STEPS = 64
_MOST_CG_STEPS = 2000


class Design(NamedTuple):
    """X is `x` and then `extra`. With many features XᵀX is never formed, and `gram` is None."""

    x: Features
    extra: Array
    gram: Array | None

    def predict(self, w: Array) -> Array:
        """(XWᵀ)ᵀ"""
        d = self.x.shape[1]
        return (matmul(self.x, w[:, :d].T) + matmul(self.extra, w[:, d:].T)).T

    def correlate(self, values: Array) -> Array:
        """`values` @ X"""
        return jnp.vstack([matmul(self.x.T, values.T), matmul(self.extra.T, values.T)]).T

    def times_gram(self, w: Array) -> Array:
        return self.correlate(self.predict(w)) if self.gram is None else matmul(w, self.gram)


def design(x: Features, extra: Array) -> Design:
    matrix = Design(sparse.two_way(x), extra, None)
    if not has_small_gram(x):
        return matrix
    border = matrix.correlate(extra.T)
    top = jnp.hstack([gram(matrix.x), border[:, : x.shape[1]].T])
    return matrix._replace(gram=jnp.vstack([top, border]))


def ridge(matrix: Design, targets: Array, gamma: Array) -> tuple[Array, Array]:
    """The transpose of (XᵀX + γI)⁻¹XᵀY for `targets` = Yᵀ, and whether it was reached."""
    right, eps = matrix.correlate(targets), jnp.finfo(targets.dtype).eps

    def residual(w: Array) -> Array:
        return matrix.correlate(targets - matrix.predict(w)) - gamma * w

    if matrix.gram is None:
        w, _ = cg(
            lambda w: matrix.times_gram(w) + gamma * w, right, tol=eps, maxiter=_MOST_CG_STEPS
        )
        return w, jnp.linalg.norm(residual(w)) <= eps**0.5 * jnp.linalg.norm(right)

    # Rounding can leave the Gram matrix indefinite by more than γ, so the factor is of a slightly
    # stiffer matrix. Refining against X itself removes that bias and the Gram matrix's rounding.
    rounding = 4 * len(matrix.gram) ** 0.5 * eps * jnp.diag(matrix.gram)
    factor = linalg.cholesky(matrix.gram + jnp.diag(jnp.maximum(gamma, rounding)))

    def refine(w: Array, _: None) -> tuple[Array, None]:
        return w + linalg.solve_cholesky(factor, residual(w).T).T, None

    return jax.lax.scan(refine, jnp.zeros_like(right), length=3)[0], jnp.array(True)


def gram_norm(matrix: Design) -> Array:
    """‖XᵀX‖₂. No gradient passes through it."""
    matrix = jax.lax.stop_gradient(matrix)
    size = matrix.x.shape[1] + matrix.extra.shape[1]
    if matrix.gram is not None and size <= 2 * _LANCZOS_STEPS:
        return linalg.spectral_norm(matrix.gram)
    start = jax.random.uniform(jax.random.key(0), (1, size), matrix.extra.dtype, -0.5, 1)
    return linalg.spectral_norm(_lanczos(matrix.times_gram, start))


def _lanczos(times: Callable[[Array], Array], start: Array) -> Array:
    """A small tridiagonal matrix with the extreme eigenvalues of the symmetric map `times`."""

    def step(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        vector, before = carry
        image = times(vector) - before
        along = (image * vector).sum()
        image -= along * vector
        across = jnp.linalg.norm(image)
        carry = image / jnp.where(across > 0, across, 1), across * vector
        return carry, jnp.stack([along, across])

    carry = start / jnp.linalg.norm(start), 0 * start
    along, across = jax.lax.scan(step, carry, length=_LANCZOS_STEPS)[1].T
    return jnp.diag(along) + jnp.diag(across[:-1], 1) + jnp.diag(across[:-1], -1)
