"""From columns of typed values, as frames, JSON, Parquet and workbooks hold them, to a Table."""

import datetime
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mljax.data import fields, limits
from mljax.data.errors import DataError, notice, option, shown
from mljax.data.options import Options
from mljax.data.readers import roles
from mljax.data.table import LARGEST_EXACT, Table

_NUMBER = (int, float, np.integer, np.floating, np.bool_)
_DATE = (datetime.date, datetime.time, datetime.timedelta)
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")


class Categorical(NamedTuple):
    """A column that declares its categories."""

    values: list[Any]
    categories: Iterable[Any]


Cells = list[Any] | np.ndarray | Categorical
"""Any values, with None for a missing one; or an array with a number or a vector in each row."""


def check_size(rows: int, columns: int) -> None:
    limits.check_shape(rows, columns)
    limits.check_dense(rows, columns, "It", size=16)  # the table, and then `x`


def to_table(
    names: list[str], column_of: Callable[[int], Cells], rows: int, options: Options, **known: Any
) -> Table:
    """`column_of` is called only for columns that are needed. `known` are fields of the Table."""
    if "unread" not in known and known.get("named", True):
        known["unread"] = [names[j] for j in sorted(roles.unused(names, options))]
    unread = set(known.get("unread", ()))
    places = [j for j, name in enumerate(names) if name not in unread]
    names = [names[j] for j in places]
    check_size(rows, len(names))
    values = np.full((rows, len(names)), np.nan, order="F")
    table = Table(names, values, repeatable=roles.repeatable(names, options), **known)
    spelled, copied = roles.spelled(names, options), roles.copied(names, options)
    for j, column in enumerate(map(column_of, places)):
        if isinstance(column, Categorical):
            _add_texts(table, j, column.values, column.categories)
            continue
        if j in copied or j in spelled:
            _notice_rounded(table, j, column)
        array = column if isinstance(column, np.ndarray) else None
        if isinstance(column, list) and j not in spelled:
            array = _array(column)
        if array is None:
            # Among texts, a real number must be written as the texts write theirs.
            _add_texts(table, j, column, mark="." if j in spelled else options.decimal or ".")
            table.untyped.add(j)
            if _are_all(column, _DATE):
                table.dates.add(j)
        elif array.ndim == 2:
            table.vectors[j] = array
        else:
            table.values[:, j] = array
        if j in copied or (isinstance(column, list) and table.is_rounded(j)):
            table.written[j] = ["" if _is_missing(value) else text(value) for value in column]
    table.decimal = options.decimal or _decimal(table, options)
    return table


def _decimal(table: Table, options: Options) -> str | None:
    """Python writes numbers with a point, so only a comma leaves doubt, and 1,234.5 settles it."""
    used = table.untyped - roles.named_in(table.names, [roles.documents(options), options.drop])
    texts = {text for j in used for text in table.categories[j] if len(text) < 100 and "," in text}
    marks = set(map(fields.decimal_marks, texts))
    return None if "," in marks or (".," in marks and "." not in marks) else "."


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and value != value)


def _are_all(values: Iterable[Any], kinds: tuple[type, ...]) -> bool:
    """Whether some values are not None, and all of those are of these kinds."""
    found = set(map(type, values)) - {type(None)}
    return bool(found) and all(issubclass(kind, kinds) for kind in found)


def _array(values: list[Any]) -> np.ndarray | None:
    """The values as numbers, or as rows of numbers of one length. None if they are neither."""
    filled = [value for value in values if value is not None]
    try:
        if not filled or _are_all(filled, _NUMBER):
            return np.array(values, float)
        if not _are_all(filled, (list, tuple, np.ndarray)) or not _are_all(filled[0], _NUMBER):
            return None
        if (width := len(filled[0])) < 2 or any(len(value) != width for value in filled):
            return None
        limits.check_dense(len(values), width, "Its vectors", size=16)
        vectors = np.full((len(values), width), np.nan)
        for row, value in enumerate(values):
            if value is not None:
                vectors[row] = value
        return vectors
    except DataError:
        raise
    except (TypeError, OverflowError, ValueError):
        return None  # Read as text, the faulty value gets an error with its line.


def _add_texts(
    table: Table, j: int, values: Any, declared: Iterable[Any] = (), mark: str = "."
) -> None:
    codes = {name: code for code, name in enumerate(dict.fromkeys(map(text, declared)))}
    try:
        table.values[:, j] = [
            np.nan if _is_missing(value) else codes.setdefault(text(value, mark), len(codes))
            for value in values
        ]
    except RecursionError:
        raise DataError(
            f"A value in {shown(table.names[j])} is nested too deeply. Flatten it, or leave the "
            f"column out with {option('drop')}."
        ) from None
    table.categories[j] = tuple(codes)


def _notice_rounded(table: Table, j: int, values: Sequence[Any] | np.ndarray) -> None:
    for row, value in enumerate(values):
        if isinstance(value, float) and abs(value) >= LARGEST_EXACT:
            notice(
                f"{table.place(row)}: {shown(table.names[j])} is stored as the floating-point "
                f"number {value:g}, which may have lost its last digits. Store it as text."
            )
            return


def text(value: Any, mark: str = ".") -> str:
    """A collection becomes JSON, and so is read as it would be from a CSV file."""
    if not isinstance(value, str):
        value = _plain(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        return fields.spelled(value).replace(".", mark)
    if (value := str(value).replace("\0", "")).isascii():
        return value.strip()
    # JSON can hold half of an emoji, which cannot be printed or saved.
    return fields.composed(_HALF_CHARACTER.sub("\ufffd", value)).strip()


def _plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if isinstance(value, np.floating):
        return float(str(value))  # the digits that it prints, also for a float32
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if sparse.issparse(value):
        return _plain(value.toarray())
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Collection):
        items = [_plain(item) for item in value]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return None if str(value) == "<NA>" else str(value)
