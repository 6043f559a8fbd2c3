"""Collective multi-label classifier (Ghamrawi and McCallum, CIKM 2005).

A conditional random field with a term for each label and for each pair of labels:

    p(y | x) ∝ exp(Σ_j y_j (w_j·x + b_j) + Σ_{j<k} θ_jk y_j y_k)
    minimise  Σ −log p(y_i | x_i) + ‖w, b, θ‖² / (2 variance)

Only the label sets of the training rows have any probability.
"""

from typing import Any, NamedTuple

import jax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners import _powerset
from mljax.learners.arguments import (
    Capacity,
    Data,
    Labels,
    NonNegative,
    Positive,
    StepLimit,
    Unused,
)
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages.reprs import shown_by_shape
from mljax.ops import histories, label_sets
from mljax.ops.sparse import Features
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
    history: Float[Array, " steps"] | None = None
    empty_f1: Float[Array, ""] | None = None  # `zero_division`, if it aims at example F1.


def _decide(params: Params, x: Features, empty_f1: Any = None) -> tuple[Array, Array]:
    model = softmax.Model(params.weights, params.bias, params.pairs)
    return _powerset.decide(model, params.mean, params.sets, params.seen, x, empty_f1)


def _best_set(params: Params, x: Features) -> Bool[Array, "m L"]:
    """The most probable of the training rows' label sets, or any with the best expected F1."""
    return _decide(params, x, params.empty_f1)[1]


@learner(
    "cml",
    title="CML",
    predict=_best_set,
    threshold=_powerset.threshold,
    prepare=_powerset.prepare,
    capacity=_powerset.capacity,
    nan_in="bias",
    sequential=("variance", "tol", "max_steps"),
    compiled="loops",
    convergence_advice="Scale the features, raise max_steps, or lower variance.",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    variance: Positive = 1.0,
    tol: NonNegative = _powerset.TOL,
    max_steps: StepLimit = _powerset.MAX_STEPS,
    history: History = False,
    optimize: _powerset.Aim = "subset_accuracy",
    max_sets: Capacity = None,
) -> Params:
    """Fit on the rows in `where`. The arguments that are not listed are those of `lp.fit`.

    Args:
        variance: That of the Gaussian prior on w, b and θ. A larger one regularises less.
    """
    data, classes = softmax.design(x, where, variance), label_sets.distinct(y, where, max_sets)
    limits = softmax.Limits(tol, max_steps, histories.empty(history, x.dtype))
    model, steps, objective, converged, recorded = softmax.fit(data, classes, limits, True)
    objective, recorded = jax.tree.map(lambda value: value / data.c, (objective, recorded))
    fields: Any = (
        *model,
        steps,
        objective,
        converged,
        recorded,
        _powerset.empty_f1(optimize, x.dtype),
    )
    return Params(data.mean, classes.sets, classes.counts > 0, *fields)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's probability: the sum of those of the sets that hold it."""
    return _decide(params, x)[0]


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
