"""Counts of labels that are sparse rows of ones. Their cost follows the true labels alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mljax.ops.loops import batch_max
from mljax.ops.rows import binned, masked, total_weight, weighted
from mljax.ops.sparse import Rows
from mljax.runtime import device, row_blocks

_USUAL_LABELS = 4  # In a row. A step of a loop takes so many for each.


class Entries(NamedTuple):
    """Some true labels of the rows `y[index]`."""

    place: Array  # In `index`.
    number: Array  # Among the entries of `y`.
    label: Array
    is_true: Array  # False for padding, and for a row that is masked.


def over_entries(visit: Callable, start: Any, y: Rows, index: Array, step: int) -> Any:
    """`carry = visit(carry, entries)`, for `step` entries at a time. Rows may repeat.

    Padding each row to the longest would cost tens of times as much.
    """
    values, columns, starts = map(jnp.asarray, (y.values, y.columns, y.starts))
    ends = jnp.cumsum(starts[index + 1] - starts[index], dtype=jnp.int32)

    def take(turn: Array, carry: Any) -> Any:
        first = turn * step
        marks = jnp.zeros(step, jnp.int32).at[jnp.maximum(ends - first, 0)].add(1, mode="drop")
        place = jnp.minimum(jnp.cumsum(marks, dtype=jnp.int32), len(index) - 1)
        left = ends[place] - first - jnp.arange(step, dtype=jnp.int32)
        number = starts[index[place] + 1] - left
        is_true = (left > 0) & (values[number] != 0)
        return visit(carry, Entries(place, number, columns[number], is_true))

    return lax.fori_loop(0, batch_max(-(-ends[-1] // step)), take, start)


def sums(y: Rows, index: Array, amounts: Array) -> Array:
    """(m, L): for each row of `index`, the sum over its columns j of amounts[j] · y[index[j]]."""

    def add(totals: Array, entries: Entries) -> Array:
        row, column = jnp.divmod(entries.place, index.shape[1])
        return totals.at[row, entries.label].add(amounts[column] * entries.is_true)

    zeros = jnp.zeros((len(index), y.width), amounts.dtype)
    return over_entries(add, zeros, y, index.ravel(), _USUAL_LABELS * index.size)


def label_counts(neighbours: Array, y: Rows, k: Any) -> Array:
    """For each query and label, how many of its first `k` `neighbours` have the label."""
    max_k = neighbours.shape[1]
    return sums(y, neighbours, (jnp.arange(max_k) < k).astype(_counter(max_k)))


def histogram(neighbours: Array, y: Rows, where: Array, weight: Array | None, k: Any) -> Array:
    """(2, L, counts): each label's false and true rows, by how many of `k` neighbours have it.

    Only the neighbours' labels have a count above 0. All the other rows are in the first bin.
    """
    (rows, max_k), y = neighbours.shape, masked(y, where)
    bins, is_near = max_k + 1, jnp.arange(max_k) < k
    amounts = jnp.append(is_near, bins).astype(_counter(2 * bins))
    says = jnp.where(where, jnp.int32(1) if weight is None else weight, 0)
    scatters = weight is None or device.strategy().fast_scatter

    def add_block(totals: Array, index: Array, is_row: Array) -> Array:
        # Each cell's bin: its count, and `bins` more if the row has the label itself.
        cells = sums(y, jnp.c_[neighbours[index], index], amounts)
        if not scatters:
            return totals + binned(cells, says[index] * is_row, 2 * bins)

        def add(totals: Array, entries: Entries) -> Array:
            row, slot = jnp.divmod(entries.place, max_k)
            say = says[index[row]] * (entries.is_true & is_row[row] & is_near[slot])
            return totals.at[entries.label, cells[row, entries.label]].add(say)

        step = _USUAL_LABELS * len(index) * max_k
        return over_entries(add, totals, y, neighbours[index].ravel(), step)

    zeros = jnp.zeros((y.width, 2 * bins), says.dtype)
    totals = row_blocks.fold_rows(add_block, zeros, rows, y.width, fewest=16)
    totals = totals.reshape(-1, 2, bins).swapaxes(0, 1)
    if not scatters:
        return totals
    met, times = totals[..., 1:], jnp.arange(1, bins)  # A cell whose count is j was met j times.
    counts = met // times if weight is None else met / times
    true = y.column_sums(weighted(y, weight).values).astype(says.dtype)
    sizes = jnp.stack([total_weight(where, weight, says.dtype) - true, true])
    return jnp.dstack([jnp.maximum(sizes - counts.sum(2), 0), counts])


def _counter(most: int) -> Any:
    return jnp.uint8 if most < 2**8 else jnp.int32
