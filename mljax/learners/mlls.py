"""Multi-label least squares with a shared subspace (Ji, Tang, Yu and Ye, KDD 2008).

With rows of unit length, centred, and labels as ±1:

    minimise  ‖XU − Y‖²/n + α‖U − ΘᵀV‖² + β‖U‖²,  where Θ has `rank` orthonormal rows

This objective has not been checked against the paper's text, and the defaults are ours.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mljax import checks
from mljax.learners import _gram
from mljax.learners.arguments import Count, Data, Labels, NonNegative, Positive, Unused
from mljax.learners.contract import Setting
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import linalg, shared_gram
from mljax.ops.products import inner, matmul, shifted_product
from mljax.ops.rows import column_means, masked, unit_rows
from mljax.ops.shared import Shared
from mljax.ops.sparse import Features, Rows
from mljax.solvers import least_squares

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]  # Of the unit rows.
    weights: Float[Array, "L d"]
    bias: Float[Array, " L"]
    converged: Bool[Array, ""]  # Whether the two ridge regressions were solved.


def _prepare(y: Any, rank: Any) -> Setting:
    rank = max(y.shape[1] // 2, 1) if rank is None else rank
    return {"rank": checks.number(rank, "rank", at_most=y.shape[1], whole=True)}


def _share(x: Any, masks: Any) -> Any:
    return _gram.share(x, masks, None, normalize=True, centred=True)


@learner(
    "mlls",
    title="MLLS",
    decide=above(0.0),
    prepare=_prepare,
    share=_share,
    nan_in="bias",
    compiled="whole",
    convergence_advice="Bring the columns to like sizes, or raise beta.",
    probabilities=False,
    feature_weights=lambda params: params.weights.T,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    alpha: NonNegative = 1e-3,
    beta: Positive = 1e-4,
    rank: Count | None = None,
    shared: Shared | None = None,
) -> Params:
    """Fit on the rows in `where`.

    Args:
        x: Features, (n, d). Each row is scaled to unit length.
        alpha: Penalty on the part of the weights that is outside the shared subspace.
        beta: Penalty on all of the weights.
        rank: The subspace's dimension, at most L. By default, ⌊L/2⌋, and at least 1.
    """
    x, signs = unit_rows(masked(x, where)), jnp.where(y, 1, -1).astype(x.dtype)
    mean, bias = column_means(x, where), column_means(signs, where)
    x = x if isinstance(x, Rows) else masked(x - mean, where)
    gram = shared_gram.own(shared, x, where)
    design = least_squares.design(x, jnp.zeros((len(x), 0), x.dtype), gram)
    targets, ones = masked(signs - bias, where).T, where.astype(x.dtype)

    def ridge(penalty: Array) -> tuple[Array, Array]:
        """Sparse rows are not centred, so a regression of the constant makes up for that."""
        w, solved = least_squares.ridge(design, jnp.vstack([targets, ones]), ones.sum() * penalty)
        sums = matmul(design.predict(w), ones)
        return w[:-1] + (sums[:-1] / (ones.sum() - sums[-1]))[:, None] * w[-1], solved

    (r, b), solved = jax.lax.map(ridge, jnp.array([beta, alpha + beta], x.dtype))
    overlap = inner(b, r)
    subspace = linalg.top_projector((overlap + overlap.T) / 2, rank)
    valid = rank <= y.shape[1]
    weights = b + matmul(subspace, r - b)
    return Params(mean, weights, jnp.where(valid, bias, jnp.nan), valid & solved.all())


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Regression estimates of the labels: near −1 for false and near 1 for true."""
    return shifted_product(unit_rows(x), params.mean, params.weights.T) + params.bias


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
