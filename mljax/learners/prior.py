"""The baseline that ignores the features: every row gets the commonest labels."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import checks
from mljax.checks import row_weights
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops.rows import finite_rows, label_frequencies, masked
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.cache import jit
from mljax.runtime.stages import stage

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    frequency: Float[Array, " L"]
    commonest: Bool[Array, " L"]
    ignored: Bool[Array, " d"]  # Only its length is read, to check the queries' width.


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Params:
    """Count the labels of the rows in `where`.

    Args:
        x: Features, (n, d). They are checked, and not used.
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        sample_weight: How many times each row counts.
        known: Boolean mask, (n, L), that is False where a label is unknown.
    """
    return budget.call(_fit, *row_weights.training_set(x, y, where, sample_weight, known))


@stage
def _fit(x: Features, y: Array, where: Array, weight: Any, known: Any) -> Params:
    frequency = label_frequencies(y, where, weight, known, x.dtype)
    # Without weights or gaps, one division keeps an exact half exact.
    plain = masked(y, where).sum() / where.sum(dtype=x.dtype)
    cardinality = plain if weight is None and known is None else frequency.sum()
    place = jnp.argsort(jnp.argsort(-frequency, stable=True))
    commonest = place < jnp.maximum(jnp.round(cardinality), 1)
    valid = (finite_rows(x) | ~where).all() & where.any()
    return Params(jnp.where(valid, frequency, jnp.nan), commonest, jnp.ones(x.shape[1], bool))


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's share of the training rows."""
    return _scores(params, checks.queries(x, params, Params, "ignored"))


@jit
def _scores(params: Params, x: Features) -> Array:
    return jnp.where(finite_rows(x)[:, None], params.frequency, jnp.nan)


def threshold(params: Params) -> Array:
    """The highest frequency of a label that is not predicted, or 0 if all are."""
    return (params.frequency * ~params.commonest).max()


@jit
def predict_from_scores(params: Params, scores: Array) -> Array:
    return params.commonest & ~jnp.isnan(scores)


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The round(cardinality) commonest labels, and at least one. Of equals, the first."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="prior",
    title="Prior",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    validates=True,
    sparse=True,
)
