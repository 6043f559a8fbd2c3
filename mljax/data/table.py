"""What a reader returns: a file's columns, before any is taken as a feature or a label."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mljax.data import fields
from mljax.data.errors import DataError, counted, notice, option, shown

LARGEST_EXACT = 2**53
"""From here on, a float64 cannot tell whole numbers apart."""
_ODD = 0x9E3779B97F4A7C15  # Multiplying by it mixes a hash.


class Merged(NamedTuple):
    """For a table with one tag a line: which of the data set's rows each line belongs to."""

    rows: np.ndarray
    size: int

    def first_lines(self) -> np.ndarray:
        """Of the rows that have any."""
        return np.unique(self.rows, return_index=True)[1]


@dataclass(eq=False)
class Table:
    names: list[str]
    values: Any
    """(rows, columns) float64, dense or CSR. NaN is missing. A category is stored as its index."""
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The columns that hold text, and the text of each index."""
    untyped: set[int] = field(default_factory=set)
    """Those columns of text that the file does not declare to be nominal."""
    dates: set[int] = field(default_factory=set)
    saved_index: Collection[str] = ()
    """The columns that the file says were a data frame's index."""
    vectors: dict[int, np.ndarray] = field(default_factory=dict)
    """The columns with a vector in each row, as matrices. In `values` they are NaN."""
    written: dict[int, list[str]] = field(default_factory=dict)
    """Each row's own spelling, in columns where `values` loses some that is wanted."""
    documents: list[str] | None = None
    """The columns that the format itself declares to be raw text."""
    own_labels: Callable[[], Sequence[int]] | None = None
    """Finds the label columns by the format's own rule. It is not called if an option says."""
    labels_fixed: bool = False
    """Whether `own_labels` is beyond doubt, so that an option can only choose among them."""
    namesakes: dict[int, int] = field(default_factory=dict)
    """For a feature that has a label's name, that label. Looking up the name finds the feature."""
    named: bool = True
    """False if the reader made the names up, so that only the position identifies a column."""
    header_in_doubt: bool = False
    lines: Sequence[int] | None = None
    unit: str = "line"
    """What `lines` counts."""
    decimal: str | None = "."
    """None if the file does not show which mark it uses."""
    train: np.ndarray | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    """What the reader settled, for reading another file of the same kind."""
    unread: Sequence[str] = ()
    """The file's other columns, which nothing needs."""
    repeatable: Collection[str] = ()
    """Names that several columns may have."""
    classes: dict[str, list[str]] = field(default_factory=dict)
    """For columns of class numbers, the names that the file gives to them."""
    empty: Sequence[int] = ()
    """The `lines` of the file's rows that have no value at all. They are not among `values`."""
    merged: Merged | None = None
    missing_texts: frozenset[str] = fields.MISSING_TEXT

    def __post_init__(self) -> None:
        if not len(self):
            raise DataError("It has no rows of data.")
        if len(self.index) + len(self.namesakes) < len(self.names):
            for j, name in enumerate(self.names):
                if self.index[name] != j and name not in self.repeatable:
                    raise DataError(f"Two columns are named {shown(name)}. Rename one.")

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *self.unread]

    @cached_property
    def index(self) -> dict[str, int]:
        index = {name: j for j, name in enumerate(self.names)}
        return index | {self.names[j]: j for j in self.namesakes} if self.namesakes else index

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for name, j in self.index.items():
            found.setdefault(fields.folded(name), []).append(j)
        return found

    def find(self, name: str) -> int | None:
        """The column of that name, or else the only one that differs just in case or spaces."""
        if name in self.index:
            return self.index[name]
        alike = self._by_folded_name.get(fields.folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"{self.unit} {self.lines[row]}"

    def take(self, rows: np.ndarray) -> "Table":
        """These rows, which messages still call by their places in the file."""
        return replace(
            self,
            values=self.values[rows],
            vectors={j: vectors[rows] for j, vectors in self.vectors.items()},
            written={j: [texts[row] for row in rows] for j, texts in self.written.items()},
            lines=[row + 1 if self.lines is None else self.lines[row] for row in rows.tolist()],
            unit="row" if self.lines is None else self.unit,
            header_in_doubt=False,
            train=None if self.train is None else self.train[rows],
            merged=None,
        )

    def notice_empty_rows(self) -> None:
        """A spreadsheet saves a blank line as one, and pandas a row with no values."""
        if inner := [line for line in self.empty if self.lines and line < self.lines[-1]]:
            notice(
                f"Left out {counted(len(inner), 'row')} of empty cells, first at {self.unit} "
                f"{inner[0]}, so later rows move up. To keep such a row, write ? in it."
            )

    def with_empty_rows(self) -> np.ndarray:
        """The numbers of the rows, with -1 where the file has an empty one."""
        places = (
            np.searchsorted(np.asarray(self.lines), self.empty) if self.empty else np.zeros(0, int)
        )
        return np.insert(np.arange(len(self)), places, -1)

    def header_hint(self, row: int) -> str:
        """For an error in `row`, which may be no row of data at all."""
        if self.header_in_doubt and row == 0:
            return f" If that {self.unit} is a title or the header, set {option('header')}."
        return ""

    @cached_property
    def _by_column(self) -> Any:
        return self.values.tocsc()

    def column(self, j: int) -> np.ndarray:
        """Column `j` as it is stored."""
        if not self.is_sparse:
            return self.values[:, j]
        entries = slice(*self._by_column.indptr[j : j + 2])
        column = np.zeros(len(self))
        column[self._by_column.indices[entries]] = self._by_column.data[entries]
        return column

    def is_mostly_filled(self, j: int) -> bool:
        """False for a sparse column that is mostly zeros. It is quick, for millions of them."""
        starts = self._by_column.indptr if self.is_sparse else None
        return starts is None or 2 * (starts[j + 1] - starts[j]) > len(self)

    @cached_property
    def repeated_rows(self) -> int:
        """How many rows equal an earlier one in every column."""
        keys = self.row_hashes(filter(self.is_mostly_filled, range(len(self.names))))
        return len(self) - len(np.unique(keys))

    def row_hashes(self, columns: Iterable[int]) -> np.ndarray:
        keys = np.zeros(len(self), np.uint64)
        for j in columns:
            keys = (keys ^ keys >> np.uint64(29)) * np.uint64(_ODD) + self.column(j).view(np.uint64)
        return keys

    def varies_in_a_row(self, j: int) -> tuple[int, int] | None:
        """Two lines of one merged row that differ in column `j`, if there are any."""
        if self.merged is None:
            return None
        _, starts, rows = np.unique(self.merged.rows, return_index=True, return_inverse=True)
        values = self.vectors[j] if j in self.vectors else self.column(j)[:, None]
        first = values[starts[rows]]
        differs = ((values != first) & ~(np.isnan(values) & np.isnan(first))).any(1)
        line = int(differs.argmax())
        return (int(starts[rows[line]]), line) if differs[line] else None

    def as_numbers(self, j: int) -> np.ndarray:
        """Column `j`, with NaN for any field that is no number."""
        if self.holds_numbers(j):
            return self.column(j)
        codes, texts = self.texts(j)
        return np.array([*(fields.value(text, self.decimal) for text in texts), None], float)[codes]

    def texts(self, j: int, *, as_written: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
        """Column `j` as categories: each row's index, which is -1 if missing, and their texts.

        A text such as N/A is missing, unless the column is wanted `as_written`.
        """
        if j in self.vectors:
            return self._spelled_vectors(j)
        column = self.column(j)
        filled, codes = ~np.isnan(column), np.full(len(self), -1)
        if j not in self.categories:
            distinct, codes[filled] = np.unique(column[filled], return_inverse=True)
            return codes, tuple(map(fields.spelled, distinct.tolist()))
        codes[filled] = column[filled]
        texts = self.categories[j]
        if j in self.untyped and not as_written:
            blank = [k for k, text in enumerate(texts) if text.lower() in self.missing_texts]
            codes[np.isin(codes, blank)] = -1
        return codes, texts

    def _spelled_vectors(self, j: int) -> tuple[np.ndarray, tuple[str, ...]]:
        filled, codes = ~np.isnan(self.vectors[j]).all(1), np.full(len(self), -1)
        distinct, codes[filled] = np.unique(self.vectors[j][filled], return_inverse=True, axis=0)
        return codes, tuple(json.dumps(vector.tolist()) for vector in distinct)

    def is_rounded(self, j: int) -> bool:
        """Whether column `j` is stored as numbers too long to be told apart."""
        return j not in self.categories and bool((np.abs(self.column(j)) >= LARGEST_EXACT).any())

    def holds_numbers(self, j: int) -> bool:
        """Whether column `j` is stored as its own values, with nothing to look up."""
        return j not in self.vectors and self.categories.get(j) in (None, ("0", "1"))

    def numbers(self, j: int, cure: str) -> np.ndarray:
        """Column `j` as numbers. `cure` ends the error for a field that is not one."""
        if self.holds_numbers(j):
            return self.column(j)
        codes, texts = self.texts(j)
        values = [fields.value(text, self.decimal) for text in texts]
        if (bad := np.isin(codes, [k for k, value in enumerate(values) if value is None])).any():
            row = int(bad.argmax())
            found = f"{self.place(row)}: {shown(texts[codes[row]])} in {shown(self.names[j])}"
            if fields.is_number(texts[codes[row]]):
                why = "is ambiguous" if self.decimal is None else "has the other decimal mark"
                raise DataError(
                    f"{found} {why}. Set {option('decimal')} to '.' or ','. If it is no number, "
                    f"use {option('nominal')} or {option('drop')}."
                )
            raise DataError(f"{found} {cure}{self.header_hint(row)}")
        return np.array([*values, np.nan], float)[codes]
