"""Kernel ridge regression that tunes itself on exact leave-one-out scores.

1. Regress the centred labels with the kernel exp(−width · (distance / median distance)^power),
   keeping the kernel and ridge with the least squared leave-one-out residual. With many rows,
   the kernel is Nyström's approximation from some of them, the landmarks.
2. Second stage: correct each label's score from the others', and lift rare labels, whose scores
   regression shrinks the most.
3. Choose the threshold, and the floor above which a row's top label is predicted regardless.
"""

from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import metrics
from mljax.learners._kernel_regression import (
    Regression,
    capacity,
    prepare,
    regress,
    root_weights,
    share,
)
from mljax.learners.arguments import Capacity, Copies, Data, Labels, Number, Positive, Unused
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._ranks import is_highest
from mljax.ops import copies, linalg, sparse
from mljax.ops.products import matmul
from mljax.ops.rows import masked, total_weight, weighted
from mljax.ops.shared import Shared
from mljax.ops.sparse import Features
from mljax.runtime.cache import jit
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.stacking import MIXING_RIDGE

__all__ = ["chosen", "fit", "loo_scores", "predict", "scores", "threshold"]


THRESHOLDS = np.arange(4, 24) / 40
FLOORS = np.arange(11) / 10  # As shares of the threshold.
RARITY_POWERS = (0, 0.1, 0.2, 0.3)

_TIE = 1e-6  # Metrics this close differ only by rounding.


@shown_by_shape
class Params(NamedTuple):
    """The fields of `Regression`, with the second stage folded in, and then the decisions."""

    normalize: Bool[Array, ""]
    origin: Float[Array, " d"]
    median: Float[Array, ""]
    rows: Float[Array, "r d"] | sparse.Rows
    power: Float[Array, ""]
    width: Float[Array, ""]
    ridge: Float[Array, ""]
    dual: Float[Array, "r L"]
    intercept: Float[Array, " L"]
    threshold: Float[Array, ""]
    floor: Float[Array, ""]
    loo: Float[Array, "n L"]


def loo_scores(params: Params) -> Float[Array, "n L"]:
    """Each training row's scores from a regression on the other rows; 0 outside `where`.

    The label means, the median distance and the second stage are held fixed.
    """
    return params.loo


def threshold(params: Params) -> Array:
    """The score above which a label is predicted."""
    return params.threshold


def _predicted(params: Params, scores: Array) -> Array:
    """The labels above the threshold, and a row's top label if it is above the floor."""
    return _decide(scores, params.threshold, params.floor)


@jit
def _decide(scores: Array, cut: Array, floor: Array) -> Array:
    return (scores > cut) | (is_highest(scores) & (scores > floor))


def _verify(params: Params, x: Any) -> None:
    if not np.isfinite(params.dual).all():
        raise ValueError(
            f"The kernel matrix cannot be factored in {x.dtype} at ridge={params.ridge:g}. "
            "Scale the features, pass a larger ridge, or turn on jax_enable_x64."
        )


@learner(
    "kernel_ridge",
    title="Kernel ridge",
    decide=_predicted,
    threshold=threshold,
    loo_scores=loo_scores,
    prepare=prepare,
    capacity=capacity,
    share=share,
    sequential=("width", "power"),
    verify=_verify,
    nan_in=("dual", "loo"),
    compiled="whole",
    uses_distances=True,
    holds="training rows",
    probabilities=False,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    sample_weight: Data = None,
    ridge: Positive | None = None,
    width: Positive | None = None,
    power: Annotated[ArrayLike, Number(above=0, at_most=2)] | None = None,
    second_stage: bool = True,
    landmarks: Capacity = None,
    hold_out_copies: Copies = None,
    shared: Shared | None = None,
) -> Params:
    """Fit on the rows in `where`, choosing whichever of `ridge`, `width` and `power` is left out.

    Rows are scaled to unit length when under 30% of the training features are non-zero.

    Args:
        sample_weight: Multiplies each row's squared error, and its say in every choice. A
            leave-one-out score leaves out the whole of its row's weight.
        ridge: λ in (K + λI)⁻¹.
        width: The factor in the kernel's exponent. A larger one makes the kernel more local.
        power: The power of the distance, in (0, 2]: 2 is Gaussian and 1 is Laplacian.
        second_stage: False gives plain kernel ridge scores, and no floor under the top label.
        landmarks: How many training rows the Nyström approximation is built on. With no more
            training rows than that, the fit is exact. By default it is exact up to 10,000
            training rows, and has 4,000 landmarks above. If `where` is traced, all rows count.
    """
    loo_of_all_rows, kept = jnp.zeros(y.shape, x.dtype), landmarks.kept(where)
    x, y, where = masked(x, where)[kept], masked(y, where)[kept], where[kept]
    weight = None if sample_weight is None else sample_weight[kept]
    originals = copies.originals(x, where) if hold_out_copies else None
    shared = shared and shared._replace(rows=shared.rows[kept])
    given = (power, width, ridge), landmarks.size, None, originals, shared
    model, loo, residuals = regress(x, y, where, weight, *given)
    dual, intercept, means = model.dual, model.intercept, model.intercept

    if second_stage:
        mixing = _mixing(weighted(loo - means, root_weights(where, weight)), residuals)
        dual, loo = matmul(dual, mixing), matmul(loo - means, mixing) + means
        weights = _rarity_weights(y, loo, means, where, weight)
        dual, loo, intercept = dual * weights, loo * weights, means * weights
    floors = FLOORS if second_stage else FLOORS[:1]
    # A lone label is always the top one, so its floor is the threshold itself.
    cut, floor = _choose_cut(y, loo, where, weight, floors if y.shape[1] > 1 else FLOORS[-1:])

    valid = where.any()  # Traced weights may have left no row.
    dual, loo = jnp.where(valid, dual, jnp.nan), jnp.where(valid, loo, jnp.nan)
    loo = loo_of_all_rows.at[kept].set(masked(loo, where), unique_indices=True)
    return Params(*model._replace(dual=dual, intercept=intercept), cut, floor, loo)


def _mixing(loo: Array, residuals: Array) -> Array:
    """I + the ridge regression of all labels' residuals on their centred leave-one-out scores."""
    identity = jnp.eye(loo.shape[1], dtype=loo.dtype)
    gram = matmul(loo.T, loo) + MIXING_RIDGE * identity
    return identity + linalg.solve_cholesky(linalg.cholesky(gram), matmul(loo.T, residuals))


def _rarity_weights(y: Array, loo: Array, means: Array, where: Array, weight: Any) -> Array:
    """(typical frequency / the label's)^a, with the a that gives the best average precision."""
    one_row = 1 / total_weight(where, weight, means.dtype)
    frequency = means + one_row
    typical = (means * frequency).sum() / jnp.where(y.any(), means.sum(), one_row)
    varies = y.any(0) & masked(~y, where).any(0)
    powers = jnp.asarray(RARITY_POWERS, means.dtype)[:, None]
    weights = jnp.where(varies, typical / frequency, 1) ** powers
    precision = metrics.average_precision(
        y, lax.stop_gradient(loo) * weights[:, None], where=where, sample_weight=weight
    )
    return weights[jnp.argmax(precision >= precision.max() - _TIE)]


def _choose_cut(
    y: Array, loo: Array, where: Array, weight: Any, floors: np.ndarray
) -> tuple[Array, Array]:
    """The threshold with the best example accuracy + micro F1, and then the floor.

    The floor decides when a row gets no label at all. Example accuracy gives no credit for
    that, so subset accuracy is added. With one label, that holds for the threshold too.
    """

    rows = {"where": where, "sample_weight": lax.stop_gradient(weight)}

    def quality(candidate: Array) -> tuple[Array, Array]:
        predicted = _decide(loo, *candidate)
        exact = metrics.subset_accuracy(y, predicted, **rows)
        overlap = metrics.example_accuracy(y, predicted, **rows) if y.shape[1] > 1 else exact
        overlap += metrics.micro_f1(y, predicted, **rows)
        return overlap, overlap + exact

    pairs = jnp.array([(cut, cut * floor) for cut in THRESHOLDS for floor in floors], loo.dtype)
    overlap, total = (values.reshape(-1, len(floors)) for values in lax.map(quality, pairs))
    # Of equally good thresholds the middle one has a margin on both sides. Of floors, the lowest.
    good = jnp.cumsum(overlap[:, 0] >= overlap[:, 0].max() - _TIE)
    row = (2 * good < good[-1]).sum()
    cut, floor = pairs[row * len(floors) + jnp.argmax(total[row] >= total[row].max() - _TIE)]
    return cut, floor


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Regression estimates of the labels: near 0 for false and near 1 for true, but unbounded."""
    model = Regression._make(params[: len(Regression._fields)])
    return map_rows(lambda rows: model.scores(model.distances(rows)), x, model.block_width)


def chosen(params: Params) -> dict[str, Array]:
    """The `power`, `width` and `ridge` of a fit, as keywords that repeat it without the search."""
    return {"power": params.power, "width": params.width, "ridge": params.ridge}


LEARNER, predict = fit.learner, fit.predict
