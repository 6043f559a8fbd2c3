"""Rows of typed cells with the header somewhere among them, as in a sheet of a workbook."""

from typing import Any, NamedTuple

from mljax.data.errors import DataError, notice
from mljax.data.options import Options
from mljax.data.readers import cells, header, roles
from mljax.data.table import Table

Row = tuple[int, list[Any]]
"""A row's number, from 1, and its cells. None is an empty one."""


class Grid(NamedTuple):
    names: list[str]
    named: bool
    places: list[int]
    """Where in a row the cell for each name is."""
    rows: list[Row]
    empty: list[int]
    """The numbers of the empty rows among them."""

    def column(self, k: int) -> list[Any]:
        j = self.places[k]
        return [row[j] if j < len(row) else None for _, row in self.rows]

    def to_table(self, options: Options) -> Table:
        return cells.to_table(
            self.names,
            self.column,
            len(self.rows),
            options,
            named=self.named,
            header_in_doubt=options.header is None,
            lines=[number for number, _ in self.rows],
            unit="row",
            empty=self.empty,
            reading={} if self.named else {"width": len(self.names)},
        )


def find(rows: list[Row], options: Options) -> Grid:
    """The table in `rows`, none of which is empty, by the rules for a CSV file."""
    rows = [row for row in rows if row[0] >= (options.header or 1)]
    width = max((len(row) for _, row in rows), default=0)
    # A table may start in any column.
    starts = (next((j for j, v in enumerate(row) if v is not None), 0) for _, row in rows)
    left = min(starts, default=0)
    sample = [(number, _texts(row, width)[left:]) for number, row in rows[: header.SAMPLE_ROWS]]
    at = header.find(sample, options, unit="row")
    if at is None:
        places = list(range(left, width))
        names, top = [f"column{j - left + 1}" for j in places], rows[0][0]
    else:
        written, top, rows = _texts(rows[at][1], width), rows[at][0] + 1, rows[at + 1 :]
        filled = {j for _, row in rows for j, value in enumerate(row) if value is not None}
        places = [j for j, name in enumerate(written) if name or j in filled]
        names = [" ".join(written[j].split()) or f"Unnamed: {j}" for j in places]
    if not rows:
        raise DataError("It has a header but no rows of data.")
    if len(names) == 1 and roles.spelled(names, options):  # An empty text keeps its row.
        known = dict(rows)
        rows = [(number, known.get(number, [])) for number in range(top, rows[-1][0] + 1)]
    elif 0 not in roles.named_in(names, [roles.documents(options)]):
        rows = _without_totals(rows, places[0])
    empty = sorted(set(range(top, rows[-1][0] if rows else top)) - {number for number, _ in rows})
    return Grid(names, at is not None, places, rows, empty)


def _texts(row: list[Any], width: int) -> list[str]:
    return ["" if value is None else cells.text(value) for value in row] + [""] * (width - len(row))


def _without_totals(rows: list[Row], j: int) -> list[Row]:
    *others, last = (row[j] if j < len(row) else None for _, row in rows)
    if isinstance(last, str) and header.TOTALS.fullmatch(last.strip()) and last not in others:
        notice(f"Left out row {rows[-1][0]}, a row of totals.")
        return rows[:-1]
    return rows
