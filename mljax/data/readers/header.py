"""Which of a table's first rows holds the names of its columns."""

import re
from collections import Counter

from mljax.data import fields
from mljax.data.columns.lookup import parts
from mljax.data.errors import DataError, notice, option, shown
from mljax.data.options import Options
from mljax.data.readers import roles

Record = tuple[int, list[str]]
"""A row's first line, and its fields."""

SAMPLE_ROWS = 60
TOTALS = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


def find(sample: list[Record], options: Options, unit: str = "line") -> int | None:
    """Which record of the sample holds the column names, or None if they are all data."""
    if not sample:
        raise DataError("It has no rows of data.")
    if options.header == 0:
        return None
    if options.header is not None:
        if sample[0][0] != options.header:
            raise DataError(f"{option('header')} is {options.header}, but that {unit} is empty.")
        return 0
    rows = [[field.strip() for field in row] for _, row in sample]
    at = _row_with_known_names(rows, options)
    if at is None:
        is_data = _has_made_up_names(options) and not _heads_numbers(rows[0], rows[1:])
        at = 0 if is_data else _first_full_row(rows)
        if is_data or _looks_like_data(rows[at], rows[at + 1 :]):
            if at:
                raise DataError(
                    f"Which {unit} has the column names? {unit} {sample[at][0]} looks like data, "
                    f"and no {unit} above it names every column. Set {option('header')}, to 0 for "
                    "none."
                )
            notice(
                "Its first row looks like data, so the columns are called column1, column2 and "
                f"so on. If it is the header, set {option('header')} to {sample[0][0]}."
            )
            return None
    if at:
        title = shown(next((field for field in rows[0] if field), ""))
        notice(f"Took {unit} {sample[at][0]} as the header, and skipped {title} above it.")
    return at


def _has_made_up_names(options: Options) -> bool:
    """Text does not show whether it is a name, but to ask for "column1" says that it is none."""
    names = parts(roles.documents(options))
    return bool(names) and all(re.fullmatch(r"(?i)column\d+", name) for name in names)


def _heads_numbers(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` has a word above a column of numbers, or of lists of them."""

    def is_numbers(field: str) -> bool:
        return bool(re.fullmatch(r"[-\d.,;| ]*", field))

    return len(below) > 1 and any(
        not is_numbers(field)
        and all(j < len(other) and is_numbers(other[j]) for other in below)
        and any(other[j] for other in below)
        for j, field in enumerate(row)
    )


def _row_with_known_names(rows: list[list[str]], options: Options) -> int | None:
    """The first row with all the names that the options or the model expect."""
    known = parts(options.labels if options.tags is None else options.tags)
    if options.labels_file is not None:
        known = options.key_names[:1]
    choices = [options.encoding["columns"][:20]] if options.encoding else [known, options.text]
    full = len(rows[_first_full_row(rows)])
    for names in choices:
        wanted = {fields.folded(name) for name in parts(names)}
        if len(wanted) <= 1 and all(map(fields.is_number, wanted)):  # a count, not a name
            continue
        for at, row in enumerate(rows):
            if len(row) >= full - 1 and wanted <= set(map(fields.folded, row)):
                return at
    return None


def _first_full_row(rows: list[list[str]]) -> int:
    """Titles and notes leave columns empty. A header leaves at most the first, an index."""
    body = rows[len(rows) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    used = {j for row in body if len(row) == width for j, field in enumerate(row) if field}
    needed = used - {0} or used
    full = (at for at, row in enumerate(rows) if all(j < len(row) and row[j] for j in needed))
    return next(full, 0)


def _looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` has values, not names, wherever the rows below it have values."""

    def is_value(field: str) -> bool:
        return fields.is_number(field) or fields.value(field) is not None

    counting = [str(j) for j in range(len(row))]
    if len(row) > 2 and row in (counting, ["", *counting[:-1]]):  # pandas' default names
        return False
    below = below[:10]
    has_number = False  # "y" and "n" are common names, so a row of data must show a number too.
    for j, field in enumerate(row):
        if all(j < len(other) and is_value(other[j]) for other in below):
            if not is_value(field):
                return False
            has_number = has_number or fields.is_number(field)
    return has_number
