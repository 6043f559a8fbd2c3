"""IBLR-ML (Cheng and Hüllermeier, Machine Learning 76, 2009), as Mulan computes it.

A row's inputs are each label's share among its k nearest training rows. One logistic regression
per label sees all L shares:

    minimise  ½‖w‖² + c Σ −log p,  with a free intercept

The penalty is our addition, since a rare label is often separable.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax import blocks, checks
from mljax.learners.arguments import (
    Capacity,
    Count,
    Data,
    Labels,
    NonNegative,
    Positive,
    StepLimit,
    Unused,
)
from mljax.learners.contract import Setting
from mljax.learners.decisions import at_least
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import label_sets
from mljax.ops.neighbours import label_counts
from mljax.ops.products import inner
from mljax.ops.rows import masked
from mljax.ops.sparse import Features, Rows
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage
from mljax.solvers import softmax

__all__ = ["fit", "predict", "scores", "threshold"]

K = 10
_CERTAIN = 200  # The logit of a label that is constant in the training rows.
_FEWEST_LABELS = 8  # That keep a matrix product at full speed.


@shown_by_shape
class Params(NamedTuple):
    features: Bool[Array, " d"]  # Only its length is read, to check the queries' width.
    rows: Float[Array, "n d"] | Rows
    y: Bool[Array, "n L"]
    where: Bool[Array, " n"]
    votes: Bool[Array, " max_k"]  # True for the first k neighbours.
    weights: Float[Array, "L L"]  # A row for each label's regression.
    bias: Float[Array, " L"]
    steps: Int[Array, " L"]
    objective: Float[Array, " L"]
    converged: Bool[Array, " L"]


def _prepare(where: Any, k: Any, max_k: int | None) -> Setting:
    checks.neighbourhood(k, max_k, where)
    if max_k is not None and max_k >= (rows := checks.row_count(where)):
        raise ValueError(f"k and max_k must be below the number of training rows, {rows}.")
    return {"max_k": max_k or k}


def _capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    return {"max_k": max(checks.size(setting.get("k", K), "k") for setting in settings)}


@learner(
    "iblr",
    title="IBLR-ML",
    decide=at_least(0.5),
    prepare=_prepare,
    capacity=_capacity,
    nan_in="bias",
    sequential=("k", "c", "tol", "max_steps"),
    convergence_advice="Raise max_steps, or lower c.",
    uses_distances=True,
    holds="the training rows",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    k: Count = K,
    c: Positive = 100.0,
    tol: NonNegative = 1e-5,
    max_steps: StepLimit = 1000,
    max_k: Capacity = None,
) -> Params:
    """Fit IBLR-ML on the rows in `where`. `tol` and `max_steps` are as in `lp.fit`.

    Args:
        k: Number of neighbours. A training row is never its own neighbour.
        c: Weight of the loss against ½‖w‖².
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    x, y, votes = masked(x, where), masked(y, where), jnp.arange(max_k) < k
    shares = _shares(blocks.neighbours(x, max_k, where=where), y, votes, x.dtype)
    weights, bias, *report = _regressions(shares, y, where, c, softmax.Limits(tol, max_steps))
    bias = jnp.where(k <= max_k, bias, jnp.nan)
    return Params(jnp.ones(x.shape[1], bool), x, y, where, votes, weights, bias, *report)


def _shares(neighbours: Array, y: Array, votes: Array, dtype: Any) -> Array:
    shares = label_counts(jnp.maximum(neighbours, 0), y, votes.sum()) / votes.sum(dtype=dtype)
    return jnp.where(neighbours[:, :1] < 0, jnp.nan, shares)


@stage
def _regressions(shares: Array, y: Array, where: Array, c: Any, limits: softmax.Limits) -> Any:
    # A softmax over two classes, whose weights are ∓w/2, has half of the penalty.
    data = softmax.design(shares, where, c / 2)

    def of_label(column: Array) -> tuple[Array, ...]:
        classes = label_sets.distinct(column[:, None], where, 2)
        model, steps, objective, converged, _ = softmax.fit(data, classes, limits, False)
        weights = model.weights[1] - model.weights[0]
        bias = model.bias[1] - model.bias[0] - (weights * data.mean).sum()
        bias += jnp.where(classes.counts[1] > 0, 0, _CERTAIN * (2 * classes.sets[0, 0] - 1))
        return weights, bias, steps, 2 * objective, converged

    return map_rows(jax.vmap(of_label), y.T, 2 * softmax.width(data), _FEWEST_LABELS)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's probability."""
    rows: Any = params.rows
    nearest = blocks.neighbours(rows, len(params.votes), queries=x, where=params.where)
    shares = _shares(nearest, params.y, params.votes, params.bias.dtype)
    return jax.nn.sigmoid(inner(shares, params.weights) + params.bias)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
