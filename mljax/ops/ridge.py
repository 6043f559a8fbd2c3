"""Kernel ridge regression with exact leave-one-out residuals, and a search over its settings."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops import linalg

# Above this size the inverse is taken in three panels, which skips about half of the work.
_PANEL_ROWS = 1000


def solve(
    kernel: Array, targets: Array, where: Array, ridge: Array, roots: Array | None = None
) -> tuple[Array, Array]:
    """The dual solution a, and the leave-one-out residuals a_i / [(K + λI)⁻¹]_ii.

    `targets` must be 0 outside `where`. This uses a Cholesky factor: it costs a seventh of an
    eigendecomposition, and has gradients where eigenvalues repeat. If the rows have weights,
    `roots` holds their square roots, by which the targets and the residuals are scaled.
    """
    if roots is not None:
        dual, residuals = solve(roots[:, None] * kernel * roots, targets, where, ridge)
        return roots[:, None] * dual, residuals
    n = len(kernel)
    # Tied to the ridge, the n × n masks are not lifted out of a search's loop and kept in memory.
    where, index, ridge = lax.optimization_barrier((where, jnp.arange(n), ridge))
    system = jnp.where(where[:, None] & where, kernel, 0) + ridge * (index[:, None] == index)
    factor = linalg.cholesky(system)
    dual = linalg.solve_cholesky(factor, targets)

    # The diagonal of the inverse holds the squared column lengths of the factor's inverse.
    step = n if n <= _PANEL_ROWS else -(-n // 3)
    diagonal = []
    for start in range(0, n, step):
        columns = (index[start:, None] == index[start : start + step]).astype(kernel.dtype)
        panel = linalg.solve_lower(factor[start:, start:], columns)
        diagonal.append(jnp.square(panel).sum(0))
    return dual, dual / jnp.concatenate(diagonal)[:, None]


def search(
    error: Callable[[Array, Array], Array], shape: tuple[int, int], exhaustive: Array
) -> tuple[Array, Array]:
    """The (kernel, ridge) indices with the least `error(kernel, ridge)`.

    Unless `exhaustive`, every kernel is tried at the middle ridge, and only the best two go on
    to their neighbouring ridges, for as long as that helps.
    """
    if shape == (1, 1):
        return jnp.array(0), jnp.array(0)
    ridge = jnp.arange(shape[1])

    def wanted(errors: Array) -> Array:
        untried = jnp.isnan(errors)
        known = jnp.where(untried, jnp.inf, errors)
        least = known.min(1)
        leads = (least[:, None] > least).sum(1) < 2
        beside_best = jnp.abs(ridge - known.argmin(1)[:, None]) == 1
        opening = untried & (ridge == shape[1] // 2)
        narrow = jnp.where(opening.any(), opening, leads[:, None] & beside_best)
        return untried & (narrow | exhaustive | (least.min() == jnp.inf) & ~opening.any())

    def try_next(errors: Array) -> Array:
        pair = jnp.unravel_index(wanted(errors).argmax(), shape)
        value = error(*pair)
        # NaN marks a pair that is yet to be tried, so a failed one must be inf.
        return errors.at[pair].set(jnp.where(jnp.isnan(value), jnp.inf, value))

    errors = lax.while_loop(
        lambda errors: wanted(errors).any(), try_next, jnp.full(shape, jnp.nan, float)
    )
    best = jnp.where(jnp.isnan(errors), jnp.inf, errors).argmin()
    return best // shape[1], best % shape[1]
