"""Binary relevance (Boutell, Luo, Shen and Brown, Pattern Recognition 37, 2004).

One linear SVM per label, on the features as given.
"""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mljax import checks
from mljax.learners import _svm_parts
from mljax.learners.arguments import (
    ClassWeight,
    Copies,
    Data,
    Labels,
    NonNegative,
    Optimizer,
    PositiveByLabel,
    StepLimit,
    Unused,
)
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages import warning
from mljax.messages.reprs import shown_by_shape
from mljax.ops.products import shifted_product
from mljax.ops.rows import with_weight
from mljax.ops.sparse import Features
from mljax.runtime import placement
from mljax.runtime.cache import jit
from mljax.solvers import svm

__all__ = ["fit", "predict", "scores", "threshold", "weights"]


class _Fields(NamedTuple):
    mean: Float[Array, " d"]
    machines: Annotated[svm.Machines, TiedAxes(L="L", inputs="d")]


@shown_by_shape
class Params(_Fields, svm.Diagnostics):
    __slots__ = ()


def _prepare(x: Features, solver: str) -> Setting:
    if solver == "smo" and placement.is_sharded(x):
        warning.warn('BR with solver="smo" gathers the sharded rows. The default solver does not.')
    return {}


@learner(
    "br",
    title="BR",
    prepare=_prepare,
    decide=_svm_parts.DECISION,
    nan_in="machines.bias",
    sequential=_svm_parts.SEQUENTIAL,
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    labels_apart=True,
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
    c: PositiveByLabel = 1.0,
    class_weight: ClassWeight = None,
    probability: bool = False,
    hinge_smoothing: NonNegative = 0.0,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    optimizer: Optimizer = None,
    history: History = False,
    solver: _svm_parts.SolverName = "optax",
    hold_out_copies: Copies = None,
) -> Params:
    """Fit an SVM per label on the rows in `where`.

    The params' `steps`, `objective` and `converged` have one entry per label.

    Args:
        sample_weight: Multiplies each row's hinge loss.
        c: Weight of the hinge loss against ½‖w‖². One number, or one for each label.
        class_weight: "balanced" gives a label's true and false rows the same total weight.
        probability: Give Platt's probabilities as scores, in place of margins.
        hinge_smoothing: Width over which to round the hinge's corner. 0 is LIBSVM's problem.
        tol: Stop when the estimated duality gap is below this share of the objective.
        max_steps: Stop here at the latest, and report `converged` as false.
        optimizer: Used in place of L-BFGS with an exact line search.
        history: Keep each label's objective after each step, as the params' `history`,
            (L, max_steps). Once a label's solver has stopped, the last value repeats.
        solver: "smo" solves the dual by sequential minimal optimisation, and not with optax. It
            holds the inner products of all rows, of which there may be up to 10,000. A step is then
            64 updates.
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history, solver
    )
    if probability:
        options = _svm_parts.calibrated(options, x, where, hold_out_copies)

    def machine(svms: svm.Solver, label: Array) -> svm.Machines:
        svms = svms if known is None else svms.among(known.T[label])
        return svms.of_label(label).machine(y.T[label])

    mean, machines = svm.fit_each(machine, jnp.arange(y.shape[1]), x, where, options, sample_weight)
    if known is None:
        return Params(mean, machines)
    # A label that is never known is never predicted.
    seen = (known.T & with_weight(where, sample_weight)).any(1)
    return Params(mean, machines._replace(constant=jnp.where(seen, machines.constant, -1)))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's margin, or its probability if fitted with `probability=True`."""
    machines = params.machines
    return svm.scores(machines, shifted_product(x, params.mean, machines.weights.T) + machines.bias)


def weights(params: Params) -> Float[Array, "d L"]:
    """Each label's w, where a margin is w·x + b. A label that is constant in training has w = 0."""
    return _weights(checks.params_of(params, Params).machines)


@jit
def _weights(machines: svm.Machines) -> Array:
    # A fit with a traced argument out of range has NaN biases.
    return jnp.where(jnp.isnan(machines.bias)[..., None], jnp.nan, machines.weights).mT


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
