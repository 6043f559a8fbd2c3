"""Reading a data sets × learners table of results that were made elsewhere."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mljax._text import one_line
from mljax.data import fields, source
from mljax.data.errors import DataError, about, notice, option, shown
from mljax.data.options import Options
from mljax.data.readers import csv_layout
from mljax.data.readers.csv_layout import Record

LAYOUT = (
    "The table needs a header that names the learners, then a row for each data set: "
    "its name, and one number for each learner."
)
# What papers print after a number: a spread, or a mark of significance.
_TRAILER = re.compile(r"(?<=[\d%]) ?((±|\+/?-) ?[\d.,]+ ?%?|\([\d.,]+%?\))? ?[*†‡•◦●○]*$")
_SUMMARY = re.compile(
    r"(?i)((mean|average|avg|ave|median|overall|grand)\.?[ _]?)?(ranks?|ranking|total|sum|wins)?:?"
)
_HEADS_NAMES = re.compile(r"(?i)(.*[ _])?(data ?_?(sets?)?|name|id|no\.?|task|problem|#)?")


class ScoreTable(NamedTuple):
    """`values` is data sets × learners, with NaN for a gap."""

    name: str
    data: list[str]
    learners: list[str]
    values: np.ndarray
    higher_is_better: bool


def read(path: Path, higher_is_better: bool = True, **reading: Any) -> ScoreTable:
    """`reading` takes the CSV options of `mljax.data.load`."""
    options = Options(**reading)
    with about(str(path)):
        layout = csv_layout.find(source.decode(source.read_bytes(path), options.charset), options)
        numbered = all(map(fields.is_number, layout.names[1:])) and len(layout.names) > 1
        if not layout.named or (numbered and options.header is None):
            raise DataError(
                f"No header was found. {LAYOUT} If the learners' names are numbers, "
                f"set {option('header')} to their line."
            )
        header, rows = _results_only(layout)
        _check_names(header, rows)
        values = _numbers(header, rows, options.decimal or _decimal_mark(rows, layout.delimiter))
    data = [row[0] for _, row in rows]
    return ScoreTable(one_line(path.stem), data, header[1:], values, higher_is_better)


def _results_only(layout: csv_layout.Layout) -> tuple[list[str], list[Record]]:
    """The header and rows, without empty columns, row numbers, rules and summaries."""
    header = list(map(one_line, layout.names))
    rows = [(line, list(map(one_line, row))) for line, row in layout.rows()]
    rows = [r for r in rows if not all(re.fullmatch(r":?-{2,}:?|", field) for field in r[1])]
    if not rows:
        raise DataError(f"It has no results. {LAYOUT}")
    used = _columns(header, rows)
    kept = []
    for line, row in rows:
        if row[used[0]] and _SUMMARY.fullmatch(row[used[0]]):
            notice(f"Left out line {line}, {shown(row[used[0]])}, a summary.")
        else:
            kept.append((line, [row[j] for j in used]))
    return [header[j] for j in used], kept


def _columns(header: list[str], rows: list[Record]) -> list[int]:
    """The column of the data sets' names, then those of the learners."""
    if {"learner", "metric"} <= set(header):
        raise DataError(
            f"It has one record for each metric. {LAYOUT} For mljax's own results, "
            "use `mljax compare --out FOLDER` and then `mljax report FOLDER`."
        )
    texts = {j: [_bare(row[j]) for _, row in rows] for j in range(len(header))}
    filled = [j for j in texts if header[j] or any(texts[j])]
    # Numbers and gaps are results. A column of words holds the names, or else remarks.
    words = [
        j
        for j in filled
        if not any(map(fields.is_number, texts[j])) and None in map(fields.number, texts[j])
    ]
    headed = [j for j in filled if header[j] and _HEADS_NAMES.fullmatch(header[j])]
    names = [*(j for j in headed if j in words), *headed, *words, *filled][0]
    used = [names]
    for j in filled:
        # pandas and R put unnamed row numbers first.
        is_index = j == 0 and _HEADS_NAMES.fullmatch(header[j]) and all(map(str.isdigit, texts[j]))
        if j == names or is_index:
            continue
        if j in words or (header[j] and _SUMMARY.fullmatch(header[j])):
            notice(f"Left out the column {shown(header[j])}, which is not a learner's results.")
        else:
            used.append(j)
    return used


def _check_names(header: list[str], rows: list[Record]) -> None:
    data = [row[0] for _, row in rows]
    if not rows or len(header) < 2:
        raise DataError(f"It has no results. {LAYOUT}")
    if all(fields.is_number(_bare(name)) for name in data) and not _HEADS_NAMES.fullmatch(
        header[0]
    ):
        raise DataError(
            f"The first column, {shown(header[0])}, holds numbers, but must name the data sets. "
            "Add a column of names, or head this one 'data set' if those are their names."
        )
    for j, name in enumerate(header[1:], start=1):
        if not name or name in header[1:j]:
            fault = f"repeats the name {shown(name)}" if name else "has no name"
            raise DataError(f"The learner in column {j + 1} {fault}.")
    for i, name in enumerate(data):
        if not name:
            raise DataError(f"line {rows[i][0]} has no data set's name.")
        if name in data[:i]:
            raise DataError(
                f"line {rows[i][0]} repeats the data set {shown(name)}. The tests need one row "
                "for each data set, so average its folds or runs first."
            )


def _decimal_mark(rows: list[Record], delimiter: str) -> str | None:
    """The mark that the first telling number uses, or None if that cannot be known."""
    texts = [_bare(field) for _, row in rows for field in row[1:]]
    for text in texts:
        marks = [mark for mark in ".," if fields.number(text, mark) is not None]
        if len(marks) == 1:
            return marks[0]
    return None if delimiter == ";" or any("," in text for text in texts) else "."


def _numbers(header: list[str], rows: list[Record], decimal: str | None) -> np.ndarray:
    values = np.empty((len(rows), len(header) - 1))
    for i, (line, row) in enumerate(rows):
        for j, (learner, field) in enumerate(zip(header[1:], row[1:], strict=True)):
            value = fields.number(_bare(field), decimal)
            if value is None or math.isinf(value):
                place = f"line {line}, column {shown(learner)}: {shown(field)}"
                if value is None and fields.is_number(_bare(field)):
                    raise DataError(
                        f"{place} leaves the decimal mark unclear. Use one mark throughout, "
                        f"or set {option('decimal')}."
                    )
                raise DataError(f"{place} is not a finite number. {LAYOUT}")
            # Rounded, or 54.3% would not tie with 0.543.
            values[i, j] = float(f"{value / 100:.15g}") if "%" in field else value
    return values


def _bare(field: str) -> str:
    return _TRAILER.sub("", field).removesuffix("%").strip()
