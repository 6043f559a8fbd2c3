"""LIFTACE (Zhan and Zhang, 2017), as the program published under the paper's name computes it.

Cluster as LIFT does. For each label, link the rows that share a cluster of any label, weighted by
how alike the two labels are. Take the centres from a spectral clustering of those links, and go on
as LIFT.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.learners import _svm_parts
from mljax.learners._refusal import refusing
from mljax.learners._svm_parts import threshold
from mljax.learners.lift import _centres, _clustering, _ensemble, lift
from mljax.learners.lift._centres import Params, centres, predict, scores, transform
from mljax.ops.distances import column_cosines
from mljax.ops.rows import masked
from mljax.runtime.stages import made_of_stages
from mljax.solvers import svm

__all__ = ["centres", "fit", "predict", "scores", "threshold", "transform"]

WEIGHTS = ("softmax", "cosine")


def softmax_of_agreement(y: Array, where: Array, sharpness: Array) -> Array:
    """v[c, c′]: the softmax over c′ of `sharpness` · the cosine of the two ±1 label columns."""
    return jax.nn.softmax(sharpness * column_cosines(masked(2 * y - 1, where)), axis=1)


def label_cosines(y: Array, where: Array) -> Array:
    """v[c, c′]: the cosine of the two 0/1 label columns."""
    return column_cosines(y)


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    ratio: ArrayLike = _clustering.RATIO,
    sharpness: ArrayLike = 10.0,
    weights: str | Callable[[Array, Array], Array] = "softmax",
    connection: Any = (1.0, 0.0, 0.0),
    embedding: str = "svd",
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    probability: bool = False,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
    max_clusters: int | None = None,
) -> Params:
    """Fit LIFTACE. The arguments not listed are those of `lift.fit`.

    Args:
        sharpness: How strongly the softmax favours the labels that are most alike.
        weights: v, (L, L), where v[c, c′] is how much label c listens to the clusters of c′. It is
            "softmax", "cosine" for that of the 0/1 label columns, or `weights(y, where)`, where `y`
            holds 0.0 and 1.0, and is 0 outside `where`.
        connection: The link between two rows that share a cluster of c′, that share only its
            side, and that are on its opposite sides.
        embedding: "svd" for the singular vectors of the links with unit columns, or "laplacian"
            for the eigenvectors of the links scaled by their degrees.
    """
    data, max_clusters = _clustering.checked(x, y, where, key, ratio, max_clusters, "LIFTACE")
    options = _svm_parts.options(
        c, hinge_smoothing, tol, max_steps, probability, optimizer, class_weight
    )
    ensemble = _ensemble.options(connection, embedding)
    sharpness = checks.number(sharpness, "sharpness", at_least=0)
    if not callable(weights) and not (isinstance(weights, str) and weights in WEIGHTS):
        raise ValueError(f"weights must be 'softmax', 'cosine' or a function, but is {weights!r}.")
    return _centres.fitted(
        _fit,
        "LIFTACE",
        data,
        sharpness,
        ensemble,
        options,
        weights=weights,
        max_clusters=max_clusters,
    )


@partial(made_of_stages, static_argnames=("weights", "max_clusters"))
def _fit(
    data: tuple[Any, ...],
    sharpness: Array,
    ensemble: _ensemble.Options,
    options: svm.Options,
    weights: str | Callable,
    max_clusters: int,
) -> Params:
    task = _clustering.prepare(data, max_clusters)
    if weights == "softmax":
        v = softmax_of_agreement(task.y, task.where, jnp.where(sharpness >= 0, sharpness, jnp.nan))
    else:
        v = (weights if callable(weights) else label_cosines)(task.y, task.where)
    groups = _ensemble.recluster(task, _clustering.cluster(task), v, ensemble)
    return _centres.classify(task, groups, options)


LEARNER = replace(
    lift.LEARNER,
    name="liftace",
    title="LIFTACE",
    fit=fit,
    traced=("ratio", "sharpness", "connection", *_svm_parts.TRACED),
    sequential=("ratio", "sharpness", "connection"),
)
