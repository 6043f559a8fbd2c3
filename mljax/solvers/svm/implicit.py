"""One SVM's solution, with the derivative of the exact one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import principal
from mljax.ops.products import matmul
from mljax.ops.rows import weighted
from mljax.solvers.svm import dual, hinge

# The derivative needs the right rows on the margin, which a fit's duality gap does not ensure.
_TOL = 1e-6
_MARGIN_ROUNDING = 16  # In eps: how far a solution's margins may be from where its duals put them.
_KERNEL_MARGINS = 0.4  # Times `tol`: the same for a solution in the dual.
_STEPS_PER_STEP, _FEWEST_STEPS = 20, 500  # To get there, against the steps that the fit took.
_WORST_MARGIN = 1e-3
# A rare label's w can be 0, with most rows on the margin, and it then stays 0. One that is nearly 0
# hardly moves with c, whichever rows those are. These are the most that w adds to a margin.
_FLAT, _FAINT = 1e-4, 1e-2


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def solve(
    method: Any,
    z: Array,
    c: Array,
    smoothing: Array,
    weight: Array | None,
    views: Any,
    t: Array,
    limits: Any,
) -> hinge.Solution:
    """`views` are a basis or a kernel, and the original features.

    `method` is the optimiser or None on a basis, and the solver's name on a kernel. The `limits`
    are `tol`, `max_steps`, and on a basis any history to fill in.
    """
    *limits, history = limits
    recorded = () if history is None else (None, history)
    return _solve(method, c, smoothing, weight, views, t, *limits, *recorded)


def _solve(
    method: Any, c: Array, smoothing: Array, weight: Any, views: Any, t: Array, *limits: Any
) -> hinge.Solution:
    """The `limits` are `tol`, `max_steps`, and any `margin_tol` and history."""
    view, original = views
    t = t if weight is None else jnp.where(weight > 0, t, 0)
    solve: Callable = dual.solve if isinstance(view, dual.Kernel) else hinge.solve
    return solve(method, view, original, t, weight, c, smoothing, *limits)


@solve.defjvp
def _implicit_derivative(method: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Differentiate the optimality conditions, in place of the solver's steps.

    Row i has its own c_i = c·weight_i. With β = α·t they are w = Σ β_i z_i and Σ β_i = 0, where a
    free row (0 < α < c_i) stays on the margin, w·z_i + b = t_i − β_i·smoothing/c_i, and every other
    α is 0 or c_i.
    """
    z, c, smoothing, weight, _, t, _ = primals
    dz, dc, dsmoothing, dweight, *_ = tangents
    if z is None:
        raise ValueError("Differentiating through an SVM's fit needs dense features.")
    found = solve(method, *primals)
    best, is_near, is_exact = _exact(method, found, *primals)
    # What follows is differentiated at these values, so they must be exact too.
    found = found._replace(weights=best.weights, bias=best.bias, objective=best.objective)
    if weight is None:
        weight, dweight = jnp.ones_like(t), jnp.zeros_like(t)
    reach = jnp.abs(matmul(z, best.weights)).max()
    is_faint = is_near & (reach < _FAINT)
    by_rows = _nan_unless(is_exact | (is_faint & (reach < _FLAT)), z)
    dz, dweight, dsmoothing = by_rows * dz, by_rows * dweight, by_rows * dsmoothing
    beta, free = best.duals * t, (best.duals > 0) & (best.duals < c * weight)
    free_weight = jnp.where(free.any(), (free * weight).sum(), 1)
    share, roots = free * weight / free_weight, jnp.sqrt(free * weight)
    slack = jnp.abs(t) * jnp.maximum(1 - t * (matmul(z, best.weights) + best.bias), 0)
    rounded, width = jnp.minimum(slack, smoothing), jnp.where(smoothing > 0, smoothing, 1)
    # β/c_i. A row with the weight 0 has no dual, so its loss's slope tells what it would get.
    slope = jnp.where(slack > smoothing, 1, rounded / width)
    fill = jnp.where(weight > 0, beta / (c * jnp.where(weight > 0, weight, 1)), t * slope)

    # How w and the free rows' margins would move if each α/c_i were held fixed, and the free rows
    # took up what that adds to Σ β...
    centre, added = matmul(share, z), c * fill * dweight
    beta -= share * beta.sum()  # It is 0 but for rounding, which a shift of all rows would magnify.
    drift = matmul(beta, dz) + dc / c * best.weights + matmul(added, z - centre)
    slip = matmul(dz, best.weights) + dsmoothing * fill
    # ...and the change in the free α that puts those rows back.
    sizes, eps = jnp.linalg.norm(weighted(z, roots), axis=0), jnp.finfo(z.dtype).eps
    negligible = eps * jnp.min(sizes, where=sizes > 0, initial=jnp.inf) ** 2
    rows = weighted(z - centre, roots)
    axes, coordinates, variances = principal.of_some_rows(rows, free, negligible)
    spanned = variances > (30 * eps * matmul(sizes, jnp.abs(axes))) ** 2  # More than rounding.
    spanned &= (variances[:, None] < variances).sum(1) < free.sum() - 1  # The rank of `rows`.
    along, give = matmul(drift, axes), smoothing / c
    for _ in range(3):  # What a projection leaves by rounding still counts in a dwarfing column.
        drift -= matmul(axes, matmul(drift, axes))
    dweights = drift + matmul(axes, jnp.where(spanned, 0, along))
    for _ in range(3):  # Once would do, if rounding had left the coordinates orthogonal.
        off_margin = roots * slip + matmul(rows, dweights)
        pushed = give * (along - matmul(dweights, axes)) - matmul(off_margin, coordinates)
        dweights += matmul(axes, pushed / jnp.where(spanned, variances + give, jnp.inf))
    dbias = -(centre * dweights).sum() - (share * slip).sum()
    dbias += added.sum() * smoothing / (c * free_weight)

    loss = best.objective - jnp.square(best.weights).sum() / 2
    dobjective = dc / c * loss - (beta * (slip - dsmoothing * fill / 2)).sum()
    dobjective += c * (dweight * (slack - rounded + rounded**2 / (2 * width))).sum()
    still = jax.tree.map(jax.custom_derivatives.zero_from_primal, found)
    sure = _nan_unless(is_exact | is_faint, z)
    return found, still._replace(weights=sure * dweights, bias=sure * dbias, objective=dobjective)


def _nan_unless(valid: Array, like: Array) -> Array:
    return jnp.where(valid, 1, jnp.nan).astype(like.dtype)


def _exact(
    method: Any, found: hinge.Solution, *problem: Any
) -> tuple[hinge.Solution, Array, Array]:
    """A closer solution, whether it is near, and whether it shows which rows are on the margin."""
    z, c, smoothing, weight, views, t, (tol, max_steps, _) = problem
    steps = jnp.minimum(_STEPS_PER_STEP * found.steps, max_steps) + _FEWEST_STEPS
    margin_tol = max(_MARGIN_ROUNDING * float(jnp.finfo(z.dtype).eps), 1e-10)
    t = t if weight is None else jnp.where(weight > 0, t, 0)
    if isinstance(views[0], dual.Kernel):  # Its rounding allows no closer margins.
        margin_tol = _KERNEL_MARGINS * tol
    else:
        method, tol = None, jnp.minimum(tol, _TOL)
    best = _solve(method, c, smoothing, weight, views, t, tol, steps, margin_tol)

    # Short of that, it will do if each row off the margin is further off than any row is misplaced.
    each = c * jnp.abs(t) * (1 if weight is None else weight)
    fill = best.duals / jnp.where(each > 0, each, 1)
    excess = t * (matmul(z, best.weights) + best.bias) - 1 + smoothing * fill
    error = jnp.abs(excess).max(where=jnp.where(excess > 0, fill > 0, best.duals < each), initial=0)
    is_off = (t != 0) & ((fill == 0) | (best.duals == each))
    is_near = error < _WORST_MARGIN
    is_clear = is_near & (jnp.abs(excess) > 2 * error).all(where=is_off)
    return best, is_near, best.converged | is_clear
