"""CAMEL (Feng, An and He, AAAI 2019): each label is predicted partly from the others' scores.

With Y as ±1, a lasso rebuilds each label from the others, as Y ≈ YS, and G = (1 − α)I + αS. A
kernel regression f and its targets Z then take turns to minimise

    ‖f(X) − Z‖² + fit_weight ‖ZG − Y‖² + ridge ‖f‖²

and the scores are f(x)G.
"""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax import blocks
from mljax.learners.arguments import (
    Data,
    Labels,
    NonNegative,
    Number,
    Positive,
    Scalar,
    Size,
    Unused,
)
from mljax.learners.contract import Setting
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import linalg
from mljax.ops.distances import centre, safe_sqrt
from mljax.ops.products import gram, inner, matmul
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features, Rows, dense
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.kernel import bases, kernels

__all__ = ["fit", "predict", "scores", "threshold"]

_LASSO_TOL, _MOST_LASSO_STEPS = 1e-3, 20_000
_MOST_ROUNDING = 0.03  # In the fitted values, which are about ±1.
_FEWEST_SETTINGS = 5  # For which one eigendecomposition costs less than their Cholesky solves.


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    rows: Float[Array, "n d"] | Rows  # Less the origin.
    width: Float[Array, ""]  # σ
    means: Float[Array, " n"]  # Of the kernel's columns, less 1.
    dual: Float[Array, "n L"]  # AG / ridge
    bias: Float[Array, " L"]  # bᵀG
    collaboration: Float[Array, "L L"]  # S
    steps: Int[Array, ""]  # Of the lasso.
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


def _capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    return {"diagonalize": len(settings) >= _FEWEST_SETTINGS}


@learner(
    "camel",
    title="CAMEL",
    decide=above(0.0),
    capacity=_capacity,
    nan_in="bias",
    compiled="whole",
    convergence_advice="Raise ridge, or fit in float64.",
    uses_distances=True,
    holds="the training rows",
    probabilities=False,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    alpha: Annotated[Scalar, Number(at_least=0, at_most=1)] = 0.2,
    ridge: Positive = 0.1,
    fit_weight: NonNegative = 1.0,
    rounds: Size = 30,
    diagonalize: bool = False,
) -> Params:
    """Fit CAMEL on the rows in `where`. It takes memory in n², and time in n³.

    Args:
        alpha: The share of a label's score that comes from the other labels.
        ridge: The penalty of the kernel regression.
        fit_weight: How closely ZG must follow the labels.
        rounds: How often the regression and its targets take their turns.
        diagonalize: Solve by an eigendecomposition of the kernel, which a `vmap` over the other
            hyperparameters shares, and not by a Cholesky factor. A sweep of five settings does.
    """
    (origin, rows), identity = centre(x, where), jnp.eye(y.shape[1], dtype=x.dtype)
    y, pairs = masked(jnp.where(y, 1, -1).astype(x.dtype), where), where[:, None] & where
    s, steps, converged = _collaboration(y)
    g = (1 - alpha) * identity + alpha * s

    squares = jnp.where(pairs, kernels.squares(rows, rows), 0)
    count = where.sum(dtype=x.dtype)
    width = safe_sqrt(squares).sum(1).sum() / jnp.maximum(count * (count - 1), 1)
    width = jnp.where(width == 0, 1, width)
    # With a free intercept, centring K changes nothing but the rounding, and b is Z's mean.
    kernel = _kernel(squares, width)
    means = column_means(kernel, where)
    kernel = jnp.where(pairs, kernel - means - means[:, None] + means.sum() / count, 0)

    basis = (bases.of_eigenvectors if diagonalize else bases.standard)(kernel, ridge)
    labels, ones = basis.into(y), basis.into(where.astype(x.dtype)[:, None])
    pull = fit_weight * inner(labels, g)
    mixing = gram(linalg.inverse_root(identity + fit_weight * inner(g, g)).T)

    def one_round(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        z = state[0]
        b = (ones * z).sum(0) / count
        a = basis.solve(z - ones * b)
        return matmul(z - a + pull, mixing), a, b, z - a

    z, a, b, fitted = jax.lax.fori_loop(0, rounds, one_round, (labels, labels, y[0], labels))
    errors = jnp.square(fitted - z).sum() + fit_weight * jnp.square(matmul(z, g) - labels).sum()
    objective = errors + (a * (fitted - ones * b)).sum()

    # A small ridge magnifies the factorisation's rounding. This measures that, and takes it out.
    missed = fitted - ones * b - basis.into(matmul(kernel, basis.back(a))) / ridge
    converged &= jnp.square(missed).sum(0).max() <= count * _MOST_ROUNDING**2
    a = basis.back(a + basis.solve(missed))
    dual = matmul(masked(a - column_means(a, where), where), g) / ridge
    return Params(origin, rows, width, means, dual, matmul(b, g), s, steps, objective, converged)


def _kernel(squares: Array, width: Array) -> Array:
    """The Gaussian kernel less 1, which keeps more digits."""
    return jnp.expm1(-squares / (2 * width**2))


def _collaboration(y: Array) -> tuple[Array, Array, Array]:
    """S, whose column j minimises ‖Y₋ⱼ s − Yⱼ‖² + λ‖s‖₁, its steps, and whether it converged."""
    products, others = gram(y), 1 - jnp.eye(y.shape[1], dtype=y.dtype)
    penalty = jnp.abs(others * products).max(0) / 100
    step_size = 1 / (2 * linalg.spectral_norm(products))
    solver: Any = blocks.fista(step_size, penalty)

    def step(carry: Any) -> Any:
        s, state, steps, _ = carry
        before, gradient = state.iterate, 2 * others * (matmul(products, s) - products)
        updates, state = solver.update(gradient, state, s)
        # Rare labels are nearly collinear. A column whose momentum goes uphill starts it anew.
        is_uphill = ((s - state.iterate) * (state.iterate - before)).sum(0) > 0
        state = state._replace(b=jnp.where(is_uphill, 1, state.b))
        least = _LASSO_TOL * penalty * step_size + 2 * jnp.finfo(y.dtype).eps * jnp.abs(s)
        is_moving = (jnp.abs(state.iterate - s) > least).any()
        return optax.apply_updates(s, updates), state, steps + 1, is_moving

    first = solver.init(0 * others)
    start = 0 * others, first._replace(b=jnp.ones_like(penalty)), jnp.int32(0), jnp.array(True)
    _, state, steps, is_moving = jax.lax.while_loop(
        lambda carry: carry[3] & (carry[2] < _MOST_LASSO_STEPS), step, start
    )
    return state.iterate, steps, ~is_moving


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Regression estimates of the labels: near −1 for false and near 1 for true."""

    def of_block(block: Features) -> Array:
        kernel = _kernel(kernels.squares(dense(block) - params.origin, params.rows), params.width)
        return matmul(kernel - params.means, params.dual)

    return map_rows(of_block, x, max(params.rows.shape)) + params.bias


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
