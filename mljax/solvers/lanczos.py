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

    def extend(carry: tuple[Array, Array], _: None) -> tuple[Any, Any]:
        residual, last = carry
        beta = safe_sqrt(jnp.square(residual).sum(0))
        vector = residual / jnp.where(beta > 0, beta, 1)
        image = times(vector)
        alpha = (vector * image).sum(0)
        return (image - alpha * vector - beta * last, vector), (vector, alpha, beta)

    basis, alphas, betas = lax.scan(extend, (b, jnp.zeros_like(b)), length=steps)[1]
    # A smaller λ would only magnify the rounding of b.
    ridge = jnp.maximum(ridge, 64 * jnp.finfo(b.dtype).eps * lax.stop_gradient(alphas.max(0)))
    weights = _first_column_of_inverse(alphas + ridge, betas.at[0].set(0)) * betas[0]
    return sum((basis[step] * weights[step] for step in range(1, steps)), basis[0] * weights[0])


def _first_column_of_inverse(diagonal: Array, beside: Array) -> Array:
    """Of a symmetric tridiagonal matrix, in which `beside[i]` joins the rows i − 1 and i."""

    def eliminate(below: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        pivot = row[0] - below
        return jnp.square(row[1]) / pivot, pivot

    _, pivots = lax.scan(eliminate, jnp.zeros_like(diagonal[0]), (diagonal, beside), reverse=True)
    return jnp.cumprod(-beside.at[0].set(-1) / pivots, axis=0)
