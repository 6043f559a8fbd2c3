"""LIFTACE (Zhan and Zhang, 2017): a reconstruction.

The formulas are our reading of a prose description, not the authors'. `weights=` and
`connection=` let you supply theirs.

Cluster as LIFT does. For each label, link the rows that share a cluster of any label, weighted by
how alike the two labels are. Take the centres from a spectral clustering of those links, and go on
as LIFT.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import optax
from jax import Array
from jax.typing import ArrayLike

from mljax import _checks
from mljax.learners import _centres, _svm_parts, lift
from mljax.learners._centres import Params, predict, scores, transform
from mljax.learners._svm_parts import threshold
from mljax.ops import svm
from mljax.ops.distances import column_cosines
from mljax.ops.stages import made_of_stages

__all__ = ["fit", "predict", "scores", "threshold", "transform"]


def label_cosines(y: Array, where: Array) -> Array:
    """v[c, c′]: the cosine of the two 0/1 label columns."""
    return column_cosines(y)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    ratio: ArrayLike = _centres.RATIO,
    weights: Callable[[Array, Array], Array] = label_cosines,
    connection: Any = (1.0, 0.0, 0.0),
    c: ArrayLike = 1.0,
    probability: bool = False,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
    max_clusters: int | None = None,
) -> Params:
    """Fit our reconstruction of LIFTACE. The arguments not listed are those of `lift.fit`.

    Args:
        weights: `weights(y, where)` gives v, (L, L), where v[c, c′] is how much label c listens to
            the clusters of c′. `y` holds 0.0 and 1.0, and is 0 outside `where`.
        connection: The link between two rows that share a cluster of c′, that share only its
            side, and that are on its opposite sides.
    """
    data, max_clusters = _centres.checked(x, y, where, key, ratio, max_clusters, "LIFTACE")
    options = _svm_parts.options(c, hinge_smoothing, tol, max_steps, probability, optimizer)
    connection = _centres.checked_connection(connection)
    weights = _checks.function(weights, "weights")
    return _centres.fitted(
        _fit, "LIFTACE", data, connection, options, weights=weights, max_clusters=max_clusters
    )


@partial(made_of_stages, static_argnames=("weights", "max_clusters"))
def _fit(
    data: tuple[Any, ...],
    connection: Array,
    options: svm.Options,
    weights: Callable,
    max_clusters: int,
) -> Params:
    task = _centres.prepare(data, max_clusters)
    v = weights(task.y, task.where)
    groups = _centres.recluster(task, _centres.cluster(task), v, connection)
    return _centres.classify(task, groups, options)


LEARNER = replace(
    lift.LEARNER,
    name="liftace",
    title="LIFTACE",
    fit=fit,
    traced=("ratio", "connection", *_svm_parts.TRACED),
    sequential=("ratio", "connection"),
)
