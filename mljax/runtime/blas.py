"""The threads of the BLAS libraries, which factorise JAX's matrices on a CPU.

They spin while they wait for each other, so if one is held up by other work, a factorisation takes
many times as long. Only a large matrix gains enough to be worth that risk.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from jax.extend.core import JaxprEqn
from threadpoolctl import ThreadpoolController

_ENTRIES_PER_THREAD = 2**22
_FACTORISATIONS = {
    *("cholesky", "eig", "eigh", "geqrf", "householder_product", "lu", "qr", "svd"),
    *("triangular_solve", "tridiagonal"),
}

_lock = Lock()
_limits: list[int] = []  # Of all the threads of this process. The least one holds.
_usual: list[int] = []


def useful_threads(equations: Iterable[JaxprEqn]) -> int:
    """How many the largest factorisation among `equations` repays, or 0 if there is none."""
    matrices: list[Any] = [e.invars[0] for e in equations if e.primitive.name in _FACTORISATIONS]
    entries = [math.prod(matrix.aval.shape[-2:]) for matrix in matrices]
    return max(max(entries) // _ENTRIES_PER_THREAD, 1) if entries else 0


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Keep to so many, or to fewer if the user or other running work has asked for that."""

    def apply() -> None:
        for library, usual in zip(libraries().lib_controllers, _usual, strict=True):
            library.set_num_threads(min([usual, *_limits]))

    with _lock:
        if not _limits:
            _usual[:] = [library.num_threads for library in libraries().lib_controllers]
        _limits.append(threads)
        apply()
    try:
        yield
    finally:
        with _lock:
            _limits.remove(threads)
            apply()


def allowed(threads: int) -> AbstractContextManager[Any]:
    """Allow so many, whatever the environment said when the libraries were loaded."""
    return libraries().limit(limits=threads)


@cache
def libraries() -> Any:
    import scipy.linalg  # noqa: F401  # jaxlib's LAPACK is SciPy's, and must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")
