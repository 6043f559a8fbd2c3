"""One sheet of an Excel workbook. Formulas are never run: their saved results are read."""

import datetime
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

from mljax.data import fields, limits
from mljax.data.errors import DataError, listed, notice, option, shown, when_damaged
from mljax.data.options import Options
from mljax.data.readers import cells, grid, roles
from mljax.data.table import Table

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_STRICT = b"//purl.oclc.org/ooxml/officeDocument/relationships"
_ROWS_BETWEEN_CHECKS = 256


class _Formula(NamedTuple):
    """A cell that has a formula, but no result."""

    cell: str
    text: str


def looks_like(raw: bytes) -> bool:
    """Whether a zip archive is a workbook. The names of its members are stored as plain text."""
    return not re.match(rb"(?s).{30}[^\0]{1,200}?\.npy", raw) and bool(
        re.search(rb"xl/(workbook|worksheets/\w+|theme/\w+)\.xml|docProps/app\.xml", raw)
    )


def read(raw: bytes, options: Options) -> Table:
    with when_damaged("It is not a whole xlsx workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        rows = _rows(raw, options.sheet)
    found = grid.find(rows, options)
    unused = roles.unused(found.names, options) if found.named else set()
    above = [row for number, row in rows if found.named and number < found.rows[0][0]]
    _check_computed(above[-1] if above else [])
    for j in range(len(found.names)):
        if j not in unused:
            _check_computed(found.column(j))
    return found.to_table(options)


def _check_computed(values: list[Any]) -> None:
    for value in values:
        if isinstance(value, _Formula):
            raise DataError(
                f"The cell {value.cell} has the formula {shown(value.text)}, but no saved result. "
                "Open the workbook in a spreadsheet and save it again. If that is meant as text, "
                "store it as text."
            )


def _rows(raw: bytes, name: str | None) -> list[grid.Row]:
    from openpyxl.reader.excel import ExcelReader, load_workbook

    with zipfile.ZipFile(BytesIO(raw)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(unpacked, len(raw), limits.TEXT_RATIO)
        if "xl/workbook.xml" in archive.namelist() and _STRICT in archive.read("xl/workbook.xml"):
            raise DataError(
                "It is a Strict Open XML workbook, which is not read. Save it as an ordinary Excel "
                "workbook, or as CSV."
            )
    reader = ExcelReader(BytesIO(raw), read_only=True, keep_links=False)
    reader.read()
    sheet = _chosen(reader.wb, name)
    rows, width, visited = {}, 0, 0
    for number, row in _filled(sheet):
        values = list(map(_value, row))
        while values and values[-1] is None:
            values.pop()
        if values:
            rows[number], width = values, max(width, len(values))
        visited += len(row)
        if len(rows) % _ROWS_BETWEEN_CHECKS == 0:
            cells.check_size(len(rows), width)
            limits.check_values(visited, size=0)
    cells.check_size(len(rows), width)
    if any(isinstance(value, _Formula) for row in rows.values() for value in row):
        results = load_workbook(BytesIO(raw), read_only=True, keep_links=False, data_only=True)
        _fill_results(rows, results[sheet.title])
    members = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
    _fill_merged(rows, reader.archive.read(members[sheet.title]))
    return [(number, row) for number, row in rows.items() if any(v is not None for v in row)]


def _filled(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Each row that has cells, with its number."""
    sheet.reset_dimensions()  # The declared ones may be too small, or pad every row to 16,384.
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > limits.MAX_ROWS + 1:
            raise DataError(f"It has more rows than the limit of {limits.MAX_ROWS:,}.")
        if row:
            yield number, row


def _chosen(book: Any, name: str | None) -> Any:
    sheets = book.worksheets
    if name is not None:
        found = [sheet for sheet in sheets if sheet.title == str(name)]
        found = found or [s for s in sheets if fields.folded(s.title) == fields.folded(str(name))]
        if len(found) != 1:
            titles = listed([sheet.title for sheet in sheets], 20)
            raise DataError(f"It has no sheet named {shown(name)}. Its sheets are {titles}.")
        return found[0]
    filled = [
        sheet
        for sheet in sheets
        if any(_value(cell) is not None for _, row in _filled(sheet) for cell in row)
    ]
    visible = [sheet for sheet in filled if sheet.sheet_state == "visible"] or filled
    if not visible:
        raise DataError("It is empty.")
    if len(visible) > 1:
        titles = listed([sheet.title for sheet in filled], 20)
        raise DataError(f"It has the sheets {titles}. Choose one with {option('sheet')}.")
    if hidden := [sheet.title for sheet in filled if sheet is not visible[0]]:
        notice(
            f"Read the sheet {shown(visible[0].title)}, and not the hidden {listed(hidden)}. "
            f"To choose, set {option('sheet')}."
        )
    return visible[0]


def _value(cell: Any) -> Any:
    if (value := cell.value) is None:
        return None
    if cell.data_type == "f":
        return _Formula(cell.coordinate, getattr(value, "text", None) or str(value))
    if isinstance(value, str):
        if "_x" in value:  # how Excel stores a carriage return
            value = value.replace("_x000D_\n", "\n").replace("_x000D_", "\n")
        return value if value.strip() else None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # 7, shown as 007
        return str(value).zfill(len(cell.number_format))
    return value


def _fill_results(rows: dict[int, list[Any]], results: Any) -> None:
    zeros, others = [], 0
    for number, row in _filled(results):
        for j, formula in enumerate(rows.get(number, ())):
            # The type "str" without a value is a result too: the empty text.
            is_saved = row[j].value is not None or row[j].data_type == "str"
            if isinstance(formula, _Formula) and is_saved:
                rows[number][j] = _value(row[j])
                if row[j].value == 0:
                    zeros.append(formula.cell)
                else:
                    others += 1
    if zeros and not others:
        notice(
            f"Every formula, first in {zeros[0]}, has the saved result 0, as some programs write "
            "without computing it. If so, open the workbook in a spreadsheet and save it again."
        )


def _fill_merged(rows: dict[int, list[Any]], xml: bytes) -> None:
    """A cell that spans rows gives its value to each, though only the first has it stored."""
    from openpyxl.utils import range_boundaries

    # openpyxl tells merged cells only after making an object for every cell of every range.
    ranges, numbers = _MERGED.findall(xml), list(rows)
    for left, top, _, bottom in (range_boundaries(found.decode()) for found in ranges):
        if left <= len(rows.get(top, ())):
            for number in numbers[bisect_left(numbers, top + 1) : bisect_right(numbers, bottom)]:
                rows[number] += [None] * (left - len(rows[number]))
                rows[number][left - 1] = rows[top][left - 1]
