"""From a table's feature columns to the matrix `x`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mljax.data import fields, limits
from mljax.data.columns.encoding import indicators
from mljax.data.errors import DataError, counted, listed, notice, option, shown
from mljax.data.table import Table

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The rows, columns and values of the entries that are not zero."""

_NOT_A_NUMBER = f"is not a number. Correct it, or use {option('nominal')} or {option('drop')}."
_ROWS_AT_A_TIME = 4096


def build(
    table: Table,
    columns: Sequence[int],
    categories: Sequence[list[str] | None],
    vectors: dict[int, np.ndarray],
    *,
    sparse: bool,
) -> tuple[Any, np.ndarray]:
    """`x`, with NaN for what is missing, and the table's column behind each of its columns."""
    widths = [len(indicators(texts)) if texts else 1 for texts in categories]
    widths = [
        vectors[j].shape[1] if j in vectors else w for j, w in zip(columns, widths, strict=True)
    ]
    starts = np.cumsum([0, *widths])
    shape = len(table), int(starts[-1])
    limits.check_shape(*shape)
    if not sparse:
        # A float64 each, and two masks while gaps are looked for.
        limits.check_dense(*shape, "The features", "Load them with sparse=True.", size=10)
    sources, targets, entries, blocks = [], [], [], {}
    for j, texts, start in zip(columns, categories, starts.tolist(), strict=False):
        if j in vectors:
            blocks[start] = vectors[j]
            continue
        if texts is None and table.holds_numbers(j):
            sources.append(j)
            targets.append(start)
            continue
        rows, offsets, values = _one_hot(table, j, texts) if texts else _numbers(table, j)
        entries.append((rows, start + offsets, values))
    if sparse or table.is_sparse:
        x = _sparse(table, sources, np.array(targets, np.int32), entries, shape)
        for start, vector in blocks.items():
            x = x + _placed(vector, start, shape)
        return x if sparse else x.toarray(), np.repeat(columns, widths)
    x = np.zeros(shape)
    into, taken = _as_index(targets), _as_index(sources)
    for top in range(0, len(x), _ROWS_AT_A_TIME):  # so that no third copy of the table is made
        block = slice(top, top + _ROWS_AT_A_TIME)
        x[block, into] = table.values[block, taken]
    for rows, offsets, values in entries:
        x[rows, offsets] = values
    for start, vector in blocks.items():
        x[:, start : start + vector.shape[1]] = vector
    return x, np.repeat(columns, widths)


def _as_index(columns: list[int]) -> list[int] | slice:
    """A slice if they are neighbours, since that is much quicker to copy."""
    is_run = columns and columns == list(range(columns[0], columns[-1] + 1))
    return slice(columns[0], columns[-1] + 1) if is_run else columns


def _sparse(
    table: Table,
    sources: list[int],
    targets: np.ndarray,
    entries: list[Entries],
    shape: tuple[int, int],
) -> Any:
    copied = csr_array(table.values[:, np.array(sources, int)])
    x = csr_array((copied.data, targets[copied.indices], copied.indptr), shape)
    x.sort_indices()
    if entries:
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        x = x + csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)
    x.eliminate_zeros()
    return x


def _placed(block: np.ndarray, start: int, shape: tuple[int, int]) -> Any:
    """A dense block at column `start` of a sparse matrix, without a row index for each entry."""
    rows, width = block.shape
    columns = np.tile(np.arange(start, start + width, dtype=np.int32), rows)
    return csr_array((block.ravel(), columns, np.arange(rows + 1, dtype=np.int32) * width), shape)


def _numbers(table: Table, j: int) -> Entries:
    column = table.numbers(j, _NOT_A_NUMBER)
    rows = np.flatnonzero(column)
    return rows, np.zeros_like(rows), column[rows]


def _one_hot(table: Table, j: int, categories: list[str]) -> Entries:
    codes, texts = table.texts(j)
    # Missing rows have the code -1, and so take the last entry.
    position = np.array([*_positions(texts, categories, table.decimal), -1])[codes]
    unseen, absent = np.flatnonzero((position < 0) & (codes >= 0)), np.flatnonzero(codes < 0)
    if len(unseen):
        names = listed([texts[code] for code in np.unique(codes[unseen])])
        notice(
            f"{shown(table.names[j])} has categories not seen in training, in "
            f"{counted(len(unseen), 'row')}: {names}. They count as none of the known ones."
        )
    width = len(indicators(categories))
    position -= len(categories) - width
    rows = np.flatnonzero(position >= 0)
    limits.check_dense(len(absent), width, f"The missing values of {shown(table.names[j])}")
    every = np.tile(np.arange(width), len(absent))
    entries = [
        (rows, position[rows], np.ones(len(rows))),
        (absent.repeat(width), every, np.full(len(every), np.nan)),
    ]
    if len(categories) == 2:  # here 0 is the first category, so "neither" lies halfway
        entries.append((unseen, np.zeros_like(unseen), np.full(len(unseen), 0.5)))
    rows, offsets, values = map(np.concatenate, zip(*entries, strict=True))
    return rows, offsets, values


def _positions(texts: Sequence[str], categories: list[str], decimal: str | None) -> list[int]:
    """Each text's place among `categories`, or -1. "Red" finds "red", and "1.0" finds "1"."""

    def meaning(text: str, mark: str | None) -> float | str:
        amount = fields.number(text, mark)
        return fields.folded(text) if amount is None or np.isnan(amount) else amount

    exact = {text: k for k, text in enumerate(categories)}
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    alike: dict[float | str, int] = {}
    for k, text in enumerate(categories):
        key = meaning(text, ".")
        alike[key] = -1 if key in alike else k
    return [exact.get(text, alike.get(meaning(text, decimal), -1)) for text in texts]


def check_values(x: Any, origins: np.ndarray, table: Table, allowed: np.ndarray) -> int:
    """Refuses infinite features, and gaps outside the `allowed` rows. Returns how many gaps."""
    dense = isinstance(x, np.ndarray)
    if np.isfinite(x if dense else x.data).all():
        return 0

    def where(test: Any) -> tuple[np.ndarray, np.ndarray]:
        if dense:
            rows, columns = np.nonzero(test(x))
        else:
            found = np.flatnonzero(test(x.data))
            rows, columns = np.searchsorted(x.indptr, found, "right") - 1, x.indices[found]
        # The indicators of one nominal value count once.
        return np.divmod(np.unique(rows * len(table.names) + origins[columns]), len(table.names))

    rows, columns = where(np.isinf)
    if len(rows):
        name = shown(table.names[columns[0]])
        raise DataError(
            f"{table.place(rows[0])}: {name} is infinite. Correct it, or leave it empty."
        )
    rows, columns = where(np.isnan)
    if not allowed[rows].all():
        rows, columns = rows[~allowed[rows]], columns[~allowed[rows]]
        names = [table.names[j] for j in dict.fromkeys(columns.tolist())]
        raise DataError(
            f"It has {counted(len(rows), 'missing value')} (empty, ? or NaN) in {listed(names)}, "
            f"first at {table.place(rows[0])}. Fill them with training means by "
            f"missing='impute' (--missing impute), or use {option('drop')}."
        )
    return len(rows)
