"""The first half of LIFT, LIFTACE and LIFTPNL: k-means on each side of each label."""

import math
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners.contract import Setting
from mljax.ops.buckets import map_labels
from mljax.ops.distances import centre
from mljax.ops.loops import vmap_as_loop
from mljax.ops.rows import finite_rows
from mljax.ops.sparse import Features
from mljax.runtime.cache import jit
from mljax.runtime.padding import padded_size, shared_rows
from mljax.runtime.stages import stage
from mljax.solvers.clustering import kmeans

RATIO = 0.1


class Task(NamedTuple):
    """A training set, arranged by label."""

    origin: Float[Array, " d"]
    rows: Features  # Less the origin.
    sides: Int[Array, "L n"]  # 0 or 1, and −1 outside the training rows or if it is unknown.
    counts: Int[Array, " L"]  # Clusters per side; 0 for a constant label.
    uniforms: Float[Array, "L 2 capacity 2 candidates"]  # For the first and the second k-means.
    valid: Any  # False if a traced argument is out of range.

    @property
    def capacity(self) -> int:
        return self.uniforms.shape[2]

    @property
    def where(self) -> Bool[Array, " n"]:
        return (self.sides >= 0).any(0)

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


def prepare(y: Any, where: Any, known: Any, ratio: Any, max_clusters: int | None) -> Setting:
    """A mask without gaps is dropped: it would round v otherwise, and so give other clusters."""
    has_no_gap = known is not None and checks.is_concrete(known) and known.all()
    known = None if has_no_gap else known
    return {"known": known} | checked_capacity(y, where, known, ratio, max_clusters)


def checked_capacity(
    y: Any, where: Any, known: Any, ratio: Any, max_clusters: int | None
) -> Setting:
    """The most clusters to allow a side in one fit."""
    if checks.is_concrete(y, where, known, ratio):
        needed = _needed(y, where[None], ratio, known)
        if needed > (max_clusters or needed):
            raise ValueError(
                f"max_clusters is {max_clusters}, but ratio={ratio:g} gives a label {needed} "
                "clusters a side. Raise it, or leave it out."
            )
        return {"max_clusters": max_clusters or _rounded(needed)}
    if max_clusters is None and not checks.is_concrete(ratio):
        raise ValueError(
            "ratio is traced, so it also needs max_clusters=, the most clusters to allow a side."
        )
    return {"max_clusters": max_clusters or _rounded(_clusters(ratio, len(y) // 2))}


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


def _needed(y: np.ndarray, masks: np.ndarray, ratio: float, known: Any = None) -> int:
    positives = np.stack([y[mask].sum(0) for mask in masks])
    rows = np.vstack([mask.sum() if known is None else known[mask].sum(0) for mask in masks])
    return _clusters(ratio, np.minimum(positives, rows - positives).max())


def _clusters(ratio: float, rows: int) -> int:
    return math.ceil(Fraction(str(ratio)) * int(rows))


def _rounded(clusters: int) -> int:
    """A little more than is needed, so that similar training sets share a compilation."""
    return padded_size(clusters, least_step=4, per_doubling=8)


def cluster_counts(ratio: ArrayLike, rows: Array) -> Array:
    """⌈ratio · rows⌉ as in decimal arithmetic, where 0.3 × 50 is 15 and 0.07 × 100 is 7."""
    product = jnp.asarray(ratio * 1.0) * rows
    return jnp.ceil(product * (1 - 2 * jnp.finfo(product.dtype).eps)).astype(jnp.int32)


def task_of(
    x: Features, y: Array, where: Array, known: Array | None, key: Array, ratio: Any, capacity: int
) -> Task:
    where = where if known is None else where & known.any(1)
    origin, rows = centre(x, where)
    return Task(origin, rows, *_arrange(rows, y, where, known, key, ratio, capacity))


@partial(stage, static_argnames="capacity")
def _arrange(
    rows: Features, y: Array, where: Array, known: Any, key: Array, ratio: Array, capacity: int
) -> tuple[Array, Array, Array, Array]:
    sides = jnp.where(where if known is None else where & known.T, y.T, -1).astype(jnp.int32)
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
