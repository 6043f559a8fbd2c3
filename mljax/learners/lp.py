"""Label powerset (Boutell, Luo, Shen and Brown, Pattern Recognition 37, 2004).

Softmax regression whose classes are the label sets of the training rows, the empty one included:

    minimise  ½‖W‖² + c Σ −log p(y_i | x_i),  with free intercepts
"""

from functools import partial
from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _powerset
from mljax.learners._powerset import threshold
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import label_sets
from mljax.ops.rows import with_weight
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
    weights: Float[Array, "sets d"]
    bias: Float[Array, " sets"]  # At the mean.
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
    sample_weight: ArrayLike | None = None,
    c: ArrayLike = 1.0,
    tol: ArrayLike = _powerset.TOL,
    max_steps: int = _powerset.MAX_STEPS,
    max_sets: int | None = None,
) -> Params:
    """Fit on the rows in `where`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        sample_weight: Multiplies each row's loss.
        c: Weight of the loss against ½‖W‖².
        tol: Stop when what is left to gain is estimated to be below this share of the objective.
        max_steps: Stop here at the latest, and report `converged` as false.
        max_sets: The most label sets to allow. If `y` is traced, the default allows for
            min(n, 2^L), and a closer bound is faster.
    """
    x, y, where, weight, _ = row_weights.training_set(x, y, where, sample_weight, None)
    c, limits = checks.number(c, "c", above=0), _powerset.limits(tol, max_steps)
    max_sets = _powerset.checked_capacity(max_sets, y, where)
    params = budget.call(_fit, x, y, where, weight, c, limits, max_sets=max_sets)
    checks.explain(params.converged, x, where, "LP")
    return params


@partial(stage, static_argnames="max_sets", elementwise=True)
def _fit(
    x: Features,
    y: Array,
    where: Array,
    weight: Array | None,
    c: Array,
    limits: softmax.Limits,
    max_sets: int,
) -> Params:
    where = with_weight(where, weight)
    data, classes = softmax.design(x, where, c, weight), label_sets.distinct(y, where, max_sets)
    model, *diagnostics = softmax.fit(data, classes, limits, False)
    seen = classes.counts > 0
    return Params(data.mean, classes.sets, seen, model.weights, model.bias, *diagnostics)


@budget.applied()
def _decide(params: Params, x: ArrayLike) -> tuple[Array, Array]:
    x = checks.queries(x, params, Params, "mean")
    model = softmax.Model(params.weights, params.bias, None)
    return _powerset.decide(model, params.mean, params.sets, params.seen, x)


def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's probability: the sum of those of the sets that hold it."""
    return _decide(params, x)[0]


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The most probable of the training rows' label sets."""
    return _decide(params, x)[1]


LEARNER = Learner(
    name="lp",
    title="LP",
    fit=fit,
    scores=scores,
    predict=predict,
    threshold=threshold,
    params=Params,
    traced=("c", "tol", "max_steps"),
    capacity=_powerset.capacity,
    convergence_advice="Scale the features, raise max_steps, or lower c.",
    validates=True,
    sparse=True,
)
