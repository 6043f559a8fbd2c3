"""Collective multi-label classifier (Ghamrawi and McCallum, CIKM 2005).

A conditional random field with a term for each label and for each pair of labels:

    p(y | x) ∝ exp(Σ_j y_j (w_j·x + b_j) + Σ_{j<k} θ_jk y_j y_k)
    minimise  Σ −log p(y_i | x_i) + ‖w, b, θ‖² / (2 variance)

Only the label sets of the training rows have any probability.
"""

from functools import partial
from typing import Any, NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _powerset
from mljax.learners._powerset import threshold
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import label_sets
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.stages import stage
from mljax.solvers import softmax

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]
    sets: Bool[Array, "sets L"]
    seen: Bool[Array, " sets"]  # False for a spare place.
    weights: Float[Array, "L d"]
    bias: Float[Array, " L"]  # At the mean: b + w·mean.
    pairs: Float[Array, "L L"]  # θ, above the diagonal.
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    variance: ArrayLike = 1.0,
    tol: ArrayLike = _powerset.TOL,
    max_steps: int = _powerset.MAX_STEPS,
    max_sets: int | None = None,
) -> Params:
    """Fit on the rows in `where`. `tol`, `max_steps` and `max_sets` are as in `lp.fit`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        variance: That of the Gaussian prior on w, b and θ. A larger one regularises less.
    """
    x, y, where = checks.training_set(x, y, where)
    variance, limits = (
        checks.number(variance, "variance", above=0),
        _powerset.limits(tol, max_steps),
    )
    max_sets = _powerset.checked_capacity(max_sets, y, where)
    params = budget.call(_fit, x, y, where, variance, limits, max_sets=max_sets)
    checks.explain(params.converged, x, where, "CML")
    return params


@partial(stage, static_argnames="max_sets", elementwise=True)
def _fit(
    x: Features, y: Array, where: Array, variance: Array, limits: softmax.Limits, max_sets: int
) -> Params:
    data, classes = softmax.design(x, where, variance), label_sets.distinct(y, where, max_sets)
    model, steps, objective, converged = softmax.fit(data, classes, limits, True)
    seen = classes.counts > 0
    fields: Any = *model, steps, objective / data.c, converged
    return Params(data.mean, classes.sets, seen, *fields)


@budget.applied()
def _decide(params: Params, x: ArrayLike) -> tuple[Array, Array]:
    x = checks.queries(x, params, Params, "mean")
    model = softmax.Model(params.weights, params.bias, params.pairs)
    return _powerset.decide(model, params.mean, params.sets, params.seen, x)


def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's probability: the sum of those of the sets that hold it."""
    return _decide(params, x)[0]


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The most probable of the training rows' label sets."""
    return _decide(params, x)[1]


LEARNER = Learner(
    name="cml",
    title="CML",
    fit=fit,
    scores=scores,
    predict=predict,
    threshold=threshold,
    params=Params,
    traced=("variance", "tol", "max_steps"),
    capacity=_powerset.capacity,
    convergence_advice="Scale the features, raise max_steps, or lower variance.",
    validates=True,
    sparse=True,
)
