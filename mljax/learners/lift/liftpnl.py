"""LIFTPNL (Huang Rui and Kang Liuyue): a reconstruction.

The paper is "Multi-label learning with label-specific features based on positive and negative label
correlation". The formulas are our reading of its prose, not the authors'. `weights=` and
`connection=` let you supply theirs.

It is LIFTACE with signs. Rows on opposite sides of a label repel each other, and labels are
weighted by a correlation, positive or negative, of each row's own and its neighbours' labels. The
embedding is the Laplacian one.
"""

from collections.abc import Callable
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from mljax import checks
from mljax.learners import _neighbourhood, _svm_parts
from mljax.learners.arguments import (
    Capacity,
    Checked,
    ClassWeight,
    Copies,
    Count,
    Data,
    Key,
    Labels,
    NonNegative,
    Optimizer,
    PositiveByLabel,
    Share,
    StepLimit,
)
from mljax.learners.contract import Setting
from mljax.learners.declaration import learner
from mljax.learners.lift import _centres, _clustering, _ensemble
from mljax.learners.lift._centres import Params, centres, transform
from mljax.learners.training_arguments import History
from mljax.ops.distances import column_correlations
from mljax.ops.neighbours import has_neighbours, label_counts, nearest
from mljax.ops.rows import label_frequencies, masked

__all__ = ["centres", "fit", "predict", "scores", "threshold", "transform"]

K = 11


def damped_correlations(y: Array, nearby: Array, where: Array, known: Any = None) -> Array:
    """v[c, c′] = θ[c′] · Pearson(η[c], η[c′]), and 0 where an η is constant.

    η = (t + mean of t over the row's neighbours) / 2 with t = 2y − 1, and θ is the share of the
    rows that lack the label. Unknown cells count in none of these.
    """
    eta = y + nearby - 1
    theta = 1 - label_frequencies(y > 0, where, None, known, y.dtype)
    return theta * column_correlations(eta, where, known)


def _prepare(
    y: Any, where: Any, known: Any, ratio: Any, k: Any, max_clusters: Any, max_k: Any
) -> Setting:
    clusters = _clustering.prepare(y, where, known, ratio, max_clusters)
    if known is not None and checks.is_concrete(known):
        where = where & known.any(1)
    return clusters | _neighbourhood.prepare(where, k, max_k)


def _capacity(*sweep: Any) -> Setting:
    return _clustering.capacity(*sweep) | _neighbourhood.capacity(K, *sweep)


@learner(
    "liftpnl",
    title="LIFTPNL",
    decide=_svm_parts.DECISION,
    prepare=_prepare,
    capacity=_capacity,
    nan_in="machines.bias",
    sequential=("k", "ratio", "connection"),
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    uses_distances=True,
    holds=_centres.HELD,
    probabilities=False,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    known: Data = None,
    ratio: Share = _clustering.RATIO,
    k: Count = K,
    weights: Annotated[Callable, Checked(checks.function)] = damped_correlations,
    connection: _ensemble.Connection = (1.0, 0.0, -1.0),
    embedding: _ensemble.Embedding = "laplacian",
    c: PositiveByLabel = 1.0,
    class_weight: ClassWeight = None,
    probability: bool = False,
    hinge_smoothing: NonNegative = 0.0,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    optimizer: Optimizer = None,
    history: History = False,
    hold_out_copies: Copies = None,
    max_clusters: Capacity = None,
    max_k: Capacity = None,
) -> Params:
    """Fit our reconstruction of LIFTPNL. The arguments not listed are those of `liftace.fit`.

    Args:
        k: Number of neighbours that give a row's local labels.
        weights: `weights(y, nearby, where)` gives v, (L, L). `nearby` is the share of each row's
            neighbours that have each label. It and `y` are 0 outside `where`. With unknown labels
            it also gets `known=`, and the share is of the neighbours whose label is known.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history
    )
    if probability:
        options = _svm_parts.calibrated(options, x, where, hold_out_copies)
    ensemble = _ensemble.Options(connection, embedding == "svd")
    task = _clustering.task_of(x, y, where, known, key, ratio, max_clusters)
    task = task._replace(valid=task.valid & has_neighbours(k, max_k, task.where))
    nearby = nearby_labels(task, k, max_k, known)
    v = _ensemble.weights_by(weights, task.y, nearby, task.where, known=known)
    groups = _ensemble.recluster(task, _clustering.cluster(task), v, ensemble)
    params = _centres.classify(task, groups, options)
    return params._replace(label_weights=_ensemble.varying_weights(task, v))


def nearby_labels(task: _clustering.Task, k: Any, max_k: int, known: Any = None) -> Array:
    """The share of each training row's `k` neighbours that have each label.

    If none of them is known, it is the row's own value.
    """
    neighbours = nearest(task.rows, task.where, max_k)
    voters = k if known is None else label_counts(neighbours, known, k)
    voters = jnp.asarray(voters, task.rows.dtype)
    shares = label_counts(neighbours, task.y, k) / jnp.maximum(voters, 1)
    return masked(jnp.where(voters > 0, shares, task.y), task.where)


scores = fit.scores(_centres.scores)
LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
