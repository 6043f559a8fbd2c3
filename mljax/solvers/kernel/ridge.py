"""Kernel ridge regression with exact leave-one-out residuals, and a search over its settings."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.ops import linalg
from mljax.ops.loops import batch_max, keep_if, loop_over_batch
from mljax.ops.products import matmul
from mljax.runtime import device

Solution = tuple[Array, Array]

# Above this size the inverse is taken in panels, which skips over half of the work.
_PANEL_ROWS, _PANELS = 1000, 5
_FEWEST_RIDGES = 5  # For which one tridiagonal form costs less than a Cholesky factor of each.
_TINY_RIDGE = 8  # In eps times the largest eigenvalue.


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


@jax.custom_batching.custom_vmap
def solve_sharing(
    kernel: Array, targets: Array, where: Array, ridge: Array, roots: Array | None
) -> Solution:
    """`solve` without derivatives. Under `vmap`, the ridges of one kernel share a factorisation."""
    return solve(kernel, targets, where, ridge, roots)


@solve_sharing.def_vmap
def _(size: int, batched: list[Any], *args: Any) -> tuple[Solution, tuple[bool, bool]]:
    only_ridge = batched[3] and sum(jax.tree.leaves(batched)) == 1
    if only_ridge and size >= _FEWEST_RIDGES and device.has_tridiagonal():
        return _unless_tiny(_solve_each(*args), *args), (True, True)
    if device.strategy().prefers_loops:  # Only one n × n system is then held at a time.
        return loop_over_batch(solve_sharing, size, batched, args), (True, True)
    axes = jax.tree.map(lambda has: 0 if has else None, tuple(batched))
    return jax.vmap(solve, axes)(*args), (True, True)


def _unless_tiny(
    found: Solution, kernel: Array, targets: Array, where: Array, ridges: Array, roots: Array | None
) -> Solution:
    """A ridge that is near the rounding of the largest eigenvalue gets its own Cholesky factor."""
    scales = where.astype(kernel.dtype) * (1 if roots is None else roots)
    sums = scales * jnp.sum(kernel * scales, 1, where=where)
    largest = jnp.max(sums, where=where, initial=0)

    def one(each: tuple[Array, Solution]) -> Solution:
        ridge, shared = each
        is_tiny = batch_max(ridge < _TINY_RIDGE * jnp.finfo(kernel.dtype).eps * largest)
        return lax.cond(
            is_tiny, lambda: solve(kernel, targets, where, ridge, roots), lambda: shared
        )

    return lax.map(one, (ridges, found))


def _solve_each(
    kernel: Array, targets: Array, where: Array, ridges: Array, roots: Array | None
) -> Solution:
    """For each ridge. With K = QTQᵀ and T + λI = LDLᵀ, the inverse is (L⁻¹Qᵀ)ᵀ D⁻¹ (L⁻¹Qᵀ).

    T is tridiagonal and L has two diagonals, so a ridge costs n². Going on to T's eigenvectors
    would take longer, and lose a digit or two.
    """
    if roots is not None:
        dual, residuals = _solve_each(roots[:, None] * kernel * roots, targets, where, ridges, None)
        return roots[:, None] * dual, residuals
    n, ridges = len(kernel), ridges[:, None]
    system = jnp.where(where[:, None] & where, kernel, jnp.eye(n, dtype=kernel.dtype))
    diagonal, below, turn = linalg.tridiagonal(system)

    def eliminate(carry: tuple[Array, ...], row: tuple[Array, ...]) -> tuple[Any, Any]:
        (pivot, turned, target, inverse), (own, left, of_turn, of_targets) = carry, row
        factor = left / pivot
        pivot = own + ridges - factor * left
        pivot = jnp.where(pivot > 0, pivot, jnp.nan)  # As when there is no Cholesky factor.
        turned, target = of_turn - factor * turned, of_targets - factor * target
        return (pivot, turned, target, inverse + turned**2 / pivot), (factor, target / pivot)

    def substitute(following: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        factor, target = row
        return factor * (target - following), target - following

    rows = diagonal, jnp.pad(below, (1, 0)), turn, matmul(turn, targets)
    per_row, per_label = (jnp.zeros((len(ridges), size), kernel.dtype) for size in targets.shape)
    start = jnp.ones_like(ridges), per_row, per_label, per_row
    (*_, inverse), factored = lax.scan(eliminate, start, rows)
    _, solved = lax.scan(substitute, per_label, factored, reverse=True)
    dual = matmul(solved.reshape(len(turn), -1).T, turn).reshape(len(ridges), -1, n).mT
    dual = jnp.where(where[:, None], dual, 0)
    return dual, dual / inverse[..., None]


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
