"""LIBSVM's multi-label text: `0,3 1:0.5 7:2`, with or without a first line `n d [L]`."""

import re
from array import array
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from mljax.data import limits
from mljax.data.columns import labels
from mljax.data.errors import DataError, notice, option, shown
from mljax.data.options import Options
from mljax.data.source import count_lines
from mljax.data.table import Table

_SIZES = re.compile(r"\d{1,18}(?:\s+\d{1,18}){1,2}")
_ROW = re.compile(r"(?:[-+\d.,\s]{0,20000}\s)?(?:\d+|qid):[^\s:,;]+(?:\s|$)")
_INDEX = re.compile(r"\+?(\d+)(?:\.0*)?")
_MOST_UNUSED = 100  # With so many label numbers for each that is used, they are identifiers.
_RENUMBER = "Nearly all are on no row, so number them without gaps, or add a first line of sizes."


def looks_like(text: str) -> bool:
    """Whether the first rows start with labels, if any, and an `index:value` pair."""
    lines = [found[0] for found in islice(re.finditer(r"(?m)^[^#\n]*[^#\s]", text), 20)]
    rows = [line for line in lines if not re.fullmatch(r"[\d,\s]*", line)]
    return bool(rows) and all(map(_ROW.match, rows[:3]))


@dataclass
class _Entries:
    """Rows of indices, and values for them, in flat buffers."""

    indices: array = field(default_factory=lambda: array("i"))
    data: array = field(default_factory=lambda: array("d"))
    indptr: array = field(default_factory=lambda: array("i", [0]))

    def add(self, indices: list[int], values: list[float]) -> None:
        if indices and max(indices) > limits.MAX_COLUMNS:
            raise DataError(
                f"the index {shown(max(indices))} is above the limit of {limits.MAX_COLUMNS:,}."
            )
        self.indices.extend(indices)
        self.data.extend(values)
        self.indptr.append(len(self.data))

    def span(self) -> tuple[int, int]:
        """The lowest and highest index; (1, -1) if there is none."""
        indices = np.asarray(self.indices)
        return (int(indices.min()), int(indices.max())) if len(indices) else (1, -1)

    def matrix(self, base: int, width: int) -> Any:
        buffers = tuple(map(np.asarray, (self.data, self.indices, self.indptr)))
        shape = len(self.indptr) - 1, max(self.span()[1] + 1, base + width)
        return csr_array(buffers, shape)[:, base : base + width]


def read(text: str, options: Options) -> Table:
    _check_rows(text)
    x, y, lines, sizes = _parse(text)
    if not lines:
        raise DataError("It has no rows of data.")
    if sizes is None:
        _notice_row_count(x, y, lines)
    model = options.encoding
    if model and model["categories"]:
        raise DataError("The model has nominal columns, which a LIBSVM file cannot hold.")
    if not model and not (x.indices and y.indices):
        what = "a label" if x.indices else "a feature"
        first = " Its first line gives the numbers of rows and columns." if sizes else ""
        raise DataError(f"No row has {what}, so it cannot be trained on.{first}")
    widths = (
        (options.remembered("span") or len(model["columns"]), len(model["labels"]))
        if model
        else sizes or (None, None)
    )
    index_base, d = _numbering(x, widths[0], sizes is not None, "index_base", options)
    blocks, names = [x.matrix(index_base, d)], [f"x{index_base + j}" for j in range(d)]
    reading = {"index_base": index_base}
    if y.indices:
        label_base, count = _numbering(y, widths[1], sizes is not None, "label_base", options)
        if widths[1] is None and count > _MOST_UNUSED * len(np.unique(y.indices)):
            labels.check_size(len(lines), count, cure=_RENUMBER)
        blocks.append(y.matrix(label_base, count))
        names += [f"y{label_base + k}" for k in range(count)]
        reading["label_base"] = label_base
    values, own = hstack(blocks, format="csr"), range(d, len(names))
    return Table(
        names,
        values,
        own_labels=lambda: own,
        labels_fixed=True,
        named=False,
        lines=lines,
        reading=reading,
    )


def _check_rows(text: str) -> None:
    if text.count("\n") < limits.MAX_ROWS:
        return
    first = re.search(r"(?m)^[^#\n]*[^#\s]", text)
    if first:
        below = count_lines(text, first.start(), r"(?! \n)[^\S\n]*+(?:#.*)?")
        limits.check_shape(below if _SIZES.fullmatch(first[0].strip()) else below + 1, 0)


def _notice_row_count(x: _Entries, y: _Entries, lines: array) -> None:
    """A first line of other sizes looks like a row with labels and no features."""
    others = len(lines) - 1
    if others > 1 and x.indptr[1] == 0 and others in y.indices[: y.indptr[1]]:
        notice(
            f"line {lines[0]} is read as a row with the label {others} and no features. If it "
            "counts the rows, remove it."
        )


def _parse(text: str) -> tuple[_Entries, _Entries, array, tuple[int, int | None] | None]:
    x, y, lines = _Entries(), _Entries(), array("i")
    sizes, blank, number = None, [], 0
    try:
        for number, found in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", text), 1):
            line = found[0].partition("#")[0].strip()
            if not line:
                # scikit-learn writes a row with no labels and no features as one space.
                if "#" not in found[0] and (sizes or found[0] == " \n"):
                    blank.append((len(lines), number))
            elif not (lines or sizes) and _SIZES.fullmatch(line):
                sizes, blank = [int(size) for size in line.split()], []
                limits.check_shape(sizes[0], max(sizes[1:]))
            else:
                _add_row(line, x, y)
                lines.append(number)
    except DataError as error:
        raise DataError(f"line {number}: {error}") from None
    if sizes is None:
        if blank:
            notice(f"line {blank[0][1]} is a single space, and is read as a row of zeros.")
        return *_with_empty_rows(x, y, lines, blank), None
    # Blank lines are empty rows only if the count needs them, and then all but trailing ones.
    absent, inner = sizes[0] - len(lines), sum(row < len(lines) for row, _ in blank)
    if absent and not max(inner, 1) <= absent <= len(blank):
        raise DataError(
            f"line {number}: the first line promises {sizes[0]:,} rows, but there are "
            f"{len(lines):,}.{' Is the file truncated?' if absent > 0 else ''} If that line is "
            "a row's labels, put commas between them."
        )
    widths = sizes[1], (sizes[2] if len(sizes) == 3 else None)
    return *_with_empty_rows(x, y, lines, blank[:absent]), widths


def _with_empty_rows(
    x: _Entries, y: _Entries, lines: array, blank: list[tuple[int, int]]
) -> tuple[_Entries, _Entries, array]:
    """`blank` gives the row that each empty one precedes, and its line."""
    if not blank:
        return x, y, lines
    rows, numbers = np.array(blank).T
    for entries in (x, y):
        indptr = np.asarray(entries.indptr)
        entries.indptr = array("i", np.insert(indptr, rows, indptr[rows]).tolist())
    return x, y, array("i", np.insert(np.asarray(lines), rows, numbers).tolist())


def _add_row(line: str, x: _Entries, y: _Entries) -> None:
    words = line.split()
    start = next((k for k, word in enumerate(words) if ":" in word), len(words))
    labels = set()
    for word in " ".join(words[:start]).replace(",", " ").split():
        if not (found := _INDEX.fullmatch(word)) or len(word) > 100:
            raise DataError(f"the label {shown(word)} is not a whole number from 0 up.")
        labels.add(int(found[1]))
    indices, values = [], []
    for word in words[start:]:
        index, _, value = word.partition(":")
        if index == "qid":
            continue
        try:
            if not index.isdecimal() or "_" in value:
                raise ValueError
            indices.append(int(index))
            values.append(float(value))
        except ValueError:
            raise DataError(f"{shown(word)} is not an index:value pair.") from None
    if len(set(indices)) < len(indices):
        raise DataError("a feature index occurs twice.")
    x.add(indices, values)
    y.add(sorted(labels), [1.0] * len(labels))


def _numbering(
    entries: _Entries, width: int | None, has_sizes: bool, name: str, options: Options
) -> tuple[int, int]:
    """The number of the first column, and the width. `name` is the option that gives the first."""
    what = "feature" if name == "index_base" else "label"
    low, high = entries.span()
    base = getattr(options, name)
    if base is None:
        base = options.remembered(name)
        # With the last number too, a 0 is just a column that the training file did not use.
        if base == 1 and low == 0 and high != width:
            raise DataError(
                f"It has a {what} 0, but the model's {what}s count from 1. Set {option(name)} to "
                "0 if this file counts from 0, or to 1 to ignore that column."
            )
    if base is None:
        base = _base_shown(low, high, width, has_sizes, name)
    if width is None:
        width = high + 1 - base
    if low < base or high >= base + width:
        stray = f"{what} {low if low < base else high}"
        if options.encoding is None:
            raise DataError(
                f"It has a {stray}, outside its {width:,} {what}s that count from {base}. "
                f"Check {'the first line, or ' if has_sizes else ''}{option(name)}."
            )
        notice(f"Ignored {what}s that the model does not have, such as {stray}.")
    return base, width


def _base_shown(low: int, high: int, width: int | None, has_sizes: bool, name: str) -> int:
    if low == 0 or high < 0:
        return 0
    if high == width or (width is None and name == "index_base"):
        return 1
    # The custom: features count from 1 in LIBSVM's own files, and from 0 after an `n d L` line.
    base = 1 if width is None or (name == "index_base" and not has_sizes) else 0
    what = "features" if name == "index_base" else "labels"
    notice(
        f"Its {what} could count from 0 or 1, and are taken to count from {base}. "
        f"Otherwise set {option(name)}."
    )
    return base
