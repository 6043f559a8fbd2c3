"""From label columns to the 0/1 matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mljax.data import fields, limits
from mljax.data.columns import marks
from mljax.data.errors import DataError, counted, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

RULE = "Labels must be 0/1, ±1, true/false, yes/no, or one mark and blanks."
# Where lines are merged, the largest value stands. A gap is a cell that the options must explain.
GAP, UNKNOWN = -2, -1


class _Column(NamedTuple):
    values: np.ndarray
    """As the file has them, with NaN in a gap or for an unknown label."""
    is_unknown: np.ndarray
    has_only_blank_gaps: bool = True
    mark: str = "1"


def check_size(rows: int, count: int, *, size: int = 5) -> None:
    """Labels are always dense: an int32 each, made from a boolean."""
    cure = "Keep fewer labels, such as the commonest, and number them without gaps."
    limits.check_dense(rows, count, "The labels", cure, size=size)


def from_columns(
    table: Table, columns: Sequence[int], options: Options, *, may_be_ticks: bool = True
) -> np.ndarray | None:
    """The labels, or None if there are none to use. Some may be `UNKNOWN`."""
    check_size(len(table), len(columns))
    unknown = options.settled("unknown_label")
    if unknown is None and (plain := _from_sparse_ones(table, columns)) is not None:
        return without_gaps(_merged(plain, table), "A row has no labels", options)
    y = np.zeros((len(columns), len(table)), np.int8)
    first: dict[str, str] = {}
    ticks: dict[str, str] = {}
    # ARFF and matrices have no blank. Their one way to leave a cell out means unknown.
    may_be_ticks = may_be_ticks and table.own_labels is None
    for k, j in enumerate(columns):
        name, (values, is_unknown, has_only_blank_gaps, mark) = (
            table.names[j],
            _read(table, j, unknown, len(columns)),
        )
        values = np.ascontiguousarray(values)  # It is read several times.
        absent, is_true = np.isnan(values), values == 1
        y[k] = (
            np.where(absent, np.where(is_unknown, UNKNOWN, GAP), is_true)
            if absent.any()
            else is_true
        )
        kinds = {"0": values == 0, "-1": values == -1, "gap": absent & ~is_unknown}
        if (other := ~(is_true | kinds["0"] | kinds["-1"] | absent)).any():
            row = int(other.argmax())
            raise DataError(
                f"{table.place(row)}: the label {shown(name)} has the value {values[row]:g}, so "
                f"this data is not multi-label. {RULE}{_hints(len(columns))}"
                f"{table.header_hint(row)}"
            )
        for kind, rows in kinds.items():
            if kind not in first and rows.any():
                first[kind] = f"{shown(name)} ({table.place(int(rows.argmax()))})"
        if kinds["gap"].any():
            may_be_ticks = may_be_ticks and has_only_blank_gaps and not (y[k] == 0).any()
            ticks |= {name: mark} if is_true.any() else {}
    if "0" in first and "-1" in first:
        raise DataError(
            f"The labels mix 0, as in {first['0']}, with -1, as in {first['-1']}, so one of them "
            f"may mean unknown. If so, give it as {option('unknown_label')}."
        )
    if (y == GAP).all():
        return None
    found = _merged(np.ascontiguousarray(y.T, np.int32), table)
    if ticks and may_be_ticks and options.settled("missing_labels") is None:
        bare = counted(count, "row") if (count := int((found.max(1) < 1).sum())) else ""
        notice(
            f"Read {listed(list(dict.fromkeys(ticks.values())))} as true and a blank as false in "
            f"{listed(list(ticks))}."
            + (bare and f" That leaves {bare} with no label. Remove any that nobody has labelled.")
        )
        return np.where(found == GAP, 0, found)
    return without_gaps(found, f"A label is missing in {first.get('gap')}", options)


def without_gaps(y: np.ndarray, cause: str, options: Options) -> np.ndarray | None:
    """`y` with each `GAP` as the options say. `cause` starts the message if they do not."""
    if y.min(initial=0) > GAP:
        return y
    if (meaning := options.settled("missing_labels")) in ("false", "mask"):
        return np.where(y == GAP, 0 if meaning == "false" else UNKNOWN, y)
    setting = option("missing_labels")
    if not options.is_for_prediction:
        raise DataError(
            f"{cause}. If such a label does not apply, set {setting} to false. If it is unknown, "
            "set it to mask."
        )
    notice(
        f"{cause}, so the labels are not used. To use the known ones, set {setting} to mask, or to "
        "false if such a label does not apply."
    )
    return None


def without_unknown(y: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray | None]:
    """`y` with 0 for `UNKNOWN`, and the mask of its other cells, if it has any such."""
    if y is None or y.min(initial=0) != UNKNOWN:
        return y, None
    known = y != UNKNOWN
    notice(f"{counted(known.size - known.sum(), 'label cell')} of {known.size:,} left as unknown.")
    return np.maximum(y, 0), known


def _read(table: Table, j: int, unknown: str | float | None, count: int) -> _Column:
    """Column `j` of `count` label columns."""
    name = table.names[j]
    if table.holds_numbers(j):
        values = table.column(j)
        amount = None if unknown is None else fields.number(str(unknown))
        is_unknown = values == (np.nan if amount is None else amount)
        values = np.where(is_unknown, np.nan, values) if is_unknown.any() else values
        code = np.fmax.reduce(values)
        if code > 1 and np.fmin.reduce(values) == code and marks.is_own_name(f"{code:g}", name):
            return _Column(values / code, is_unknown, mark=f"{code:g}")
        return _Column(values, is_unknown)
    codes, texts = table.texts(j, as_written=True)
    unknowns = [k for k, text in enumerate(texts) if _is_unknown(text, unknown)]
    if j not in table.untyped and sum(not marks.is_blank(t) for t in texts) - len(unknowns) > 2:
        raise DataError(
            f"The target {shown(name)} has {len(texts)} values ({listed(texts)}), so this data is "
            f"not multi-label. {RULE}"
        )
    meanings = {
        k: marks.meaning(texts[k], table.decimal)
        for k in np.unique(codes[codes >= 0]).tolist()
        if k not in unknowns
    }
    filled = [k for k in meanings if not marks.is_blank(texts[k])]
    has_blanks = len(filled) < len(meanings) or bool((codes < 0).any())
    ticks = _ticks({k: texts[k] for k in filled}, meanings, name, has_blanks=has_blanks)
    meanings |= dict.fromkeys(ticks, 1.0)
    # A word such as "maybe" is no empty cell, so the option for those must not make it false.
    unsure = {k for k in filled if marks.is_unsure(texts[k])} - {*ticks}
    if bad := [k for k, meaning in meanings.items() if meaning is None or k in unsure]:
        row = int(np.isin(codes, bad).argmax())
        if fields.is_number(text := texts[codes[row]]):
            table.numbers(j, "")  # It says what is wrong with the decimal mark.
        raise DataError(
            f"{table.place(row)}: {shown(text)} in {shown(name)} is not a label value. {RULE}"
            f"{_hints(count, is_text=True)}{table.header_hint(row)}"
        )
    table_of_values = np.full(len(texts) + 1, np.nan)
    table_of_values[list(meanings)] = list(meanings.values())
    mark = next((texts[k] for k in filled if meanings[k] == 1), "1")
    has_only_blank_gaps = not np.isnan(table_of_values[filled]).any()
    return _Column(table_of_values[codes], np.isin(codes, unknowns), has_only_blank_gaps, mark)


def _is_unknown(text: str, unknown: str | float | None) -> bool:
    if unknown is None:
        return False
    amount = fields.number(text)
    return fields.folded(text) == fields.folded(str(unknown)) or (
        amount is not None and amount == fields.number(str(unknown))
    )


def _ticks(
    texts: dict[int, str], meanings: dict[int, float | None], name: str, *, has_blanks: bool
) -> list[int]:
    """Those of a column's `texts` that are its one mark, however they are capitalised."""
    own = [k for k, text in texts.items() if marks.is_own_name(text, name) and meanings[k] != 1]
    found = own or [k for k in texts if meanings[k] is None and not fields.is_number(texts[k])]
    words = {fields.folded(texts[k]) for k in found}
    others = [meanings[k] for k in texts if k not in found]
    # Beside a 1 or a check mark, an x may be a cross.
    if len(words) != 1 or any(meaning not in (0, -1) and meaning == meaning for meaning in others):
        return []
    return found if own or words == {"x"} or (has_blanks and not others) else []


def _merged(y: np.ndarray, table: Table) -> np.ndarray:
    """With one tag a line, a row has the labels of all its lines."""
    if table.merged is None:
        return y
    found = np.full((table.merged.size, y.shape[1]), GAP, y.dtype)
    np.maximum.at(found, table.merged.rows, y)
    return found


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


def _hints(count: int, *, is_text: bool = False) -> str:
    unknown = f" If that means unknown, give it as {option('unknown_label')}."
    if count == 1:
        return f" If the column lists tags, use {option('tags')}."
    return f" If the columns name tags, use {option('tags')}.{unknown}" if is_text else unknown
