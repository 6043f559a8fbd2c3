"""CSV and TSV, as people and spreadsheets save them.

One pass converts the columns that are plainly numbers. Only if others remain does a second pass
collect their text, so memory is 8 bytes a field plus the distinct texts.
"""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mljax.data import fields, limits
from mljax.data.errors import DataError
from mljax.data.options import Options
from mljax.data.readers import cells, csv_layout, decimal_mark, plain_numbers, roles
from mljax.data.readers.blocks import Texts
from mljax.data.readers.csv_layout import Layout
from mljax.data.table import LARGEST_EXACT, Table

_FIELDS_AT_A_TIME = 2**18
# A field whose mark cannot be a thousands separator, as that in 1,234 or 1.234 can.
_SURELY_DECIMAL = re.compile(r"(?m)^(?![ ]*[+-]?[1-9]\d{0,2}[.,]\d{3}[ ]*$).*[.,].*$")


class _Numbers:
    """What the first pass learns about one column."""

    def __init__(self, plain: bool) -> None:
        self.plain = plain
        self.marks: set[str] = set()
        self.proof: str | None = None
        """A field that shows the mark to be decimal."""

    def convert(self, texts: Sequence[str]) -> np.ndarray | float:
        if not self.plain:
            return np.nan
        joined = "\n".join(texts)
        self.marks.update(mark for mark in ".," if mark in joined)
        try:
            if "_" in joined or len(self.marks) > 1:  # Python would read 1_2 as 12
                raise ValueError
            values = np.array([float(text.replace(",", ".") or "nan") for text in texts])
        except ValueError:
            self.plain = False
            return np.nan
        self.seek_proof(joined)
        return values

    def seek_proof(self, joined: str) -> None:
        if self.marks and not self.proof and (found := _SURELY_DECIMAL.search(joined)):
            self.proof = found[0].strip()

    def is_settled(self, decimal: str | None) -> bool:
        """Whether the first pass's numbers stand, given the mark that the user set, if any."""
        proven = decimal is None and self.proof is not None
        return self.plain and (proven or self.marks <= {decimal})


_FirstPass = tuple[list[_Numbers], np.ndarray, array]  # With the values, and each row's line.


def read(text: str, options: Options) -> Table:
    with _long_fields():
        return _table(csv_layout.find(text, options), options)


def read_blocks(texts: Texts, options: Options) -> Iterator[Table]:
    with _long_fields():
        for layout in csv_layout.find_in_blocks(texts(), options):
            yield (table := _table(layout, options))
            if "decimal" in table.reading:  # Rows that were read cannot be read again by another.
                options = replace(options, decimal=table.decimal)


def _table(layout: Layout, options: Options) -> Table:
    _check_size(layout)
    unused = roles.unused(layout.names, options) if layout.named else set()
    as_text = roles.spelled(layout.names, options)
    label = roles.named_in(layout.names, [options.labels])
    label = label if len(label) == 1 else set()  # One label column may hold vectors.
    not_numbers = as_text | label | unused
    plain = [j not in not_numbers for j in range(len(layout.names))]
    columns, values, lines = _all_numbers(layout, plain) or _first_pass(layout, plain)
    if not lines:
        raise DataError("It has a header but no rows of data.")
    unsettled = [j for j, column in enumerate(columns) if not column.is_settled(options.decimal)]
    categories = _second_pass(layout, [j for j in unsettled if j not in unused], values)
    # Identifiers that are too long for a float64 must still be matched with a labels file.
    written = _written(layout, roles.copied(layout.names, options) | _rounded(values))
    kept = [j for j in _filled_or_named(layout, values, categories) if j not in unused]
    # "Unnamed: 0" is what pandas calls a saved index.
    names = [layout.names[j] or f"Unnamed: {j}" for j in kept]
    ignored = as_text | roles.named_in(layout.names, [options.drop])
    ignored |= {j for j in label if {"0,1", "1,1"} & set(categories[j])}  # not decimal commas
    if options.encoding and layout.named:
        ignored |= set(kept) - roles.named_in(layout.names, [options.encoding["columns"]])
    marked = _marked_numbers([j for j in kept if j not in ignored], columns, categories)
    decimal = options.decimal or decimal_mark.of_file(marked, layout, options)
    reading: dict[str, Any] = {} if layout.named else {"width": len(names)}
    if not layout.named and roles.documents(options):
        reading["delimiter"] = layout.delimiter
    if marked:
        reading["decimal"] = [layout.delimiter, decimal]
    texts = {k: categories[j] for k, j in enumerate(kept) if j in categories}
    return Table(
        names,
        values if len(kept) == values.shape[1] else values[:, kept],
        texts,
        untyped=set(texts),
        written={k: written[j] for k, j in enumerate(kept) if j in written},
        named=layout.named,
        header_in_doubt=options.header is None and not layout.is_continued,
        lines=lines,
        decimal=decimal,
        reading=reading,
        unread=[layout.names[j] for j in sorted(unused)],
        repeatable=roles.repeatable(names, options),
        empty=layout.empty_rows(),
    )


def _check_size(layout: Layout) -> None:
    try:
        cells.check_size(layout.text.count("\n") + 1, len(layout.names))
    except DataError:  # Not every line is a row.
        cells.check_size(layout.count(), len(layout.names))


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module's limit, which is global, is too low for a column of documents."""
    before = csv.field_size_limit(limits.MAX_LINE_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _blocks(layout: Layout) -> Iterator[tuple[tuple[int, ...], list[tuple[str, ...]]]]:
    """Some rows at a time: their lines, and their fields by column."""
    rows = layout.rows()
    while block := list(islice(rows, max(16, _FIELDS_AT_A_TIME // len(layout.names)))):
        lines, texts = zip(*block, strict=True)
        yield lines, list(zip(*texts, strict=True))


def _all_numbers(layout: Layout, plain: list[bool]) -> _FirstPass | None:
    """As `_first_pass`, several times quicker, if there is nothing else below the header."""
    if len(plain) == 1:  # There a blank line may be a row.
        return None
    columns, buffer, lines = [*map(_Numbers, plain)], array("d"), array("i")
    text, delimiter = layout.text, layout.delimiter
    start = plain_numbers.start_of(text, layout.first_line + layout.has_header)
    mark = next((m for m in ".," if m != delimiter and text.find(m, start) >= 0), None)
    parse = partial(
        plain_numbers.parsed, width=len(plain), delimiter=delimiter, mark=mark or ".", missing=""
    )
    for line, _, block in plain_numbers.blocks(text, start, parse):
        if block is None or (block.has_gaps and np.isnan(block.values).all(1).any()):
            return None
        buffer.frombytes(block.values.data.cast("B"))
        lines.frombytes(block.line_numbers(line + layout.lines_above))
        if mark:
            _note_mark(columns, block, mark)
    return columns, np.frombuffer(buffer).reshape(-1, len(plain)), lines


def _note_mark(columns: list[_Numbers], block: plain_numbers.Block, mark: str) -> None:
    unproven = [j for j, column in enumerate(columns) if column.plain and not column.proof]
    for j, is_marked in zip(unproven, block.decimals(unproven) if unproven else (), strict=True):
        for row in np.flatnonzero(is_marked).tolist():
            columns[j].marks.add(mark)
            columns[j].seek_proof(block.text(row, j).replace(".", mark))
            if columns[j].proof:  # Mostly at once.
                break


def _first_pass(layout: Layout, plain: list[bool]) -> _FirstPass:
    columns, buffer, lines = [*map(_Numbers, plain)], array("d"), array("i")
    for block_lines, texts in _blocks(layout):
        lines.extend(block_lines)
        block = np.empty((len(block_lines), len(columns)))
        for j, column in enumerate(columns):
            block[:, j] = column.convert(texts[j])
        buffer.frombytes(block.tobytes())
    return columns, np.frombuffer(buffer).reshape(-1, len(columns)), lines


def _second_pass(
    layout: Layout, columns: list[int], values: np.ndarray
) -> dict[int, tuple[str, ...]]:
    """Writes each text's index into `values`, and returns the texts of each column."""
    codes: dict[int, dict[str, int]] = {j: {} for j in columns}
    top = 0
    for lines, texts in _blocks(layout) if columns else ():
        for j, known in codes.items():
            found = [known.setdefault(text.strip(), len(known)) for text in texts[j]]
            values[top : top + len(lines), j] = found
        top += len(lines)
    return {j: tuple(known) for j, known in codes.items()}


def _rounded(values: np.ndarray) -> set[int]:
    """The columns with a number that a float64 cannot tell from the next."""

    def largest(axis: int | None) -> np.ndarray:
        high, low = (end.reduce(values, axis, initial=0) for end in (np.fmax, np.fmin))
        return np.fmax(high, -low)

    if largest(None) < LARGEST_EXACT:  # Several times quicker than by column.
        return set()
    return set(np.flatnonzero(largest(0) >= LARGEST_EXACT).tolist())


def _written(layout: Layout, columns: set[int]) -> dict[int, list[str]]:
    written: dict[int, list[str]] = {j: [] for j in columns}
    for _, row in layout.rows() if columns else ():
        for j, texts in written.items():
            texts.append(row[j].strip())
    return written


def _filled_or_named(
    layout: Layout, values: np.ndarray, categories: dict[int, tuple[str, ...]]
) -> list[int]:
    def is_empty(j: int) -> bool:
        return not any(categories[j]) if j in categories else bool(np.isnan(values[:, j]).all())

    return [j for j, name in enumerate(layout.names) if name or not is_empty(j)]


def _marked_numbers(
    used: list[int], columns: list[_Numbers], categories: dict[int, tuple[str, ...]]
) -> dict[int, list[str]]:
    """For each column of numbers, some that have a point or a comma, with any that prove it."""
    found = {}
    for j in used:
        if j not in categories:
            found[j] = [proof] if (proof := columns[j].proof) else []
        elif all(map(fields.decimal_marks, categories[j])):
            found[j] = [t for t in categories[j] if ("." in t or "," in t) and t != "."]
    return {j: texts for j, texts in found.items() if texts}
