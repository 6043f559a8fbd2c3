"""What LIFT, LIFTACE and LIFTPNL share: group each label's rows, and classify by distance."""

import math
from collections.abc import Callable
from fractions import Fraction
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
from mljax.learners.contract import Setting, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.ops import sparse
from mljax.ops.buckets import map_labels
from mljax.ops.distances import centre, safe_sqrt, squared_distances
from mljax.ops.loops import vmap_as_loop
from mljax.ops.products import matmul
from mljax.ops.rows import finite_rows, masked, row_squares
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.cache import jit
from mljax.runtime.padding import padded_size, shared_rows
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage
from mljax.solvers import svm
from mljax.solvers.clustering import kmeans

RATIO = 0.1

_MOST_CENTRES_PER_ROW = 4
# A distance is the root of a difference of squares, so its error can be many times one rounding.
_MOST_ROUNDING_PER_TERM = 5e-4


class Members(NamedTuple):
    """Centres kept as their groups, when the rows are sparse or far fewer than the centres."""

    rows: Float[Array, "n d"] | sparse.Rows
    groups: Int[Array, "L n"]


class _Fields(NamedTuple):
    """Column 2·j + side of a label is cluster j of its negative (0) or positive (1) rows."""

    origin: Float[Array, " d"]
    # Less the origin.
    centres: Float[Array, "L columns d"] | Annotated[Members, TiedAxes(L="L", d="d")]
    used: Bool[Array, "L columns"]
    mean: Float[Array, "L columns"]  # Of the training rows' distances.
    machines: Annotated[svm.Machines, TiedAxes(L="L", inputs="columns")]


@shown_by_shape
class Params(_Fields, svm.Diagnostics):
    __slots__ = ()


class Task(NamedTuple):
    """A training set, arranged by label."""

    origin: Float[Array, " d"]
    rows: Features  # Less the origin.
    sides: Int[Array, "L n"]  # 0 or 1, and −1 outside the training rows.
    counts: Int[Array, " L"]  # Clusters per side; 0 for a constant label.
    uniforms: Float[Array, "L 2 capacity 2 candidates"]  # For the first and the second k-means.
    valid: Any  # False if a traced argument is out of range.

    @property
    def capacity(self) -> int:
        return self.uniforms.shape[2]

    @property
    def where(self) -> Bool[Array, " n"]:
        return self.sides[0] >= 0

    @property
    def y(self) -> Float[Array, "n L"]:
        return (self.sides.T > 0).astype(self.rows.dtype)

    def each_label(self, function: Any, *per_label: Any, is_costly: bool = False) -> Any:
        """Stack `function(bucket, *label)`, where the size `bucket` holds the label's clusters."""
        return map_labels(
            lambda bucket, label: function(bucket, *label),
            per_label,
            self.counts,
            self.capacity,
            len(self.rows),
            is_costly=is_costly,
        )


def checked(
    x: Any, y: Any, where: Any, key: Any, ratio: Any, max_clusters: Any, name: str
) -> tuple[tuple[Any, ...], int]:
    """The arguments of `prepare`, checked: the traced ones, and the capacity."""
    x, y, where = checks.training_set(x, y, where, distances=True)
    ratio = checks.number(ratio, "ratio", above=0, at_most=1)
    known = checks.is_concrete(y, where, ratio)
    if max_clusters is not None:
        max_clusters = checks.size(max_clusters, "max_clusters")
        if known and (needed := _needed(y, where[None], ratio)) > max_clusters:
            raise ValueError(
                f"max_clusters is {max_clusters}, but ratio={ratio:g} gives a label {needed} "
                "clusters a side. Raise it, or leave it out."
            )
    elif known:
        max_clusters = _rounded(_needed(y, where[None], ratio))
    elif checks.is_concrete(ratio):
        max_clusters = _rounded(_clusters(ratio, len(y) // 2))
    else:
        raise ValueError(
            "ratio is traced, so fit also needs max_clusters=, the most clusters to allow a side."
        )
    return (x, y, where, checks.random_key(key, name), ratio), max_clusters


def fitted(fit: Callable, name: str, data: tuple[Any, ...], *args: Any, **static: Any) -> Params:
    """`fit` on `data` from `checked`, within the memory budget."""
    params = budget.call(fit, data, *args, **static)
    x, _, where, *_ = data
    checks.explain(params.converged, x, where, name)
    return params


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The static arguments that let one compilation serve all `masks` and `settings`."""
    ratios = [checks.number(s.get("ratio", RATIO), "ratio", above=0, at_most=1) for s in settings]
    needed = _needed(y, masks, max(ratios))
    for allowed in (setting.get("max_clusters") for setting in settings):
        if allowed is not None and checks.size(allowed, "max_clusters") < needed:
            raise ValueError(f"max_clusters is {allowed}, but a label needs {needed}.")
    return {"max_clusters": _rounded(max(needed, _likely(y, masks, max(ratios))))}


def _likely(y: np.ndarray, masks: np.ndarray, ratio: float) -> int:
    """What few random splits of about this size exceed. Nearby sizes then agree on a capacity."""
    share, rows = np.minimum(y.mean(0), 1 - y.mean(0)).max(), int(masks.sum(1).max())
    spread = math.sqrt(rows * share * (1 - share) * (1 - rows / len(y)))
    return math.ceil(ratio * (share * shared_rows(rows) + 2 * spread))


def _needed(y: np.ndarray, masks: np.ndarray, ratio: float) -> int:
    positives = np.stack([y[mask].sum(0) for mask in masks])
    return _clusters(ratio, np.minimum(positives, masks.sum(1)[:, None] - positives).max())


def _clusters(ratio: float, rows: int) -> int:
    return math.ceil(Fraction(str(ratio)) * int(rows))


def _rounded(clusters: int) -> int:
    """A little more than is needed, so that similar training sets share a compilation."""
    return padded_size(clusters, least_step=4, per_doubling=8)


def cluster_counts(ratio: ArrayLike, rows: Array) -> Array:
    """⌈ratio · rows⌉ as in decimal arithmetic, where 0.3 × 50 is 15 and 0.07 × 100 is 7."""
    product = jnp.asarray(ratio * 1.0) * rows
    return jnp.ceil(product * (1 - 2 * jnp.finfo(product.dtype).eps)).astype(jnp.int32)


def prepare(data: tuple[Array, ...], capacity: int) -> Task:
    x, y, where, key, ratio = data
    origin, rows = centre(x, where)
    return Task(origin, rows, *_arrange(rows, y, where, key, ratio, capacity))


@partial(stage, static_argnames="capacity")
def _arrange(
    rows: Features, y: Array, where: Array, key: Array, ratio: Array, capacity: int
) -> tuple[Array, Array, Array, Array]:
    sides = jnp.where(where, y.T, -1).astype(jnp.int32)
    counts = cluster_counts(ratio, jnp.minimum((sides == 0).sum(1), (sides == 1).sum(1)))

    def draws(stream: Array) -> Array:
        return kmeans.draws(jax.random.fold_in(key, stream), capacity)

    uniforms = jax.vmap(jax.vmap(draws))(jnp.arange(2 * len(sides)).reshape(-1, 2))
    valid = (ratio > 0) & (ratio <= 1) & (counts <= capacity).all()
    valid &= where.any() & finite_rows(rows).all()
    return sides, jnp.clip(counts, 0, capacity), uniforms, valid


def cluster(task: Task) -> Int[Array, "L n"]:
    """Each label's groups by k-means on each side, in the feature space."""
    # `valid` may vary with a setting that k-means does not, and would make a sweep repeat it.
    return _kmeans(task._replace(valid=None), kmeans.for_many_labels(task.rows))


@partial(stage, elementwise=True)
def _kmeans(task: Task, points: Features | kmeans.Gram) -> Array:
    return vmap_as_loop(_kmeans_by_label, *jax.lax.stop_gradient((task, points)))


@jit
def _kmeans_by_label(task: Task, points: Features | kmeans.Gram) -> Array:
    def one_label(bucket: int, side: Array, count: Array, uniforms: Array) -> Array:
        return kmeans.cluster(points, side, count, uniforms[:bucket])

    return task.each_label(one_label, task.sides, task.counts, task.uniforms[:, 0])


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
    many = 2 * task.capacity * len(groups) > _MOST_CENTRES_PER_ROW * len(task.rows)
    as_members = many or isinstance(task.rows, sparse.Rows)
    squares = row_squares(task.rows)

    def one_label(bucket: int, side: Array, groups: Array, count: Array) -> tuple[Any, ...]:
        centres, sizes = kmeans.means(task.rows, groups, bucket)
        used = (sizes > 0) & (count > 0)
        z = _distances(task.rows, centres, used, squares)
        mean, machine = svm.fit(z, side > 0, side >= 0, options)
        noisy = _fits_rounding(machine.weights, z, mean, side >= 0)
        machine = machine._replace(converged=machine.converged & ~noisy)
        return mean, used, None if as_members else centres, machine

    return task.each_label(one_label, task.sides, groups, task.counts)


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


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's margin, or its probability if fitted with `probability=True`."""
    return _scores(params, checks.queries(x, params, Params, "origin"))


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


def _centres_of(params: Params, label: Array, bucket: int) -> Array:
    if isinstance(params.centres, Members):
        return kmeans.means(params.centres.rows, params.centres.groups[label], bucket)[0]
    return _first(params.centres, label, 2 * bucket)


def _first(leaf: Array, label: Array, columns: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(leaf, label, 1)[0, :columns]


def _over_queries(function: Callable[[Features], Array], params: Params, x: Features) -> Array:
    """`function` of `x` less the origin, which is 0 if the training rows were sparse."""
    if isinstance(params.centres, Members) and isinstance(params.centres.rows, sparse.Rows):
        return function(x)
    if isinstance(x, sparse.Rows):
        return map_rows(lambda block: function(block.dense() - params.origin), x, x.width)
    return function(x - params.origin)


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels whose score is above `threshold(params)`."""
    return _svm_parts.predict_from_scores(params, scores(params, x))


@budget.applied()
def transform(params: Params, x: ArrayLike, label: ArrayLike) -> Float[Array, "m centres"]:
    """One label's features: the distances to its positive centres, then to its negative ones.

    When `params` or `label` is traced the number of centres is unknown, so there is a column for
    each that the capacity allows, and the spare ones are 0.
    """
    x = checks.queries(x, params, Params, "origin")
    labels, columns = params.used.shape
    label = checks.number(label, "label", at_least=0, at_most=labels - 1, whole=True)
    order = np.r_[1:columns:2, 0:columns:2]
    if checks.is_concrete(params, label):
        order = order[np.asarray(params.used)[label, order]]
    return _transform(params, x, label, order)


@jit
def _transform(params: Params, x: Array, label: Array, order: Array) -> Array:
    centres, used = _centres_of(params, label, params.used.shape[1] // 2), params.used[label]
    z = _over_queries(lambda rows: _distances(rows, centres[order], used[order]), params, x)
    return jnp.where((label >= 0) & (label < len(params.used)), z, jnp.nan)
