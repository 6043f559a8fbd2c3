"""LIBSVM's problem: minimise ½‖w‖² + c Σ weight_i max(0, 1 − t_i (w·z_i + b)).

It is solved along principal axes, and the solution is then checked against the original features.
"""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from mljax.solvers.svm import multipliers
from mljax.solvers.svm.basis import Basis
from mljax.solvers.svm.optimality import Extended, Original

_DUAL_HEADROOM = 100  # How far the largest duals may be above their mean.


class Solution(NamedTuple):
    weights: Array
    bias: Array
    duals: Array
    steps: Array
    objective: Array
    converged: Array
    history: Array | None = None


def solve(
    optimizer: optax.GradientTransformation | None,
    basis: Basis,
    original: Original | Extended,
    t: Array,
    weight: Array | None,
    c: Array,
    smoothing: Array,
    tol: Array,
    max_steps: Array,
    margin_tol: float | None = None,
    history: Array | None = None,
) -> Solution:
    """Solve for the targets `t`: ±1, and 0 for a row to ignore. One class gives w = 0, b = ±1."""
    count = jnp.maximum(jnp.abs(t).sum(), 1)
    each = c if weight is None else c * jnp.where(t != 0, weight, 1)
    mean_c = c if weight is None else jnp.where(t.any(), (each * jnp.abs(t)).sum() / count, c)
    moments = jnp.append(basis.variances, count)
    problem = multipliers.Problem(
        margins=lambda v: t * (basis.times(v[:-1]) + v[-1]),
        pull=lambda duals: jnp.append(basis.correlate(duals * t), (duals * t).sum()),
        ceiling=each * jnp.abs(t),
        c=each,
        smoothing=smoothing,
        penalised=jnp.ones_like(moments).at[-1].set(0),
        moments=moments,
        terms=count,
        likely_dual=_likely_dual(basis, t, mean_c),
    )

    def second_opinion(point: multipliers.Point) -> tuple[Array, Array]:
        weights = basis.weights(point.unknowns[:-1])
        return weights, original.largest_gain(weights, t, point.duals, point.stiffness)

    one_class = ~((t > 0).any() & (t < 0).any())
    bias = jnp.where(one_class, jnp.sign(t.sum()), 0)
    first = multipliers.start(problem, (1 - problem.penalised) * bias, t * bias, one_class)
    best, weights, history = multipliers.minimise(
        problem,
        first,
        tol,
        max_steps,
        optimizer,
        second_opinion,
        original.mean,
        margin_tol,
        history,
    )

    # More steps cannot mend rounding: in the model's own margins, or along an axis that it hides.
    bias, lenient_tol = best.unknowns[-1], multipliers.lenient(tol)
    margins, penalty = t * original.outputs(weights, bias), jnp.square(weights).sum() / 2
    allowed = lenient_tol * best.objective
    faithful = penalty + problem.loss(margins + lenient_tol) <= best.objective + allowed
    squares = jnp.square(best.duals).sum()
    typical = jnp.where(squares > 0, squares / best.duals.sum(), 0)
    hidden = (basis.rounding / (1 + typical * basis.variances)).max() * squares / 2
    return Solution(
        weights,
        jnp.where(problem.usable, bias, jnp.nan),
        best.duals,
        best.steps,
        objective=jnp.where(faithful, best.objective, penalty + problem.loss(margins)),
        converged=best.converged & faithful & (hidden <= allowed),
        history=history,
    )


def _likely_dual(basis: Basis, t: Array, c: Array) -> Array:
    """c, unless large features separate the label so cheaply that no dual comes near it.

    The duals add up to at most twice the objective at any point, such as ridge regression's.
    """
    count = jnp.maximum(jnp.abs(t).sum(), 1)
    bias = t.sum() / count
    weights = basis.correlate(t - bias * jnp.abs(t)) / (basis.variances + 1 / c)
    weights = jnp.where(basis.variances > 1e3 * basis.rounding, weights, 0)
    losses = jnp.abs(t) * jnp.maximum(0.9 - t * (basis.times(weights) + bias), 0)
    mean_dual = (jnp.square(weights).sum() + 2 * c * losses.sum()) / count
    return jnp.where(mean_dual > 0, jnp.minimum(c, _DUAL_HEADROOM * mean_dual), c)
