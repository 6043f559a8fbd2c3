"""The memory budget, and the refusal of work that would exceed it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import jax
import jax.numpy as jnp

from mljax import _memory

# On a CPU, Python and JAX share the arrays' memory. So does the compiler, whose own needs grow
# with the program, and are not given back to the system.
RUNTIME = 7 * 10**8
_COMPILER_BYTES_PER_PROGRAM_BYTE = 300
_DEFAULT_SHARE = 0.9

# The budget sets the size of blocks, so it must be part of jit's cache key.
_chosen = jax.make_user_context(None)


class OverBudget(ValueError):
    """A job would need more memory than the budget allows."""


@contextmanager
def memory_budget(size: str | float | None) -> Iterator[None]:
    """Keep the fits, predictions and sweeps of this thread within `size`, such as "4GB".

    Work is cut into blocks to fit. What cannot fit raises a ValueError before it starts, with the
    estimate. On a CPU the budget is for the whole process, and otherwise for each device. `None`
    changes nothing. The default is `$MLJAX_MEMORY`, or else 90% of the memory there is.
    """
    with _chosen(_chosen.value if size is None else _memory.parse(size)):
        yield


def total() -> int:
    if _chosen.value is not None:
        return _chosen.value
    return _memory.parse(os.environ.get("MLJAX_MEMORY") or _default())


@cache
def _default() -> int:
    device = jax.local_devices()[0].memory_stats() or {}
    return int(_DEFAULT_SHARE * (device.get("bytes_limit") or _memory.of_machine()))


def for_arrays() -> int:
    return total() - _runtime()


def _runtime() -> int:
    return RUNTIME if jax.default_backend() == "cpu" else 0


def working(compiled: Any) -> int:
    """The bytes that one call allocates, as the compiler has laid them out."""
    return _sizes(compiled.runtime_executable())[1]


def held(compiled: Any) -> int:
    """The bytes that are taken before the call: the runtime, the compiler's, and the arguments."""
    arguments, _, program = _sizes(compiled.runtime_executable())
    compiler = _COMPILER_BYTES_PER_PROGRAM_BYTE * program if _runtime() else 0
    return _with_runtime(arguments) + compiler


@lru_cache(maxsize=64)  # Asking takes longer than a small fit.
def _sizes(executable: Any) -> tuple[int, int, int]:
    try:
        stats = executable.get_compiled_memory_stats()
    except (NotImplementedError, jax.errors.JaxRuntimeError):  # Not every backend can tell.
        return 0, 0, 0
    program = sum(len(m.as_serialized_hlo_module_proto()) for m in executable.hlo_modules())
    allocated = stats.temp_size_in_bytes + stats.output_size_in_bytes
    return stats.argument_size_in_bytes, allocated, program


def holding(arrays: Any) -> int:
    """As `held`, for a pytree of arguments."""
    return _with_runtime(sum(leaf.nbytes for leaf in jax.tree.leaves(arrays)))


def _with_runtime(arguments: int) -> int:
    copies = 2 if jax.default_backend() == "cpu" else 1  # The caller's, and JAX's.
    return _runtime() + copies * arguments


def require(estimate: int, job: str) -> None:
    if estimate > total():
        own = f", of which JAX itself takes {_memory.shown(_runtime())}" if _runtime() else ""
        raise OverBudget(
            f"{job} needs about {_memory.shown(estimate)} of memory{own}, and the budget is "
            f"{_memory.shown(total())}. Raise it with mljax.memory_budget, --memory or "
            "MLJAX_MEMORY, pass sparse features as scipy.sparse, or use fewer rows, labels or "
            "clusters (ratio)."
        )


def call(jitted: Any, *args: Any, **keywords: Any) -> Any:
    """`jitted(*args, **keywords)`, unless it is over budget. The check shares its compilation."""
    if isinstance(jnp.zeros(()), jax.core.Tracer):  # Inside a caller's jit.
        return jitted(*jax.tree.map(_opaque, args), **keywords)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((args, keywords))):
        compiled = jitted.lower(*args, **keywords).compile()
        require(held(compiled) + working(compiled), "This fit")
    return jitted(*args, **keywords)


def _opaque(leaf: Any) -> Any:
    """XLA would work out a constant matrix's products while compiling, which takes minutes."""
    constant = getattr(leaf, "ndim", 0) == 2 and not isinstance(leaf, jax.core.Tracer)
    return jax.lax.optimization_barrier(leaf) if constant else leaf
