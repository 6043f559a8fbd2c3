"""Labels that come in a table of their own: which of its rows goes with which row of features."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mljax.data import fields
from mljax.data.columns import marks
from mljax.data.columns.lookup import among, select, select_one
from mljax.data.columns.tags import verdicts
from mljax.data.columns.text import written
from mljax.data.errors import DataError, counted, listed, notice, option, shown, within
from mljax.data.options import Options
from mljax.data.table import Merged, Table


class Separate(NamedTuple):
    title: str
    table: Table
    """With its rows in the order of the features, or told which of those each belongs to."""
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
    if (
        options.labels_key is None
        and not shared
        and len(other) < len(table) == len(other) + len(other.empty)
    ):
        # With ticks or tags, a row without labels has no value at all.
        other = replace(
            other, merged=Merged(np.flatnonzero(other.with_empty_rows() >= 0), len(table))
        )
    elif options.labels_key is None:
        with within(title):
            other.notice_empty_rows()
        shared |= dict(_same_values(table, other))
        _check_same_order(table, other, shared, title)
    else:
        j = _key_column(table, options.labels_key, options.key_names[0])
        with within(title):
            k = _key_column(other, options.labels_key, options.key_names[-1])
        other = _by_key(table, j, other, k, title, options, is_part=is_part)
        shared[k], keys = j, {j}
    copies = {k for k, j in shared.items() if j not in keys and _is_binary(other, k)}
    with within(title):
        unread = {other.find(name) for name in table.unread}
        dropped = {k for k in unread if k is not None and not _is_binary(other, k)}
        named = _naming_labels(other, shared.keys() - copies | dropped, options)
        chosen = select(other, named.labels, "labels") + select(other, named.tags, "tags")
        if named.tag_columns is not None:
            _check_no_other_verdict(other, {*shared, *among(other.names, named.tag_columns)})
    return Separate(title, other, named, keys | {shared[k] for k in chosen if k in shared})


def _read(read: Callable[[Options], Table], options: Options) -> Table:
    """Its layout is found afresh, since it need not be in the format of the features."""
    own = Options(
        labels=options.labels,
        tags=options.tag_columns,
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
    # Beside one tag a line there may be a column that says whether it applies.
    tags = [k for k in own if not (other.merged and verdicts.is_named(other.names[k]))]
    if len(tags) == 1 and not _is_binary(other, tags[0]):
        return replace(options, tags=[other.names[tags[0]]])
    return replace(options, labels=[other.names[k] for k in own])


def _check_no_other_verdict(other: Table, taken: set[int]) -> None:
    for k, name in enumerate(other.names if other.merged else ()):
        if k in taken or verdicts.is_named(name) or not other.varies_in_a_row(k):
            continue
        if {marks.meaning(text) for text in other.texts(k)[1]} in ({0, 1}, {-1, 1}):
            raise DataError(
                f"{shown(name)} may say whether a line's tag applies. If so, call it verdict. If "
                "not, remove it."
            )


def _is_binary(table: Table, j: int) -> bool:
    values = (marks.meaning_with_x(text) for text in table.texts(j)[1])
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


def _keys(table: Table, j: int) -> list[str]:
    if "" in (keys := written(table, j)):
        raise DataError(f"{table.place(keys.index(''))} has no key in {shown(table.names[j])}.")
    return keys


def _by_key(
    table: Table, j: int, other: Table, k: int, title: str, options: Options, *, is_part: bool
) -> Table:
    """The lines of `other` that belong to rows of `table`."""
    here: dict[str, int] = {}
    for row, key in enumerate(_keys(table, j)):
        if here.setdefault(key, row) != row:
            raise DataError(
                f"The key {shown(key)} is twice in {shown(table.names[j])}: at "
                f"{table.place(here[key])} and {table.place(row)}. Each key needs one row. If "
                f"such rows are the same, set {option('merge_by')} to it."
            )
    with within(title):
        keys = _keys(other, k)
    there = {key: line for line, key in reversed(list(enumerate(keys)))}
    may_lack = options.settled("missing_labels") in ("false", "mask")
    absent = [key for key in here if key not in there]
    extra = [] if is_part else [key for key in dict.fromkeys(keys) if key not in here]
    faults = []
    if absent and (extra or not may_lack or len(absent) == len(here)):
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
        cure = (
            f" If such rows have no labels, set {option('missing_labels')} to false, or to mask "
            "if theirs are unknown."
        )
        is_curable = not extra and len(absent) < len(here)
        raise DataError(f"The keys do not match: {'; and '.join(faults)}.{cure * is_curable}")
    if len(there) == len(keys) and not absent:
        return other.take(np.array([there[key] for key in here]))
    if absent:
        notice(f"The labels file has no line for {counted(len(absent), 'key')}: {listed(absent)}.")
    lines = np.array([line for line, key in enumerate(keys) if key in here])
    rows = np.array([here[keys[line]] for line in lines.tolist()])
    return replace(other.take(lines), merged=Merged(rows, len(here)))
