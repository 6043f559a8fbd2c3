"""Running splits × settings as compiled chunks that fit a memory budget.

A chunk is a `vmap` over settings inside a `vmap` over splits. JAX does not batch what does not
depend on the setting, so that is computed once per split.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mljax.evaluation.engine import threads, trial
from mljax.evaluation.engine.bundles import Bundles
from mljax.evaluation.engine.trial import Data, Measurements, Recipe, Split
from mljax.learners.contract import Setting
from mljax.runtime import budget, cache, device, placement, programs, stages

Chunk = tuple[range, range]  # Of the splits, and of the bundles.

_FEWEST_LOOPED, _MOST_LOOPED = 4, 10


class Batch(NamedTuple):
    """Settings that differ only in traced values, on some splits."""

    recipe: Recipe
    data: Data
    splits: Split
    bundles: Bundles


class Schedule(NamedTuple):
    """A chunk's shape and program, and how many run at once."""

    batch: Batch
    height: int  # Splits.
    width: int  # Bundles.
    program: programs.Program | programs.Sharded
    devices: tuple[Any, ...]
    threads: int
    estimate: int  # Of the peak memory, in bytes.


def schedule(batch: Batch, devices: tuple[Any, ...] | None = None) -> Schedule:
    """Compile the largest chunks that suit the devices and the budget, or refuse the batch."""
    strategy = device.strategy()
    splits, bundles = len(batch.splits.train), len(batch.bundles.numbers)
    if batch.recipe.is_sharded:  # All the devices work on each chunk.
        tallest, devices = 1, device.local_devices()[:1]
    else:
        tallest = _looped_splits(batch) if strategy.prefers_loops else splits
    devices = devices or device.local_devices()
    count, *shape = _first_shape(splits, batch.bundles, len(devices), tallest)
    devices = devices[:count]
    copies = len(devices) if strategy.uses_host_memory else 1

    def attempt(height: int, width: int) -> Schedule:
        jitted, arguments, static = _call(batch, (range(height), range(width)))
        with placement.within_mesh_of(batch.data.x):
            program = programs.compiled(jitted, arguments, devices, **static)
        estimate = _baseline(program) + copies * program.working_bytes
        return Schedule(batch, height, width, program, devices, 1, estimate)

    chosen = attempt(*shape)
    if len(devices) > 1 and _may_hang(chosen.program):
        return schedule(batch, devices[:1])
    baseline = _baseline(chosen.program)
    available = max(budget.total() - baseline, 0)
    wanted = int(min(available, strategy.useful_batch_bytes))
    while (needed := chosen.estimate - baseline) > wanted and chosen.height * chosen.width > 1:
        if chosen.height > 1:
            smaller = attempt(_even(splits, chosen.height * wanted // needed), chosen.width)
        else:
            smaller = attempt(1, _even(bundles, chosen.width * wanted // needed))
        if needed <= available and smaller.estimate - baseline > 0.7 * needed:
            break  # Most of it is shared work, which more chunks would only repeat.
        chosen = smaller
    if chosen.estimate > budget.total() and batch.bundles.size > 1:
        return schedule(batch._replace(bundles=batch.bundles.smaller()), devices)
    budget.require(chosen.estimate, "One split and setting of this sweep")

    if not strategy.prefers_loops or len(devices) > 1 or batch.recipe.is_sharded:
        return chosen
    needed = max(chosen.estimate - baseline, 1)
    chunks = -(-splits // chosen.height) * -(-bundles // chosen.width)
    count = min(threads.for_chunks(chunks), wanted // needed)
    if count < 2 or _may_hang(chosen.program):
        return chosen
    return chosen._replace(threads=count, estimate=baseline + count * needed)


def _looped_splits(batch: Batch) -> int:
    """How many splits a chunk has where batching them gains nothing, and threads take them.

    Trials that read only the shared work, and no features, take longer to start than to run. A
    compiled loop then takes several, at the price of sharing no stage with other learners.
    """
    splits = len(batch.splits.train)
    most = min(splits // (2 * threads.cores()), _MOST_LOOPED)
    if batch.data.shared is None or batch.bundles.run_apart or most < _FEWEST_LOOPED:
        return 1
    jitted, arguments, static = _call(batch, (range(1), range(len(batch.bundles.numbers))))
    jaxpr = jitted.trace(*chain(*arguments), **static).jaxpr.jaxpr
    features = jaxpr.invars[: len(jax.tree.leaves(batch.data.x))]
    return 1 if stages.needs_any(jaxpr, features) else _even(splits, most)


def _baseline(program: programs.Program | programs.Sharded) -> int:
    return budget.baseline(program.argument_bytes, program.code_bytes)


def _may_hang(program: programs.Program | programs.Sharded) -> bool:
    """Whether chunks that run side by side could wait for each other for ever."""
    hangs = device.strategy().batched_lapack_hangs
    return hangs and any(code.batches_lapack for code in program.codes)


def _first_shape(splits: int, bundles: Bundles, devices: int, tallest: int) -> tuple[int, int, int]:
    """How many devices to use, and a chunk's splits and bundles, if the budget allows."""
    count = len(bundles.numbers)
    if not bundles.is_search:
        devices = min(devices, splits * count)
        return devices, *_shares(splits, count, devices, tallest)
    height = _shares(splits, 1, devices, tallest)[0]
    for_each_split = max(devices // -(-splits // height), 1)
    return devices, height, -(-count // for_each_split)


def _shares(splits: int, settings: int, devices: int, tallest: int) -> tuple[int, int]:
    """The chunk with which the devices finish soonest. A split's shared work counts as a trial."""

    def duration(shape: tuple[int, int]) -> int:
        height, width = shape
        chunks = -(-splits // height) * -(-settings // width)
        return -(-chunks // devices) * height * (width + 1)

    parts = range(1, devices + 1)
    shapes = [(min(-(-splits // a), tallest), -(-settings // b)) for a in parts for b in parts]
    return min(shapes, key=duration)


def run(chosen: Schedule) -> Iterator[tuple[slice, np.ndarray, list[Measurements]]]:
    """Yield each chunk's splits, the numbers of its settings, and each rule's measurements."""
    batch, devices = chosen.batch, len(chosen.devices)
    splits, numbers = len(batch.splits.train), batch.bundles.numbers
    chunks = [
        (range(row, row + chosen.height), range(column, column + chosen.width))
        for row in range(0, splits, chosen.height)
        for column in range(0, len(numbers), chosen.width)
    ]
    common = chosen.program.place((batch.data, batch.bundles.fixed))

    def compute(some: list[Chunk]) -> list[Measurements]:
        spare = some[-1:] * (devices - len(some))  # A device with no chunk repeats the last.
        each = [_arguments(batch, chunk) for chunk in some + spare]
        arguments = each[0] if devices == 1 else jax.tree.map(lambda *a: jnp.stack(a), *each)
        runs = [jax.device_get(measured) for measured in chosen.program.run(common, *arguments)]
        return jax.tree.map(partial(_joined, chosen), *runs)

    rounds = [chunks[first : first + devices] for first in range(0, len(chunks), devices)]
    for some, measured in zip(rounds, threads.map_on(compute, rounds, chosen.threads), strict=True):
        for number, (rows, columns) in enumerate(some):
            settings = numbers[columns.start : columns.stop].ravel()
            places = np.flatnonzero(settings >= 0)
            kept = jax.tree.map(partial(_kept, number, splits - rows.start, places), measured)
            yield slice(rows.start, rows.stop), settings[places], kept


def _kept(device: int, splits: int, settings: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    return leaf[device, :splits][:, settings]


def _arguments(batch: Batch, chunk: Chunk) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """A chunk's own arguments, and those that vary between the runs of its program."""
    (rows, columns), varying = chunk, (batch.bundles.between, batch.bundles.within)
    splits = _take(batch.splits, rows)
    if batch.bundles.run_apart:
        return (splits,), [(_take(varying, [column]),) for column in columns]
    return (splits, _take(varying, columns)), [()]


def _take(tree: Any, numbers: Any) -> Any:
    """Those splits or bundles. A lone one has no axis."""
    return trial.take(tree, numbers[0] if len(numbers) == 1 else np.asarray(numbers))


def _joined(chosen: Schedule, *runs: np.ndarray) -> np.ndarray:
    """One leaf of a chunk's results, as devices × splits × settings."""
    sizes = len(chosen.devices), chosen.height, chosen.width // len(runs), chosen.batch.bundles.size
    own = runs[0].shape[sum(size > 1 for size in sizes) :]
    return np.concatenate([a.reshape(*sizes[:2], sizes[2] * sizes[3], *own) for a in runs], axis=2)


def _call(batch: Batch, chunk: Chunk) -> tuple[Any, programs.Arguments, dict[str, Any]]:
    """The jitted function for a chunk, with its arguments and its static keywords."""
    rows, columns = chunk
    own, (varying, *_) = _arguments(batch, chunk)
    arguments = programs.Arguments((batch.data, batch.bundles.fixed), own, varying)
    static: dict[str, Any] = {
        "recipe": batch.recipe,
        "many_splits": len(rows) > 1,
        "many_bundles": len(columns) > 1 and not batch.bundles.run_apart,
    }
    if trial.is_hashable(batch.recipe):
        return _kept_glue, arguments, static
    return jax.jit(partial(glue, **static)), arguments, {}


def glue(
    data: Data,
    fixed: Setting,
    splits: Split,
    varying: tuple[Setting, Setting],
    *,
    recipe: Recipe,
    many_splits: bool,
    many_bundles: bool,
) -> list[Measurements]:
    """A chunk's trials. A lone split or setting gets no `vmap`, and so keeps its real branches."""

    def one(split: Split, between: Setting, within: Setting) -> list[Measurements]:
        return trial.run(recipe, data, split, fixed | between | within)

    axes = (None, 0, None) if many_bundles else (None, None, 0)
    one_split = jax.vmap(one, axes) if many_bundles or varying[1] else one
    if not many_splits:
        return one_split(splits, *varying)
    if device.strategy().prefers_loops:
        return jax.lax.map(lambda split: one_split(split, *varying), splits)
    return jax.vmap(one_split, (0, None, None))(splits, *varying)


_kept_glue = cache.jit(glue, static_argnames=("recipe", "many_splits", "many_bundles"))


def _even(total: int, most: int) -> int:
    """The size of the fewest equal chunks of at most `most` that cover `total`."""
    return -(-total // -(-total // max(most, 1)))
