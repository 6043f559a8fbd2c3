"""Kernel ridge regression with exact leave-one-out residuals, and a search over its settings."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops import linalg
from mljax.ops.loops import keep_if

Solution = tuple[Array, Array]

# Above this size the inverse is taken in panels, which skips over half of the work.
_PANEL_ROWS, _PANELS = 1000, 5


def solve(
    kernel: Array, targets: Array, where: Array, ridge: Array, roots: Array | None = None
) -> Solution:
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
    factor = linalg.cholesky(system.T)  # LAPACK goes by columns, so these transposes save copies.
    dual = linalg.solve_cholesky(factor, targets)

    # The diagonal of the inverse holds the squared column lengths of the factor's inverse.
    step = n if n <= _PANEL_ROWS else -(-n // _PANELS)
    diagonal = []
    for start in range(0, n, step):
        units = (index[start : start + step, None] == index[start:]).astype(kernel.dtype)
        panel = linalg.solve_lower(factor[start:, start:], units.T)
        diagonal.append(jnp.square(panel.T).sum(1))
    return dual, dual / jnp.concatenate(diagonal)[:, None]


def search(
    solved: Callable[[Array, Array], Solution],
    shape: tuple[int, int],
    exhaustive: Array,
    targets: Array,
) -> tuple[Array, Array, Solution]:
    """The (kernel, ridge) indices at which `solved` has the least residuals, and that solution.

    Unless `exhaustive`, every kernel is tried at the middle ridge, and only the best two go on
    to their neighbouring ridges, for as long as that helps.
    """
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

    def best_of(errors: Array) -> Array:
        return jnp.where(jnp.isnan(errors), jnp.inf, errors).argmin()

    def try_next(carry: tuple[Array, Solution]) -> tuple[Array, Solution]:
        errors, kept = carry
        place = wanted(errors).argmax()
        pair = jnp.unravel_index(place, shape)
        solution = solved(*pair)
        error = jnp.square(solution[1]).sum()
        # NaN marks a pair that is yet to be tried, so a failed one must be inf.
        errors = errors.at[pair].set(jnp.where(jnp.isnan(error), jnp.inf, error))
        return errors, keep_if(best_of(errors) == place, solution, kept)

    start = jnp.full(shape, jnp.nan, float), (jnp.full_like(targets, jnp.nan),) * 2
    errors, solution = lax.while_loop(lambda carry: wanted(carry[0]).any(), try_next, start)
    return *divmod(best_of(errors), shape[1]), solution
