"""Conjugate gradients for (A + λI)a = b, in Lanczos's form.

The basis does not depend on λ, so a batch of λ shares every product with A.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.distances import safe_sqrt


def solve(times: Callable[[Array], Array], b: Array, ridge: Any, steps: int) -> Array:
    """For each column of `b`, what so many steps from 0 give. `times(v)` is Av, with A ⪰ 0."""

    basis: list[Array] = []
    alphas, betas, residual = [], [], b
    for _ in range(steps):
        betas.append(beta := safe_sqrt(jnp.square(residual).sum(0)))
        basis.append(residual / jnp.where(beta > 0, beta, 1))
        image = times(basis[-1])
        # In theory only the last two overlap it. Without the others, rounding grows at each step.
        overlaps = [(vector * image).sum(0) for vector in basis]
        residual = image - sum(map(jnp.multiply, basis, overlaps))
        alphas.append(overlaps[-1])
    diagonal = jnp.stack(alphas)
    # A smaller λ would only magnify the rounding of b.
    ridge = jnp.maximum(ridge, 64 * jnp.finfo(b.dtype).eps * lax.stop_gradient(diagonal.max(0)))
    weights = _first_column_of_inverse(diagonal + ridge, jnp.stack(betas).at[0].set(0)) * betas[0]
    return sum(map(jnp.multiply, basis, weights), jnp.zeros_like(b))


def _first_column_of_inverse(diagonal: Array, beside: Array) -> Array:
    """Of a symmetric tridiagonal matrix, in which `beside[i]` joins the rows i − 1 and i."""

    def eliminate(below: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        pivot = row[0] - below
        return jnp.square(row[1]) / pivot, pivot

    _, pivots = lax.scan(eliminate, jnp.zeros_like(diagonal[0]), (diagonal, beside), reverse=True)
    return jnp.cumprod(-beside.at[0].set(-1) / pivots, axis=0)
