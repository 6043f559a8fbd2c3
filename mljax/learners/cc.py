"""Classifier chain (Read, Pfahringer, Holmes and Frank, ECML PKDD 2009).

One linear SVM per label, in a fixed order. Each sees the features and the earlier labels: their
true values in training, and their predictions afterwards.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _chains, _svm_parts
from mljax.learners._refusal import refusing
from mljax.learners._svm_parts import predict_from_scores, threshold
from mljax.learners.contract import Learner, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.stages import stage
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


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    order: Sequence[int] | ArrayLike | str | None = None,
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
) -> Params:
    """Fit the chain on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Needed only for a random order.
        where: Boolean mask of the training rows. By default, all.
        order: The labels' column numbers from first to last, or "random". By default, 0, 1, 2, …
    """
    options = _svm_parts.options(c, hinge_smoothing, tol, max_steps, False, optimizer, class_weight)
    x, y, where = checks.training_set(x, y, where)
    if isinstance(order, str) and order == "random":
        order = draws.permutation(y.shape[1], draws.seed_of(checks.random_key(key, "This chain")))
    params = budget.call(_fit, x, y, where, _checked_order(order, y.shape[1]), options)
    checks.explain(params.converged, x, where, "CC")
    return params


def _checked_order(order: Any, labels: int) -> Any:
    columns = np.arange(labels, dtype=np.int32)
    if order is None:
        return columns
    if not isinstance(order, str):
        given = checks.numeric(order, "order")
        if given.shape == (labels,) and not checks.is_concrete(given):
            return given
        if checks.is_concrete(given) and np.array_equal(np.sort(given.ravel()), columns):
            return given.ravel().astype(np.int32)
    raise ValueError(
        f"order must be 'random', or list each of 0 to {labels - 1} once, as in [1,0,2], "
        f"but is {order!r}."
    )


@stage
def _fit(x: Features, y: Array, where: Array, order: Array, options: svm.Options) -> Params:
    valid = (jnp.sort(order) == jnp.arange(len(order))).all()
    order = order.astype(jnp.int32)
    mean, frequency, machines = _chains.fit(x, y, where, order[None], where[None], options)
    return Params(mean, frequency, order, _svm_parts.void_unless(valid, machines))


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's margin, given the predictions for the labels before it."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Features) -> Array:
    mean, frequency, order, machines = params
    margins = _chains.margins(x, mean, frequency, order, machines.weights, machines.bias)
    return svm.scores(machines, margins)


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels with a positive margin."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="cc",
    title="CC",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("order", *_svm_parts.TRACED),
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    validates=True,
    sparse=True,
)
