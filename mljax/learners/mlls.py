"""Multi-label least squares with a shared subspace (Ji, Tang, Yu and Ye, KDD 2008).

With rows of unit length, centred, and labels as ±1:

    minimise  ‖XU − Y‖²/n + α‖U − ΘᵀV‖² + β‖U‖²,  where Θ has `rank` orthonormal rows

This objective has not been checked against the paper's text, and the defaults are ours.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import checks
from mljax.learners._decisions import above
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import linalg
from mljax.ops.products import inner, matmul, shifted_product
from mljax.ops.rows import column_means, masked, unit_rows
from mljax.ops.sparse import Features, Rows
from mljax.runtime import budget
from mljax.runtime.stages import stage
from mljax.solvers import least_squares

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]  # Of the unit rows.
    weights: Float[Array, "L d"]
    bias: Float[Array, " L"]
    converged: Bool[Array, ""]  # Whether the two ridge regressions were solved.


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    alpha: ArrayLike = 1e-3,
    beta: ArrayLike = 1e-4,
    rank: ArrayLike | None = None,
) -> Params:
    """Fit on the rows in `where`.

    Args:
        x: Features, (n, d). Each row is scaled to unit length.
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        alpha: Penalty on the part of the weights that is outside the shared subspace.
        beta: Penalty on all of the weights.
        rank: The subspace's dimension, at most L. By default, ⌊L/2⌋, and at least 1.
    """
    x, y, where = checks.training_set(x, y, where)
    rank = max(y.shape[1] // 2, 1) if rank is None else rank
    params = budget.call(
        _fit,
        x,
        y,
        where,
        checks.number(alpha, "alpha", at_least=0),
        checks.number(beta, "beta", above=0),
        checks.number(rank, "rank", at_least=1, at_most=y.shape[1], whole=True),
    )
    checks.explain(params.converged, x, where, "MLLS")
    return params


@stage
def _fit(x: Features, y: Array, where: Array, alpha: Array, beta: Array, rank: Array) -> Params:
    x, signs = unit_rows(masked(x, where)), jnp.where(y, 1, -1).astype(x.dtype)
    mean, bias = column_means(x, where), column_means(signs, where)
    x = x if isinstance(x, Rows) else masked(x - mean, where)
    design = least_squares.design(x, jnp.zeros((len(x), 0), x.dtype))
    targets, ones = masked(signs - bias, where).T, where.astype(x.dtype)

    def ridge(penalty: Array) -> tuple[Array, Array]:
        """Sparse rows are not centred, so a regression of the constant makes up for that."""
        w, solved = least_squares.ridge(design, jnp.vstack([targets, ones]), ones.sum() * penalty)
        sums = matmul(design.predict(w), ones)
        return w[:-1] + (sums[:-1] / (ones.sum() - sums[-1]))[:, None] * w[-1], solved

    (r, b), solved = jax.lax.map(ridge, jnp.array([beta, alpha + beta], x.dtype))
    overlap = inner(b, r)
    shared = linalg.top_projector((overlap + overlap.T) / 2, rank)
    valid = (alpha >= 0) & (beta > 0) & (rank >= 1) & (rank <= y.shape[1]) & (rank % 1 == 0)
    weights = b + matmul(shared, r - b)
    return Params(mean, weights, jnp.where(valid, bias, jnp.nan), valid & solved.all())


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Regression estimates of the labels: near −1 for false and near 1 for true."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Features) -> Array:
    return shifted_product(unit_rows(x), params.mean, params.weights.T) + params.bias


def threshold(params: Params) -> float:
    """The score above which a label is predicted: 0."""
    return 0.0


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels with a positive score."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="mlls",
    title="MLLS",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("alpha", "beta", "rank"),
    convergence_advice="Bring the columns to like sizes, or raise beta.",
    validates=True,
    sparse=True,
)
