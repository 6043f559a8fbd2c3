"""Running splits × settings as compiled chunks that fit a memory budget.

A chunk is a `vmap` over settings inside a `vmap` over splits. JAX does not batch what does not
depend on the setting, so neighbours, Gram matrices and k-means are computed once per split.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mljax import _budget
from mljax.evaluation import dispatch
from mljax.evaluation.cell import Outcome, Recipe, Split, evaluate

# Larger chunks are no faster on a CPU, so it leaves the rest of its budget alone.
_AMPLE_FOR_A_CPU = 2 * 2**30

Chunk = tuple[slice, slice]  # Of the splits, and of the settings.


class Layout(NamedTuple):
    """A chunk's shape and code, and how many run at once."""

    height: int
    width: int
    compiled: Any
    devices: tuple[Any, ...]
    threads: int
    estimate: int  # Of the peak memory, in bytes.


class Batch(NamedTuple):
    """`traced` holds a value per setting of each hyperparameter that varies, and else a scalar."""

    recipe: Recipe
    data: tuple[Any, Any]
    splits: Split
    traced: dict[str, np.ndarray]
    settings: int

    def arguments(self, chunks: list[Chunk]) -> Any:
        """The splits and settings of one chunk, or stacked for one chunk per device."""
        each = [
            (
                jax.tree.map(partial(_take, part=rows), self.splits),
                {name: _take(v, columns) if v.ndim else v for name, v in self.traced.items()},
            )
            for rows, columns in chunks
        ]
        return each[0] if len(each) == 1 else jax.tree.map(lambda *a: jnp.stack(a), *each)


def lay_out(batch: Batch, devices: tuple[Any, ...] | None = None) -> Layout:
    """Compile the largest chunks that suit the devices and the budget, or refuse the batch."""
    total, on_cpu = len(batch.splits.train), jax.default_backend() == "cpu"
    settings = batch.settings if any(v.ndim for v in batch.traced.values()) else 1
    devices = devices or tuple(jax.local_devices()[: total * settings])
    # Devices on one CPU share its memory.
    copies = len(devices) if on_cpu else 1

    def attempt(height: int, width: int) -> Layout:
        chunks = [(slice(0, height), slice(0, width))] * len(devices)
        function = _chunk_function(batch.recipe, devices)
        compiled = function.lower(batch.data, batch.arguments(chunks)).compile()
        estimate = _budget.held(compiled) + copies * _budget.working(compiled)
        return Layout(height, width, compiled, devices, 1, estimate)

    # A CPU gains nothing from batching splits, and would wait for the slowest: threads do better.
    layout = attempt(*_shares(total, settings, len(devices), 1 if on_cpu else total))
    if len(devices) > 1 and dispatch.batches_lapack(layout.compiled.runtime_executable()):
        return lay_out(batch, devices[:1])
    held = _budget.held(layout.compiled)
    room = max(_budget.total() - held, 0)
    wanted = min(room, _AMPLE_FOR_A_CPU) if on_cpu else room
    while (needed := layout.estimate - held) > wanted and layout.height * layout.width > 1:
        if layout.height > 1:
            smaller = attempt(_even(total, layout.height * wanted // needed), layout.width)
        else:
            smaller = attempt(1, _even(settings, layout.width * wanted // needed))
        if needed <= room and smaller.estimate - held > 0.7 * needed:
            break  # Most of it is shared work, which more chunks would only repeat.
        layout = smaller
    _budget.require(layout.estimate, "One split and setting of this sweep")

    if not on_cpu or len(devices) > 1:
        return layout
    needed, chunks = max(layout.estimate - held, 1), total * -(-batch.settings // layout.width)
    threads = min(dispatch.cores(), chunks, wanted // needed)
    if threads < 2 or dispatch.batches_lapack(layout.compiled.runtime_executable()):
        return layout
    return layout._replace(threads=threads, estimate=held + threads * needed)


def _shares(splits: int, settings: int, devices: int, tallest: int) -> tuple[int, int]:
    """The chunk with which the devices finish soonest. A split's shared work counts as a cell."""

    def duration(shape: tuple[int, int]) -> int:
        height, width = shape
        chunks = -(-splits // height) * -(-settings // width)
        return -(-chunks // devices) * height * (width + 1)

    parts = range(1, devices + 1)
    shapes = [(min(-(-splits // a), tallest), -(-settings // b)) for a in parts for b in parts]
    return min(shapes, key=duration)


def run(batch: Batch, layout: Layout) -> Iterator[tuple[slice, slice, Outcome]]:
    """Yield each chunk's splits, settings and outcome."""
    total, devices = len(batch.splits.train), len(layout.devices)
    chunks = [
        (slice(row, row + layout.height), slice(column, column + layout.width))
        for row in range(0, total, layout.height)
        for column in range(0, batch.settings, layout.width)
    ]
    data = dispatch.replicated(batch.data, layout.devices)

    def compute(some: list[Chunk]) -> Outcome:
        spare = some[-1:] * (devices - len(some))  # A device with no chunk repeats the last.
        outcome = jax.device_get(layout.compiled(data, batch.arguments(some + spare)))
        return outcome if devices > 1 else jax.tree.map(lambda leaf: leaf[None], outcome)

    rounds = [chunks[first : first + devices] for first in range(0, len(chunks), devices)]
    outcomes = dispatch.on_threads(compute, rounds, layout.threads)
    for some, outcome in zip(rounds, outcomes, strict=True):
        for device, (rows, columns) in enumerate(some):
            kept = np.s_[device, : total - rows.start, : batch.settings - columns.start]
            yield rows, columns, jax.tree.map(itemgetter(kept), outcome)


def _chunk_function(recipe: Recipe, devices: tuple[Any, ...]) -> Any:
    try:
        return _jitted(recipe, devices)
    except TypeError:  # A static value that does not hash, such as an array.
        return _jitted.__wrapped__(recipe, devices)


@lru_cache(maxsize=64)
def _jitted(recipe: Recipe, devices: tuple[Any, ...]) -> Any:
    def chunk(data: tuple[Any, Any], own: tuple[Split, dict[str, Any]]) -> Outcome:
        splits, traced = own
        varying = {name: values for name, values in traced.items() if values.ndim}

        def cell(split: Split, setting: dict[str, Any]) -> Outcome:
            return evaluate(recipe, *data, split, traced | setting)

        return _batched(lambda split: _batched(partial(cell, split), varying), splits)

    return jax.jit(chunk) if len(devices) == 1 else dispatch.sharded(chunk, devices)


def _batched(function: Callable, lanes: Any) -> Any:
    """`vmap`, except that a single lane keeps its real branches and early exits."""
    if any(len(leaf) > 1 for leaf in jax.tree.leaves(lanes)):
        return jax.vmap(function)(lanes)
    outcome = function(jax.tree.map(lambda leaf: leaf[0], lanes))
    return jax.tree.map(lambda leaf: leaf[None], outcome)


def _take(values: Any, part: slice) -> Any:
    """`values[part]`, with the last value repeated past the end to keep the chunk's shape."""
    return values[np.minimum(np.arange(part.start, part.stop), len(values) - 1)]


def _even(total: int, most: int) -> int:
    """The size of the fewest equal chunks of at most `most` that cover `total`."""
    return -(-total // -(-total // max(most, 1)))
