"""LIFTPNL (Huang Rui and Kang Liuyue): a reconstruction.

The paper is "Multi-label learning with label-specific features based on positive and negative label
correlation". The formulas are our reading of its prose, not the authors'. `weights=` and
`connection=` let you supply theirs.

It is LIFTACE with signs. Rows on opposite sides of a label repel each other, and labels are
weighted by a correlation, positive or negative, of each row's own and its neighbours' labels. The
embedding is the Laplacian one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.learners import _svm_parts, mlknn
from mljax.learners._refusal import refusing
from mljax.learners._svm_parts import threshold
from mljax.learners.contract import Setting
from mljax.learners.lift import _centres, _clustering, _ensemble, lift
from mljax.learners.lift._centres import Params, centres, predict, scores, transform
from mljax.ops.distances import column_correlations
from mljax.ops.neighbours import has_neighbours, label_counts, nearest
from mljax.ops.rows import masked
from mljax.runtime.stages import made_of_stages
from mljax.solvers import svm

__all__ = ["centres", "fit", "predict", "scores", "threshold", "transform"]


_K = 11


def damped_correlations(y: Array, nearby: Array, where: Array) -> Array:
    """v[c, c′] = θ[c′] · Pearson(η[c], η[c′]), and 0 where an η is constant.

    η = (t + mean of t over the row's neighbours) / 2 with t = 2y − 1, and θ is the share of the
    rows that lack the label.
    """
    eta = y + nearby - 1
    theta = 1 - y.sum(0) / where.sum(dtype=y.dtype)
    return theta * column_correlations(eta, where)


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    ratio: ArrayLike = _clustering.RATIO,
    k: ArrayLike = _K,
    weights: Callable[[Array, Array, Array], Array] = damped_correlations,
    connection: Any = (1.0, 0.0, -1.0),
    embedding: str = "laplacian",
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    probability: bool = False,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
    max_clusters: int | None = None,
    max_k: int | None = None,
) -> Params:
    """Fit our reconstruction of LIFTPNL. The arguments not listed are those of `liftace.fit`.

    Args:
        k: Number of neighbours that give a row's local labels.
        weights: `weights(y, nearby, where)` gives v, (L, L). `nearby` is the share of each row's
            neighbours that have each label. It and `y` are 0 outside `where`.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    data, max_clusters = _clustering.checked(x, y, where, key, ratio, max_clusters, "LIFTPNL")
    k, max_k = checks.neighbourhood(k, max_k, where=data[2])
    options = _svm_parts.options(
        c, hinge_smoothing, tol, max_steps, probability, optimizer, class_weight
    )
    ensemble = _ensemble.options(connection, embedding)
    weights = checks.function(weights, "weights")
    return _centres.fitted(
        _fit,
        "LIFTPNL",
        data,
        k,
        ensemble,
        options,
        weights=weights,
        max_clusters=max_clusters,
        max_k=max_k,
    )


@partial(made_of_stages, static_argnames=("weights", "max_clusters", "max_k"))
def _fit(
    data: tuple[Any, ...],
    k: Array,
    ensemble: _ensemble.Options,
    options: svm.Options,
    weights: Callable,
    max_clusters: int,
    max_k: int,
) -> Params:
    task = _clustering.prepare(data, max_clusters)
    task = task._replace(valid=task.valid & has_neighbours(k, max_k, task.where))
    v = weights(task.y, nearby_labels(task, k, max_k), task.where)
    groups = _ensemble.recluster(task, _clustering.cluster(task), v, ensemble)
    return _centres.classify(task, groups, options)


def nearby_labels(task: _clustering.Task, k: Array, max_k: int) -> Array:
    """The share of each training row's `k` neighbours that have each label."""
    counts = label_counts(nearest(task.rows, task.where, max_k), task.y, k)
    return masked(counts / jnp.asarray(k, task.rows.dtype), task.where)


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The static arguments that let one compilation serve all `masks` and `settings`."""
    neighbours = mlknn.capacity(x, y, masks, [{"k": _K, **setting} for setting in settings])
    return _clustering.capacity(x, y, masks, settings) | neighbours


LEARNER = replace(
    lift.LEARNER,
    name="liftpnl",
    title="LIFTPNL",
    fit=fit,
    traced=("k", "ratio", "connection", *_svm_parts.TRACED),
    sequential=("k", "ratio", "connection"),
    capacity=capacity,
)
