"""Reading a data sets × learners table of results that were made elsewhere."""

import csv
import io
import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mljax._text import one_line

LAYOUT = (
    "The table needs a header that names the learners, then a row for each data set: "
    "its name, and one number for each learner."
)
# A number as papers print it: perhaps a percentage, with a spread or a mark after it.
NUMBER = re.compile(
    r"([-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?) ?(%?)"
    r" ?(?:(?:±|\+/?-) ?[\d.,]+ ?%?|\([\d.,]+%?\))? ?[*†‡•◦●○]*",
    re.IGNORECASE,
)
MISSING = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
SUMMARY = re.compile(
    r"((mean|average|avg|ave|median|overall|grand)\.?[ _]?)?(ranks?|ranking|total|sum|wins)?:?",
    re.IGNORECASE,
)
NAME_HEADER = re.compile(
    r"(.*[ _])?(data ?_?(sets?)?|name|id|no\.?|task|problem|#)?", re.IGNORECASE
)

Row = tuple[int, list[str]]  # A line number and its cells.


class ScoreTable(NamedTuple):
    """`values` is data sets × learners, with NaN for a gap."""

    name: str
    data: list[str]
    learners: list[str]
    values: np.ndarray
    higher_is_better: bool


def read(path: Path, higher_is_better: bool = True) -> ScoreTable:
    try:
        (line, header), *rows = _table_rows(_split(_decode(path.read_bytes())))
        rows = _without_summaries(rows)
        _check_names(line, header, rows)
        values = _numbers(header, rows)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    data = [cells[0] for _, cells in rows]
    return ScoreTable(one_line(path.stem), data, header[1:], values, higher_is_better)


def _decode(contents: bytes) -> str:
    if contents[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return contents.decode("utf-16")
    if b"\0" in contents:
        raise ValueError("This is not a text file. Save the table as CSV.")
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError:
        return contents.decode("cp1252", "replace")  # What Excel saves as plain "CSV".


def _split(text: str) -> list[Row]:
    """The rows that are not blank, under the delimiter that yields the most numbers."""

    def rows(delimiter: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        cleaned = ((reader.line_num, list(map(one_line, cells))) for cells in reader)
        return [(line, cells) for line, cells in cleaned if any(cells)]

    def merit(candidate: list[Row]) -> int:
        # Only cells under a heading count, or decimal commas would pass for delimiters.
        words = [len(cells) for _, cells in candidate if not any(map(_is_number, cells[1:]))]
        width = max(words, default=len(text))
        return sum(_is_number(cell) for _, cells in candidate for cell in cells[1:width])

    return max(map(rows, "\t;,|"), key=merit)


def _table_rows(rows: list[Row]) -> list[Row]:
    """The header and the rows below it, without titles, footnotes and empty columns."""
    rows = [row for row in rows if not all(re.fullmatch(r":?-{2,}:?|", cell) for cell in row[1])]
    filled = [sum(map(bool, cells)) for _, cells in rows]
    numeric = [i for i, (_, cells) in enumerate(rows) if sum(map(_is_number, cells[1:])) > 1]
    numeric = numeric or [i for i, (_, cells) in enumerate(rows) if any(map(_is_number, cells[1:]))]
    if not numeric or numeric[0] == 0:
        raise ValueError(f"{'No header was' if numeric else 'No results were'} found. {LAYOUT}")
    # The header is the fullest row above the numbers, and of equals the last.
    start = max(range(numeric[0]), key=lambda i: (filled[i], i))
    stop = max(i for i in range(len(rows)) if filled[i] > 1) + 1
    for line, cells in rows[stop:]:
        warnings.warn(
            f"Line {line}, {''.join(cells)[:40]!r}, has no results and is left out.", stacklevel=2
        )
    (line, header), *body = rows[start:stop]
    if header[0] and all(len(cells) == len(header) + 1 and cells[-1] for _, cells in body):
        header = ["", *header]  # R writes no heading above the row names.
    rows = [(line, header), *body]
    width = max(len(cells) for _, cells in rows)
    used = [j for j in range(width) if any(j < len(cells) and cells[j] for _, cells in rows)]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header has {len(header)}."
            )
    rows = [(line, [cells[j] if j < len(cells) else "" for j in used]) for line, cells in rows]
    # pandas and R put row numbers before the names.
    if (
        not rows[0][1][0]
        and len(used) > 2
        and all(cells[0].isdigit() and not _is_number(cells[1]) for _, cells in rows[1:])
    ):
        return [(line, cells[1:]) for line, cells in rows]
    return rows


def _without_summaries(rows: list[Row]) -> list[Row]:
    kept = []
    for line, cells in rows:
        if cells[0] and SUMMARY.fullmatch(cells[0]):
            warnings.warn(f"Line {line}, {cells[0]!r}, is a summary and is left out.", stacklevel=2)
        else:
            kept.append((line, cells))
    return kept


def _check_names(line: int, header: list[str], rows: list[Row]) -> None:
    data = [cells[0] for _, cells in rows]
    if not rows or len(header) < 2:
        raise ValueError(f"No results were found. {LAYOUT}")
    if {"learner", "metric", "mean"} <= set(header):
        raise ValueError(
            f"This has one record for each metric. {LAYOUT} For mljax's own results, "
            "use `mljax compare --out FOLDER` and then `mljax report FOLDER`."
        )
    if all(map(_is_number, data)) and not NAME_HEADER.fullmatch(header[0]):
        raise ValueError(
            f"The first column, {header[0]!r}, holds numbers, but must name the data sets. "
            "Add a column of names, or head this one 'data set' if those are their names."
        )
    for j, name in enumerate(header[1:], start=1):
        if not name or name in header[1:j]:
            fault = f"repeats the name {name!r}" if name else "has no name"
            raise ValueError(f"Line {line}: the learner in column {j + 1} {fault}.")
    for i, name in enumerate(data):
        if not name:
            raise ValueError(f"Line {rows[i][0]} has no data set's name in its first column.")
        if name in data[:i]:
            raise ValueError(
                f"Line {rows[i][0]} repeats the data set {name!r}. The tests need one row for each "
                "data set, so average its folds or runs first."
            )


def _numbers(header: list[str], rows: list[Row]) -> np.ndarray:
    matches = [_match(cell) for _, cells in rows for cell in cells[1:]]
    digits = [match[1] for match in matches if match]
    has_points = any("." in text for text in digits)
    commas = [text for text in digits if "," in text]
    thousands = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
    if commas and not has_points and all(map(thousands.fullmatch, commas)):
        raise ValueError(
            f"{commas[0]!r} could have a decimal comma or a thousands separator. "
            "Write numbers with a decimal point and no separator."
        )

    def number(line: int, learner: str, cell: str) -> float:
        if cell.lower() in MISSING:
            return math.nan
        if match := _match(cell):
            text = match[1] if has_points else match[1].replace(",", ".")
            text = text.replace(",", "") if thousands.fullmatch(text) else text
            if re.fullmatch(r"[^.,]*\.?[^.,]*", text) and math.isfinite(value := float(text)):
                return value / 100 if match[2] else value
        raise ValueError(
            f"Line {line}, column {learner!r}: {cell[:40]!r} is not a number such as 0.25. {LAYOUT}"
        )

    return np.array(
        [
            [number(line, *pair) for pair in zip(header[1:], cells[1:], strict=True)]
            for line, cells in rows
        ]
    )


def _match(cell: str) -> re.Match[str] | None:
    return NUMBER.fullmatch(cell.replace("−", "-"))


def _is_number(cell: str) -> bool:
    return _match(cell) is not None
