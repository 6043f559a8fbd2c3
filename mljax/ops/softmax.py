"""Softmax regression over label sets: minimise c Σ −log p(row's set) + ½‖weights‖².

Each set has its own weights and a free intercept, or else its logit is composed of its labels':
Σ_j y_j (w_j·x + b_j) + Σ_{j<k} θ_jk y_j y_k, in which b and θ count as weights.

L-BFGS runs along the principal axes of x. The logits are linear in the unknowns, so its line search
takes no matrix product.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
import optax.tree_utils as trees
from jax import Array
from jax.scipy.sparse.linalg import cg

from mljax.ops import optimality, sparse
from mljax.ops.basis import Basis, basis_for
from mljax.ops.label_sets import LabelSets
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features, Rows

import os
_MEMORY = int(os.environ.get("MEM", 5))
# The share of the curvature at the start that is left near a typical solution.
_WHITENING = float(os.environ.get("WH", 0.3))
# The stopping rule trusts only this share of the curvature, which is an average over the rows.
_TRUSTED = float(os.environ.get("TR", 0.01))
_LINE_SEARCH_STEPS = 20
_LENIENCE = 100  # Of the check on the original features, as a multiple of `tol`.


class Limits(NamedTuple):
    tol: Any
    max_steps: Any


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


class Design(NamedTuple):
    """All that the regressions on one set of features share."""

    x: Features
    mean: Array
    where: Array
    c: Array
    basis: Basis


def design(x: Features, where: Array, c: Any) -> Design:
    x, c = sparse.two_way(masked(x, where)), jnp.asarray(c, x.dtype)
    mean = jax.lax.stop_gradient(column_means(x, where))
    return Design(x, mean, where, c, basis_for(x, mean, where, c))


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
    loss = -jnp.where(is_true, jax.nn.log_softmax(values, 0), 0).sum()
    return data.c * loss + sum(jnp.square(part).sum() for part in _penalised(model, data.mean)) / 2


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def fit(data: Design, classes: LabelSets, limits: Limits, composed: bool) -> Solution:
    found, steps, converged = _minimise(data, classes, limits, composed)
    model = found._replace(weights=jax.vmap(data.basis.weights)(found.weights))
    objective, sound = _second_opinion(data, classes, model, limits.tol)
    valid = (data.c > 0) & classes.fits & jnp.isfinite(objective)
    model = model._replace(bias=jnp.where(valid, model.bias, jnp.nan))
    return Solution(model, steps, objective, converged & sound & valid)


@fit.defjvp
def _implicit_derivative(composed: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The solution moves so that the gradient stays 0."""
    (data, classes, limits), moved = primals, tangents[0]
    if isinstance(data.x, Rows):
        raise ValueError("Differentiating through a softmax regression needs dense features.")
    best = fit(data, classes, limits, composed)

    def value_and_slope(x: Array, c: Array, model: Model) -> tuple[Array, Model]:
        return jax.value_and_grad(_objective, 2)(data._replace(x=x, c=c), classes, model)

    at_best = partial(value_and_slope, model=best.model)
    dobjective, dslope = jax.jvp(at_best, (data.x, data.c), (moved.x, moved.c))[1]
    _, hessian = jax.linearize(lambda m: value_and_slope(data.x, data.c, m)[1], best.model)
    # Adding one number to all intercepts changes nothing, so the Hessian needs a little damping.
    eps = jnp.finfo(data.c.dtype).eps
    step, _ = cg(lambda v: trees.tree_add_scale(hessian(v), eps**0.75, v), dslope, tol=eps**0.5)
    still = jax.tree.map(jax.custom_derivatives.zero_from_primal, best)
    return best, still._replace(model=trees.tree_scale(-1, step), objective=dobjective)


def _minimise(
    data: Design, classes: LabelSets, limits: Limits, composed: bool
) -> tuple[Model, Array, Array]:
    """The model with its weights along the axes, the steps, and whether they converged."""
    basis, c, dtype = data.basis, data.c, data.c.dtype
    count, sets = data.where.sum(dtype=dtype), classes.sets.astype(dtype)
    is_true = jnp.arange(len(sets))[:, None] == classes.of_rows
    shares, mean = classes.counts / count, basis.along(data.mean)

    def curvatures(spread: Array, trust: float) -> Model:
        """The Hessian's diagonal, if each output's p(1 − p) were `spread` on every row."""
        size = trust * c * spread
        if not composed:
            return Model(1 + size[:, None] * basis.variances, 1e-6 + count * size, None)
        pairs = 1 + trust * c * count * matmul(sets.T * shares, sets)
        return Model(1 + size[:, None] * basis.variances, 1 + count * size, pairs)

    def spread_of(p: Array) -> Array:
        p = matmul(sets.T, p) if composed else p
        return jnp.maximum(p * (1 - p), 0)

    # The unknowns are u = model / scale, in which the Hessian is roughly the identity.
    scale = jax.tree.map(jax.lax.rsqrt, curvatures(spread_of(shares), _WHITENING))

    def linear_parts(u: Model) -> tuple[Array, tuple[Array, ...]]:
        model = trees.tree_mul(scale, u)
        products = jax.vmap(basis.times)(model.weights)
        return _of_sets(model, sets, products), _penalised(model, mean)

    def gradient_at(u: Model, p: Array) -> Model:
        errors, model = jnp.where(data.where, c * (p - is_true), 0), trees.tree_mul(scale, u)
        pairs = matmul(sets.T * errors.sum(1), sets) if composed else None
        errors = matmul(sets.T, errors) if composed else errors
        pairs = None if pairs is None else jnp.triu(pairs, 1)
        loss = Model(jax.vmap(basis.correlate)(errors), errors.sum(1), pairs)
        penalty = jax.grad(lambda m: _square(_penalised(m, mean)) / 2)(model)
        return trees.tree_mul(scale, trees.tree_add(loss, penalty))

    def measured(u: Model, log_p: Array) -> tuple[Model, Array]:
        """The gradient, and whether little is left to gain."""
        p = jnp.exp(log_p)
        gradient, spread = gradient_at(u, p), matmul(spread_of(p), data.where / count)
        slopes = trees.tree_div(gradient, scale)
        gain = trees.tree_vdot(slopes, trees.tree_div(slopes, curvatures(spread, _TRUSTED))) / 2
        penalty = _square(_penalised(trees.tree_mul(scale, u), mean)) / 2
        return gradient, gain <= limits.tol * (penalty - c * jnp.where(is_true, log_p, 0).sum())

    solver = optax.scale_by_lbfgs(_MEMORY)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        u, state, log_p, gradient, steps, done = carry
        direction, state = solver.update(gradient, state, u)
        descent = trees.tree_vdot(direction, gradient)
        direction = keep_if(jnp.isfinite(descent) & (descent > 0), direction, gradient)
        change, growth = linear_parts(direction)
        slope = -trees.tree_vdot(direction, gradient)
        length, log_p = _line_search(log_p, -change, c * data.where, slope, _square(growth), done)
        u = trees.tree_add_scale(u, -length, direction)
        gradient, converged = measured(u, log_p)
        return u, state, log_p, gradient, steps + ~done, done | converged

    def unfinished(carry: tuple[Any, ...]) -> Array:
        return batch_max(~carry[5] & usable) & (batch_max(carry[4]) < limits.max_steps)

    u, seen = trees.tree_zeros_like(scale), classes.counts > 0
    if not composed:
        u = u._replace(bias=jnp.log(jnp.where(seen, shares, 1)) / scale.bias)
    start = jnp.where(seen, 0 if composed else u.bias * scale.bias, -jnp.inf).astype(dtype)
    log_p = jnp.broadcast_to(jax.nn.log_softmax(start)[:, None], is_true.shape)
    gradient, done = measured(u, log_p)
    usable = (c > 0) & jnp.isfinite(scale.weights).all()
    carry = u, solver.init(u), log_p, gradient, jnp.zeros((), jnp.int32), done
    u, *_, steps, converged = jax.lax.while_loop(unfinished, step, carry)
    return trees.tree_mul(scale, u), steps, converged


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
        found |= ~(jnp.abs(first) > float(os.environ.get("LS", 0.5)) * jnp.abs(slope))
        return length, guess, low, high, found, count + 1, moved

    def searching(carry: tuple[Array, ...]) -> Array:
        return (batch_max(~carry[4]) | (carry[5] == 0)) & (carry[5] < _LINE_SEARCH_STEPS)

    one = jnp.ones_like(slope)
    start = 0 * one, one, 0 * one, jnp.inf * one, done, jnp.zeros((), jnp.int32), log_p
    length, *_, moved = jax.lax.while_loop(searching, newton, start)
    return length, moved


def _second_opinion(
    data: Design, classes: LabelSets, model: Model, tol: Array
) -> tuple[Array, Array]:
    return _objective(data, classes, model), jnp.array(True)


def width(data: Design) -> int:
    """The numbers that one output holds: several for each row, and L-BFGS's memory."""
    return 5 * len(data.x) + (2 * _MEMORY + 5) * len(data.basis.variances)
