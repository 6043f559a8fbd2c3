"""From each line's tags to the matrix: which labels are true, which false, and which left open."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mljax.data.columns import labels
from mljax.data.columns.tags.column import Column, is_gap
from mljax.data.errors import counted, notice, shown
from mljax.data.options import Options


def masks(options: Options) -> bool:
    """Whether a row without its field of tags is unknown."""
    first = options.has_first_rules
    return (options.missing_labels if first else options.settled("missing_labels")) == "mask"


def build(
    column: Column,
    tags: dict[int, list[str]],
    places: dict[str, int] | None,
    names: list[str],
    verdict: tuple[int, np.ndarray] | None,
    options: Options,
    *,
    is_one_each: bool,
) -> tuple[Any, np.ndarray | None]:
    """The labels, and a mask of the rows that were passed over. `places` is None if no tag occurs.

    A list of tags is whole: any other label is false. But a file that says no to some labels has
    not said so of those that it leaves out.
    """
    if places is None:
        return None, None
    table = column.table
    rows, size = table.merged or (np.arange(len(table)), len(table))
    named, denied = (_by_line(column, each, places, len(names)) for each in (tags, column.denied))
    said = np.ones(len(table)) if verdict is None else verdict[1]
    # To reject a choice of several tags does not say which of them is wrong.
    is_accepted, is_rejected = said == 1, (said == 0) & is_one_each

    def cells(entries: Any, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        line, label = entries.nonzero()
        return rows[line[lines[line]]], label[lines[line]]

    def rows_with(lines: np.ndarray) -> np.ndarray:
        return np.bincount(rows[lines], minlength=size) > 0

    false = [cells(denied, is_accepted), cells(named, is_rejected)]
    says_no = any(len(row) for row, _ in false)
    is_open = any(column.undecided.values()) or column.is_unknown.any() or verdict is not None
    is_blank = np.zeros(size, bool)
    if masks(options):
        gaps = [k for k, text in column.plain.items() if is_gap(text) and text not in places]
        is_blank = ~rows_with(np.isin(column.codes, [-1, *gaps], invert=True).sum(1) > 0)
    if not (says_no or is_open or is_blank.any()):
        return labels.of_cells(*cells(named, is_accepted), (size, len(names))), None
    labels.check_size(size, len(names), size=6)
    y = np.full((size, len(names)), labels.GAP if says_no else 0, np.int32)
    undecided = labels.GAP if options.settled("unknown_label") is None else labels.UNKNOWN
    y[cells(_by_line(column, column.undecided, places, len(names)), is_accepted)] = undecided
    y[cells(named, np.isnan(said) & is_one_each)] = undecided
    for found in false:
        y[found] = 0
    y[rows[column.is_unknown]] = labels.UNKNOWN
    y[cells(named, is_accepted)] = 1
    y[is_blank] = labels.UNKNOWN
    skipped = rows_with(np.ones(len(table), bool)) & ~rows_with(is_accepted | is_rejected)
    y[skipped] = labels.UNKNOWN
    judge = "" if verdict is None else shown(table.names[verdict[0]])
    if skipped.any() or is_rejected.any():
        passed = f" It passes over {counted(int(skipped.sum()), 'row')}." * bool(skipped.any())
        notice(f"Read {judge} as saying whether a line's tags apply.{passed} If not, rename it.")
    row, label = np.unravel_index(y.argmin(), y.shape)
    says = "says that some labels are rejected or off, but " if says_no else ""
    cause = (
        f"{judge or shown(column.name)} {says}leaves {shown(names[label])} undecided at "
        f"{table.place(int((rows == row).argmax()))}"
    )
    return labels.without_gaps(y, cause, options), skipped if skipped.any() else None


def _by_line(
    column: Column, tags: Mapping[int, Sequence[str]], places: dict[str, int], width: int
) -> Any:
    """Lines × labels, sparse: those of `tags` that any of a line's fields has."""
    pairs = [(code, places[tag]) for code, row in tags.items() for tag in row if tag in places]
    entries = np.array(pairs, int).reshape(-1, 2).T
    shape = len(column.texts) + 1, width  # The last is for empty fields.
    patterns = csr_array((np.ones(len(pairs), bool), entries), shape)
    first, *others = (patterns[codes] for codes in column.codes.T)
    return sum(others, first)
