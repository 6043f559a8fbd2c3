"""A digest of live Python objects that changes when their code, or a value that it reads, does.

It is the same in the next process, so a study of a notebook's own learner can be resumed. In doubt
it errs towards changing, which only costs a computation.
"""

import dataclasses
import hashlib
import io
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache, reduce
from threading import Lock, RLock
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import jax
import numpy as np

from mljax.runtime import origins

_LOCKS = type(Lock()), type(RLock())
# A run can change what its code reads, such as a cache. Each later digest, with the earlier one.
_BEFORE_RUNNING: dict[str, str] = {}
_LAST_RUN: dict[int, str] = {}  # Digests, by the identity of a living function or object.


def of(value: Any) -> str:
    digest = _digest(value, {})
    return _BEFORE_RUNNING.get(digest, digest)


def settle(value: Any, before: str) -> None:
    """Take what has happened to `value` in a run for no change."""
    _BEFORE_RUNNING[_digest(value, {})] = before


@contextmanager
def never_stale(value: Any) -> Iterator[None]:
    """Drop compiled code if a function in `value` reads other values than when it last ran.

    JAX knows a function by its identity, and would go on using the constants of its first trace.
    """
    for part, digest in _callables(value):
        if _LAST_RUN.get(id(part), digest) != digest:
            jax.clear_caches()
            _LAST_RUN.clear()
    try:
        yield
    finally:
        for part, digest in _callables(value):
            with suppress(TypeError):  # It takes no weak reference.
                if id(part) not in _LAST_RUN:
                    weakref.finalize(part, _LAST_RUN.pop, id(part), None)
                _LAST_RUN[id(part)] = digest


def _callables(value: Any) -> Iterator[tuple[Any, str]]:
    """The user's own functions and objects that `value` refers to, each with its digest."""
    seen: dict[int, tuple[Any, str]] = {}
    _digest(value, seen)
    for part, digest in seen.values():
        if isinstance(part, FunctionType):
            if _is_own(part):
                yield part, digest
        elif _is_own_instance(part):
            yield part, digest


def _is_own(function: FunctionType) -> bool:
    is_own_file = origins.is_own_file(function.__code__.co_filename)
    return is_own_file or origins.is_own_module(sys.modules.get(function.__module__))


def _is_own_instance(value: Any) -> bool:
    return hasattr(value, "__dict__") and origins.is_own_module(
        sys.modules.get(type(value).__module__)
    )


def _digest(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    file = io.BytesIO()
    pickler = _Pickler(file, seen)
    pickler.fast = True  # No memo, so equal values give equal bytes whichever of them are one.
    try:
        pickler.dump(value)
    except Exception:  # A lock, say, or a structure that holds itself. The rest still counts.
        if id(value) in seen:
            return "itself"
        seen[id(value)] = value, "itself"
        parts = [type(value).__name__, *(_digest(part, seen) for part in _members(value))]
        del seen[id(value)]
        return repr(parts)
    return hashlib.sha256(file.getvalue()).hexdigest()


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return list(value)
    return [] if isinstance(value, _LOCKS) else [getattr(value, "__dict__", None) or repr(value)]


def _once(value: Any, essence: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if id(value) not in seen:
        seen[id(value)] = value, "itself"
        seen[id(value)] = value, _digest(essence, seen)
    return seen[id(value)][1]


class _Pickler(cloudpickle.Pickler):
    """cloudpickle's own bytes differ between processes for sets and classes, and with each line
    that is added above a function. So these stand for the parts that matter."""

    def __init__(self, file: io.BytesIO, seen: dict[int, tuple[Any, str]]) -> None:
        super().__init__(file, protocol=5)
        self.seen = seen

    def persistent_id(self, value: Any) -> str | None:
        if type(value) in (str, bytes, int, float, bool, tuple, list, dict, type(None)):
            return None
        if isinstance(value, set | frozenset):
            return repr(sorted(_digest(member, self.seen) for member in value))
        essence = _essence(value)
        return None if essence is None else _once(value, essence, self.seen)


def _essence(value: Any) -> Any:
    """What stands for `value`, or None if its pickle will do."""
    if isinstance(value, jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        return [np.array(jax.random.key_data(value) if is_key else value)]
    if isinstance(value, ModuleType):
        return _attributes(value) if origins.is_own_module(value) else value.__name__
    if name := _installed_name(value):
        return name
    if isinstance(value, CodeType):
        unplaced = value.replace(co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=())
        return cloudpickle.dumps(unplaced), value.co_consts
    if isinstance(value, FunctionType):
        code, attributes = value.__code__, vars(value)
        return code, value.__defaults__, value.__kwdefaults__, attributes, list(_reads(value))
    if isinstance(value, type):
        return value.__name__, value.__bases__, _attributes(value)
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if hasattr(type(value), "__get__") or "__wrapped__" in getattr(value, "__dict__", ()):
        # As from jax.jit, staticmethod or jax.custom_vjp, which also keeps its rules.
        rules = [
            part
            for part in getattr(value, "__dict__", {}).values()
            if isinstance(part, FunctionType)
        ]
        if wrapped := getattr(value, "__wrapped__", None):
            return wrapped, [
                rule for rule in rules if origins.is_own_file(rule.__code__.co_filename)
            ]
    if dataclasses.is_dataclass(value) or _is_own_instance(value):
        kind = type(value)
        state = {
            name: part
            for name, part in getattr(value, "__dict__", {}).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        if hasattr(value, "__dict__") and not isinstance(value, tuple | list | dict | np.ndarray):
            return kind, state
    return None


def _installed_name(value: Any) -> str | None:
    """The name under which a library offers `value`. Its version is recorded apart."""
    if not callable(value):
        return None
    home, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(home, str) or origins.is_own_module(module := sys.modules.get(home)):
        return None
    is_offered = isinstance(value, type) or _at(module, str(name)) is value
    return f"{home}.{name}" if is_offered else None


def _at(module: Any, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def _attributes(owner: Any) -> dict[str, Any]:
    """Those of a class or module, less Python's own bookkeeping."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith(("__", "_abc_")) or isinstance(value, FunctionType)
    }


def _reads(function: FunctionType) -> Iterator[Any]:
    """The values that it takes from outside. A library's globals are the library's affair."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            yield cell.cell_contents
    if _is_own(function):
        outside = function.__globals__
        used, others = _names(function.__code__)
        yield {name: outside[name] for name in used if name in outside}
        yield _own_modules(others, outside.get("__package__") or "")


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that `code` uses, which are those that cloudpickle sends, and its other words."""
    words = set(_words(code))
    cells = tuple(CellType() for _ in code.co_freevars)
    stand_in = FunctionType(code, dict.fromkeys(words - {"__builtins__"}), closure=cells)
    stand_in.__module__ = "__main__"
    used = words & cloudpickle.loads(cloudpickle.dumps(stand_in)).__globals__.keys()
    return sorted(used), sorted(words - used)


def _words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, str) and constant:  # It may be meant for importlib.
            yield constant


def _own_modules(words: list[str], package: str) -> list[ModuleType]:
    """The loaded modules that a function with these words may import. A study sees to the rest."""
    parts = package.split(".")
    parents = [".".join(parts[:end]) for end in range(len(parts) + 1)]
    names = {f"{parent}.{word}".strip(".") for parent in parents for word in words}
    names |= {word.partition(".")[0] for word in words}
    modules = filter(None, map(sys.modules.get, sorted(names - {"__main__"})))
    return [module for module in modules if origins.is_own_module(module)]
