"""Running splits × settings as compiled chunks that fit a memory budget.

A chunk is a `vmap` over settings inside a `vmap` over splits. JAX does not batch what does not
depend on the setting, so neighbours, Gram matrices and k-means are computed once per split.
"""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mljax.evaluation.engine import threads, trial
from mljax.evaluation.engine.trial import Data, Measurements, Recipe, Split
from mljax.learners.contract import Setting
from mljax.runtime import budget, cache, device, programs

Chunk = tuple[range, range]  # Of the splits, and of the settings.


class Batch(NamedTuple):
    """Settings that differ only in traced values. `varying` has one value for each of them."""

    recipe: Recipe
    data: Data
    splits: Split
    fixed: dict[str, np.ndarray]
    varying: dict[str, np.ndarray]
    settings: int

    @property
    def is_sequential(self) -> bool:
        """Whether a chunk's settings run one by one, after the stages that they share."""
        declared = self.recipe.pipeline.learner.sequential
        return device.strategy().prefers_loops and not self.varying.keys().isdisjoint(declared)


class Schedule(NamedTuple):
    """A chunk's shape and program, and how many run at once."""

    height: int  # Splits.
    width: int  # Settings.
    program: programs.Program
    devices: tuple[Any, ...]
    threads: int
    estimate: int  # Of the peak memory, in bytes.


def schedule(batch: Batch, devices: tuple[Any, ...] | None = None) -> Schedule:
    """Compile the largest chunks that suit the devices and the budget, or refuse the batch."""
    strategy, splits = device.strategy(), len(batch.splits.train)
    settings = batch.settings if batch.varying else 1
    devices = devices or tuple(jax.local_devices()[: splits * settings])
    copies = len(devices) if strategy.uses_host_memory else 1

    def attempt(height: int, width: int) -> Schedule:
        program = _compiled(batch, (range(height), range(width)), devices)
        estimate = _baseline(program) + copies * program.working_bytes
        return Schedule(height, width, program, devices, 1, estimate)

    # Where batching splits gains nothing, threads take them instead.
    tallest = 1 if strategy.prefers_loops else splits
    chosen = attempt(*_shares(splits, settings, len(devices), tallest))
    if len(devices) > 1 and _may_hang(chosen.program):
        return schedule(batch, devices[:1])
    baseline = _baseline(chosen.program)
    available = max(budget.total() - baseline, 0)
    wanted = int(min(available, strategy.useful_batch_bytes))
    while (needed := chosen.estimate - baseline) > wanted and chosen.height * chosen.width > 1:
        if chosen.height > 1:
            smaller = attempt(_even(splits, chosen.height * wanted // needed), chosen.width)
        else:
            smaller = attempt(1, _even(settings, chosen.width * wanted // needed))
        if needed <= available and smaller.estimate - baseline > 0.7 * needed:
            break  # Most of it is shared work, which more chunks would only repeat.
        chosen = smaller
    budget.require(chosen.estimate, "One split and setting of this sweep")

    if not strategy.prefers_loops or len(devices) > 1:
        return chosen
    needed, chunks = max(chosen.estimate - baseline, 1), splits * -(-batch.settings // chosen.width)
    count = min(threads.for_chunks(chunks), wanted // needed)
    if count < 2 or _may_hang(chosen.program):
        return chosen
    return chosen._replace(threads=count, estimate=baseline + count * needed)


def _baseline(program: programs.Program) -> int:
    return budget.baseline(program.argument_bytes, program.code_bytes)


def _may_hang(program: programs.Program) -> bool:
    """Whether chunks that run side by side could wait for each other for ever."""
    hangs = device.strategy().batched_lapack_hangs
    return hangs and any(code.batches_lapack for code in program.codes)


def _shares(splits: int, settings: int, devices: int, tallest: int) -> tuple[int, int]:
    """The chunk with which the devices finish soonest. A split's shared work counts as a trial."""

    def duration(shape: tuple[int, int]) -> int:
        height, width = shape
        chunks = -(-splits // height) * -(-settings // width)
        return -(-chunks // devices) * height * (width + 1)

    parts = range(1, devices + 1)
    shapes = [(min(-(-splits // a), tallest), -(-settings // b)) for a in parts for b in parts]
    return min(shapes, key=duration)


def run(batch: Batch, chosen: Schedule) -> Iterator[tuple[slice, slice, Measurements]]:
    """Yield each chunk's splits, settings and measurements."""
    splits, devices = len(batch.splits.train), len(chosen.devices)
    chunks = [
        (range(row, row + chosen.height), range(column, column + chosen.width))
        for row in range(0, splits, chosen.height)
        for column in range(0, batch.settings, chosen.width)
    ]
    common = chosen.program.place((batch.data, batch.fixed))

    def compute(some: list[Chunk]) -> Measurements:
        spare = some[-1:] * (devices - len(some))  # A device with no chunk repeats the last.
        each = [_arguments(batch, chunk) for chunk in some + spare]
        arguments = each[0] if devices == 1 else jax.tree.map(lambda *a: jnp.stack(a), *each)
        runs = [jax.device_get(measured) for measured in chosen.program.run(common, *arguments)]
        return jax.tree.map(partial(_joined, chosen, batch.is_sequential), *runs)

    rounds = [chunks[first : first + devices] for first in range(0, len(chunks), devices)]
    for some, measured in zip(rounds, threads.map_on(compute, rounds, chosen.threads), strict=True):
        for number, (rows, columns) in enumerate(some):
            kept = np.s_[number, : splits - rows.start, : batch.settings - columns.start]
            place = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
            yield *place, jax.tree.map(itemgetter(kept), measured)


def _arguments(batch: Batch, chunk: Chunk) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """A chunk's own arguments, and those that vary between the runs of its program."""
    rows, columns = chunk
    splits = _take(batch.splits, rows)
    if batch.is_sequential:
        return (splits,), [(_take(batch.varying, [column]),) for column in columns]
    return (splits, _take(batch.varying, columns)), [()]


def _take(tree: Any, numbers: Any) -> Any:
    """Those splits or settings. A lone one has no axis."""
    return trial.take(tree, numbers[0] if len(numbers) == 1 else np.asarray(numbers))


def _joined(chosen: Schedule, is_sequential: bool, *runs: np.ndarray) -> np.ndarray:
    """One leaf of a chunk's results, as devices × splits × settings."""
    sizes = (len(chosen.devices), chosen.height, 1 if is_sequential else chosen.width)
    absent = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.concatenate([np.expand_dims(leaf, absent) for leaf in runs], axis=2)


def _compiled(batch: Batch, chunk: Chunk, devices: tuple[Any, ...]) -> programs.Program:
    rows, columns = chunk
    own, (varying, *_) = _arguments(batch, chunk)
    arguments = programs.Arguments((batch.data, batch.fixed), own, varying)
    static: dict[str, Any] = {
        "recipe": batch.recipe,
        "many_splits": len(rows) > 1,
        "many_settings": len(columns) > 1 and not batch.is_sequential,
    }
    if trial.is_hashable(batch.recipe):
        return programs.compiled(_kept_glue, arguments, devices, **static)
    return programs.compiled(jax.jit(partial(glue, **static)), arguments, devices)


def glue(
    data: Data,
    fixed: Setting,
    splits: Split,
    varying: Setting,
    *,
    recipe: Recipe,
    many_splits: bool,
    many_settings: bool,
) -> Measurements:
    """A chunk's trials. A lone split or setting gets no `vmap`, and so keeps its real branches."""

    def one(split: Split, setting: Setting) -> Measurements:
        return trial.run(recipe, data, split, fixed | setting)

    one_split = jax.vmap(one, (None, 0)) if many_settings else one
    return (jax.vmap(one_split, (0, None)) if many_splits else one_split)(splits, varying)


_kept_glue = cache.jit(glue, static_argnames=("recipe", "many_splits", "many_settings"))


def _even(total: int, most: int) -> int:
    """The size of the fewest equal chunks of at most `most` that cover `total`."""
    return -(-total // -(-total // max(most, 1)))
