"""`jax.jit`, with a bound on the traces and compiled code that are kept.

JAX keeps thousands of compilations, and each holds up to hundreds of memory mappings, of which
Linux allows a process 65,530. It lets go of them only with the function that they came from. So
each function here gets a copy for each set of shapes, and the least recently used copies are
dropped.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper, wraps
from itertools import starmap
from threading import Lock
from typing import Any, NamedTuple

import jax
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from mljax.runtime import buffers

# How many operations to keep compiled, over all functions. Three take about one mapping and 40 kB.
CAPACITY = 45_000
_OVERHEAD = 50  # Of any compilation, in operations.
_TRACES_PER_COMPILATION = 10  # That take the same memory.


class _Copy(NamedTuple):
    jitted: Any
    operations: int
    is_compiled: bool  # False while it has only been traced, as a part of another function.

    @property
    def size(self) -> float:
        return self.operations / (1 if self.is_compiled else _TRACES_PER_COMPILATION)


_copies: OrderedDict[Hashable, _Copy] = OrderedDict()  # The least recently used first.
_lock = Lock()
_is_outermost = ContextVar("is_outermost", default=True)
_compiler_options: ContextVar[tuple[tuple[str, bool], ...]] = ContextVar("options", default=())


class jit:  # It stands in for a function.
    """As `jax.jit`, for calling and for `trace`. The caller may then reuse its arrays."""

    def __init__(
        self, function: Callable, *, static_argnames: str | Sequence[str] = (), **options: Any
    ) -> None:
        update_wrapper(self, function)
        names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
        self._function = function
        self._options: dict[str, Any] = options | {"static_argnames": names}
        parameters = enumerate(inspect.signature(function).parameters)
        self._static = {*names, *(place for place, name in parameters if name in names)}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if jax.config.values["jax_disable_jit"]:  # It may then return an argument as it is.
            return self._on_own_arrays(self._function, args, keywords)
        if not _is_outermost.get():
            return self._copy(args, keywords)(*args, **keywords)
        if buffers.is_traced():
            return self._on_own_arrays(self._copy(args, keywords), args, keywords)
        jitted = self._copy(args, keywords, **dict(_compiler_options.get()))
        return jax.block_until_ready(jitted(*args, **keywords))

    def trace(self, *args: Any, **keywords: Any) -> Any:
        return self._copy(args, keywords).trace(*args, **keywords)

    def _on_own_arrays(
        self, call: Callable, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        def own(place: object, value: Any) -> Any:
            return value if place in self._static else buffers.copied(value)

        return call(*starmap(own, enumerate(args)), **{k: own(k, v) for k, v in keywords.items()})

    def _copy(self, args: tuple[Any, ...], keywords: dict[str, Any], **compiler: bool) -> Any:
        key = self, *compiler.items(), *map(self._signature, (*enumerate(args), *keywords.items()))
        try:
            copy = _used(key)
        except TypeError:  # A static argument has no hash, which JAX explains best.
            return self._fresh(compiler)
        if copy is None:
            jitted = self._fresh(compiler)
            traced = jitted.trace(*args, **keywords)
            size = _OVERHEAD + operations(traced.jaxpr.jaxpr)
            copy = _keep(key, _Copy(jitted, size, _is_outermost.get()))
        elif not copy.is_compiled and _is_outermost.get():
            _keep(key, copy._replace(is_compiled=True))
        return copy.jitted

    def _signature(self, argument: tuple[object, Any]) -> Hashable:
        place, value = argument
        if place in self._static:
            return argument
        leaves, tree = jax.tree.flatten(value)
        return place, tree, *[getattr(leaf, "shape", ()) for leaf in leaves]

    def _fresh(self, compiler: dict[str, bool]) -> Any:
        function = self._function

        @wraps(function)
        def copy(*args: Any, **keywords: Any) -> Any:
            with only_traced():
                return function(*args, **keywords)

        return jax.jit(copy, compiler_options=compiler, **self._options)


@contextmanager
def only_traced() -> Iterator[None]:
    """Say that the functions called within get no compiled code of their own."""
    token = _is_outermost.set(False)
    try:
        yield
    finally:
        _is_outermost.reset(token)


@contextmanager
def compiled_with(options: dict[str, bool]) -> Iterator[None]:
    """Give the compiler these for the calls within. JAX takes none under a transformation."""
    token = _compiler_options.set(tuple(options.items()))
    try:
        yield
    finally:
        _compiler_options.reset(token)


def _used(key: Hashable) -> _Copy | None:
    with _lock:
        if copy := _copies.get(key):
            _copies.move_to_end(key)
        return copy


def _keep(key: Hashable, copy: _Copy) -> _Copy:
    dropped = []  # Freed after the lock, since that can run any code.
    with _lock:
        _copies[key] = copy
        excess = sum(kept.size for kept in _copies.values()) - CAPACITY
        while excess > 0 and len(_copies) > 1:
            dropped.append(_copies.popitem(last=False))
            excess -= dropped[-1][1].size
    return copy


def operations(jaxpr: Jaxpr) -> int:
    return sum(1 for _ in equations(jaxpr))


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """All of them, with those inside loops, branches and calls."""
    for equation in jaxpr.eqns:
        yield equation
        for body in jaxprs_in_params(equation.params):
            yield from equations(body)
