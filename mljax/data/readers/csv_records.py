"""A CSV text's rows as lists of fields, once its separator is known."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter

from mljax.data import fields
from mljax.data.errors import DataError, counted, notice, option
from mljax.data.readers.header import Record

NO_DELIMITER = "\0"  # Decoding removes it from every file.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def records(
    text: str, delimiter: str, start: int, quotes: str | None, above: int = 0
) -> Iterator[Record]:
    """The rows from line `start` on, numbered as if `above` lines came before the text.

    A row whose fields are all empty is an empty list. A blank line is no row. But in a file of one
    column, both are rows of one empty field.
    """
    is_composed = text.isascii() or unicodedata.is_normalized("NFC", text)
    is_raw = quotes == "none"
    lines = (found[0] for found in _LINE.finditer(text)) if is_raw else _lines(text, delimiter)
    reader = csv.reader(
        islice(lines, start - 1, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = start = start + above
    is_spaced = not above and f"{delimiter} " in text[: text.find("\n")]
    # The parser gives the same for a line of spaces as for "", which is how pandas saves a gap.
    has_empty_field = '"' in text and ('\n""\n' in text or text.startswith('""\n'))
    joined = []
    try:
        for row in reader:
            last = start + reader.line_num - 1
            if (
                quotes is None
                and last > line
                and _seems_joined(row, delimiter, line, is_spaced=is_spaced)
            ):
                joined.append(f"{line} to {last}")
            if not is_composed:
                row = list(map(fields.composed, row))
            if delimiter == NO_DELIMITER:
                yield line, row or [""]
            elif row and (row[0].strip() or "".join(row).strip()):
                yield line, row
            elif len(row) > 1 or (row and has_empty_field):
                yield line, []
            line = last + 1
    except csv.Error as error:
        why = "" if delimiter == NO_DELIMITER else f" ({error})".replace("\t", "\\t")
        raise DataError(
            f'line {line}: a quote is misplaced or not closed{why}. Write "" for a quote inside '
            f"a quoted field. If quotes are just part of the text, set {option('quotes')} to none."
        ) from None
    if joined:
        notice(
            f"Quotes make one row of lines {joined[0]}, though each looks like a whole row "
            f"({counted(len(joined), 'such place')}). If they are stray, remove them or set "
            f"{option('quotes')} to none. If not, set it to double."
        )


def is_filled(record: Record) -> bool:
    return bool(record[1])


def end_of_rows(text: str, delimiters: str) -> int:
    """Where the last line break is that no quotes enclose."""
    if '"' not in text:
        return len(text)
    marks = re.escape(delimiters)
    field = rf'(?: *+"(?:[^"]++|"")*+"|(?! *+"))[^\n{marks}]*+'
    rows = re.match(rf"(?:{field}(?:[{marks}]{field})*+\n)*+", text)
    return rows.end() if rows else 0


def _lines(text: str, delimiter: str) -> Iterator[str]:
    """Without spaces after closing quotes, which the strict parser would refuse."""
    if delimiter == " " or text.find('" ', 0, text.rfind('"') + 2) < 0:
        return (found[0] for found in _LINE.finditer(text))
    mark, quoted = re.escape(delimiter), r' *+"(?:[^"]++|"")*+"'
    spaced = re.compile(rf"(?m)(?:^|(?<={mark}))({quoted}) *")
    # Some whole rows at a time, so that a look at the first rows does not tidy them all.
    field = rf"(?:{quoted})?+[^\n{mark}]*+"
    pieces = re.finditer(rf"(?:{field}(?:{mark}{field})*+\n?){{1,100}}+", text)
    return chain.from_iterable(_LINE.findall(spaced.sub(itemgetter(1), p[0])) for p in pieces)


def _seems_joined(row: list[str], delimiter: str, line: int, *, is_spaced: bool) -> bool:
    """Two stray quotes in raw text make one field of all the rows between them.

    `is_spaced` says that the file has a space after its delimiters.
    """
    lines = [part for part in delimiter.join(row).split("\n") if part.strip()]
    counts = [part.count(delimiter) for part in lines]
    if len(row) < 2 or len(lines) < 2 or min(counts) < len(row) - 1:
        return False
    if delimiter == "\t":
        raise DataError(
            f"line {line}: a quote joins it to the lines below, though each looks like a whole "
            f"row. Set {option('quotes')} to none if quotes are just part of the text, or to "
            "double if this is one row."
        )
    # Prose has commas too, but in no fixed number, and with a space or the line's end after them.
    tight = re.escape(delimiter) + ("" if is_spaced else r"\S")
    has_cells = any("\n" in field and re.search(tight, field) for field in row)
    return has_cells and set(counts[1:-1]) <= {len(row) - 1}
