"""Labels that come in a table of their own: which of its rows goes with which row of features."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mljax.data import fields
from mljax.data.columns.lookup import select, select_one
from mljax.data.columns.text import written
from mljax.data.errors import DataError, counted, listed, option, shown, within
from mljax.data.options import Options
from mljax.data.table import Table


class Separate(NamedTuple):
    title: str
    table: Table
    """With its rows in the order of the features."""
    options: Options
    """They name its label columns, or its column of tags."""
    no_features: set[int]
    """The other table's key, and its copies of any label."""


def matched(
    table: Table, title: str, read: Callable[[Options], Table], options: Options, *, is_part: bool
) -> Separate:
    """`is_part` says that `table` has only some of the rows that the labels are for."""
    title = f"the labels file {title}"
    if table.labels_fixed and table.own_labels and table.own_labels():
        raise DataError(f"It has its own labels. Leave out {option('labels_file')}.")
    with within(title):
        other = _read(read, options)
    shared = dict(_namesakes(table, other))
    keys: set[int] = set()
    if options.labels_key is None:
        shared |= dict(_same_values(table, other))
        _check_same_order(table, other, shared, title)
    else:
        j = _key_column(table, options.labels_key, options.key_names[0])
        with within(title):
            k = _key_column(other, options.labels_key, options.key_names[-1])
        other = other.take(_rows_by_key(table, j, other, k, title, is_part=is_part))
        shared[k], keys = j, {j}
    copies = {k for k, j in shared.items() if j not in keys and _is_binary(other, k)}
    with within(title):
        named = _naming_labels(other, shared.keys() - copies, options)
        chosen = select(other, named.labels if named.tags is None else [named.tags], "labels")
    return Separate(title, other, named, keys | {shared[k] for k in chosen if k in shared})


def _read(read: Callable[[Options], Table], options: Options) -> Table:
    """Its layout is found afresh, since it need not be in the format of the features."""
    own = Options(
        labels=options.labels,
        tags=options.tag_column,
        keep=options.key_names or None,
        sheet=options.labels_sheet,
        charset=options.charset,
        header=0 if options.header == 0 else None,
    )
    try:
        return read(own)
    except DataError as error:
        message = str(error).replace(option("sheet"), option("labels_sheet"))
        if any(option(name) in message for name in ("header", "delimiter", "quotes")):
            message += (
                " Such options are for the file of features only, so save this one with a plain "
                f"header. If it is one column of tags, name that with {option('tags')}."
            )
        raise DataError(message) from None


def _naming_labels(other: Table, shared: set[int], options: Options) -> Options:
    """Unless told, every column that the features lack is a label, and a lone one may be tags."""
    if options.labels is not None or options.tags is not None or options.encoding:
        return options
    own = [k for k in range(len(other.names)) if k not in shared]
    if not own:
        raise DataError(
            f"It has no column that the features lack. Name the labels with {option('labels')} "
            f"or {option('tags')}."
        )
    if len(own) == 1 and not _is_binary(other, own[0]):
        return replace(options, tags=other.names[own[0]])
    return replace(options, labels=[other.names[k] for k in own])


def _is_binary(table: Table, j: int) -> bool:
    values = (fields.value(text) for text in table.texts(j)[1])
    return all(value is not None and (value in (0, 1, -1) or np.isnan(value)) for value in values)


def _namesakes(table: Table, other: Table) -> Iterator[tuple[int, int]]:
    for k, name in enumerate(other.names if table.named and other.named else ()):
        if (j := table.find(name)) is not None:
            yield k, j


def _comparable(table: Table, j: int) -> list[str]:
    """One file may have stored 007 as text, and the other as a number."""
    return [
        text.removesuffix(".0").lstrip("0") or "0" if text[:1].isdecimal() else text
        for text in written(table, j)
    ]


def _same_values(table: Table, other: Table) -> Iterator[tuple[int, int]]:
    """Columns of identifiers that both tables have, under whatever names."""
    if table.is_sparse or len(table) != len(other):
        return
    for k in range(len(other.names)):
        if k in other.vectors or _is_binary(other, k):
            continue
        if len(identifiers := set(_comparable(other, k))) < len(other):
            continue
        first = table.take(np.arange(1))
        for j in range(len(table.names)):
            is_candidate = _comparable(first, j)[0] in identifiers
            if is_candidate and set(_comparable(table, j)) == identifiers:
                yield k, j
                break


def _check_same_order(table: Table, other: Table, shared: dict[int, int], title: str) -> None:
    cure = f"To match rows by a column that both have, name it with {option('labels_key')}."
    if len(table) != len(other):
        raise DataError(
            f"It has {counted(len(table), 'row')}, but {title} has {len(other):,}. {cure}"
        )
    for k, j in shared.items():
        pairs = zip(_comparable(table, j), _comparable(other, k), strict=True)
        for row, (here, there) in enumerate(pairs):
            if here != there and not _mean_the_same(here, there):
                key = "=".join(dict.fromkeys([table.names[j], other.names[k]]))
                raise DataError(
                    f"{table.place(row)} has {shown(written(table, j)[row])} in "
                    f"{shown(table.names[j])}, but {other.place(row)} of {title} has "
                    f"{shown(written(other, k)[row])}, so their rows are not in the same order. "
                    f"To match them by that column, set {option('labels_key')} to {shown(key)}."
                )


def _mean_the_same(first: str, second: str) -> bool:
    """As 0.50 and 0.5 do, or true and 1. Long whole numbers would be equal once rounded."""
    value = None if first.isdecimal() and second.isdecimal() else fields.value(first)
    return value is not None and value == fields.value(second)


def _key_column(table: Table, whole: str, part: str) -> int:
    found = table.find(whole)
    return select_one(table, part, "labels_key") if found is None else found


def _rows_of_keys(table: Table, j: int) -> dict[str, int]:
    rows: dict[str, int] = {}
    name = shown(table.names[j])
    for row, key in enumerate(written(table, j)):
        if not key:
            raise DataError(f"{table.place(row)} has no key in {name}.")
        if rows.setdefault(key, row) != row:
            raise DataError(
                f"The key {shown(key)} is twice in {name}: at {table.place(rows[key])} and "
                f"{table.place(row)}. Each key needs one row."
            )
    return rows


def _rows_by_key(
    table: Table, j: int, other: Table, k: int, title: str, *, is_part: bool
) -> np.ndarray:
    here = _rows_of_keys(table, j)
    with within(title):
        there = _rows_of_keys(other, k)
    absent = [key for key in here if key not in there]
    extra = [] if is_part else [key for key in there if key not in here]
    faults = []
    if absent:
        faults.append(
            f"{title} lacks {counted(len(absent), 'key')} of {shown(table.names[j])}: "
            f"{listed(absent)}, first at {table.place(here[absent[0]])}"
        )
    if extra:
        faults.append(
            f"{title} has {counted(len(extra), 'key')} that the features lack: {listed(extra)}, "
            f"first at its {other.place(there[extra[0]])}"
        )
    if faults:
        raise DataError(f"The keys do not match: {'; and '.join(faults)}.")
    return np.array([there[key] for key in here])
