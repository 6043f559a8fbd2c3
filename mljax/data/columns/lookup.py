"""The columns that an option names: by name, by pattern or by position."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain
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
    if name == "labels" and (count := _count(table, spec)) is not None:
        return first_or_last(len(table.names), count, option(name))
    names, found = table.all_names, set()
    for part in parts_among(names, spec):
        is_one = part in table.index and part not in table.repeatable
        found.update(
            _found([table.index[part]] if is_one else _matching(names, part), table, part, name)
        )
    return sorted(j for j in found if j < len(table.names))  # The others went unread.


def among(names: Sequence[str], spec: Any) -> set[int]:
    """Those of `names` that `select` would give. A part of `spec` may match none."""
    return {j for part in parts_among(names, spec) for j in _matching(names, part)}


def at_an_end(names: Sequence[str], spec: Any) -> list[int]:
    """The columns that `spec` may mean if it is a count, such as last:3."""
    found = isinstance(spec, str | Integral) and _BY_POSITION.fullmatch(str(spec).strip().lower())
    if not found:
        return []
    named, count = [j for j, name in enumerate(names) if name], _signed(found)
    return named[:count] if count > 0 else named[count:]


def select_one(table: Table, spec: str, name: str) -> int:
    """The column for an option that takes just one."""
    found = select(table, spec, name)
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


def parts_among(names: Sequence[str], spec: Any) -> list[Any]:
    """As `parts`, but commas divide each item of a list too, unless it is one of `names`."""
    if isinstance(spec, re.Pattern):
        return [spec]
    items = [spec] if isinstance(spec, str) else parts(spec)
    whole = set(map(folded, names)) if any("," in item for item in items) else set()
    pieces = (
        parts(item) if "," in item and folded(item) not in whole else [item] for item in items
    )
    return list(chain.from_iterable(pieces))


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
    return _signed(found)


def _signed(count: re.Match[str]) -> int:
    return int(count[3]) if count[3] else int(count[2]) * (1 if count[1] == "first" else -1)


def _matching(names: Sequence[str], part: str | re.Pattern[str]) -> list[int]:
    """By the first rule that finds any. The name of an object stands for all its fields."""
    if isinstance(part, re.Pattern):
        return [j for j, name in enumerate(names) if part.search(name)]
    plain = folded(part)
    rules = (
        lambda name: name == part,
        lambda name: folded(name) == plain,
        lambda name: fnmatchcase(name, part),
        lambda name: fnmatchcase(folded(name), plain),
        lambda name: folded(name).startswith(f"{plain}."),
    )
    found = ([j for j, name in enumerate(names) if rule(name)] for rule in rules)
    return next(filter(None, found), [])


def _found(matches: list[int], table: Table, part: Any, name: str) -> list[int]:
    if matches:
        return matches
    part = getattr(part, "pattern", part)
    nearest = get_close_matches(part, table.all_names[:20_000], n=1)
    hint = f" Did you mean {shown(nearest[0])}?" if nearest else ""
    raise DataError(
        f"No column matches {shown(part)} in {option(name)}.{hint} "
        f"The columns are {listed(table.all_names, 12)}."
    )
