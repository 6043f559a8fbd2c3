"""Running a sweep's compiled chunks side by side: on threads, or across devices."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController

_EACH = PartitionSpec("chunks")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(function: Callable, items: Sequence[Any], threads: int) -> Iterator[Any]:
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
        with _blas().limit(limits=max(cores() // threads, 1)):
            yield from pool.map(call, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def sharded(function: Callable, devices: Sequence[Any]) -> Any:
    """`function(common, own)`, compiled such that device i gets `own[i]`, and all get `common`.

    Each device runs its own loops to their own end, and they exchange nothing.
    """

    def on_device(common: Any, own: Any) -> Any:
        result = function(common, jax.tree.map(lambda leaf: leaf[0], own))
        return jax.tree.map(lambda leaf: leaf[None], result)

    specs = (PartitionSpec(), _EACH)
    mesh = _mesh(devices)
    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=_EACH, check_vma=False)
    return jax.jit(mapped, in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs))


def replicated(tree: Any, devices: Sequence[Any]) -> Any:
    whole = NamedSharding(_mesh(devices), PartitionSpec()) if len(devices) > 1 else None
    return jax.device_put(tree, whole)


def _mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), ("chunks",))


@lru_cache(maxsize=1)
def _blas() -> Any:
    """The BLAS libraries, whose own threads would compete with the chunks for cores."""
    import scipy.linalg  # noqa: F401  # jaxlib's LAPACK is SciPy's, and must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@lru_cache(maxsize=64)
def batches_lapack(executable: Any) -> bool:
    """Whether running chunks side by side could hang: see `ops.lanes.one_at_a_time`."""
    lines = (
        line for module in executable.hlo_modules() for line in module.to_string().splitlines()
    )
    return any('="lapack_' in line and re.search(r"\[\d+,\d+,\d+", line) for line in lines)
