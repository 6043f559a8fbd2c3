"""Binary relevance (Boutell, Luo, Shen and Brown, Pattern Recognition 37, 2004).

One linear SVM per label, on the features as given.
"""

from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _svm_parts
from mljax.learners._svm_parts import predict_from_scores, threshold
from mljax.learners.contract import Learner, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.ops.products import shifted_product
from mljax.ops.rows import with_weight
from mljax.runtime import budget
from mljax.runtime.cache import jit
from mljax.runtime.stages import stage
from mljax.solvers import svm

__all__ = ["fit", "predict", "scores", "threshold", "weights"]


class _Fields(NamedTuple):
    mean: Float[Array, " d"]
    machines: Annotated[svm.Machines, TiedAxes(L="L", inputs="d")]


@shown_by_shape
class Params(_Fields, svm.Diagnostics):
    __slots__ = ()


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    probability: bool = False,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
) -> Params:
    """Fit an SVM per label on the rows in `where`.

    The params' `steps`, `objective` and `converged` have one entry per label.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        sample_weight: Multiplies each row's hinge loss.
        known: Boolean mask, (n, L), that is False where a label is unknown.
        c: Weight of the hinge loss against ½‖w‖².
        class_weight: "balanced" gives a label's true and false rows the same total weight.
        probability: Give Platt's probabilities as scores, in place of margins.
        hinge_smoothing: Width over which to round the hinge's corner. 0 is LIBSVM's problem.
        tol: Stop when the estimated duality gap is below this share of the objective.
        max_steps: Stop here at the latest, and report `converged` as false.
        optimizer: Used in place of L-BFGS with an exact line search.
    """
    options = _svm_parts.options(
        c, hinge_smoothing, tol, max_steps, probability, optimizer, class_weight
    )
    x, y, where, weight, known = row_weights.training_set(x, y, where, sample_weight, known)
    params = budget.call(_fit, x, y, where, weight, known, options)
    checks.explain(params.converged, x, where, "BR")
    return params


@stage
def _fit(x: Array, y: Array, where: Array, weight: Any, known: Any, options: svm.Options) -> Params:
    if known is None:
        return Params(*svm.fit_each(svm.Solver.machine, y.T, x, where, options, weight))

    def on_known_rows(solver: svm.Solver, label: tuple[Array, Array]) -> svm.Machines:
        return solver.among(label[1]).machine(label[0])

    mean, machines = svm.fit_each(on_known_rows, (y.T, known.T), x, where, options, weight)
    # A label that is never known is never predicted.
    seen = (known.T & with_weight(where, weight)).any(1)
    return Params(mean, machines._replace(constant=jnp.where(seen, machines.constant, -1)))


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's margin, or its probability if fitted with `probability=True`."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Array) -> Array:
    machines = params.machines
    return svm.scores(machines, shifted_product(x, params.mean, machines.weights.T) + machines.bias)


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels whose score is above `threshold(params)`."""
    return predict_from_scores(params, scores(params, x))


def weights(params: Params) -> Float[Array, "d L"]:
    """Each label's w, where a margin is w·x + b. A label that is constant in training has w = 0."""
    return _weights(checks.params_of(params, Params).machines)


@jit
def _weights(machines: svm.Machines) -> Array:
    # A fit with a traced argument out of range has NaN biases.
    return jnp.where(jnp.isnan(machines.bias)[..., None], jnp.nan, machines.weights).mT


LEARNER = Learner(
    name="br",
    title="BR",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=_svm_parts.TRACED,
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    validates=True,
    sparse=True,
)
