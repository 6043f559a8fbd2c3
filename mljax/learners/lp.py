"""Label powerset (Boutell, Luo, Shen and Brown, Pattern Recognition 37, 2004).

Softmax regression whose classes are the label sets of the training rows, the empty one included:

    minimise  ½‖W‖² + c Σ −log p(y_i | x_i),  with free intercepts
"""

from typing import Any, NamedTuple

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
from mljax.ops.rows import with_weight
from mljax.ops.sparse import Features
from mljax.solvers import softmax

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]
    sets: Bool[Array, "sets L"]
    seen: Bool[Array, " sets"]  # False for a spare place.
    weights: Float[Array, "sets d"]
    bias: Float[Array, " sets"]  # At the mean.
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    history: Float[Array, " steps"] | None = None
    empty_f1: Float[Array, ""] | None = None  # `zero_division`, if it aims at example F1.


def _decide(params: Params, x: Features, empty_f1: Any = None) -> tuple[Array, Array]:
    model = softmax.Model(params.weights, params.bias, None)
    return _powerset.decide(model, params.mean, params.sets, params.seen, x, empty_f1)


def _best_set(params: Params, x: Features) -> Bool[Array, "m L"]:
    """The most probable of the training rows' label sets, or any with the best expected F1."""
    return _decide(params, x, params.empty_f1)[1]


@learner(
    "lp",
    title="LP",
    predict=_best_set,
    threshold=_powerset.threshold,
    prepare=_powerset.prepare,
    capacity=_powerset.capacity,
    nan_in="bias",
    sequential=("c", "tol", "max_steps"),
    compiled="loops",
    convergence_advice="Scale the features, raise max_steps, or lower c.",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    sample_weight: Data = None,
    c: Positive = 1.0,
    tol: NonNegative = _powerset.TOL,
    max_steps: StepLimit = _powerset.MAX_STEPS,
    history: History = False,
    optimize: _powerset.Aim = "subset_accuracy",
    max_sets: Capacity = None,
) -> Params:
    """Fit on the rows in `where`.

    Args:
        sample_weight: Multiplies each row's loss.
        c: Weight of the loss against ½‖W‖².
        tol: Stop when what is left to gain is estimated to be below this share of the objective.
        max_steps: Stop here at the latest, and report `converged` as false.
        history: Keep the objective after each step, as the params' `history`.
        optimize: What `predict` is best for, under the fitted probabilities of the sets:
            "subset_accuracy" or "example_f1". It does not change the scores.
        max_sets: The most label sets to allow. If `y` is traced, the default allows for
            min(n, 2^L), and a closer bound is faster.
    """
    where = with_weight(where, sample_weight)
    data = softmax.design(x, where, c, sample_weight)
    classes = label_sets.distinct(y, where, max_sets)
    limits = softmax.Limits(tol, max_steps, histories.empty(history, x.dtype))
    model, *diagnostics = softmax.fit(data, classes, limits, False)
    fields: Any = model.weights, model.bias, *diagnostics, _powerset.empty_f1(optimize, x.dtype)
    return Params(data.mean, classes.sets, classes.counts > 0, *fields)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's probability: the sum of those of the sets that hold it."""
    return _decide(params, x)[0]


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
