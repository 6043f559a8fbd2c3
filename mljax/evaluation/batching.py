"""Running splits × settings as compiled chunks that fit a memory budget.

A chunk is a `vmap` over settings inside a `vmap` over splits. JAX does not batch what does not
depend on the setting, so neighbours, Gram matrices and k-means are computed once per split.
"""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from threadpoolctl import ThreadpoolController

from mljax.evaluation.cell import Outcome, Recipe, Split, evaluate

DEFAULT_MEMORY = 2 * 2**30


def run(
    recipe: Recipe,
    x: Array,
    y: Array,
    splits: Split,
    traced: dict[str, np.ndarray],
    count: int,
    memory: int,
) -> Iterator[tuple[slice, slice, Outcome]]:
    """Yield each chunk's splits, settings and outcome, for `count` settings.

    `traced` holds `count` values of each hyperparameter that varies, and a scalar for the others.
    """
    total = len(splits.train)
    on_cpu = jax.default_backend() == "cpu"
    function = _chunk_function(recipe)

    def arguments(rows: slice, columns: slice) -> tuple[Any, ...]:
        values = {name: _take(v, columns) if v.ndim else v for name, v in traced.items()}
        return x, y, jax.tree.map(lambda leaf: _take(leaf, rows), splits), values

    # A CPU gains nothing from batching splits, and would wait for the slowest: threads do better.
    height, width = 1 if on_cpu else total, count if any(v.ndim for v in traced.values()) else 1
    while True:
        compiled = function.lower(*arguments(slice(0, height), slice(0, width))).compile()
        needed = _working_memory(compiled)
        if needed <= memory or height == width == 1:
            break
        if height > 1:
            height = _even(total, height * memory // needed)
        else:
            width = _even(count, width * memory // needed)

    chunks = [
        (slice(row, row + height), slice(column, column + width))
        for row in range(0, total, height)
        for column in range(0, count, width)
    ]
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64

    def compute(chunk: tuple[slice, slice]) -> tuple[slice, slice, Outcome]:
        rows, columns = chunk
        with jax.enable_x64(x64):  # The caller's setting may be local to its thread.
            outcome = jax.device_get(compiled(*arguments(rows, columns)))
        kept = np.s_[: total - rows.start, : count - columns.start]
        return rows, columns, jax.tree.map(lambda leaf: leaf[kept], outcome)

    threads = min(_cores(), len(chunks), memory // max(needed, 1))
    if threads < 2 or not on_cpu or _batches_lapack(compiled.runtime_executable()):
        yield from map(compute, chunks)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        with _blas().limit(limits=max(_cores() // threads, 1)):
            yield from pool.map(compute, chunks)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _chunk_function(recipe: Recipe) -> Any:
    try:
        return _jitted(recipe)
    except TypeError:  # A static value that does not hash, such as an array.
        return _jitted.__wrapped__(recipe)


@lru_cache(maxsize=64)
def _jitted(recipe: Recipe) -> Any:
    def chunk(x: Array, y: Array, splits: Split, traced: dict[str, Array]) -> Outcome:
        varying = {name: values for name, values in traced.items() if values.ndim}

        def cell(split: Split, setting: dict[str, Array]) -> Outcome:
            return evaluate(recipe, x, y, split, traced | setting)

        return _batched(lambda split: _batched(partial(cell, split), varying), splits)

    return jax.jit(chunk)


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


def _working_memory(compiled: Any) -> int:
    analysis = compiled.memory_analysis()
    return analysis.temp_size_in_bytes + analysis.output_size_in_bytes if analysis else 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _blas() -> Any:
    """The BLAS libraries, whose own threads would compete with the chunks for cores."""
    import scipy.linalg  # noqa: F401  # jaxlib's LAPACK is SciPy's, and must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@lru_cache(maxsize=64)
def _batches_lapack(executable: Any) -> bool:
    """Whether running chunks side by side could hang: see `ops.lanes.one_at_a_time`."""
    lines = (
        line for module in executable.hlo_modules() for line in module.to_string().splitlines()
    )
    return any('="lapack_' in line and re.search(r"\[\d+,\d+,\d+", line) for line in lines)
