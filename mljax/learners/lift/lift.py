"""LIFT (Zhang and Wu, IEEE TPAMI 37, 2015).

For each label, run k-means on its positive rows and on its negative rows. A row's features for
that label are its distances to those centres, and a linear SVM classifies them.
"""

from functools import partial
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _svm_parts
from mljax.learners.arguments import (
    Capacity,
    ClassWeight,
    Copies,
    Data,
    Key,
    Labels,
    NonNegative,
    Optimizer,
    PositiveByLabel,
    Share,
    StepLimit,
)
from mljax.learners.declaration import learner
from mljax.learners.lift import _centres, _clustering
from mljax.learners.lift._centres import Clusters, Params, centres, transform
from mljax.learners.training_arguments import History
from mljax.runtime import budget, placement
from mljax.runtime.stages import made_of_stages

__all__ = ["centres", "cluster", "fit", "predict", "scores", "threshold", "transform"]


@learner(
    "lift",
    title="LIFT",
    decide=_svm_parts.DECISION,
    prepare=_clustering.checked_capacity,
    capacity=_clustering.capacity,
    nan_in="machines.bias",
    sequential="ratio",
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    uses_distances=True,
    holds=_centres.HELD,
    labels_apart=True,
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
) -> Params:
    """Fit LIFT on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        key: Seeds k-means. Required.
        known: Boolean mask, (n, L). Where it is False, the row is on neither side of the label.
        ratio: A label with P positive and N negative rows gets ⌈ratio·min(P, N)⌉ clusters a side.
        max_clusters: The most clusters to allow a side. Needed when `ratio` is traced.
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history
    )
    if probability:
        options = _svm_parts.calibrated(options, x, where, hold_out_copies)
    task = _clustering.task_of(x, y, where, known, key, ratio, max_clusters)
    return _centres.classify(task, _clustering.cluster(task), options)


@placement.gathering
def cluster(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array,
    where: ArrayLike | None = None,
    known: ArrayLike | None = None,
    ratio: ArrayLike = _clustering.RATIO,
    max_clusters: int | None = None,
) -> Clusters:
    """LIFT without its SVMs, for `transform` and `centres`.

    The arguments are those of `fit`, which finds the same centres from them. A gradient by `x`
    moves the centres, and keeps each row in its cluster.
    """
    x, y, where, _, known = row_weights.training_set(x, y, where, None, known, distances=True)
    ratio = checks.number(ratio, "ratio", above=0, at_most=1)
    max_clusters = None if max_clusters is None else checks.size(max_clusters, "max_clusters")
    capacity = _clustering.checked_capacity(y, where, known, ratio, max_clusters)
    key = checks.random_key(key, "LIFT")
    return budget.call(_cluster, x, y, where, known, key, ratio, **capacity)


@partial(made_of_stages, static_argnames="max_clusters")
def _cluster(
    x: Any, y: Array, where: Array, known: Any, key: Array, ratio: Any, max_clusters: int
) -> Clusters:
    task = _clustering.task_of(x, y, where, known, key, ratio, max_clusters)
    return _centres.find_centres(task, _clustering.cluster(task))


scores = fit.scores(_centres.scores)
LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
