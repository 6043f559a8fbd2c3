"""The baseline that ignores the features: every row gets the commonest labels."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mljax.learners.arguments import Data, Labels, Unused
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops.rows import finite_rows, label_frequencies, masked
from mljax.ops.sparse import Features, Rows
from mljax.runtime.cache import jit

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    frequency: Float[Array, " L"]
    commonest: Bool[Array, " L"]
    ignored: Bool[Array, " d"]  # Only its length is read, to check the queries' width.


@jit
def _commonest(params: Params, scores: Array) -> Array:
    """The round(cardinality) commonest labels, and at least one. Of equals, the first."""
    return params.commonest & ~jnp.isnan(scores)


def threshold(params: Params) -> Array:
    """The highest frequency of a label that is not predicted, or 0 if all are."""
    return (params.frequency * ~params.commonest).max()


@learner(
    "prior",
    title="Prior",
    decide=_commonest,
    threshold=threshold,
    compiled="whole",
    sparse=True,
    sparse_labels=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
) -> Params:
    """Count the labels of the rows in `where`.

    Args:
        x: Features, (n, d). They are checked, and not used.
        sample_weight: How many times each row counts.
    """
    frequency = label_frequencies(y, where, sample_weight, known, x.dtype)
    # Without weights or gaps, one division keeps an exact half exact.
    true = masked(y, where)
    plain = (true.values > 0 if isinstance(true, Rows) else true).sum() / where.sum(dtype=x.dtype)
    cardinality = plain if sample_weight is None and known is None else frequency.sum()
    place = jnp.argsort(jnp.argsort(-frequency, stable=True))
    commonest = place < jnp.maximum(jnp.round(cardinality), 1)
    valid = (finite_rows(x) | ~where).all() & where.any()
    return Params(jnp.where(valid, frequency, jnp.nan), commonest, jnp.ones(x.shape[1], bool))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's share of the training rows."""
    return jnp.where(finite_rows(x)[:, None], params.frequency, jnp.nan)


LEARNER, predict = fit.learner, fit.predict
