"""Classifier chain (Read, Pfahringer, Holmes and Frank, ECML PKDD 2009).

One linear SVM per label, in a fixed order. Each sees the features and the earlier labels: their
true values in training, and their predictions afterwards.
"""

from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from mljax import checks
from mljax.learners import _chains, _svm_parts
from mljax.learners.arguments import (
    Checked,
    ClassWeight,
    Data,
    Labels,
    NonNegative,
    Optimizer,
    PositiveByLabel,
    StepLimit,
)
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws
from mljax.ops.sparse import Features
from mljax.solvers import svm

__all__ = ["fit", "predict", "scores", "threshold"]


class _Fields(NamedTuple):
    mean: Float[Array, " d"]
    frequency: Float[Array, " L"]
    order: Int[Array, " L"]
    machines: Annotated[svm.Machines, TiedAxes(L="L")]  # On the features, and then the labels.


@shown_by_shape
class Params(_Fields, svm.Diagnostics):
    __slots__ = ()


def _prepare(y: Any, key: Any, order: Any) -> Setting:
    """The order as column numbers."""
    columns = np.arange(y.shape[1], dtype=np.int32)
    if order is None:
        return {"key": None, "order": columns}
    if isinstance(order, str) and order == "random":
        order = draws.permutation(len(columns), draws.seed_of(checks.random_key(key, "This chain")))
    if not isinstance(order, str):
        given = checks.numeric(order, "order")
        if given.shape == columns.shape and not checks.is_concrete(given):
            return {"key": None, "order": given}
        if checks.is_concrete(given) and np.array_equal(np.sort(given.ravel()), columns):
            return {"key": None, "order": given.ravel().astype(np.int32)}
    raise ValueError(
        f"order must be 'random', or list each of 0 to {columns[-1]} once, as in [1,0,2], "
        f"but is {order!r}."
    )


@learner(
    "cc",
    title="CC",
    decide=above(0.0),
    prepare=_prepare,
    nan_in="machines.bias",
    sequential=("order", *_svm_parts.SEQUENTIAL),
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    probabilities=False,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Array | None = None,
    where: Data = None,
    order: Annotated[Any, Checked(lambda order, _: order, static=False)] = None,
    c: PositiveByLabel = 1.0,
    class_weight: ClassWeight = None,
    hinge_smoothing: NonNegative = 0.0,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    optimizer: Optimizer = None,
    history: History = False,
    solver: _svm_parts.SolverName = "optax",
) -> Params:
    """Fit the chain on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        key: Needed only for a random order.
        order: The labels' column numbers from first to last, or "random". By default, 0, 1, 2, …
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history, solver
    )
    valid = (jnp.sort(order) == jnp.arange(len(order))).all()
    order = order.astype(jnp.int32)
    mean, frequency, machines = _chains.fit(x, y, where, order[None], where[None], options)
    return Params(mean, frequency, order, _svm_parts.void_unless(valid, machines))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's margin, given the predictions for the labels before it."""
    mean, frequency, order, machines = params
    margins = _chains.margins(x, mean, frequency, order, machines.weights, machines.bias)
    return svm.scores(machines, margins)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
