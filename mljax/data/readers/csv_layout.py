"""How a CSV file is laid out: its separator, and where its header and its rows are."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from mljax.data import fields
from mljax.data.columns.lookup import parts
from mljax.data.errors import DataError, notice, option
from mljax.data.options import Options
from mljax.data.readers import blocks, header, roles
from mljax.data.readers.csv_records import NO_DELIMITER, end_of_rows, is_filled, records
from mljax.data.readers.header import Record
from mljax.data.source import count_lines, filled_lines

# In order of preference: a comma is the likeliest to occur inside a field.
_DELIMITERS = "\t;|,"


@dataclass
class Layout:
    text: str
    delimiter: str
    names: list[str]
    named: bool
    first_line: int
    """The line of the header, or of the first row if there is none."""
    quotes: str | None = None
    lines_above: int = 0
    """How many lines of the file come before `text`."""
    is_continued: bool = False
    """Whether the header, if there is one, is among those."""

    def rows(self) -> Iterator[Record]:
        """The data rows, each with one field per name."""
        width = len(self.names)
        # An empty last column, left by a separator at the end of the header, may be absent.
        needed = max((j + 1 for j, name in enumerate(self.names) if name), default=width)
        for line, row in filter(is_filled, self._records()):
            if len(row) < needed or "".join(row[width:]).strip():
                hint = "Is it cut short?" if len(row) < needed else "Is a field's quote missing?"
                raise DataError(
                    f"line {line}: expected {needed} fields between {self.delimiter!r} "
                    f"separators, but found {len(row)}. {hint} If the layout was misread, set "
                    f"{option('delimiter')} or {option('header')}.{self._quotes_hint(row)}"
                )
            yield line, row if len(row) == width else (row + [""] * width)[:width]

    @property
    def has_header(self) -> bool:
        return self.named and not self.is_continued

    def _records(self) -> Iterator[Record]:
        found = records(self.text, self.delimiter, self.first_line, self.quotes, self.lines_above)
        return islice(found, int(self.has_header), None)

    def _quotes_hint(self, row: list[str]) -> str:
        if self.quotes is None and any(self.delimiter in field or "\n" in field for field in row):
            return f" If quotes are just part of the text, set {option('quotes')} to none."
        return ""

    def count(self) -> int:
        """How many rows there are, many times faster than `rows` gives them."""
        top = re.match(rf"(?:.*\n){{{self.first_line - 1}}}", self.text)
        start = top.end() if top else 0
        if '"' not in self.text or self.quotes == "none":
            blank = rf"(?:[^\S\n]|{re.escape(self.delimiter)})*+"
            return count_lines(self.text, start, blank) + (not self.has_header)
        # A quoted field may span lines, so only the parser can tell.
        pieces = re.compile(r"(?s).{1,1000000}[^\n]*").finditer(self.text, start)
        lines = chain.from_iterable(piece[0].split("\n") for piece in pieces)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # `rows` will say where
            return sum(map(any, reader)) - self.has_header
        return 0

    def empty_rows(self) -> list[int]:
        """The lines below the header that have fields but no values, and that `rows` skips."""
        empty = rf'(?:[^\S\n]|["{re.escape(self.delimiter)}])++$'
        # A pattern that starts with a fixed character is sought many times faster.
        if not re.search(rf"(?m)\n{empty}", self.text) and not re.match(f"(?m){empty}", self.text):
            return []
        return [record[0] for record in self._records() if not is_filled(record)]


def find(text: str, options: Options, *, is_whole: bool = True) -> Layout:
    delimiter = options.delimiter
    if hint := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's own first line
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    # The start of a file may end inside a quoted field.
    top = text if is_whole else text[: end_of_rows(text, _DELIMITERS) or len(text)]
    if layout := _one_column(text, options):
        return layout
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    quotes = options.quotes
    if (
        quotes is None
        and delimiter in (None, "\t")
        and _is_raw_text(text, options.header or 1, options)
    ):
        delimiter, quotes, top = "\t", "none", text
    if delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda d: _agreement(top, d, options.header, quotes))
    if len(delimiter) != 1 or delimiter in '"\n\r':
        raise DataError(f"{option('delimiter')} must be one character or 'tab', not {delimiter!r}.")
    top = _trimmed(top, delimiter)
    sample = _sample(_without_totals(top, delimiter) or top, delimiter, options.header, quotes)
    at = header.find(sample, options)
    if at is not None:
        line, names = sample[at][0], [" ".join(name.split()) for name in sample[at][1]]
    else:
        width = max(len(sample[0][1]) - 1, *(_filled_width(row) for _, row in sample))
        line, names = 1, [f"column{j + 1}" for j in range(width)]
    layout = Layout(top if is_whole else text, delimiter, names, at is not None, line, quotes)
    return _ended(layout, options) if is_whole else layout


def find_in_blocks(texts: Iterator[str], options: Options) -> Iterator[Layout]:
    """The layout that the first of `texts` shows, for some whole rows of the file at a time."""
    layout = find(next(texts), options, is_whole=False)
    body, top = layout.text.split("\n", layout.first_line - 1)[-1], layout.first_line

    def quotes_in(text: str) -> str | None:
        """The first stray quote of a raw text may come at any place."""
        if layout.quotes is None and layout.delimiter == "\t" and _is_raw_text(text, 1, options):
            layout.quotes = "none"
        return layout.quotes

    def end(text: str) -> int:
        return len(text) if quotes_in(text) == "none" else end_of_rows(text, layout.delimiter)

    for block in blocks.recut(chain([body], texts), end, first_line=top):
        part = replace(
            layout,
            text=_trimmed(block.text, layout.delimiter),
            quotes=quotes_in(block.text),
            first_line=1,
            lines_above=block.first_line - 1,
            is_continued=block.first_line > top,
        )
        yield _ended(part, options) if block.is_last else part


def _trimmed(text: str, delimiter: str) -> str:
    return re.sub(r"(?<! ) +(?=\n|\Z)", "", text) if delimiter == " " else text


def _ended(layout: Layout, options: Options) -> Layout:
    """The layout of a file's last rows. A document may well say "Total"."""
    body = _without_totals(layout.text, layout.delimiter)
    is_document = roles.named_in(layout.names[:1], [roles.documents(options)])
    if len(body) == len(layout.text) or is_document or layout.delimiter == NO_DELIMITER:
        return layout
    last = layout.lines_above + body.count("\n") + 1
    notice(f"Left out line {last}, a row of totals.")
    return replace(layout, text=body)


def _one_column(text: str, options: Options) -> Layout | None:
    """A file of just documents, or just tags, where a comma separates no fields."""
    lines = (found for found in filled_lines(text) if found[0] >= (options.header or 1))
    line, first = next(lines, (1, ""))
    name = fields.composed(" ".join(first.strip('"').split()))
    expected = [*parts(roles.documents(options)), *parts(options.tag_columns)]
    if name and options.header != 0 and fields.folded(name) in map(fields.folded, expected):
        return Layout(text, NO_DELIMITER, [name], True, line, options.quotes)
    if not roles.only_document(options) or options.header or options.delimiter:
        return None
    # Without a header, only the separator of the model's own file can start another column.
    usual = options.remembered("delimiter")
    if (usual and usual in text) or not (usual or (options.header == 0 and "\t" not in text)):
        return None
    if options.header is None:
        notice(
            f"Read every line as a document. If the first is a header, remove it; if there are "
            f"several columns, set {option('delimiter')}."
        )
    return Layout(text, NO_DELIMITER, ["column1"], False, 1, options.quotes)


def _is_raw_text(text: str, start: int, options: Options) -> bool:
    """Whether each line is a row between tabs, which its quotes would break or join to others."""
    if not roles.documents(options) or '"' not in text:
        return False
    lines = (line for line in text.split("\n")[start - 1 :] if line.replace('"', "").strip())
    tabs = Counter(line.count("\t") for line in lines)
    if len(tabs) != 1 or 0 in tabs:
        return False
    with suppress(DataError):
        if sum(map(is_filled, records(text, "\t", start, "double"))) == tabs.total():
            return False
    notice(
        "Its quotes do not enclose fields, so they are read as part of the text. If they should, "
        f"set {option('quotes')} to double."
    )
    return True


def _without_totals(text: str, delimiter: str) -> str:
    """Without a last row that starts with "Total", unless other rows start like that too."""
    end = len(text.rstrip(f' \n"{delimiter}'))
    start = text.rfind("\n", 0, end) + 1
    first = text[start:end].partition(delimiter)[0]
    is_total = header.TOTALS.fullmatch(first.strip(' "')) and text.count('"', start) % 2 == 0
    return text[:start] if is_total and text.count(f"\n{first}{delimiter}") == 1 else text


def _sample(text: str, delimiter: str, start: int | None, quotes: str | None) -> list[Record]:
    rows = filter(is_filled, records(text, delimiter, start or 1, quotes))
    return list(islice(rows, header.SAMPLE_ROWS))


def _agreement(text: str, delimiter: str, start: int | None, quotes: str | None) -> int:
    """How many of the first rows this delimiter cuts into the same number of fields."""
    widths: Counter[int] = Counter()
    head = text[: 2**24]
    with suppress(DataError):
        rows = filter(is_filled, records(head, delimiter, start or 1, quotes or "double"))
        for _, row in islice(rows, header.SAMPLE_ROWS):
            if len(row) > 1:
                widths[len(row)] += 1
    if widths:
        return 2 * max(widths.values())
    # With nothing to go by, the comma is the one to name in messages.
    return 1 if delimiter == "," else 0


def _filled_width(row: list[str]) -> int:
    return max(j + 1 for j, field in enumerate(row) if field.strip())
