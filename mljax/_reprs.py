"""Short reprs for records that hold large arrays."""

import textwrap
from typing import Any, TypeVar

Record = TypeVar("Record", bound=type)


def shown_by_shape(record: Record) -> Record:
    """Make a named tuple's repr give each array's type and shape, in place of its numbers."""
    record.__repr__ = _repr  # type: ignore[assignment, method-assign]
    return record


def _repr(record: Any) -> str:
    return wrapped(_described(record))


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def _described(value: Any) -> str:
    if hasattr(value, "_fields"):
        fields = (f"{name}={_described(part)}" for name, part in value._asdict().items())
        return f"{type(value).__name__}({', '.join(fields)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    if getattr(value, "shape", ()):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return str(value)
