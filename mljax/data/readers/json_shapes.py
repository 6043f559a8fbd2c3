"""Where the rows are in one JSON document: a list, a wrapper around one, or pandas' layouts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mljax.data import fields
from mljax.data.errors import DataError, counted, listed, shown
from mljax.data.options import Options
from mljax.data.readers import cells, roles

_CURE = "Save one list of records, as pandas' to_json(orient='records') does."


def rows(document: Any, options: Options) -> list[Any]:
    """The records, or else lists of cells."""
    if isinstance(document, dict):
        return _from_object(document, options)
    if not isinstance(document, list):
        raise DataError(f"It is one JSON value, not a table. {_CURE}")
    if (name := roles.only_document(options)) and all(isinstance(v, str) for v in document):
        return [{name: text} for text in document]
    return document


def saved_index(document: Any) -> list[str]:
    """The columns that pandas' orient="table" made of an index."""
    match document:
        case {"schema": {"primaryKey": list(names), "pandas_version": _}}:
            return [cells.text(name) for name in names]
    return []


def check_widths(rows: list[Any], width: int) -> None:
    for number, row in enumerate(rows, 1):
        if not _is_list(row) or len(row) != width:
            raise DataError(f"row {number} is not a list of {counted(width, 'value')}.")


def _from_object(document: dict[str, Any], options: Options) -> list[Any]:
    match document:
        case {"columns": list(names), "data": list(data)} if not _are_records(data):
            check_widths(data, len(names))
            names = [cells.text(name) for name in names]
            if twice := [name for name in set(names) if names.count(name) > 1]:
                raise DataError(f"Two columns are named {shown(twice[0])}. Rename one.")
            return [dict(zip(names, row, strict=True)) for row in data]
        case {"schema": {"fields": _, **schema}, "data": list(data)} if _are_records(data):
            index = {"index"} if schema.get("primaryKey") == ["index"] else set()
            return [{key: v for key, v in row.items() if key not in index} for row in data]
    expected, values = roles.expected_names(options), list(document.values())

    def has_expected(keys: Iterable[str]) -> bool:
        return any(fields.folded(key) in expected for key in keys)

    if values and all(isinstance(value, dict) for value in values):
        inner = list(dict.fromkeys(key for value in values for key in value))
        by_column = has_expected(document), _are_numbers(inner)
        by_row = has_expected(inner), _are_numbers(document)
        if by_column == by_row:
            raise DataError(f"Are its keys {listed(list(document), 3)} rows or columns? {_CURE}")
        if by_row > by_column:
            return values
        cells.check_size(len(inner), len(document))
        return [{name: column.get(key) for name, column in document.items()} for key in inner]
    tables = [key for key, value in document.items() if _are_records(value)]
    if has_expected(document):  # Beside the rows there may be, say, a list of all "labels".
        tables = [key for key in tables if has_expected(document[key][0]) > has_expected([key])]
    if tables:
        if len(tables) > 1:
            raise DataError(f"It has several lists of records: {listed(tables)}. {_CURE}")
        return document[tables[0]]
    if values and all(map(_is_list, values)) and not _has_one_vector(document, options):
        (first, length), *others = ((name, len(value)) for name, value in document.items())
        for name, other in others:
            if other != length:
                raise DataError(
                    f"{shown(name)} has {counted(other, 'value')}, but {shown(first)} has "
                    f"{length:,}, so they are not the columns of one table. {_CURE}"
                )
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _are_numbers(keys: Iterable[str]) -> bool:
    return all(key.isdecimal() for key in keys)


def _has_one_vector(document: dict[str, Any], options: Options) -> bool:
    """Whether a list is the one vector that the model needs, so that this is a single record."""
    names = options.encoding.get("vectors", {}) if options.encoding else {}
    return any(isinstance(v, int | float) for name in names for v in document.get(name, [])[:1])
