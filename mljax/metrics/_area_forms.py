"""The hard and the soft form of an area under a curve.

Its formula takes entries in falling order of their scores, along the last axis, and the axes of any
mesh `over` which the other entries are spread. It gives the area, and whether that is defined.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jax.tree_util import Partial
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, _ranks, _smooth
from mljax.metrics._declaration import Definition, Family
from mljax.metrics._formulas import Counted
from mljax.runtime import shards
from mljax.runtime.cache import jit


def _hard_by_label(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    return _hard(metric, y, scores, Counted(where, sample_weight, known), average)


def _hard_pooled(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Array:
    return _hard(metric, y, scores, Counted(where, sample_weight, known), True)


def _soft_by_label(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
    straight_through: bool = False,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _soft(metric, y, scores, temperature, counted, average, straight_through)


def _soft_pooled(
    metric: Definition,
    y: ArrayLike,
    scores: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    straight_through: bool = False,
) -> Array:
    counted = Counted(where, sample_weight, known)
    return _soft(metric, y, scores, temperature, counted, True, straight_through)


area = Family("area", _hard_by_label, _soft_by_label)
pooled_area = Family("area", _hard_pooled, _soft_pooled)


def _hard(metric: Definition, y: Any, scores: Any, counted: Counted, average: Any) -> Array:
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    scores, average = _inputs.ordered(scores, within_rows=False), checks.switch(average, "average")
    values = _hard_value(metric.formula, y, scores, counted, average, metric.per == "micro")
    return _inputs.nan_unless(valid, values, average)


def _over_rows(
    area: Callable, y: Array, scores: Array, counted: Counted, average: bool, pooled: bool
) -> Array:
    """The mean over labels of their `area`, or that of all cells `pooled`."""
    true, false = y * counted.cells, counted.false(y) * counted.cells
    if counted.weight is not None:
        # No area depends on the weights' scale, and their products must stay in range.
        weight = jnp.where(counted.where, counted.weight, 0)
        largest = jax.lax.stop_gradient(weight.max(-1, keepdims=True, initial=0))
        scaled = counted._replace(weight=weight / jnp.where(largest > 0, largest, 1))
        true, false = (scaled.weighted(side.astype(scores.dtype)) for side in (true, false))
    broken = counted.weighted_cells & jnp.isnan(scores)
    scores = jnp.where(counted.cells & ~jnp.isnan(scores), scores, 0)
    scores, true, false, broken = jnp.broadcast_arrays(scores, true, false, broken)
    broken = broken.any((-2, -1))[..., None] if pooled else broken.any(-2)
    if scores.shape[-2] == 0:
        return jnp.full(broken.shape[: -1 if average else None], jnp.nan)
    over = shards.axes(scores.shape[-2])

    def of_shard(area: Callable, *entries: Array) -> tuple[Array, Array]:
        scores, true, false = _ranks.descending(
            *(jax.lax.collapse(e, e.ndim - 2)[..., None, :] if pooled else e.mT for e in entries)
        )
        return area(true, false, scores, over)

    rows = PartitionSpec(*[None] * (scores.ndim - 2), over or None)
    values, defined = shards.on_each(Partial(of_shard, area), rows, PartitionSpec())(
        scores, true, false
    )
    return _formulas.mean_where(jnp.where(broken, jnp.nan, values), defined, average)


_hard_value = jit(_over_rows, static_argnames=("area", "average", "pooled"))


def _soft(
    metric: Definition,
    y: Any,
    scores: Any,
    temperature: Any,
    counted: Counted,
    average: Any,
    straight_through: Any,
) -> Array:
    pooled = metric.per == "micro"
    soft = partial(_soft_value, metric.formula, pooled=pooled)
    hard = metric.hard if pooled else partial(metric.hard, average=average)
    options = temperature, counted, average, straight_through, metric.soft_labels
    return _smooth.measure(soft, hard, y, scores, *options, compares_labels=pooled)


@partial(jit, static_argnames=("area", "average", "pooled"))
def _soft_value(
    area: Callable,
    y: Array,
    scores: Array,
    counted: Counted,
    temperature: Any,
    average: bool,
    pooled: bool,
) -> Array:
    y, scores = _formulas.counted_floats(y, scores, counted)
    area = Partial(area, temperature=_smooth.positive(temperature, scores)[..., None])
    return _over_rows(area, y, scores, counted, average, pooled)
