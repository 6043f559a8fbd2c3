"""Fields such as [0, 1, 0], which hold a value for every label."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mljax.data.columns import labels
from mljax.data.columns.tags import syntax
from mljax.data.columns.tags.column import Column, is_placeholder
from mljax.data.errors import counted
from mljax.data.options import Options
from mljax.data.table import Table

Rows = dict[int, list[str]]
"""The items of each distinct field that is filled."""


def rows_of(column: Column, separator: str | None) -> Rows:
    """The column's fields, cut as vectors would be."""
    plain = {code: text for code, text in column.plain.items() if not is_placeholder(text)}
    # Quotes, or a spreadsheet's apostrophe, may guard a leading zero.
    plain = {code: re.sub(r"^b?'([01]+)'?$", r"\1", text) for code, text in plain.items()}
    # Only that zero tells 010 from a tag's number.
    packed = any(re.fullmatch("0[01]+", text) for text in plain.values()) and all(
        re.fullmatch("[01]+", text) for text in plain.values()
    )
    rows = dict(column.lists)
    for code, text in plain.items():
        if packed or re.fullmatch(r"[01]([-/:_])[01](?:\1[01])++", text):
            rows[code] = re.findall("[01]", text)
            continue
        if separator and separator not in ",;| ":
            text = text.replace(separator, ";")
        try:
            rows[code] = syntax.numbers(text) or [text]
        except syntax.NotUnderstood as why:
            raise column.error(code, str(why)) from None
    return {code: _unwrapped(row[0]) if len(row) == 1 else row for code, row in rows.items()}


def _unwrapped(item: str) -> list[str]:
    """The values in one item such as "0,1,0" or Vec(0,1,0), or else the item."""
    found = re.fullmatch(
        r"""(?:\w*\(|['"])?((?:[01](?:\.0*)?[,; ]++)++[01](?:\.0*)?)[)'"]?""", item
    )
    return (found and syntax.numbers(found[1])) or [item]


def are_certain(rows: Rows) -> bool:
    """Whether the fields cannot be lists of numbered tags, which seldom name a tag twice."""
    positional = [row for row in rows.values() if _is_positional(row)]
    binary = [row for row in positional if _is_binary(row)]
    return (
        any(len(row) > 2 for row in binary)
        or (2 * len(positional) > len(rows) and not _are_ragged_codes(rows))
        or (bool(binary) and 2 * sum(map(_is_binary, rows.values())) >= len(rows))
    )


def are_likely(rows: Rows) -> bool:
    """Whether they are vectors of two, rather than lists of the tags 0 and 1."""
    pairs = [row for row in rows.values() if _is_binary(row)]
    if not pairs or not all(map(_is_bit, {item for row in rows.values() for item in row})):
        return False
    words = pairs[0][0].lower() in ("true", "false")
    return len(pairs) == len(rows) or words or len(set(map(tuple, pairs))) > 1


def _are_ragged_codes(rows: Rows) -> bool:
    lengths = Counter(len(row) for row in rows.values() if row)
    are_whole = all(item.isdecimal() for row in rows.values() for item in row)
    return are_whole and 2 * max(lengths.values()) <= lengths.total()


def _is_bit(item: str) -> bool:
    found = syntax.value(item)
    return found is not None and (found in (0, 1, -1) or math.isnan(found))


def _is_binary(row: list[str]) -> bool:
    return len(row) > 1 and all(map(_is_bit, set(row))) and not all(map(is_placeholder, row))


def _is_positional(row: list[str]) -> bool:
    """Whether these are numbers of which one repeats, or else probabilities."""
    distinct = set(row)
    values = [found for item in distinct if (found := syntax.value(item)) is not None]
    if len(row) < 2 or len(values) < len(distinct) or all(map(math.isnan, values)):
        return False
    gaps = row.count("") > 0 and _is_binary(row) and len(row) > 2
    shares = all(0 <= found <= 1 for found in values) and not _is_binary(row)
    return len(distinct) < len(row) or gaps or shares


def to_labels(
    column: Column, rows: Rows, known: Sequence[str] | None, options: Options
) -> tuple[np.ndarray | None, list[str]]:
    """The labels and their names. An empty field is a row whose labels are unknown."""
    if known is None:
        width = Counter(len(row) for row in rows.values() if len(row) > 1).most_common(1)[0][0]
        names, others = [f"{column.name}_{k}" for k in range(width)], "other rows are vectors of"
    else:
        width, names, others = len(known), list(known), "the model's labels are"
    for code, row in rows.items():
        if len(row) != width:
            raise column.error(
                code,
                f"has {counted(len(row), 'value')}, but {others} {width:,}. A vector needs a 0 or "
                "1 for each label, and a list of tags must name each tag once.",
            )
        if not all(map(_is_bit, set(row))):
            raise column.error(code, f"is not a vector of label values. {labels.RULE}")
    labels.check_size(max(len(column.codes), len(column.texts)), width, size=13)
    patterns = np.full((len(column.texts) + 1, width), np.nan, np.float32)
    for code, row in rows.items():
        patterns[code] = [syntax.value(item) for item in row]
    lines, unit, merged = column.table.lines, column.table.unit, column.table.merged
    table = Table(names, patterns[column.codes[:, 0]], lines=lines, unit=unit, merged=merged)
    return labels.from_columns(table, range(width), options, may_be_ticks=False)[0], names
