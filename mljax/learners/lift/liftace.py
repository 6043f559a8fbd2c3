"""LIFTACE (Zhan and Zhang, 2017), as the program published under the paper's name computes it.

Cluster as LIFT does. For each label, link the rows that share a cluster of any label, weighted by
how alike the two labels are. Take the centres from a spectral clustering of those links, and go on
as LIFT.
"""

from collections.abc import Callable
from typing import Annotated, Any

import jax
from jax import Array
from jax.typing import ArrayLike

from mljax.learners import _svm_parts
from mljax.learners.arguments import (
    Capacity,
    Checked,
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
from mljax.learners.lift import _centres, _clustering, _ensemble
from mljax.learners.lift._centres import Params, centres, transform
from mljax.learners.training_arguments import History
from mljax.ops.distances import column_cosines
from mljax.ops.rows import masked

__all__ = ["centres", "fit", "predict", "scores", "threshold", "transform"]


def softmax_of_agreement(y: Array, where: Array, sharpness: ArrayLike, known: Any = None) -> Array:
    """v[c, c′]: the softmax over c′ of `sharpness` · the cosine of the two ±1 label columns."""
    return jax.nn.softmax(sharpness * column_cosines(masked(2 * y - 1, where), known), axis=1)


def label_cosines(y: Array, where: Array, known: Any = None) -> Array:
    """v[c, c′]: the cosine of the two 0/1 label columns."""
    return column_cosines(y, known)


def _weights(value: Any, name: str) -> Any:
    if not callable(value) and not (isinstance(value, str) and value in ("softmax", "cosine")):
        raise ValueError(f"{name} must be 'softmax', 'cosine' or a function, but is {value!r}.")
    return value


@learner(
    "liftace",
    title="LIFTACE",
    version=1,
    decide=_svm_parts.DECISION,
    prepare=_clustering.prepare,
    capacity=_clustering.capacity,
    nan_in="machines.bias",
    sequential=("ratio", "sharpness", "connection"),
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
    sharpness: NonNegative = 10.0,
    weights: Annotated[str | Callable, Checked(_weights)] = "softmax",
    connection: _ensemble.Connection = (1.0, 0.0, 0.0),
    embedding: _ensemble.Embedding = "svd",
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
    """Fit LIFTACE. The arguments not listed are those of `lift.fit`.

    Args:
        sharpness: How strongly the softmax favours the labels that are most alike.
        weights: v, (L, L), where v[c, c′] is how much label c listens to the clusters of c′. It is
            "softmax", "cosine" for that of the 0/1 label columns, or `weights(y, where)`, where `y`
            holds 0.0 and 1.0, and is 0 outside `where`. Two labels are compared on the rows in
            which both are known, so a function also gets any `known=`.
        connection: The link between two rows that share a cluster of c′, that share only its
            side, and that are on its opposite sides.
        embedding: "svd" for the singular vectors of the links with unit columns, or "laplacian"
            for the eigenvectors of the links scaled by their degrees.
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history
    )
    if probability:
        options = _svm_parts.calibrated(options, x, where, hold_out_copies)
    ensemble = _ensemble.Options(connection, embedding == "svd")
    task = _clustering.task_of(x, y, where, known, key, ratio, max_clusters)
    if weights == "softmax":
        v = softmax_of_agreement(task.y, task.where, sharpness, known)
    else:
        function = weights if callable(weights) else label_cosines
        v = _ensemble.weights_by(function, task.y, task.where, known=known)
    groups = _ensemble.recluster(task, _clustering.cluster(task), v, ensemble)
    params = _centres.classify(task, groups, options)
    return params._replace(label_weights=_ensemble.varying_weights(task, v))


scores = fit.scores(_centres.scores)
LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
