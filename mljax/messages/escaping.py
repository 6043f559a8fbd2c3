"""Keeping users' names as text in a terminal or a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable


def one_line(text: str) -> str:
    """`text` with a space for each run of line breaks, terminal escapes and other controls."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+", " ", text).strip()


def shortened(name: str, longest: int = 28) -> str:
    """`name` on one line, for a figure's axis. Long names often differ only at their ends."""
    name, end = one_line(name), longest // 3
    return name if len(name) <= longest else f"{name[: longest - end - 1]}…{name[-end:]}"


def joined(names: list[str], word: str = "and") -> str:
    """As in "a, b and c"."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"


def spreadsheet_safe(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """`rows` as CSV. Text is guarded, numbers are left alone, and NaN and None are empty."""
    return "".join(csv_line(map(_csv_cell, row)) for row in rows)


def csv_line(cells: Iterable[object]) -> str:
    """One row of CSV, whose text the caller has guarded."""
    text = io.StringIO()
    # Python 3.11 quotes only the line breaks that end its rows, and a bare \r would start a row.
    csv.writer(text, lineterminator="\r\n").writerow(cells)
    return text.getvalue()[:-2] + "\n"


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return None if isinstance(value, float) and math.isnan(value) else value
