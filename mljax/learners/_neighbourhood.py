"""What lets a learner trace its number of neighbours `k`: a capacity, and counts up to it."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Num

from mljax import checks
from mljax.learners.contract import Setting
from mljax.metrics._formulas import Counted
from mljax.ops.neighbours import label_counts
from mljax.ops.rows import masked
from mljax.runtime.padding import shared_neighbours
from mljax.runtime.stages import stage


def prepare(where: Any, k: Any, max_k: int | None) -> Setting:
    return {"max_k": checks.neighbourhood(k, max_k, where)}


def capacity(default_k: int, x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The `max_k` that lets one compilation serve all `settings`."""
    largest = max(checks.size(setting.get("k", default_k), "k") for setting in settings)
    return {"max_k": shared_neighbours(largest)}


@stage
def histogram(neighbours: Array, y: Array, counted: Counted, k: Any) -> Num[Array, "2 L counts"]:
    """The weight of each label's false and true rows, by how many of `k` neighbours have it."""
    labels, bins = y.shape[1], neighbours.shape[1] + 1
    y = masked(y, counted.where)
    place = (y * labels + jnp.arange(labels)) * bins + label_counts(neighbours, y, k)
    dtype = jnp.int32 if counted.weight is None else counted.weight.dtype
    each = counted.weighted(jnp.ones(y.shape, dtype))
    return jnp.zeros(2 * labels * bins, dtype).at[place].add(each).reshape(2, labels, bins)
