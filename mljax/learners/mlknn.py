"""ML-KNN (Zhang and Zhou, Pattern Recognition 40, 2007).

For each label, count the positives among a row's k nearest training rows, and turn that count
into a posterior with Bayes' rule.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners._decisions import at_least
from mljax.learners.contract import Learner, Setting
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._formulas import Counted
from mljax.ops import votes
from mljax.ops.distances import centre
from mljax.ops.neighbours import Queries, has_neighbours, label_counts, nearest
from mljax.ops.rows import finite_rows, masked
from mljax.ops.sparse import Features, Rows
from mljax.runtime import budget
from mljax.runtime.padding import shared_neighbours
from mljax.runtime.stages import made_of_stages, stage

__all__ = ["fit", "predict", "scores", "soft_votes", "threshold"]


_K = 10


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    rows: Float[Array, "n d"] | Rows  # Less the origin.
    y: Bool[Array, "n L"]
    where: Bool[Array, " n"]
    k: Int[Array, ""]
    posterior: Float[Array, "L counts"]  # Given 0 … max_k positive neighbours.


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    k: ArrayLike = _K,
    smoothing: ArrayLike = 1.0,
    max_k: int | None = None,
) -> Params:
    """Fit ML-KNN on the rows in `where`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        sample_weight: How many times each row counts in the priors and likelihoods. It does not
            change who is whose neighbour.
        known: Boolean mask, (n, L), that is False where a label is unknown.
        k: Number of neighbours. A training row is never its own neighbour.
        smoothing: Pseudo-count added to the priors and likelihoods.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    x, y, where, weight, known = row_weights.training_set(
        x, y, where, sample_weight, known, distances=True
    )
    k, capacity = checks.neighbourhood(k, max_k, where)
    smoothing = checks.number(smoothing, "smoothing", above=0)
    params = budget.call(fit_checked, x, y, where, weight, known, k, smoothing, max_k=capacity)
    return _with_capacity(params, k) if max_k is None else params


def _with_capacity(params: Params, max_k: int) -> Params:
    """With a posterior for 0 … `max_k` neighbours. NumPy resizes it, which compiles nothing."""
    posterior, spare = params.posterior, max_k + 1 - params.posterior.shape[1]
    if not spare:
        return params
    if not checks.is_concrete(posterior):
        return params._replace(posterior=posterior[:, : max_k + 1])
    resized = np.pad(np.asarray(posterior)[:, : max_k + 1], ((0, 0), (0, max(spare, 0))))
    return params._replace(posterior=jax.device_put(resized))


@partial(made_of_stages, static_argnames="max_k")
def fit_checked(
    x: Array,
    y: Array,
    where: Array,
    weight: Any,
    known: Any,
    k: Array,
    smoothing: Array,
    max_k: int,
) -> Params:
    """`fit`, for arguments that have been checked. `y` is False where it is unknown."""
    origin, rows = centre(x, where)
    neighbours = nearest(rows, where, max_k)
    counted = Counted(where, weight, known)
    return Params(origin, rows, *_posterior(rows, neighbours, y, counted, k, smoothing, max_k))


@partial(stage, static_argnames="max_k")
def _posterior(
    rows: Features, neighbours: Array, y: Array, counted: Counted, k: Array, s: Array, max_k: int
) -> tuple[Array, Array, Array, Array]:
    where = counted.where
    y = masked(y, where)
    counts = label_counts(neighbours, y, k)

    # histogram[b, label, j]: the training rows of value b that have j positive neighbours.
    labels, bins = y.shape[1], max_k + 1
    place = (y * labels + jnp.arange(labels)) * bins + counts
    each = counted.weighted(jnp.ones(y.shape, jnp.int32 if counted.weight is None else rows.dtype))
    histogram = jnp.zeros(2 * labels * bins, each.dtype).at[place].add(each)
    histogram = histogram.reshape(2, labels, bins).astype(rows.dtype)

    s, n_b = jnp.asarray(s, rows.dtype), histogram.sum(2, keepdims=True)
    prior = (s + n_b) / (2 * s + n_b.sum(0))
    likelihood = (s + histogram) / (s * jnp.asarray(k + 1, rows.dtype) + n_b)
    negative, positive = prior * likelihood
    # In this form, equal evidence gives exactly 0.5 however the compiler fuses the products.
    posterior = 1 / (1 + negative / positive)
    posterior = jnp.where(n_b.any(0), posterior, 0)  # A label that no row knows.

    valid = has_neighbours(k, max_k, where) & (s > 0) & finite_rows(rows).all()
    return y, where, jnp.asarray(k, jnp.int32), jnp.where(valid, posterior, jnp.nan)


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's posterior probability."""
    x = checks.queries(x, params, Params, "origin")
    return scores_checked(
        _with_capacity(params, shared_neighbours(params.posterior.shape[1] - 1)), x
    )


@made_of_stages
def scores_checked(params: Params, x: Array) -> Array:
    labels, bins = params.posterior.shape
    neighbours = nearest(params.rows, params.where, bins - 1, Queries(x, params.origin))
    counts = label_counts(neighbours, params.y, params.k)
    posterior = params.posterior[jnp.arange(labels), counts]
    return jnp.where(finite_rows(x)[:, None], posterior, jnp.nan)


def threshold(params: Params) -> float:
    """The score from which a label is predicted: 0.5."""
    return 0.5


def predict_from_scores(params: Params, scores: Array) -> Array:
    return at_least(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels whose posterior is at least 0.5."""
    return predict_from_scores(params, scores(params, x))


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


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The static arguments that let one compilation serve all `settings`."""
    largest = max(checks.size(setting.get("k", _K), "k") for setting in settings)
    return {"max_k": shared_neighbours(largest)}


LEARNER = Learner(
    name="mlknn",
    title="ML-KNN",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("k", "smoothing"),
    capacity=capacity,
    uses_distances=True,
    validates=True,
    sparse=True,
)
