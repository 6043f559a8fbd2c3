"""LIFT (Zhang and Wu, IEEE TPAMI 37, 2015).

For each label, run k-means on its positive rows and on its negative rows. A row's features for
that label are its distances to those centres, and a linear SVM classifies them.
"""

from functools import partial
from typing import Any

import optax
from jax import Array
from jax.typing import ArrayLike

from mljax.learners import _svm_parts
from mljax.learners._refusal import refusing
from mljax.learners._svm_parts import predict_from_scores, threshold
from mljax.learners.contract import Learner
from mljax.learners.lift import _centres, _clustering
from mljax.learners.lift._centres import Clusters, Params, centres, predict, scores, transform
from mljax.runtime import budget
from mljax.runtime.stages import made_of_stages
from mljax.solvers import svm

__all__ = ["centres", "cluster", "fit", "predict", "scores", "threshold", "transform"]


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    ratio: ArrayLike = _clustering.RATIO,
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    probability: bool = False,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
    max_clusters: int | None = None,
) -> Params:
    """Fit LIFT on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Seeds k-means. Required.
        where: Boolean mask of the training rows. By default, all.
        ratio: A label with P positive and N negative rows gets ⌈ratio·min(P, N)⌉ clusters a side.
        max_clusters: The most clusters to allow a side. Needed when `ratio` is traced.
    """
    data, max_clusters = _clustering.checked(x, y, where, key, ratio, max_clusters, "LIFT")
    options = _svm_parts.options(
        c, hinge_smoothing, tol, max_steps, probability, optimizer, class_weight
    )
    return _centres.fitted(_fit, "LIFT", data, options, max_clusters=max_clusters)


@partial(made_of_stages, static_argnames="max_clusters")
def _fit(data: tuple[Any, ...], options: svm.Options, max_clusters: int) -> Params:
    task = _clustering.prepare(data, max_clusters)
    return _centres.classify(task, _clustering.cluster(task), options)


def cluster(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array,
    where: ArrayLike | None = None,
    ratio: ArrayLike = _clustering.RATIO,
    max_clusters: int | None = None,
) -> Clusters:
    """LIFT without its SVMs, for `transform` and `centres`.

    The arguments are those of `fit`, which finds the same centres from them. A gradient by `x`
    moves the centres, and keeps each row in its cluster.
    """
    data, max_clusters = _clustering.checked(x, y, where, key, ratio, max_clusters, "LIFT")
    return budget.call(_cluster, data, max_clusters=max_clusters)


@partial(made_of_stages, static_argnames="max_clusters")
def _cluster(data: tuple[Any, ...], max_clusters: int) -> Clusters:
    task = _clustering.prepare(data, max_clusters)
    return _centres.find_centres(task, _clustering.cluster(task))


LEARNER = Learner(
    name="lift",
    title="LIFT",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("ratio", *_svm_parts.TRACED),
    sequential=("ratio",),
    capacity=_clustering.capacity,
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    uses_distances=True,
    validates=True,
    sparse=True,
)
