"""What the annotations of params say: their records, fields, types and axes."""

import dataclasses
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType, SimpleNamespace, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
from jaxtyping import AbstractArray

from mljax.learners.contract import Learner, TiedAxes


class Alternative(NamedTuple):
    """One alternative of a union, with the axes that it ties to those of its owner."""

    kind: Any
    ties: dict[str, str]


def alternatives(annotation: Any) -> list[Alternative]:
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in alternatives(member)]
    if get_origin(annotation) is Annotated:
        inner, *notes = get_args(annotation)
        ties = next((note.axes for note in notes if isinstance(note, TiedAxes)), {})
        return [Alternative(option.kind, ties) for option in alternatives(inner)]
    return [Alternative(annotation, {})]


def fields(kind: Any) -> list[str] | None:
    """The names of the fields, if `kind` is a record: a named tuple or a dataclass."""
    if not isinstance(kind, type):
        return None
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    names = getattr(kind, "_fields", None) if issubclass(kind, tuple) else None
    return None if names is None else list(names)


def of_fields(record: type) -> dict[str, list[Alternative]]:
    hints = resolved(record)
    return {name: alternatives(hints.get(name, Any)) for name in fields(record) or []}


def of_item(sequence: Any, index: int) -> Any:
    """The annotation of one item of `list[A]`, `tuple[A, ...]` or `tuple[A, B]`."""
    kinds = [kind for kind in get_args(sequence) if kind is not ...] or [Any]
    return kinds[min(index, len(kinds) - 1)]


def instance(record: Any, values: dict[str, Any]) -> Any:
    """A record with these fields. Its own constructor may take other arguments, so is not used."""
    if issubclass(record, tuple):
        return tuple.__new__(record, values.values())
    made = object.__new__(record)
    for name, value in values.items():
        object.__setattr__(made, name, value)
    return made


def is_array(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, AbstractArray)


def allows(array: Any, dtype: np.dtype) -> bool:
    return not isinstance(array.dtypes, tuple) or dtype.name in array.dtypes


def axes(array: Any) -> list[str | int | None] | None:
    """Each axis's name or size, or None where it is free. None if their number is free."""
    words = array.dim_str.split()
    if any(word == "..." or "*" in word[:2] for word in words):
        return None
    return [_axis(word) for word in words]


def _axis(word: str) -> str | int | None:
    if word.isdigit():
        return int(word)
    return word if word.isidentifier() and not word.startswith("_") else None


def find_axis(record: Any, name: str) -> tuple[str, int, int] | None:
    """The path of the first array in `record` with that axis, its number of axes, and which."""
    for field, (first, *others) in (of_fields(record) if fields(record) else {}).items():
        if others:
            continue
        if is_array(first.kind) and name in (names := axes(first.kind) or []):
            return field, len(names), names.index(name)
        for own, outer in first.ties.items():
            if outer == name and (found := find_axis(first.kind, own)):
                return f"{field}.{found[0]}", *found[1:]
    return None


def with_first_axis(record: Any, name: str) -> list[str]:
    """The fields of `record` that may be arrays whose first axis is that one."""
    return [
        field
        for field, options in (of_fields(record) if fields(record) else {}).items()
        if any(is_array(each.kind) and (axes(each.kind) or [])[:1] == [name] for each in options)
    ]


def record_classes(learner: Learner) -> list[type]:
    """The records that `learner` declares or its functions can see, and those within them."""
    pending: list[Any] = [learner.params]
    for function in (learner.fit, learner.scores, learner.predict):
        pending += _visible_to(function)
    found: list[type] = []
    while pending:
        kind = pending.pop(0)
        if fields(kind) is not None and kind not in found:
            found.append(kind)
            pending += resolved(kind).values()
        elif get_origin(kind) is not None:
            pending += get_args(kind)
    return found


def _visible_to(function: Any) -> Iterator[Any]:
    """The types in a function's annotations, its closure, and its module."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        yield from _visible_to(function.func)
    elif inspect.ismethod(function):
        yield from _visible_to(function.__func__)
    elif inspect.isfunction(function):
        yield from resolved(function).values()
        seen = [
            *inspect.getclosurevars(function).nonlocals.values(),
            *function.__globals__.values(),
        ]
        for value in seen:
            if isinstance(value, type):
                yield value
            elif isinstance(value, ModuleType):  # For named tuples such as optax's states.
                types = (kind for kind in vars(value).values() if isinstance(kind, type))
                yield from (kind for kind in types if issubclass(kind, tuple))


def resolved(annotated: Any) -> dict[str, Any]:
    """The annotations that can be resolved. One in quotes may name what is out of reach."""
    hints: dict[str, Any] = {}
    for owner in reversed(annotated.__mro__) if isinstance(annotated, type) else [annotated]:
        names = getattr(owner, "__globals__", getattr(inspect.getmodule(owner), "__dict__", {}))
        for name, annotation in inspect.get_annotations(owner).items():
            one = SimpleNamespace(__annotations__={name: annotation})
            with suppress(NameError, AttributeError, TypeError):
                hints |= get_type_hints(one, names, include_extras=True)
    return hints
