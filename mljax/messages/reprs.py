"""Short reprs for records that hold large arrays."""

import math
import textwrap
from typing import Any, TypeVar

Record = TypeVar("Record", bound=type)

_MOST_LINES = 5  # Beyond these, records within the record show only their names.


def shown_by_shape(record: Record) -> Record:
    """Make a named tuple's repr give each array's type and shape, in place of its numbers."""
    record.__repr__ = _repr  # type: ignore[assignment, method-assign]
    return record


def _repr(record: Any) -> str:
    text = wrapped(_described(record))
    return text if text.count("\n") < _MOST_LINES else wrapped(_described(record, depth=1))


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def _described(value: Any, depth: float = math.inf) -> str:
    if hasattr(value, "_fields"):
        if depth == 0:
            return f"{type(value).__name__}(…)"
        fields = (f"{name}={_described(part, depth - 1)}" for name, part in value._asdict().items())
        return f"{type(value).__name__}({', '.join(fields)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    if getattr(value, "shape", ()):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return str(value)
