"""Every choice between a CPU and an accelerator. No other file asks which it runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax


class Strategy(NamedTuple):
    """How work is arranged on one kind of device. The results differ only by rounding."""

    block_elements: int
    """The size of a block of rows that keeps a matrix product at full speed."""
    dense_entries: int
    """A sparse matrix with no more entries than this, zeros included, is quicker when dense."""
    prefers_loops: bool
    """Take splits and labels one by one. Side by side they would share no product, crowd each
    other out of the cache, and wait for the slowest."""
    batched_lapack_hangs: bool
    """jaxlib's batched LAPACK kernels wait on XLA's thread pool from inside it, so that as many
    concurrent calls as there are cores never return."""
    largest_batched_factor: int
    """Larger matrices are factored one at a time, since the batched kernels are for small ones."""
    fast_scatter: bool
    """Scattered sums beat a product with an indicator matrix, and add in a fixed order."""
    fast_sparse_product: bool
    """JAX has a kernel for CSR rows. Its fallback holds entries × columns at once."""
    uses_host_memory: bool
    """Arrays share their memory with Python, the compiler and the other devices."""
    compiles_quickly: bool
    """The compiler has a quicker mode, which suits small work."""
    useful_batch_bytes: float
    """A batch that needs more memory than this is no faster."""


CPU = Strategy(
    block_elements=2**20,
    dense_entries=2**21,
    prefers_loops=True,
    batched_lapack_hangs=True,
    largest_batched_factor=0,
    fast_scatter=True,
    fast_sparse_product=True,
    uses_host_memory=True,
    compiles_quickly=True,
    useful_batch_bytes=2 * 2**30,
)
ACCELERATOR = Strategy(
    block_elements=2**26,
    dense_entries=2**28,
    prefers_loops=False,
    batched_lapack_hangs=False,
    largest_batched_factor=512,
    fast_scatter=False,
    fast_sparse_product=False,
    uses_host_memory=False,
    compiles_quickly=False,
    useful_batch_bytes=float("inf"),
)


def platform() -> str:
    """That of the current mesh, or else of the default device, to which a call's arrays set it."""
    chosen = jax.sharding.get_abstract_mesh().abstract_device or jax.default_device.value
    return getattr(chosen, "platform", chosen) or jax.default_backend()


def local_devices() -> tuple[Any, ...]:
    is_default = platform() == jax.default_backend()
    return tuple(jax.local_devices() if is_default else jax.local_devices(backend=platform()))


def strategy() -> Strategy:
    return CPU if platform() == "cpu" else ACCELERATOR


def has_tridiagonal() -> bool:
    """Whether JAX can reduce a symmetric matrix to a tridiagonal one."""
    return platform() != "tpu"


def has_float64() -> bool:
    return platform() != "tpu"


def is_gpu() -> bool:
    return platform() in ("gpu", "cuda", "rocm")


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep an accelerator from rounding the factors of a user's products, unless they chose to."""
    with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
        yield
