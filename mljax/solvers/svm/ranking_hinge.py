"""Rank-SVM's problem, for outputs f_k = w_k·z + b_k:

minimise  ½ Σ‖w_k‖² + c Σ_i mean over (true k, false l) of max(0, 1 − f_k(z_i) + f_l(z_i))
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul
from mljax.solvers.svm import multipliers
from mljax.solvers.svm.basis import Basis


class Solution(NamedTuple):
    weights: Array  # (L, inputs)
    bias: Array
    steps: Array
    objective: Array
    converged: Array
    history: Array | None


def solve(
    basis: Basis,
    outputs_of: Callable[[Array], Array],
    y: Array,
    most_true: int,
    c: Array,
    tol: Array,
    max_steps: Array,
    history: Array | None,
) -> Solution:
    """`y` is False on the rows to ignore. `outputs_of(weights)` is as the model will compute it.

    The terms are laid out as (a row's true labels) × labels × rows.
    """
    labels, dtype = y.shape[1], c.dtype
    # picks[t, k, i] says that k is the t-th true label of row i.
    picks = y.T & (jnp.cumsum(y.T, 0) == 1 + jnp.arange(most_true)[:, None, None])
    is_term = picks.any(1)[:, None] & ~y.T
    pairs = y.sum(1) * (~y).sum(1)
    ceiling = jnp.where(is_term, c / jnp.maximum(pairs, 1), 0).astype(dtype)

    def differences(outputs: Array) -> Array:
        return (jnp.where(picks, outputs, 0).sum(1, keepdims=True) - outputs).ravel()

    def margins(unknowns: Array) -> Array:
        unknowns = unknowns.reshape(labels, -1)
        return differences(jax.vmap(basis.times)(unknowns[:, :-1]) + unknowns[:, -1:])

    def pull(duals: Array) -> Array:
        duals = duals.reshape(ceiling.shape)
        on_outputs = jnp.where(picks, duals.sum(1, keepdims=True), 0).sum(0) - duals.sum(0)
        on_weights = jax.vmap(basis.correlate)(on_outputs)
        return jnp.column_stack([on_weights, on_outputs.sum(1)]).ravel()

    rows = jnp.maximum((pairs > 0).sum(), 1).astype(dtype)
    # A label's terms as a false one seldom bend the loss unless it is often true.
    terms = jnp.maximum(2 * matmul((~y).sum(1).astype(dtype), y.astype(dtype)), 1)[:, None]
    each_input = jnp.append(basis.variances / rows, 1)
    penalised = jnp.ones((labels, len(each_input)), dtype).at[:, -1].set(0)
    problem = multipliers.Problem(
        margins=margins,
        pull=pull,
        ceiling=ceiling.ravel(),
        c=c,
        smoothing=jnp.zeros_like(c),
        penalised=penalised.ravel(),
        moments=(terms * each_input).ravel(),
        terms=(terms * jnp.ones_like(each_input)).ravel(),
        likely_dual=c * rows / jnp.maximum(pairs.sum(), 1),
    )

    def weights_of(unknowns: Array) -> Array:
        return jax.vmap(basis.weights)(unknowns.reshape(labels, -1)[:, :-1])

    nothing = jnp.zeros_like(problem.moments)
    first = multipliers.start(problem, nothing, 0 * problem.ceiling, (pairs == 0).all())
    best, _, history = multipliers.minimise(
        problem, first, tol, max_steps, None, lambda _: (c, 0 * c), c, history=history
    )
    # No pair feels what all labels have in common, and the penalty would have it 0.
    unknowns = best.unknowns.reshape(labels, -1)
    unknowns -= unknowns.mean(0)
    weights, bias = weights_of(unknowns), unknowns[:, -1]

    lenient_tol, penalty = multipliers.lenient(tol), jnp.square(unknowns[:, :-1]).sum() / 2
    loss = problem.loss(differences(outputs_of(weights).T + bias[:, None]) + lenient_tol)
    # No gap can be a small share of an objective of 0, which is the least there is.
    best = best._replace(converged=best.converged | (best.objective == 0))
    faithful = penalty + loss <= best.objective * (1 + lenient_tol)
    fits = problem.usable & (y.sum(1) <= most_true).all()
    converged = best.converged & faithful & fits
    bias = jnp.where(fits, bias, jnp.nan)
    return Solution(weights, bias, best.steps, best.objective, converged, history)
