"""From label columns to the 0/1 matrix. It is CSR where the file lists only the true labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mljax.data import fields, limits
from mljax.data.columns import marks, ticks
from mljax.data.errors import DataError, counted, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

RULE = "Labels must be 0/1, ±1, true/false, yes/no, or one mark and blanks."
# Where lines are merged, the largest value stands. A gap is a cell that the options must explain.
GAP, UNKNOWN = -2, -1
_FEWER = "Keep fewer labels: they can stay sparse only if all that are not listed are false."


class _Column(NamedTuple):
    values: np.ndarray
    """As the file has them, with NaN in a gap or for an unknown label."""
    is_unknown: np.ndarray
    has_only_blank_gaps: bool = True
    mark: str = "1"


def check_size(rows: int, count: int, *, size: int = 5, cure: str = _FEWER) -> None:
    """Of dense labels: an int32 each, made from a boolean."""
    limits.check_dense(rows, count, "The labels", cure, size=size)


def dense(y: Any) -> np.ndarray:
    if not issparse(y):
        return y
    check_size(*y.shape, size=4, cure="Load them with sparse_labels=True.")
    return y.toarray()


def of_cells(rows: np.ndarray, labels: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """The labels that are true in these cells, which may repeat."""
    return csr_array((np.ones(len(rows), bool), (rows, labels)), shape).astype(np.int32)


def patterns(y: Any) -> list[bytes]:
    """For each row, what it shares with the rows that have the same labels."""
    y = csr_array(y)
    y.sort_indices()
    spans = map(slice, y.indptr[:-1].tolist(), y.indptr[1:].tolist())
    return [y.indices[span].tobytes() + y.data[span].tobytes() for span in spans]


def from_columns(
    table: Table, columns: Sequence[int], options: Options, *, may_be_ticks: bool = True
) -> tuple[Any, dict[str, str]]:
    """The labels, or None if there are none to use, and the option's text that ticks each column.

    Some labels may be `UNKNOWN`.
    """
    unknown = options.settled("unknown_label")
    if unknown is None and (plain := _from_sparse_ones(table, columns)) is not None:
        if table.merged is None:
            return plain, {}
        return without_gaps(_merged(dense(plain), table), "A row has no labels", options), {}
    check_size(len(table), len(columns))
    words = {table.names[j]: _words(table, j, unknown) for j in columns}
    texts = options.remembered("ticks") or {} if options.encoding else ticks.option_texts(words)
    special = ticks.meanings(words, texts)
    y = np.zeros((len(columns), len(table)), np.int8)
    first: dict[str, str] = {}
    ticked: dict[str, str] = {}
    # ARFF and matrices have no blank. Their one way to leave a cell out means unknown.
    may_be_ticks = may_be_ticks and table.own_labels is None
    for k, j in enumerate(columns):
        name = table.names[j]
        column = _read(table, j, unknown, special[name], len(columns))
        values = np.ascontiguousarray(column.values)  # It is read several times.
        absent, is_true = np.isnan(values), values == 1
        y[k] = is_true
        y[k, absent], y[k, column.is_unknown] = GAP, UNKNOWN
        kinds = {"0": values == 0, "-1": values == -1, "gap": y[k] == GAP}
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
            may_be_ticks = may_be_ticks and column.has_only_blank_gaps and not (y[k] == 0).any()
            ticked |= {name: column.mark} if is_true.any() else {}
    if "0" in first and "-1" in first:
        raise DataError(
            f"The labels mix 0, as in {first['0']}, with -1, as in {first['-1']}, so one of them "
            f"may mean unknown. If so, give it as {option('unknown_label')}."
        )
    if (y == GAP).all():
        return None, {}
    if texts and (y[:, 0] == 1).all() and any(name.startswith("Unnamed: ") for name in texts):
        raise DataError(f"{table.place(0)} seems to name the options.{table.header_hint(0)}")
    found = _merged(np.ascontiguousarray(y.T, np.int32), table)
    if ticked and may_be_ticks and options.settled("missing_labels") is None:
        _notice_ticks(ticked, bare_rows=int((found.max(1) < 1).sum()))
        return np.where(found == GAP, 0, found), texts
    if texts and not options.encoding:
        notice(
            f"Read {listed(list(dict.fromkeys(texts.values())))} as true in {listed(list(texts))}."
        )
    cause = f"A label is missing in {first.get('gap', 'an empty row')}"
    return without_gaps(found, cause, options), texts


def _notice_ticks(ticked: dict[str, str], bare_rows: int) -> None:
    used, rows = list(dict.fromkeys(ticked.values())), counted(bare_rows, "row")
    doubt = f" That leaves {rows} with no label. Remove any that nobody has labelled."
    notice(
        f"Read {listed(used)} as true and a blank as false in {listed(list(ticked))}."
        + (doubt if bare_rows else "")
    )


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


def without_unknown(y: Any) -> tuple[Any, np.ndarray | None]:
    """`y` with 0 for `UNKNOWN`, and the mask of its other cells, if it has any such."""
    if y is None or issparse(y) or y.min(initial=0) != UNKNOWN:
        return y, None
    known = y != UNKNOWN
    notice(f"{counted(known.size - known.sum(), 'label cell')} of {known.size:,} left as unknown.")
    return np.maximum(y, 0), known


def _words(table: Table, j: int, unknown: str | float | None) -> set[str]:
    """What the cells of column `j` say. Of numbers, the least and the largest are enough."""
    if table.holds_numbers(j):
        ends = (end.reduce(table.column(j)) for end in (np.fmin, np.fmax))
        texts: Sequence[str] = [fields.spelled(float(end)) for end in ends if np.isfinite(end)]
    else:
        codes, texts = table.texts(j, as_written=True)
        texts = [texts[code] for code in np.unique(codes[codes >= 0])]
    left_out = {texts[k] for k in marks.places_of(unknown, texts)}
    return {fields.folded(text) for text in texts if not (text in left_out or marks.is_blank(text))}


def _read(
    table: Table, j: int, unknown: str | float | None, special: dict[str, float], count: int
) -> _Column:
    """Column `j` of `count` label columns. `special` has the meaning of its ticks."""
    if table.holds_numbers(j) and not special and unknown is None:
        return _Column(table.column(j), np.zeros(len(table), bool))
    name, (codes, texts) = shown(table.names[j]), table.texts(j, as_written=True)
    unknowns = marks.places_of(unknown, texts)
    filled = [k for k, text in enumerate(texts) if not (k in unknowns or marks.is_blank(text))]
    if j in table.categories and j not in table.untyped and len(filled) > 2:
        raise DataError(
            f"The target {name} has {len(texts)} values ({listed(texts)}), so this data is not "
            f"multi-label. {RULE}"
        )
    filled = np.intersect1d(filled, codes).astype(int).tolist()
    values, bad = np.full(len(texts) + 1, np.nan), []
    for k in filled:
        # A word such as "maybe" is no empty cell, so the option for those must not make it false.
        usual = None if marks.is_unsure(texts[k]) else marks.meaning(texts[k], table.decimal)
        if (meaning := special.get(fields.folded(texts[k]), usual)) is None:
            bad.append(k)
        values[k] = meaning
    if bad:
        row = int(np.isin(codes, bad).argmax())
        if fields.is_number(text := texts[codes[row]]):
            table.numbers(j, "")  # It says what is wrong with the decimal mark.
        raise DataError(
            f"{table.place(row)}: {shown(text)} in {name} is not a label value. {RULE}"
            f"{_hints(count, is_text=True)}{table.header_hint(row)}"
        )
    mark = next((texts[k] for k in filled if values[k] == 1), "1")
    return _Column(
        values[codes], np.isin(codes, unknowns), not np.isnan(values[filled]).any(), mark
    )


def _merged(y: np.ndarray, table: Table) -> np.ndarray:
    """With one tag a line, a row has the labels of all its lines."""
    if table.merged is None:
        return y
    found = np.full((table.merged.size, y.shape[1]), GAP, y.dtype)
    np.maximum.at(found, table.merged.rows, y)
    # Lines with several labels each are whole answers, such as those of different annotators.
    is_overruled = ((y == 0) & (found[table.merged.rows] == 1)).any(1)
    if is_overruled.any() and (y == 1).sum(1).max() > 1:
        notice(
            f"Lines with one key disagree, first at {table.place(int(is_overruled.argmax()))}. "
            "A label that any of them has is read as true."
        )
    return found


def _from_sparse_ones(table: Table, columns: Sequence[int]) -> csr_array | None:
    """The labels of a sparse table that stores only ones, without a pass over each column."""
    if not (table.is_sparse and all(map(table.holds_numbers, columns))):
        return None
    ones = table.values[:, np.asarray(columns)].tocoo()
    if not np.isin(ones.data, (0, 1)).all():
        return None
    rows, labels = ones.nonzero()
    return of_cells(rows, labels, ones.shape)


def _hints(count: int, *, is_text: bool = False) -> str:
    unknown = f" If that means unknown, give it as {option('unknown_label')}."
    if count == 1:
        return f" If the column lists tags, use {option('tags')}."
    return f" If the columns name tags, use {option('tags')}.{unknown}" if is_text else unknown
