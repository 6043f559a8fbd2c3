"""What lets a learner trace its number of neighbours `k`: a capacity, and counts up to it."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Num

from mljax import checks
from mljax.learners.contract import Setting
from mljax.metrics._formulas import Counted
from mljax.ops import shared_neighbours, sparse_labels
from mljax.ops.loops import vmap_as_loop
from mljax.ops.neighbours import label_counts
from mljax.ops.rows import binned, masked
from mljax.ops.shared_neighbours import Search
from mljax.ops.sparse import Rows
from mljax.runtime import budget, device, padding
from mljax.runtime.stages import stage


def prepare(where: Any, k: Any, max_k: int | None) -> Setting:
    return {"max_k": checks.neighbourhood(k, max_k, where)}


def capacity(default_k: int, x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The `max_k` that lets one compilation serve all `settings`."""
    largest = max(checks.size(setting.get("k", default_k), "k") for setting in settings)
    return {"max_k": padding.neighbour_capacity(largest)}


def share(default_k: int, x: Any, masks: Any, settings: list[Setting]) -> Search | None:
    """One search for all the splits, if that saves work and is as accurate."""
    sizes = capacity(default_k, x, None, masks, settings)
    max_k = max(checks.size(s.get("max_k") or sizes["max_k"], "max_k") for s in settings)
    if (width := shared_neighbours.width(masks, max_k)) is None:
        return None
    search, is_accurate = budget.call(shared_neighbours.search, x, masks, width=width)
    return search if is_accurate else None


@stage
def histogram(neighbours: Array, y: Any, counted: Counted, k: Any) -> Num[Array, "2 L counts"]:
    """The weight of each label's false and true rows, by how many of `k` neighbours have it."""
    if isinstance(y, Rows):
        return sparse_labels.histogram(neighbours, y, counted.where, counted.weight, k)
    labels, bins = y.shape[1], neighbours.shape[1] + 1
    y, weight = masked(y, counted.where), counted.weight
    if weight is not None and not device.strategy().fast_scatter:
        cells = jnp.where(counted.cells, y * bins + label_counts(neighbours, y, k), -1)
        return binned(cells, weight, 2 * bins).reshape(labels, 2, bins).swapaxes(0, 1)
    # Each cell's first bin. Those that do not count get spare ones at the end.
    first = jnp.where(counted.cells, y * labels + jnp.arange(labels), 2 * labels) * bins

    def add_up(counts: Array, cells: tuple[Array, Any]) -> Array:
        first, weight = cells
        each = jnp.int32(1) if weight is None else jnp.repeat(weight, labels)
        totals = jnp.zeros((2 * labels + 1) * bins, each.dtype).at[(first + counts).ravel()]
        return totals.add(each, wrap_negative_indices=False)

    totals = vmap_as_loop(add_up, label_counts(neighbours, y, k), (first, weight))
    return totals[:-bins].reshape(2, labels, bins)
