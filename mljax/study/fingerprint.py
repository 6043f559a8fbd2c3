"""A digest of live Python objects that changes when their code, or a value that it reads, does.

It is the same in the next process, so a study of a notebook's own learner can be resumed. In doubt
it errs towards changing, which only costs a computation.
"""

import dataclasses
import dis
import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from mljax.study import origins
from mljax.study.own_code import Reference

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
# A run can change what its code reads, such as a cache. Each later digest, with the earlier one.
_BEFORE_RUNNING: dict[str, str] = {}


def of(value: Any) -> str:
    digest = _digest(value, {})
    return _BEFORE_RUNNING.get(digest, digest)


def settle(value: Any, before: str) -> None:
    """Take what has happened to `value` in a run for no change."""
    _BEFORE_RUNNING[_digest(value, {})] = before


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
    return list(value) if isinstance(value, list | tuple) else [getattr(value, "__dict__", None)]


def _once(value: Any, essence: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if id(value) not in seen:
        seen[id(value)] = value, "itself"
        seen[id(value)] = value, _digest(essence, seen)
    return seen[id(value)][1]


class _Pickler(pickle.Pickler):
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
    if isinstance(value, Reference):
        return value.digest
    if isinstance(value, jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        return [np.array(jax.random.key_data(value) if is_key else value)]
    if isinstance(value, ModuleType):
        return _attributes(value) if origins.is_own_module(value) else value.__name__
    if name := _installed_name(value):
        return name
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, FunctionType):
        code, attributes = value.__code__, vars(value)
        return code, value.__defaults__, value.__kwdefaults__, attributes, list(_reads(value))
    if isinstance(value, type):
        return value.__name__, value.__bases__, _attributes(value)
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if dataclasses.is_dataclass(value):
        return type(value), [
            getattr(value, field.name, None) for field in dataclasses.fields(value)
        ]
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
    return None


def _installed_name(value: Any) -> str | None:
    """The name under which a library offers `value`. Its version is recorded apart."""
    if not callable(value):
        return None
    home, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(home, str) or origins.is_own_module(module := sys.modules.get(home)):
        return None
    is_offered = isinstance(value, type) or getattr(module, str(name), None) is value
    return f"{home}.{name}" if is_offered else None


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
    filename = function.__code__.co_filename
    if origins.is_own_file(filename) or origins.is_own_module(sys.modules.get(function.__module__)):
        names = _global_names(function.__code__)
        yield {name: function.__globals__[name] for name in names if name in function.__globals__}


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in _LOADS)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
