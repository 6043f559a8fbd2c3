"""Running a sweep's compiled chunks side by side on a CPU's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from mljax.runtime import blas, cgroups


def cores() -> int:
    """How many cores this process may keep busy, given its affinity and any quota."""
    import joblib

    return min([joblib.cpu_count(), *cgroups.core_limits()])


def for_chunks(chunks: int) -> int:
    """How many threads to use. With one for each core, a last chunk could run alone."""
    blas.libraries()  # Finding them takes a while, which is part of preparing and not of running.
    rounds = max(chunks // cores(), 1)
    return -(-chunks // rounds)


def map_on(function: Callable, items: Sequence[Any], threads: int) -> Iterator[Any]:
    """`map(function, items)`, with the cores divided among the threads."""
    if threads < 2:
        yield from map(function, items)
        return
    x64 = jax.enable_x64.value

    def call(item: Any) -> Any:
        with jax.enable_x64(x64):  # The caller's setting may be local to its thread.
            return function(item)

    pool = ThreadPoolExecutor(threads)
    try:
        with blas.at_most(max(cores() // threads, 1)):
            yield from pool.map(call, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
