"""ML-KNN (Zhang and Zhou, Pattern Recognition 40, 2007).

For each label, count the positives among a row's k nearest training rows, and turn that count
into a posterior with Bayes' rule.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _neighbourhood
from mljax.learners.arguments import Capacity, Count, Data, Labels, Positive, Unused
from mljax.learners.decisions import at_least
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._formulas import Counted
from mljax.ops import votes
from mljax.ops.distances import centre
from mljax.ops.neighbours import Queries, has_neighbours, label_counts, nearest
from mljax.ops.rows import finite_rows, masked, taken
from mljax.ops.shared import Shared
from mljax.ops.shared_neighbours import kept
from mljax.ops.sparse import Features, Rows
from mljax.runtime import budget, placement

__all__ = ["fit", "predict", "scores", "soft_votes", "threshold"]

K = 10


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    rows: Float[Array, "n d"] | Rows  # Less the origin.
    y: Bool[Array, "n L"] | Rows
    where: Bool[Array, " n"]
    k: Int[Array, ""]
    posterior: Float[Array, "L counts"]  # Given 0 … max_k positive neighbours.


@learner(
    "mlknn",
    title="ML-KNN",
    decide=at_least(0.5),
    prepare=_neighbourhood.prepare,
    capacity=partial(_neighbourhood.capacity, K),
    share=partial(_neighbourhood.share, K),
    nan_in="posterior",
    uses_distances=True,
    holds="the training rows",
    labels_apart=True,
    probabilities=True,
    sparse=True,
    sharded_rows=True,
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
    k: Count = K,
    smoothing: Positive = 1.0,
    max_k: Capacity = None,
    shared: Shared | None = None,
) -> Params:
    """Fit ML-KNN on the rows in `where`.

    Args:
        sample_weight: How many times each row counts in the priors and likelihoods. It does not
            change who is whose neighbour.
        k: Number of neighbours. A training row is never its own neighbour.
        smoothing: Pseudo-count added to the priors and likelihoods.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    origin, rows = centre(x, where)
    neighbours = kept(shared, where, max_k, True) if shared else nearest(rows, where, max_k)
    # histogram[b, label, j]: the training rows of value b that have j positive neighbours.
    histogram = _neighbourhood.histogram(neighbours, y, Counted(where, sample_weight, known), k)
    histogram = histogram.astype(rows.dtype)

    s, n_b = jnp.asarray(smoothing, rows.dtype), histogram.sum(2, keepdims=True)
    prior = (s + n_b) / (2 * s + n_b.sum(0))
    likelihood = (s + histogram) / (s * jnp.asarray(k + 1, rows.dtype) + n_b)
    negative, positive = prior * likelihood
    # In this form, equal evidence gives exactly 0.5 however the compiler fuses the products.
    posterior = 1 / (1 + negative / positive)
    posterior = jnp.where(n_b.any(0), posterior, 0)  # A label that no row knows.

    valid = has_neighbours(k, max_k, where) & (True if shared else finite_rows(rows).all())
    posterior = jnp.where(valid, posterior, jnp.nan)
    return Params(origin, rows, masked(y, where), where, jnp.asarray(k, jnp.int32), posterior)


@fit.scores
def scores(params: Params, x: Features, shared: Shared | None = None) -> Float[Array, "m L"]:
    """Each label's posterior probability."""
    labels, bins = params.posterior.shape
    if shared:
        neighbours = kept(shared, params.where, bins - 1)
        is_finite = shared.work.is_finite[shared.rows]
    else:
        neighbours = nearest(params.rows, params.where, bins - 1, Queries(x, params.origin))
        is_finite = finite_rows(x)
    counts = label_counts(neighbours, params.y, params.k)
    posterior = taken(params.posterior.ravel(), bins * jnp.arange(labels) + counts)
    return jnp.where(is_finite[:, None], posterior, jnp.nan)


@placement.gathering
@budget.applied()
def soft_votes(
    z: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike | None = None,
    where: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
    *,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Float[Array, "m L"]:
    """Σ_j softmax_j(−‖query − z_j‖² / temperature) y_j, over the training rows j.

    It is differentiable in `z`, `queries`, `temperature` and the weights, so any encoder can be
    trained on it. Memory does not grow with queries × rows, in the backward pass either.

    >>> votes = soft_votes([[0.0], [1.0], [3.0]], [[1], [0], [0]], temperature=3)
    >>> print(*(f"{vote:.2f}" for vote in votes[:, 0]))
    0.00 0.73 0.16

    Args:
        z: The training rows' embedding, (n, d).
        y: Their labels, (n, L), as 0/1, ±1 or booleans.
        queries: Embedded rows to vote on. By default, each row of `z`, without its own vote.
        where: Boolean mask of the rows that vote. By default, all.
        temperature: The squared distance over which a row's say falls by a factor of e.
        sample_weight: Multiplies each row's say.
        known: Boolean mask, (n, L). A row has no say on a label for which it is False.
    """
    z, y, where, weight, known = row_weights.training_set(
        checks.numeric(z, "z"), y, where, sample_weight, known, distances=True
    )
    if queries is not None:
        queries = checks.features(checks.numeric(queries, "queries"), width=z.shape[1])
    temperature = checks.number(temperature, "temperature", above=0)
    return votes.soft_votes(z, y, where, weight, known, temperature, queries)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
