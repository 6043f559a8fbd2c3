"""The second half of LIFT, LIFTACE and LIFTPNL: the centres, and SVMs on the distances to them."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _svm_parts
from mljax.learners.contract import TiedAxes
from mljax.learners.lift._clustering import Task
from mljax.messages.reprs import shown_by_shape
from mljax.ops import sparse
from mljax.ops.buckets import map_labels
from mljax.ops.distances import safe_sqrt, squared_distances
from mljax.ops.loops import batch_max, vmap_as_loop
from mljax.ops.products import matmul
from mljax.ops.rows import masked, row_squares
from mljax.ops.sparse import Features
from mljax.runtime import budget, placement
from mljax.runtime.cache import jit
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage
from mljax.solvers import svm
from mljax.solvers.clustering import kmeans

HELD = "centres that can be single training rows"
_MOST_CENTRES_PER_ROW = 4
# A distance is the root of a difference of squares, so its error can be many times one rounding.
_MOST_ROUNDING_PER_TERM = 5e-4


class Members(NamedTuple):
    """Centres kept as their groups, when the rows are sparse or far fewer than the centres."""

    rows: Float[Array, "n d"] | sparse.Rows
    groups: Int[Array, "L n"]


@shown_by_shape
class Clusters(NamedTuple):
    """Column 2·j + side of a label is cluster j of its negative (0) or positive (1) rows."""

    origin: Float[Array, " d"]
    # Less the origin.
    centres: Float[Array, "L columns d"] | Annotated[Members, TiedAxes(L="L", d="d")]
    used: Bool[Array, "L columns"]
    valid: Bool[Array, ""]  # False if a traced argument was out of range.


class _Fields(NamedTuple):
    """The first three are as in `Clusters`."""

    origin: Float[Array, " d"]
    centres: Float[Array, "L columns d"] | Annotated[Members, TiedAxes(L="L", d="d")]
    used: Bool[Array, "L columns"]
    mean: Float[Array, "L columns"]  # Of the training rows' distances.
    machines: Annotated[svm.Machines, TiedAxes(L="L", inputs="columns")]
    label_weights: Float[Array, "L L"] | None = None  # v, in LIFTACE and LIFTPNL.


@shown_by_shape
class Params(_Fields, svm.Diagnostics):
    __slots__ = ()

    @property
    def valid(self) -> Array:
        return ~jnp.isnan(self.machines.bias).any()


@partial(stage, elementwise=False)
def find_centres(task: Task, groups: Array) -> Clusters:
    """Each label's centres, which are its groups' means."""
    centres, used = task.each_label(partial(_means, task.rows), groups, task.counts)
    centres = Members(task.rows, groups) if _as_members(task) else centres
    return Clusters(task.origin, centres, used, task.valid)


def _means(rows: Features, bucket: int, groups: Array, count: Array) -> tuple[Array, Array]:
    """One label's centres, and which of them give a feature."""
    centres, sizes = kmeans.means(rows, groups, 2 * bucket)
    return centres, (sizes > 0) & (count > 0)


def _as_members(task: Task) -> bool:
    many = 2 * task.capacity * len(task.counts) > _MOST_CENTRES_PER_ROW * len(task.rows)
    return many or isinstance(task.rows, sparse.Rows)


@partial(stage, elementwise=False)
def classify(task: Task, groups: Array, options: svm.Options) -> Params:
    """An SVM per label, on the distances to its groups' means."""
    mean, used, centres, machines = vmap_as_loop(_classify_by_label, groups, (task, options))
    machines = _svm_parts.void_unless(task.valid & (groups >= 0).any(), machines)
    centres = Members(task.rows, groups) if centres is None else centres
    return Params(task.origin, centres, used, mean, machines)


@jit
def _classify_by_label(groups: Array, common: tuple[Task, svm.Options]) -> tuple[Any, ...]:
    task, options = common
    squares = row_squares(task.rows)

    def one_label(bucket: int, label: Array, side: Array, groups: Array, count: Array) -> Any:
        centres, used = _means(task.rows, bucket, groups, count)
        z = _distances(task.rows, centres, used, squares)
        mean, machine = svm.fit(z, side > 0, side >= 0, options.of_label(label))
        noisy = _fits_rounding(machine.weights, z, mean, side >= 0)
        machine = machine._replace(converged=machine.converged & ~noisy)
        return mean, used, None if _as_members(task) else centres, machine

    return task.each_label(one_label, jnp.arange(len(groups)), task.sides, groups, task.counts)


def _distances(rows: Features, centres: Array, used: Array, squares: Array | None = None) -> Array:
    return jnp.where(used, safe_sqrt(squared_distances(rows, centres, squares)), 0)


def _fits_rounding(weights: Array, z: Array, mean: Array, where: Array) -> Array:
    """Whether margins of about 1 are what is left of terms so large that their rounding counts.

    Where one feature dwarfs the others, distances to different centres are all but collinear, and
    an SVM can separate the training rows by the errors in them.
    """
    variance = jnp.square(masked(z - mean, where)).sum(0) / jnp.maximum(where.sum(), 1)
    largest_term = jnp.sqrt(jax.lax.stop_gradient(jnp.square(weights) * variance).max())
    return largest_term * jnp.finfo(z.dtype).eps > _MOST_ROUNDING_PER_TERM


def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's margin, or its probability if fitted with `probability=True`."""
    return _scores(params._replace(label_weights=None), x)  # So that the family shares this stage.


@partial(stage, elementwise=False)
def _scores(params: Params, x: Features) -> Array:
    columns = params.used.shape[1]
    sizes = jnp.where(params.used, jnp.arange(columns) // 2 + 1, 0).max(1)

    def margins(rows: Features) -> Array:
        def one_label(bucket: int, label: Array) -> Array:
            centres = _centres_of(params, label, bucket)
            used, mean, weights = (
                _first(leaf, label, 2 * bucket)
                for leaf in (params.used, params.mean, params.machines.weights)
            )
            return map_rows(
                lambda block: matmul(_distances(block, centres, used) - mean, weights),
                rows,
                2 * bucket,
            )

        return map_labels(one_label, jnp.arange(len(sizes)), sizes, columns // 2, len(rows)).T

    return svm.scores(params.machines, _over_queries(margins, params, x) + params.machines.bias)


def _centres_of(params: Params | Clusters, label: Array, bucket: int) -> Array:
    if isinstance(params.centres, Members):
        return kmeans.means(params.centres.rows, params.centres.groups[label], 2 * bucket)[0]
    return _first(params.centres, label, 2 * bucket)


def _first(leaf: Array, label: Array, columns: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(leaf, label, 1)[0, :columns]


def _over_queries(
    function: Callable[[Features], Array], params: Params | Clusters, x: Features
) -> Array:
    """`function` of `x` less the origin. That of sparse training rows is usually 0."""
    if not isinstance(x, sparse.Rows):
        return function(x - params.origin)

    def moved() -> Array:
        return map_rows(lambda block: function(block.dense() - params.origin), x, x.width)

    if isinstance(params.centres, Members) and isinstance(params.centres.rows, sparse.Rows):
        return jax.lax.cond(batch_max(params.origin.any()), moved, lambda: function(x))
    return moved()


@placement.gathering
@budget.applied()
def transform(
    params: Params | Clusters, x: ArrayLike, label: ArrayLike
) -> Float[Array, "m centres"]:
    """One label's features: the distances to its positive centres, then to its negative ones.

    `params` comes from `fit` or from `lift.cluster`. When it or `label` is traced the number of
    centres is unknown, so there is a column for each that the capacity allows, and the spare ones
    are 0.
    """
    x = checks.queries(x, params, Params | Clusters, "origin")
    return _transform(params, x, *_columns(params, label, None))


@budget.applied()
def centres(
    params: Params | Clusters, label: ArrayLike, *, positive: bool | None = None
) -> Float[Array, "centres d"]:
    """One label's centres, in the order of `transform`'s columns. Any spare ones are rows of 0.

    `positive=True` keeps only the centres of the positive rows, and `False` those of the negative.
    """
    checks.model_width(params, Params | Clusters, "origin")
    positive = None if positive is None else checks.switch(positive, "positive")
    return _centres(params, *_columns(params, label, positive))


def _columns(params: Params | Clusters, label: Any, positive: bool | None) -> tuple[Any, Any]:
    """The checked `label`, and the numbers of its columns to show, with the positive side first."""
    labels, columns = params.used.shape
    label = checks.number(label, "label", at_least=0, at_most=labels - 1, whole=True)
    sides = (1, 0) if positive is None else (int(positive),)
    order = np.concatenate([np.arange(side, columns, 2) for side in sides])
    if checks.is_concrete(params, label):
        order = order[np.asarray(params.used)[label, order]]
    return label, order


@jit
def _transform(params: Params | Clusters, x: Array, label: Array, order: Array) -> Array:
    points, used, valid = _of_label(params, label, order)
    z = _over_queries(lambda rows: _distances(rows, points, used), params, x)
    return jnp.where(valid, z, jnp.nan)


@jit
def _centres(params: Params | Clusters, label: Array, order: Array) -> Array:
    points, used, valid = _of_label(params, label, order)
    return jnp.where(valid, masked(points + params.origin, used), jnp.nan)


def _of_label(params: Params | Clusters, label: Array, order: Array) -> tuple[Array, Array, Array]:
    """Those centres, which of them are used, and whether all that was traced is in range."""
    labels, columns = params.used.shape
    valid = params.valid & (label >= 0) & (label < labels)
    return _centres_of(params, label, columns // 2)[order], params.used[label, order], valid
