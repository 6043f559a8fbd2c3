"""ML-KNN (Zhang and Zhou, Pattern Recognition 40, 2007).

For each label, count the positives among a row's k nearest training rows, and turn that count
into a posterior with Bayes' rule.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import _budget, _checks
from mljax.ops.distances import Features, central_row, centred, finite_rows, masked
from mljax.ops.neighbours import has_neighbours, neighbour_counts

__all__ = ["fit", "predict", "scores", "threshold"]

TRACED = ("k", "smoothing")


class Params(NamedTuple):
    origin: Float[Array, " d"]
    rows: Features  # Less the origin.
    y: Bool[Array, "n L"]
    where: Bool[Array, " n"]
    k: Array
    posterior: Float[Array, "L max_k+1"]  # Given the number of positive neighbours.


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    k: ArrayLike = 10,
    smoothing: ArrayLike = 1.0,
    max_k: int | None = None,
) -> Params:
    """Fit ML-KNN on the rows in `where`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        k: Number of neighbours. A training row is never its own neighbour.
        smoothing: Pseudo-count added to the priors and likelihoods.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    x, y, where = _checks.training_set(x, y, where, distances=True)
    k, max_k = _checks.neighbourhood(k, max_k, where)
    smoothing = _checks.number(smoothing, "smoothing", above=0)
    return _budget.call(_fit, x, y, where, k, smoothing, max_k)


@partial(jax.jit, static_argnames="max_k")
def _fit(x: Array, y: Array, where: Array, k: Array, smoothing: Array, max_k: int) -> Params:
    origin = central_row(x, where)
    rows, y = masked(centred(x, origin), where), masked(y, where)
    counts = neighbour_counts(None, origin, rows, y, where, k, max_k)

    # histogram[b, label, j]: the training rows of value b that have j positive neighbours.
    labels, bins = y.shape[1], max_k + 1
    cell = (y * labels + jnp.arange(labels)) * bins + counts
    histogram = jnp.zeros(2 * labels * bins, jnp.int32)
    histogram = histogram.at[cell].add(where[:, None].astype(jnp.int32))
    histogram = histogram.reshape(2, labels, bins).astype(x.dtype)

    s, n_b = jnp.asarray(smoothing, x.dtype), histogram.sum(2, keepdims=True)
    prior = (s + n_b) / (2 * s + n_b.sum(0))
    likelihood = (s + histogram) / (s * jnp.asarray(k + 1, x.dtype) + n_b)
    negative, positive = prior * likelihood
    # In this form, equal evidence gives exactly 0.5 however the compiler fuses the products.
    posterior = 1 / (1 + negative / positive)

    valid = has_neighbours(k, max_k, where) & (s > 0) & finite_rows(rows).all()
    k = jnp.asarray(k, jnp.int32)
    return Params(origin, rows, y, where, k, jnp.where(valid, posterior, jnp.nan))


def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's posterior probability."""
    return _scores(params, _checks.queries(x, params, Params, "origin"))


@jax.jit
def _scores(params: Params, x: Array) -> Array:
    labels, bins = params.posterior.shape
    counts = neighbour_counts(
        x, params.origin, params.rows, params.y, params.where, params.k, bins - 1
    )
    posterior = params.posterior[jnp.arange(labels), counts]
    return jnp.where(finite_rows(x)[:, None], posterior, jnp.nan)


def threshold(params: Params) -> float:
    """The score from which a label is predicted: 0.5."""
    return 0.5


def decide(params: Params, scores: Array) -> Array:
    return scores >= threshold(params)


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels whose posterior is at least 0.5."""
    return decide(params, scores(params, x))


def capacity(x: Any, y: Any, masks: Any, settings: list[dict[str, Any]]) -> dict[str, int]:
    """The static arguments that let one compilation serve all `settings`."""
    return {"max_k": max(_checks.size(setting.get("k", 10), "k") for setting in settings)}
