"""The memory budget, and the refusal of work that would exceed it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp

from mljax.runtime import compiler_options, device, memory, placement, programs, row_blocks
from mljax.runtime.cache import compiled_with

# On a CPU, Python and JAX share the arrays' memory. So does the compiler, whose own needs grow
# with the program, and are not given back on every system.
RUNTIME = 7 * 10**8
_COMPILER_BYTES_PER_PROGRAM_BYTE = 300
_DEFAULT_SHARE = 0.9
_UNREPORTED = 8 * 10**9  # The default budget on an accelerator that does not tell its memory.

_chosen: ContextVar[int | None] = ContextVar("memory_budget", default=None)
_estimates: ContextVar[list[int] | None] = ContextVar("estimates", default=None)


class OverBudget(ValueError):
    """A job would need more memory than the budget allows."""

    estimate = 0  # In bytes.


@contextmanager
def memory_budget(size: str | float | None) -> Iterator[None]:
    """Keep the fits, predictions and sweeps of this thread within `size`, such as "4GB".

    Work is cut into blocks to fit. What cannot fit raises a ValueError before it starts, with the
    estimate. On a CPU the budget is for the whole process, and otherwise for each device. `None`
    changes nothing. The default is `$MLJAX_MEMORY`, or else 90% of the memory there is. On an
    accelerator that is JAX's pool, which also caps any budget.
    """
    token = _chosen.set(_chosen.get() if size is None else memory.parse(size))
    try:
        with applied():
            yield
    finally:
        _chosen.reset(token)


@contextmanager
def applied() -> Iterator[None]:
    """Tell `ops` how much memory its arrays may take, and explain it if they run out even so.

    Every fit, prediction and sweep is within this, so it also sets how a GPU computes.
    """
    try:
        with (
            row_blocks.byte_limit(total() - _runtime()),
            device.full_precision(),
            compiled_with(compiler_options.repeatable()),
        ):
            yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # JAX raises either.
        if not memory.ran_out(error):
            raise
        raise MemoryError(_shortage(error)) from error


def _shortage(error: Exception) -> str:
    advice = (
        f"The budget of {memory.shown(total())} was not all free ({str(error).splitlines()[0]}). "
        "Lower it with mljax.memory_budget, --memory or MLJAX_MEMORY, or free other arrays."
    )
    if device.strategy().uses_host_memory:
        return advice
    return f"{advice} Processes that share a GPU need XLA_PYTHON_CLIENT_PREALLOCATE=false."


def total() -> int:
    asked = _chosen.get() or memory.parse(os.environ.get("MLJAX_MEMORY") or _default())
    return min(asked, _pool() or asked)


def _default() -> int:
    if device.strategy().uses_host_memory:
        return int(_DEFAULT_SHARE * _of_machine())
    return int(_DEFAULT_SHARE * _pool()) or _UNREPORTED


@cache
def _of_machine() -> int:
    return memory.of_machine()


def _pool() -> int:
    """The most that JAX will allocate on the smallest device, or 0 if it does not say."""
    if device.strategy().uses_host_memory:
        return 0
    return min((each.memory_stats() or {}).get("bytes_limit", 0) for each in device.local_devices())


def _runtime() -> int:
    return RUNTIME if device.strategy().uses_host_memory else 0


def baseline(argument_bytes: int, code_bytes: int = 0) -> int:
    """The memory that is taken before any work: by the arguments, JAX and the compiler."""
    if not device.strategy().uses_host_memory:
        return argument_bytes
    copies = 2  # The caller's, and JAX's.
    return RUNTIME + copies * argument_bytes + _COMPILER_BYTES_PER_PROGRAM_BYTE * code_bytes


@contextmanager
def recorded() -> Iterator[list[int]]:
    """A list that gets the estimate of all work within the block."""
    estimates: list[int] = []
    token = _estimates.set(estimates)
    try:
        yield estimates
    finally:
        _estimates.reset(token)


def require(estimate: int, job: str) -> None:
    if (estimates := _estimates.get()) is not None:
        estimates.append(estimate)
    if estimate > total():
        own = f", of which JAX itself takes {memory.shown(_runtime())}" if _runtime() else ""
        refusal = OverBudget(
            f"{job} needs about {memory.shown(estimate)} of memory{own}, and the budget is "
            f"{memory.shown(total())}. {_how_to_raise(estimate)}, pass sparse features as "
            "scipy.sparse, or use fewer rows, labels or clusters (ratio). For very many labels, "
            "pass them as scipy.sparse to lazy_ridge or mlknn."
        )
        refusal.estimate = estimate
        raise refusal


def _how_to_raise(estimate: int) -> str:
    if 0 < _pool() < estimate:
        return (
            f"JAX's pool on the device holds {memory.shown(_pool())}. Enlarge it with "
            "XLA_PYTHON_CLIENT_MEM_FRACTION"
        )
    return "Raise it with mljax.memory_budget, --memory or MLJAX_MEMORY"


@applied()
def call(jitted: Any, *args: Any, **static: Any) -> Any:
    """`jitted(*args, **static)`, stage by stage, unless it is over budget."""
    if isinstance(jnp.zeros(()), jax.core.Tracer):  # Inside a caller's jit.
        return jitted(*jax.tree.map(_opaque, args), **static)
    if jax.config.values["jax_disable_jit"] or _is_transformed(jitted, args, static):
        return jitted(*args, **static)
    with nullcontext() if placement.keeps_shards() else placement.on_device_of(args):
        program = programs.compiled(jitted, programs.Arguments(args), **static)
        before = baseline(program.argument_bytes, program.code_bytes)
        require(before + program.working_bytes, "This fit")
        [result] = program.run(args)
        return result


def _is_transformed(jitted: Any, args: tuple[Any, ...], static: dict[str, Any]) -> bool:
    """Whether `vmap` or `grad` traces an argument, or a value that a user's function refers to."""
    leaves = jax.tree.leaves(args)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return True
    return len(jitted.trace(*args, **static).jaxpr.in_avals) > len(leaves)


def _opaque(leaf: Any) -> Any:
    """XLA would work out a constant matrix's products while compiling, which takes minutes."""
    constant = getattr(leaf, "ndim", 0) == 2 and not isinstance(leaf, jax.core.Tracer)
    return jax.lax.optimization_barrier(leaf) if constant else leaf
