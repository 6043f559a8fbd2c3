"""From label columns to the 0/1 matrix."""

from collections.abc import Sequence

import numpy as np

from mljax.data import limits
from mljax.data.errors import DataError, counted, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

RULE = "Labels must be 0/1, ±1, true/false or yes/no."
UNKNOWN = -1


def check_size(rows: int, count: int, *, size: int = 5) -> None:
    """Labels are always dense: an int32 each, made from a boolean."""
    cure = "Keep fewer labels, such as the commonest, and number them without gaps."
    limits.check_dense(rows, count, "The labels", cure, size=size)


def from_columns(table: Table, columns: Sequence[int], options: Options) -> np.ndarray | None:
    """The labels, or None if all are missing. If the options mask gaps, those hold `UNKNOWN`."""
    check_size(len(table), len(columns))
    if (plain := _from_sparse_ones(table, columns)) is not None:
        return plain
    y = np.zeros((len(columns), len(table)), np.int8)
    first: dict[str, str] = {}
    filled = False
    for k, j in enumerate(columns):
        name = shown(table.names[j])
        if j not in table.untyped and len(declared := table.categories.get(j, ())) > 2:
            raise DataError(
                f"The target {name} has {len(declared)} values ({listed(declared)}), so this "
                f"data is not multi-label. {RULE}"
            )
        column = table.numbers(j, f"is not a label value. {RULE}{_tags_hint(columns)}")
        column = np.ascontiguousarray(column)  # It is read several times.
        absent = np.isnan(column)
        y[k] = np.where(absent, UNKNOWN, column == 1)
        kinds = {"0": column == 0, "-1": column == -1, "missing": absent}
        if (other := ~((column == 1) | kinds["0"] | kinds["-1"] | absent)).any():
            row = int(other.argmax())
            raise DataError(
                f"{table.place(row)}: the label {name} has the value {column[row]:g}, so this "
                f"data is not multi-label. {RULE}{_tags_hint(columns)}{table.header_hint(row)}"
            )
        for kind, rows in kinds.items():
            if kind not in first and rows.any():
                first[kind] = f"{name} ({table.place(int(rows.argmax()))})"
        filled = filled or not absent.all()
    if "0" in first and "-1" in first:
        raise DataError(
            f"The labels mix 0, as in {first['0']}, with -1, as in {first['-1']}, so one of them "
            f"may mean unknown. {RULE}"
        )
    if "missing" not in first or (filled and options.masks_labels):
        return np.ascontiguousarray(y.T, np.int32)
    # A model can still predict on a file whose labels cannot be used.
    if filled and (options.encoding is None or options.need_labels):
        raise DataError(
            f"A label is missing in {first['missing']}. Write 0 where a label does not apply. "
            f"If it is unknown, set {option('missing_labels')} to mask."
        )
    if filled:
        notice(
            f"A label is missing in {first['missing']}, so the labels are not used. To use the "
            f"known ones, set {option('missing_labels')} to mask."
        )
    return None


def without_unknown(y: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray | None]:
    """`y` with 0 for `UNKNOWN`, and the mask of its other cells, if it has any such."""
    if y is None or y.min(initial=0) != UNKNOWN:
        return y, None
    known = y != UNKNOWN
    notice(f"{counted(known.size - known.sum(), 'label cell')} of {known.size:,} left as unknown.")
    return np.maximum(y, 0), known


def _from_sparse_ones(table: Table, columns: Sequence[int]) -> np.ndarray | None:
    """The labels of a sparse table that stores only ones, without a pass over each column."""
    if not (table.is_sparse and all(map(table.holds_numbers, columns))):
        return None
    ones = table.values[:, np.asarray(columns)].tocoo()
    if not np.isin(ones.data, (0, 1)).all():
        return None
    y = np.zeros(ones.shape, np.int32)
    y[ones.row, ones.col] = ones.data
    return y


def _tags_hint(columns: Sequence[int]) -> str:
    return f" If the column lists tags, use {option('tags')}." if len(columns) == 1 else ""
