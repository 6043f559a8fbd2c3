"""The columns that an option names: by name, by pattern or by position."""

import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

from mljax.data.errors import DataError, listed, option, shown
from mljax.data.fields import folded
from mljax.data.table import Table

_BY_POSITION = re.compile(r"(first|last)[: ]?(\d{1,9})|([+-]?\d{1,9})")


def select(table: Table, spec: Any, name: str) -> list[int]:
    """The columns for option `name`, in the file's order. Every part of `spec` must match."""
    if spec is None:
        return []
    if isinstance(spec, re.Pattern):
        return _found([j for j, n in enumerate(table.names) if spec.search(n)], table, spec, name)
    if name == "labels" and (count := _count(table, spec)) is not None:
        return first_or_last(len(table.names), count, option(name))
    found: set[int] = set()
    for part in parts(spec) if not _is_name(table, spec) else [spec]:
        exact = table.find(part)
        matches = [exact] if exact is not None else _by_pattern(table, part)
        found.update(_found(matches, table, part, name))
    return sorted(found)


def select_one(table: Table, spec: str, name: str) -> int:
    """The column for an option that takes just one."""
    found = select(table, [spec], name)
    if len(found) > 1:
        names = listed([table.names[j] for j in found])
        raise DataError(f"{option(name)} must name one column, but matches {names}.")
    return found[0]


def parts(spec: Any) -> list[str]:
    """The names and patterns in a list, or in a string with commas between them."""
    if isinstance(spec, str):
        return [part.strip() for part in spec.split(",")]
    if spec is None or isinstance(spec, re.Pattern):
        return []
    return [str(spec)] if isinstance(spec, Integral) else [str(part) for part in spec]


def first_or_last(width: int, count: int, who: str) -> list[int]:
    """The first `count` columns, or the last ones if it is negative."""
    if not 0 < abs(count) < width:
        raise DataError(
            f"{who} asks for {abs(count)} label columns, but of {width} columns between 1 and "
            f"{width - 1} can be labels."
        )
    return list(range(count) if count > 0 else range(width + count, width))


def _is_name(table: Table, spec: Any) -> bool:
    return isinstance(spec, str) and table.find(spec) is not None


def _count(table: Table, spec: Any) -> int | None:
    if isinstance(spec, Integral):
        return int(spec)
    if not (isinstance(spec, str) and (found := _BY_POSITION.fullmatch(spec.strip().lower()))):
        return None
    if found[3] and _is_name(table, spec):
        raise DataError(
            f"{option('labels')} {shown(spec)} is both a count and a column's name. Write "
            f"'first:N' or 'last:N' for a count, or '{spec},{spec}' for the column."
        )
    if _is_name(table, spec):
        return None
    return int(found[3]) if found[3] else int(found[2]) * (1 if found[1] == "first" else -1)


def _by_pattern(table: Table, pattern: str) -> list[int]:
    return [j for j, name in enumerate(table.names) if fnmatchcase(name, pattern)] or [
        j for j, name in enumerate(table.names) if fnmatchcase(folded(name), folded(pattern))
    ]


def _found(matches: list[int], table: Table, part: Any, name: str) -> list[int]:
    if matches:
        return matches
    part = getattr(part, "pattern", part)
    nearest = get_close_matches(part, table.names[:20_000], n=1)
    hint = f" Did you mean {shown(nearest[0])}?" if nearest else ""
    raise DataError(
        f"No column matches {shown(part)} in {option(name)}.{hint} "
        f"The columns are {listed(table.names, 12)}."
    )
