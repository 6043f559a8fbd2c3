"""How a CSV file is laid out: its separator, and where its header and its rows are."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

from mljax.data import fields
from mljax.data.columns import parts
from mljax.data.errors import DataError, notice, option, shown
from mljax.data.options import Options
from mljax.data.source import count_lines

Record = tuple[int, list[str]]
"""A row's first line, and its fields."""

# In order of preference: a comma is the likeliest to occur inside a field.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 60
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_TOTALS = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


@dataclass
class Layout:
    text: str
    delimiter: str
    names: list[str]
    named: bool
    first_line: int
    """The line of the header, or of the first row if there is none."""

    def rows(self) -> Iterator[Record]:
        """The data rows, each with one field per name."""
        width = len(self.names)
        # An empty last column, left by a separator at the end of the header, may be absent.
        needed = max((j + 1 for j, name in enumerate(self.names) if name), default=width)
        records = _records(self.text, self.delimiter, self.first_line)
        for line, row in islice(records, int(self.named), None):
            if len(row) < needed or "".join(row[width:]).strip():
                hint = "Is it cut short?" if len(row) < needed else "Is a field's quote missing?"
                raise DataError(
                    f"line {line}: expected {needed} fields between {self.delimiter!r} "
                    f"separators, but found {len(row)}. {hint} If the layout was misread, set "
                    f"{option('delimiter')} or {option('header')}."
                )
            yield line, row if len(row) == width else (row + [""] * width)[:width]

    def count(self) -> int:
        """How many rows there are, many times faster than `rows` gives them."""
        top = re.match(rf"(?:.*\n){{{self.first_line - 1}}}", self.text)
        start = top.end() if top else 0
        if '"' not in self.text:
            blank = rf"(?:[^\S\n]|{re.escape(self.delimiter)})*+"
            return count_lines(self.text, start, blank) + (not self.named)
        # A quoted field may span lines, so only the parser can tell.
        blocks = re.compile(r"(?s).{1,1000000}[^\n]*").finditer(self.text, start)
        lines = chain.from_iterable(block[0].split("\n") for block in blocks)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # `rows` will say where
            return sum(map(any, reader)) - self.named
        return 0

    def empty_rows(self) -> list[int]:
        """The lines below the header that have fields but no values, and that `rows` skips."""
        lines, line, seen = [], 1, 0
        mark = re.escape(self.delimiter)
        for found in re.finditer(rf'(?m)^(?:{mark}|"")(?:{mark}|""| )*+$', self.text):
            line, seen = line + self.text.count("\n", seen, found.start()), found.start()
            lines.append(line)
        return [line for line in lines if line > self.first_line]


def find(text: str, options: Options) -> Layout:
    delimiter = options.delimiter
    if hint := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's own first line
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda mark: _agreement(text, mark, options.header))
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1 or delimiter in '"\n\r':
        raise DataError(f"{option('delimiter')} must be one character or 'tab', not {delimiter!r}.")
    if delimiter == " ":
        text = re.sub(r"(?<! ) +(?=\n|\Z)", "", text)
    text = _without_totals(text, delimiter)
    sample = _sample(text, delimiter, options.header)
    if not sample:
        raise DataError("It has no rows of data.")
    if options.header is None:
        at = _header(sample, options)
    elif options.header and sample[0][0] != options.header:
        raise DataError(f"{option('header')} is {options.header}, but that line is empty.")
    else:
        at = 0 if options.header else None
    if at is not None:
        line, row = sample[at]
        return Layout(text, delimiter, [" ".join(name.split()) for name in row], True, line)
    width = max(_filled_width(row) for _, row in sample)
    width = max(width, len(sample[0][1]) - 1)
    return Layout(text, delimiter, [f"column{j + 1}" for j in range(width)], False, 1)


def _without_totals(text: str, delimiter: str) -> str:
    """Without a last row that starts with "Total", unless other rows start like that too."""
    end = len(text.rstrip(f' \n"{delimiter}'))
    start = text.rfind("\n", 0, end) + 1
    first = text[start:end].partition(delimiter)[0]
    if _TOTALS.fullmatch(first.strip(' "')) and text.count(f"\n{first}{delimiter}") == 1:
        line = text.count("\n", 0, start) + 1
        notice(f"Left out line {line}, a row of totals.")
        return text[:start]
    return text


def _lines(text: str, delimiter: str) -> Iterator[str]:
    """Without spaces after closing quotes, which the strict parser would refuse."""
    if delimiter == " " or '" ' not in text:
        return (found[0] for found in _LINE.finditer(text))
    mark, quoted = re.escape(delimiter), r' *+"(?:[^"]++|"")*+"'
    spaced = re.compile(rf"(?m)(?:^|(?<={mark}))({quoted}) *")
    # Some whole rows at a time, so that a look at the first rows does not tidy them all.
    field = rf"(?:{quoted})?+[^\n{mark}]*+"
    blocks = re.finditer(rf"(?:{field}(?:{mark}{field})*+\n?){{1,100}}+", text)
    return chain.from_iterable(_LINE.findall(spaced.sub(itemgetter(1), b[0])) for b in blocks)


def _records(text: str, delimiter: str, start: int = 1) -> Iterator[Record]:
    """The rows that are not blank, from line `start` on."""
    lines = islice(_lines(text, delimiter), start - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start
    try:
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()):
                yield line, row
            line = start + reader.line_num
    except csv.Error as error:
        raise DataError(
            f'line {line}: a quote is misplaced or not closed ({error}). Write "" for a quote '
            "inside a quoted field."
        ) from None


def _sample(text: str, delimiter: str, header: int | None) -> list[Record]:
    return list(islice(_records(text, delimiter, header or 1), _SAMPLE_ROWS))


def _agreement(text: str, delimiter: str, header: int | None) -> int:
    """How many of the first rows this delimiter cuts into the same number of fields."""
    widths: Counter[int] = Counter()
    head = text[: 2**24]
    with suppress(DataError):
        for _, row in islice(_records(head, delimiter, header or 1), _SAMPLE_ROWS):
            if len(row) > 1:
                widths[len(row)] += 1
    if widths:
        return 2 * max(widths.values())
    # With nothing to go by, the comma is the one to name in messages.
    return 1 if delimiter == "," else 0


def _filled_width(row: list[str]) -> int:
    return max(j + 1 for j, field in enumerate(row) if field.strip())


def _header(sample: list[Record], options: Options) -> int | None:
    """Which record of the sample holds the column names, or None if they are all data."""
    rows = [[field.strip() for field in row] for _, row in sample]
    at = _row_with_known_names(rows, options)
    if at is None:
        at = _first_full_row(rows)
        if _looks_like_data(rows[at], rows[at + 1 :]):
            if at:
                raise DataError(
                    f"Which line has the column names? line {sample[at][0]} looks like data, and "
                    f"no line above it names every column. Set {option('header')}, to 0 for none."
                )
            notice(
                "Its first row looks like data, so the columns are called column1, column2 and "
                f"so on. If it is the header, set {option('header')} to {sample[0][0]}."
            )
            return None
    if at:
        title = shown(next(field for field in rows[0] if field))
        notice(f"Took line {sample[at][0]} as the header, and skipped {title} above it.")
    return at


def _row_with_known_names(rows: list[list[str]], options: Options) -> int | None:
    """The first row with all the names that the options or the model expect."""
    known = parts(options.labels) if options.tags is None else [options.tags]
    if options.encoding:
        known = options.encoding["columns"][:20]
    wanted = {fields.folded(name) for name in known}
    if len(wanted) <= 1 and all(map(fields.is_number, wanted)):  # a count, not a name
        return None
    full = len(rows[_first_full_row(rows)])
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
    columns = [
        j for j in range(len(row)) if all(j < len(other) and is_value(other[j]) for other in below)
    ]
    # "y" and "n" are common names, so a row of data must show a number too.
    return all(is_value(row[j]) for j in columns) and any(fields.is_number(row[j]) for j in columns)
