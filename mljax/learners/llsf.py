"""LLSF (Huang, Li, Huang and Wu, ICDM 2015).

    minimise  ½‖XW − Y‖² + (α/2) tr(R WᵀW) + β‖W‖₁,    R = 1 − cosine(label columns)

R is indefinite and the objective is often unbounded below, so the number of steps is part of the
method. The intercept is our addition: without one, LLSF fails on centred features.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _gram
from mljax.learners.arguments import (
    Data,
    Labels,
    NonNegative,
    NonNegativeByLabel,
    Optimizer,
    Positive,
    SizeOrZero,
    Unused,
)
from mljax.learners.contract import Setting
from mljax.learners.decisions import at_least
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import linalg, precise, shared_gram
from mljax.ops.distances import column_cosines, safe_sqrt
from mljax.ops.products import inner, matmul
from mljax.ops.rows import masked, unit_rows, weighted
from mljax.ops.shared import Shared
from mljax.ops.sparse import Features
from mljax.runtime.cache import jit
from mljax.solvers import least_squares
from mljax.solvers.fista import fista

__all__ = ["fit", "predict", "scores", "selected", "threshold", "weights"]


@shown_by_shape
class Params(NamedTuple):
    weights: Float[Array, "L d"]
    intercept: Float[Array, " L"]
    normalize: Bool[Array, ""]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    # False when rounding spoilt the start, or the fit ran away: ‖XW − Y‖² ends above ‖Y‖².
    converged: Bool[Array, ""]
    history: Float[Array, " steps"] | None = None


def _share(x: Any, masks: Any, sample_weight: Any, settings: list[Setting]) -> Any:
    normalize, *others = (setting.get("normalize", True) for setting in settings)
    if any(other is not normalize for other in others) or not isinstance(normalize, bool):
        return None
    return _gram.share(x, masks, sample_weight, normalize=normalize, centred=False)


@learner(
    "llsf",
    title="LLSF",
    decide=at_least(0.5),
    share=_share,
    nan_in=("weights", "intercept", "objective"),
    compiled="whole",
    convergence_advice="Lower alpha or steps, or scale the features.",
    probabilities=False,
    feature_weights=lambda params: weights(params),
    sparse=True,
    sharded_rows=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    alpha: NonNegative = 0.1,
    beta: NonNegativeByLabel = 0.1,
    gamma: Positive = 0.01,
    steps: SizeOrZero = 100,
    normalize: bool = True,
    bias: bool = True,
    optimizer: Optimizer = None,
    history: bool = False,
    shared: Shared | None = None,
) -> Params:
    """Fit LLSF on the rows in `where`.

    Args:
        sample_weight: Multiplies each row's squared error, and its part in the labels' cosines.
        known: Boolean mask, (n, L). A cell where it is False has no squared error, and two labels'
            cosine is over the rows in which both are known.
        alpha: Weight of the term that keeps unrelated labels from sharing features.
        beta: Weight of the L1 penalty. One number, or one for each label.
        gamma: Ridge of the least-squares start.
        steps: Number of optimiser steps.
        normalize: Scale each row to unit length.
        bias: Append a column of ones, which is then treated like any other feature.
        optimizer: Used in place of FISTA. It gets subgradients, so it leaves no exact zeros.
        history: Keep the objective after each step, as the params' `history`.
    """
    penalties = tuple(jnp.asarray(value, x.dtype) for value in (alpha, beta, gamma))
    solve = partial(
        _solve, steps=steps, normalize=normalize, bias=bias, optimizer=optimizer, history=history
    )
    if known is not None:  # The shared Gram matrix would still have the rows with no known label.
        where, shared = where & known.any(1), None
    # The derivative depends on which weights each step sets to 0, and rounding changes those.
    return precise.along_float64_path(solve, x, y, where, sample_weight, known, penalties, shared)


def _solve(
    x: Features,
    y: Array,
    where: Array,
    sample_weight: Array | None,
    known: Array | None,
    penalties: tuple[Array, Array, Array],
    shared: Shared | None,
    *,
    steps: int,
    normalize: bool,
    bias: bool,
    optimizer: Any,
    history: bool,
    path: Any,
) -> tuple[Params, Any]:
    (alpha, beta, gamma), features = penalties, x.shape[1]
    beta = beta[:, None] if beta.ndim else beta
    x, y = masked(x, where), masked(y, where).astype(x.dtype)
    x = unit_rows(x) if normalize else x
    ones = where.astype(x.dtype)[:, None]
    if sample_weight is not None:
        x, ones, y = (weighted(part, safe_sqrt(sample_weight)) for part in (x, ones, y))
    design = least_squares.design(
        x, ones if bias else ones[:, :0], shared_gram.own(shared, x, where)
    )

    gram_norm = least_squares.gram_norm(design)  # It bounds that of any label's known rows.
    design = design if known is None else design._replace(known=known.T)

    # w is Wᵀ, so that a batch of settings shares one matrix product with the Gram matrix.
    target = design.correlate(y.T)
    r = (1 - column_cosines(y, known)) * (1 - jnp.eye(y.shape[1], dtype=x.dtype))

    def squared_error(w: Array) -> Array:
        return jnp.square(design.predict(w) - y.T).sum()

    def objective(w: Array) -> Array:
        penalty = alpha / 2 * (matmul(r, w) * w).sum() + (beta * jnp.abs(w)).sum()
        return squared_error(w) / 2 + penalty

    lipschitz = jnp.sqrt(2.0) * jnp.hypot(gram_norm, alpha * linalg.spectral_norm(r))
    step_size = 1 / jnp.where(lipschitz > 0, lipschitz, 1)
    solver = optax.with_extra_args_support(optimizer or fista(step_size, beta))

    def step(carry: tuple[Any, Any], given: Any) -> tuple[Any, Any]:
        w, state = precise.follow(carry, given)
        gradient = design.times_gram(w) - target + matmul(alpha * r, w)
        if optimizer is not None:
            gradient += beta * jnp.sign(w)
        updates, state = solver.update(
            gradient, state, w, value=objective(w), grad=gradient, value_fn=objective
        )
        moved = optax.apply_updates(w, updates), state
        return moved, (carry, objective(solution(*moved)) if history and steps else None)

    def solution(w: Array, state: Any) -> Array:
        return state.iterate if optimizer is None else w

    start, started = least_squares.ridge(design, y.T, gamma)
    last, (path, objectives) = jax.lax.scan(step, (start, solver.init(start)), path, steps)
    w = jnp.where(where.any(), solution(*last), jnp.nan)
    params = Params(
        weights=w[:, :features],
        intercept=w[:, features:].sum(1),
        normalize=jnp.asarray(normalize),
        steps=jnp.asarray(steps, jnp.int32),
        objective=objective(w),
        converged=started & (squared_error(w) <= jnp.square(y).sum()),
        history=objective(w)[None] if history and not steps else objectives,
    )
    return params, path


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """The regression estimates xW."""
    return inner(unit_rows(x, params.normalize), params.weights) + params.intercept


def weights(params: Params) -> Float[Array, "d L"]:
    """W without the intercept, which is the scores of a row of zeros.

    With `normalize=True` it applies to rows of unit length.
    """
    return _weights(checks.params_of(params, Params))


@jit
def _weights(params: Params) -> Array:
    return params.weights.mT


def selected(params: Params) -> Bool[Array, "d L"]:
    """Each label's specific features: the non-zero entries of W, without the intercept."""
    return weights(params) != 0


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
