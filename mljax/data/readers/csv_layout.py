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
from mljax.data.columns.lookup import parts
from mljax.data.errors import DataError, notice, option
from mljax.data.options import Options
from mljax.data.readers import header, roles
from mljax.data.readers.header import Record
from mljax.data.source import count_lines, filled_lines

# In order of preference: a comma is the likeliest to occur inside a field.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\0"  # Decoding removes it from every file.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass
class Layout:
    text: str
    delimiter: str
    names: list[str]
    named: bool
    first_line: int
    """The line of the header, or of the first row if there is none."""
    quotes: str | None = None

    def rows(self) -> Iterator[Record]:
        """The data rows, each with one field per name."""
        width = len(self.names)
        # An empty last column, left by a separator at the end of the header, may be absent.
        needed = max((j + 1 for j, name in enumerate(self.names) if name), default=width)
        records = _records(self.text, self.delimiter, self.first_line, self.quotes)
        for line, row in islice(records, int(self.named), None):
            if len(row) < needed or "".join(row[width:]).strip():
                hint = "Is it cut short?" if len(row) < needed else "Is a field's quote missing?"
                raise DataError(
                    f"line {line}: expected {needed} fields between {self.delimiter!r} "
                    f"separators, but found {len(row)}. {hint} If the layout was misread, set "
                    f"{option('delimiter')} or {option('header')}.{self._quotes_hint(row)}"
                )
            yield line, row if len(row) == width else (row + [""] * width)[:width]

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
        if self.delimiter == _NO_DELIMITER:
            return []
        lines, line, seen = [], 1, 0
        mark = re.escape(self.delimiter)
        # A pattern that starts with a fixed character is sought many times faster.
        for found in re.finditer(rf'(?m)\n(?:{mark}|"")(?:{mark}|""| )*+$', self.text):
            line, seen = line + self.text.count("\n", seen, found.end()), found.end()
            lines.append(line)
        return [line for line in lines if line > self.first_line]


def find(text: str, options: Options) -> Layout:
    delimiter = options.delimiter
    if hint := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's own first line
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if layout := _one_column(text, options):
        return layout
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    quotes = options.quotes
    if quotes is None and delimiter in (None, "\t") and _is_raw_text(text, options):
        delimiter, quotes = "\t", "none"
    if delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda d: _agreement(text, d, options.header, quotes))
    if len(delimiter) != 1 or delimiter in '"\n\r':
        raise DataError(f"{option('delimiter')} must be one character or 'tab', not {delimiter!r}.")
    if delimiter == " ":
        text = re.sub(r"(?<! ) +(?=\n|\Z)", "", text)
    body = _without_totals(text, delimiter)
    sample = _sample(body or text, delimiter, options.header, quotes)
    at = header.find(sample, options)
    if at is not None:
        line, names = sample[at][0], [" ".join(name.split()) for name in sample[at][1]]
    else:
        width = max(len(sample[0][1]) - 1, *(_filled_width(row) for _, row in sample))
        line, names = 1, [f"column{j + 1}" for j in range(width)]
    # A document may well say "Total".
    if len(body) < len(text) and not roles.named_in(names[:1], [roles.documents(options)]):
        last = body.count("\n") + 1
        notice(f"Left out line {last}, a row of totals.")
        text = body
    return Layout(text, delimiter, names, at is not None, line, quotes)


def _one_column(text: str, options: Options) -> Layout | None:
    """A file of just documents, or just tags, where a comma separates no fields."""
    lines = (found for found in filled_lines(text) if found[0] >= (options.header or 1))
    line, first = next(lines, (1, ""))
    name = " ".join(first.strip('"').split())
    expected = [*parts(roles.documents(options)), options.tag_column or ""]
    if name and options.header != 0 and fields.folded(name) in map(fields.folded, expected):
        return Layout(text, _NO_DELIMITER, [name], True, line, options.quotes)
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
    return Layout(text, _NO_DELIMITER, ["column1"], False, 1, options.quotes)


def _is_raw_text(text: str, options: Options) -> bool:
    """Whether each line is a row between tabs, which its quotes would break or join to others."""
    if not roles.documents(options) or '"' not in text:
        return False
    start = options.header or 1
    tabs = Counter(line.count("\t") for line in text.split("\n")[start - 1 :] if line.strip())
    if len(tabs) != 1 or 0 in tabs:
        return False
    with suppress(DataError):
        if sum(1 for _ in _records(text, "\t", start, "double")) == tabs.total():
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


def _lines(text: str, delimiter: str) -> Iterator[str]:
    """Without spaces after closing quotes, which the strict parser would refuse."""
    if delimiter == " " or text.find('" ', 0, text.rfind('"') + 2) < 0:
        return (found[0] for found in _LINE.finditer(text))
    mark, quoted = re.escape(delimiter), r' *+"(?:[^"]++|"")*+"'
    spaced = re.compile(rf"(?m)(?:^|(?<={mark}))({quoted}) *")
    # Some whole rows at a time, so that a look at the first rows does not tidy them all.
    field = rf"(?:{quoted})?+[^\n{mark}]*+"
    blocks = re.finditer(rf"(?:{field}(?:{mark}{field})*+\n?){{1,100}}+", text)
    return chain.from_iterable(_LINE.findall(spaced.sub(itemgetter(1), b[0])) for b in blocks)


def _records(text: str, delimiter: str, start: int, quotes: str | None) -> Iterator[Record]:
    """The rows from line `start` on. Blank ones count only in a file of one column."""
    is_raw = quotes == "none"
    lines = (found[0] for found in _LINE.finditer(text)) if is_raw else _lines(text, delimiter)
    reader = csv.reader(
        islice(lines, start - 1, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = start
    try:
        for row in reader:
            if quotes is None and start + reader.line_num > line + 1:
                _check_not_joined(row, delimiter, line)
            if delimiter == _NO_DELIMITER:
                yield line, row or [""]
            elif row and (row[0].strip() or "".join(row).strip()):
                yield line, row
            line = start + reader.line_num
    except csv.Error as error:
        why = "" if delimiter == _NO_DELIMITER else f" ({error})".replace("\t", "\\t")
        raise DataError(
            f'line {line}: a quote is misplaced or not closed{why}. Write "" for a quote inside '
            f"a quoted field. If quotes are just part of the text, set {option('quotes')} to none."
        ) from None


def _check_not_joined(row: list[str], delimiter: str, line: int) -> None:
    """Two stray quotes in raw text make one field of all the rows between them."""
    lines = [part for part in delimiter.join(row).split("\n") if part.strip()]
    if delimiter == "\t" and len(row) > 1 and all(n.count("\t") >= len(row) - 1 for n in lines):
        raise DataError(
            f"line {line}: a quote joins it to the lines below, though each looks like a whole "
            f"row. Set {option('quotes')} to none if quotes are just part of the text, or to "
            "double if this is one row."
        )


def _sample(text: str, delimiter: str, start: int | None, quotes: str | None) -> list[Record]:
    return list(islice(_records(text, delimiter, start or 1, quotes), header.SAMPLE_ROWS))


def _agreement(text: str, delimiter: str, start: int | None, quotes: str | None) -> int:
    """How many of the first rows this delimiter cuts into the same number of fields."""
    widths: Counter[int] = Counter()
    head = text[: 2**24]
    with suppress(DataError):
        for _, row in islice(
            _records(head, delimiter, start or 1, quotes or "double"), header.SAMPLE_ROWS
        ):
            if len(row) > 1:
                widths[len(row)] += 1
    if widths:
        return 2 * max(widths.values())
    # With nothing to go by, the comma is the one to name in messages.
    return 1 if delimiter == "," else 0


def _filled_width(row: list[str]) -> int:
    return max(j + 1 for j, field in enumerate(row) if field.strip())
