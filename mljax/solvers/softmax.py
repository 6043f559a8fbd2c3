"""Softmax regression over label sets: minimise c Σ −weight·log p(row's set) + ½‖weights‖².

Each set has its own weights and a free intercept, or else its logit is composed of its labels':
Σ_j y_j (w_j·x + b_j) + Σ_{j<k} θ_jk y_j y_k, in which b and θ count as weights.

L-BFGS runs along the principal axes of x, which are rescaled now and then as sets become separable.
The logits are linear in the unknowns, so its line search takes no matrix product.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
import optax.tree_utils as trees
from jax import Array
from jax.scipy.sparse.linalg import cg

from mljax.ops import histories, sparse
from mljax.ops.label_sets import LabelSets
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features, Rows
from mljax.solvers.svm import multipliers, optimality
from mljax.solvers.svm.basis import DenseBasis, SparseBasis, basis_for

_MEMORY = 6
_FIRST_ROUND = 12  # Steps. Each round is as long as all before it.
# Of the curvature at a round's start, about the share that counts in the flatter directions.
_WHITENING = 0.1
# The stopping rule trusts only this share of the curvature, which is an average over the rows.
_TRUSTED = 0.02
_TOL_FOR_DERIVATIVES = 1e-7
_LINE_SEARCH_STEPS = 20
_FLAT = 0.5  # The share of the slope that a line search may leave.


class Limits(NamedTuple):
    tol: Any
    max_steps: Any
    history: Array | None = None  # To fill in.


class Model(NamedTuple):
    """An output is weights·(x − mean) + bias. There is one for each set, or else for each label."""

    weights: Array
    bias: Array
    pairs: Array | None  # θ, above the diagonal.


class Solution(NamedTuple):
    model: Model
    steps: Array
    objective: Array
    converged: Array
    history: Array | None


class Design(NamedTuple):
    """All that the regressions on one set of features share."""

    x: Features
    mean: Array
    where: Array
    weight: Array  # 0 outside `where`, and 1 on average within it.
    c: Array
    basis: DenseBasis | SparseBasis


def design(x: Features, where: Array, c: Any, weight: Array | None = None) -> Design:
    x, c = sparse.two_way(masked(x, where)), jnp.asarray(c, x.dtype)
    mean = jax.lax.stop_gradient(column_means(x, where))
    if weight is None:
        weight = where.astype(x.dtype)
    else:
        typical = weight.mean(where=where)
        weight, c = jnp.where(where, weight / typical, 0), c * typical
    return Design(x, mean, where, weight, c, basis_for(x, mean, where, c))


def logits(model: Model, mean: Array, sets: Array, seen: Array, x: Features) -> Array:
    """Sets × rows. A set that was not `seen` gets −inf."""
    products = shifted_product(x, mean, model.weights.T).T
    return jnp.where(seen[:, None], _of_sets(model, sets, products), -jnp.inf)


def _of_sets(model: Model, sets: Array, products: Array) -> Array:
    outputs = products + model.bias[:, None]
    if model.pairs is None:
        return outputs
    sets = sets.astype(outputs.dtype)
    together = (matmul(sets, jnp.triu(model.pairs, 1)) * sets).sum(1)
    return matmul(sets, outputs) + together[:, None]


def _penalised(model: Model, mean: Array) -> tuple[Array, ...]:
    if model.pairs is None:
        return (model.weights,)
    return model.weights, model.bias - matmul(model.weights, mean), model.pairs


def _objective(data: Design, classes: LabelSets, model: Model) -> Array:
    values = logits(model, data.mean, classes.sets, classes.counts > 0, data.x)
    is_true = jnp.arange(len(values))[:, None] == classes.of_rows
    loss = -(data.weight * jnp.where(is_true, jax.nn.log_softmax(values, 0), 0)).sum()
    return data.c * loss + sum(jnp.square(part).sum() for part in _penalised(model, data.mean)) / 2


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def fit(data: Design, classes: LabelSets, limits: Limits, composed: bool) -> Solution:
    found, steps, reached, converged, history = _minimise(data, classes, limits, composed)
    model = found._replace(weights=jax.vmap(data.basis.weights)(found.weights))
    objective, gain = _second_opinion(data, classes, model)
    allowed = multipliers.lenient(limits.tol) * objective
    sound = (jnp.abs(objective - reached) <= allowed) & (gain <= allowed)
    valid = (data.c > 0) & classes.fits & jnp.isfinite(objective)
    model = model._replace(bias=jnp.where(valid, model.bias, jnp.nan))
    history = histories.with_step(history, steps, objective)
    return Solution(model, steps, objective, converged & sound & valid, history)


@fit.defjvp
def _implicit_derivative(composed: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The solution moves so that the gradient stays 0."""
    (data, classes, limits), moved = primals, tangents[0]
    if isinstance(data.x, Rows):
        raise ValueError("Differentiating through a softmax regression needs dense features.")
    closer = limits._replace(tol=jnp.minimum(limits.tol, _TOL_FOR_DERIVATIVES))
    best = fit(data, classes, closer, composed)

    def value_and_slope(x: Array, c: Array, weight: Array, model: Model) -> tuple[Array, Model]:
        return jax.value_and_grad(_objective, 2)(
            data._replace(x=x, c=c, weight=weight), classes, model
        )

    at_best, given = partial(value_and_slope, model=best.model), (data.x, data.c, data.weight)
    dobjective, dslope = jax.jvp(at_best, given, (moved.x, moved.c, moved.weight))[1]
    _, hessian = jax.linearize(lambda m: value_and_slope(*given, m)[1], best.model)
    # Adding one number to all intercepts changes nothing, so the Hessian needs a little damping.
    eps = jnp.finfo(data.c.dtype).eps
    step = jax.lax.custom_linear_solve(
        lambda v: trees.tree_add_scale(hessian(v), eps**0.75, v),
        dslope,
        lambda times, right: cg(times, right, tol=eps**0.75)[0],
        symmetric=True,
    )
    still = jax.tree.map(jax.custom_derivatives.zero_from_primal, best)
    return best, still._replace(model=trees.tree_scale(-1, step), objective=dobjective)


class _Progress(NamedTuple):
    model: Model  # With its weights along the axes.
    log_p: Array
    steps: Array
    converged: Array
    history: Array | None


def _minimise(
    data: Design, classes: LabelSets, limits: Limits, composed: bool
) -> tuple[Model, Array, Array, Array, Array | None]:
    """The model with its weights along the axes, and then the rest of a `Solution`."""
    basis, c, dtype = data.basis, data.c, data.c.dtype
    count, sets = data.where.sum(dtype=dtype), classes.sets.astype(dtype)
    is_true = jnp.arange(len(sets))[:, None] == classes.of_rows
    shares, mean = (is_true * data.weight).sum(1) / count, basis.along(data.mean)
    max_steps = jnp.asarray(limits.max_steps, jnp.int32)
    usable = (c > 0) & jnp.isfinite(basis.variances).all()

    def curvatures(p: Array, trust: float) -> Model:
        """The Hessian's diagonal, if each output were as uncertain on all rows as on average."""
        size = trust * c * matmul(_spreads(p, sets, composed), data.weight / count)
        weights = 1 + size[:, None] * basis.variances
        if not composed:
            return Model(weights, jnp.minimum(c, 1) * 1e-3 + count * size, None)
        together = matmul(sets.T * shares, sets)
        each = size / jnp.maximum(jnp.diag(together), 1 / count)
        return Model(weights, 1 + count * size, 1 + count * together * (each + each[:, None]) / 2)

    def penalty(model: Model) -> Array:
        return _square(_penalised(model, mean)) / 2

    def objective(model: Model, log_p: Array) -> Array:
        return penalty(model) - c * (data.weight * jnp.where(is_true, log_p, 0)).sum()

    def measured(model: Model, log_p: Array) -> tuple[Model, Array]:
        """The gradient, and whether little is left to gain."""
        p = jnp.exp(log_p)
        errors, pairs = jnp.where(data.where, c * data.weight * (p - is_true), 0), None
        if composed:
            pairs = jnp.triu(matmul(sets.T * errors.sum(1), sets), 1)
            errors = matmul(sets.T, errors)
        of_loss = Model(jax.vmap(basis.correlate)(errors), errors.sum(1), pairs)
        gradient = trees.tree_add(of_loss, jax.grad(penalty)(model))
        gain = trees.tree_vdot(gradient, trees.tree_div(gradient, curvatures(p, _TRUSTED))) / 2
        return gradient, gain <= limits.tol * objective(model, log_p)

    def is_unfinished(progress: _Progress, last: Array) -> Array:
        return batch_max(~progress.converged & usable & (progress.steps < last))

    def one_round(carry: tuple[_Progress, Model, Array]) -> tuple[_Progress, Model, Array]:
        # L-BFGS sees model / scale, in which the Hessian is roughly the identity.
        progress, gradient, last = carry
        scale = jax.tree.map(jax.lax.rsqrt, curvatures(jnp.exp(progress.log_p), _WHITENING))
        solver, last = optax.scale_by_lbfgs(_MEMORY), jnp.minimum(last, max_steps)

        def step(inner: tuple[_Progress, Model, Any]) -> tuple[_Progress, Model, Any]:
            (model, log_p, steps, converged, history), gradient, state = inner
            scaled = trees.tree_mul(scale, gradient)
            direction, state = solver.update(scaled, state, trees.tree_div(model, scale))
            descent = trees.tree_vdot(direction, scaled)
            direction = keep_if(jnp.isfinite(descent) & (descent > 0), direction, scaled)
            direction = trees.tree_mul(scale, trees.tree_scale(-1, direction))
            change = _of_sets(direction, sets, jax.vmap(basis.times)(direction.weights))
            slope, done = trees.tree_vdot(direction, gradient), converged | (steps >= last)
            length, log_p = _line_search(
                log_p, change, c * data.weight, slope, 2 * penalty(direction), done
            )
            model = trees.tree_add_scale(model, length, direction)
            gradient, is_solved = measured(model, log_p)
            steps += ~done
            history = histories.with_step(history, steps, objective(model, log_p))
            return _Progress(model, log_p, steps, converged | is_solved, history), gradient, state

        inner = progress, gradient, solver.init(gradient)
        progress, gradient, _ = jax.lax.while_loop(
            lambda inner: is_unfinished(inner[0], last), step, inner
        )
        return progress, gradient, 2 * last

    seen, outputs = classes.counts > 0, sets.shape[1] if composed else len(sets)
    bias = jnp.zeros(outputs, dtype) if composed else jnp.log(jnp.where(seen, shares, 1))
    pairs = jnp.zeros((outputs, outputs), dtype) if composed else None
    model = Model(jnp.zeros((outputs, len(basis.variances)), dtype), bias, pairs)
    start = jnp.where(seen, jnp.zeros((), dtype) if composed else bias, -jnp.inf)
    log_p = jnp.broadcast_to(jax.nn.log_softmax(start)[:, None], is_true.shape)
    gradient, converged = measured(model, log_p)
    progress = _Progress(model, log_p, jnp.zeros((), jnp.int32), converged, limits.history)
    (model, log_p, steps, converged, history), *_ = jax.lax.while_loop(
        lambda carry: is_unfinished(carry[0], max_steps),
        one_round,
        (progress, gradient, jnp.int32(_FIRST_ROUND)),
    )
    return model, steps, objective(model, log_p), converged, history


def _spreads(p: Array, sets: Array, composed: bool) -> Array:
    """Each output's p(1 − p) on each row, from the sets' probabilities."""
    p = matmul(sets.T.astype(p.dtype), p) if composed else p
    return jnp.maximum(p * (1 - p), 0)


def _square(tree: Any) -> Array:
    return trees.tree_vdot(tree, tree)


def _line_search(
    log_p: Array, change: Array, weights: Array, slope: Array, curvature: Array, done: Array
) -> tuple[Array, Array]:
    """A length at which the objective's `slope` has flattened, and the log probabilities there.

    `change` is that of the logits along the direction, and `curvature` is the penalty's.
    """
    before = (jnp.exp(log_p) * change).sum(0)

    def newton(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        length, guess, low, high, found, count, _ = carry
        length = jnp.where(found, length, guess)
        moved = jax.nn.log_softmax(log_p + length * change, 0)
        p = jnp.exp(moved)
        expected = (p * change).sum(0)
        first = slope + length * curvature + matmul(expected - before, weights)
        second = curvature + matmul((p * jnp.square(change - expected)).sum(0), weights)
        low, high = jnp.where(first <= 0, length, low), jnp.where(first >= 0, length, high)
        guess = length - first / second
        inside = (guess > low) & (guess < jnp.minimum(high, 10 * length))
        guess = jnp.where(inside, guess, jnp.where(jnp.isinf(high), 4 * length, (low + high) / 2))
        found |= ~(jnp.abs(first) > _FLAT * jnp.abs(slope))
        return length, guess, low, high, found, count + 1, moved

    def searching(carry: tuple[Array, ...]) -> Array:
        return (batch_max(~carry[4]) | (carry[5] == 0)) & (carry[5] < _LINE_SEARCH_STEPS)

    one = jnp.ones_like(slope)
    start: tuple[Array, ...] = (
        0 * one,
        one,
        0 * one,
        jnp.inf * one,
        done,
        jnp.zeros((), jnp.int32),
        log_p,
    )
    length, *_, moved = jax.lax.while_loop(searching, newton, start)
    return length, moved


def _second_opinion(data: Design, classes: LabelSets, model: Model) -> tuple[Array, Array]:
    """From the features as given: the objective, and what moving any one weight could gain.

    The solver cannot see what rounding, or a few extreme rows, did to its axes.
    """
    objective, gradient = jax.value_and_grad(_objective, 2)(data, classes, model)
    p = jax.nn.softmax(logits(model, data.mean, classes.sets, classes.counts > 0, data.x), 0)
    spreads = jnp.where(data.where, _spreads(p, classes.sets, model.pairs is not None), 0)
    spreads *= data.weight
    stiffness = spreads.sum(1, keepdims=True)
    shares = spreads / jnp.maximum(stiffness, jnp.finfo(p.dtype).tiny)
    # Only the uncertain rows resist a move, so the weight turns about their mean.
    variances = jax.vmap(optimality.original(data.x, data.mean, data.where).variances)(shares)
    middle = matmul(data.x.T, shares.T).T
    slopes = gradient.weights - (middle - data.mean) * gradient.bias[:, None]
    curvatures = 1 + data.c * stiffness * variances + (0 if model.pairs is None else middle**2)
    hidden = data.basis.rounding / (1 + _TRUSTED * data.c * data.basis.variances)
    lost = hidden.max() * data.c**2 * stiffness.sum()
    return objective, jnp.maximum(jnp.square(slopes * jax.lax.rsqrt(curvatures)).max(), lost) / 2


def width(data: Design) -> int:
    """The numbers that one output holds: several for each row, and L-BFGS's memory."""
    return 5 * len(data.x) + (2 * _MEMORY + 5) * len(data.basis.variances)
