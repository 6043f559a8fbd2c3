"""From label columns, or from one column of tags, to the 0/1 matrix."""

import re
from collections.abc import Sequence

import numpy as np

from mljax.data import fields, limits
from mljax.data.errors import DataError, counted, listed, notice, option, shown
from mljax.data.table import Table

LIST_MARK = "\x1f"
"""Ends each tag in a field that was a list already, in a data frame."""

_SEPARATORS = ";|,"
_RULE = "Labels must be 0/1, ±1, true/false or yes/no."


def from_columns(table: Table, columns: Sequence[int], *, lenient: bool) -> np.ndarray | None:
    """The labels, or None if all are missing. If `lenient`, also None if only some are."""
    limits.check_dense(len(table), len(columns), "The labels")
    y = np.zeros((len(columns), len(table)), bool)
    first: dict[str, str] = {}
    filled = False
    for k, j in enumerate(columns):
        name = shown(table.names[j])
        if j not in table.untyped and len(declared := table.categories.get(j, ())) > 2:
            raise DataError(
                f"The target {name} has {len(declared)} values ({listed(declared)}), so this "
                f"data is not multi-label. {_RULE}"
            )
        column = table.numbers(j, f"is not a label value. {_RULE}{_tags_hint(columns)}")
        y[k], absent = column == 1, np.isnan(column)
        kinds = {"0": column == 0, "-1": column == -1, "missing": absent}
        if (other := ~(y[k] | kinds["0"] | kinds["-1"] | absent)).any():
            row = int(other.argmax())
            raise DataError(
                f"{table.place(row)}: the label {name} has the value {column[row]:g}, so this "
                f"data is not multi-label. {_RULE}{_tags_hint(columns)}{table.header_hint(row)}"
            )
        for kind, rows in kinds.items():
            if kind not in first and rows.any():
                first[kind] = f"{name} ({table.place(int(rows.argmax()))})"
        filled = filled or not absent.all()
    if "0" in first and "-1" in first:
        raise DataError(
            f"The labels mix 0, as in {first['0']}, with -1, as in {first['-1']}, so one of them "
            f"may mean unknown. {_RULE}"
        )
    if "missing" not in first:
        return np.ascontiguousarray(y.T, np.int32)
    if filled and not lenient:
        raise DataError(
            f"A label is missing in {first['missing']}. Write 0 where a label does not apply, "
            "and remove rows whose labels are unknown."
        )
    if filled:
        notice(f"A label is missing in {first['missing']}, so the labels are not used.")
    return None


def _tags_hint(columns: Sequence[int]) -> str:
    return f" If the column lists tags, use {option('tags')}." if len(columns) == 1 else ""


def from_tags(
    table: Table, j: int, separator: str | None, usual: str | None, known: Sequence[str] | None
) -> tuple[np.ndarray | None, list[str], str | None]:
    """The labels, their names and the separator. Without `known` names, tags are sorted.

    `usual` is the separator of an earlier file, which settles this one if it cannot be told.
    """
    codes, texts = table.texts(j)
    used = {int(code): texts[code] for code in np.unique(codes) if code >= 0}
    plain = [text for text in used.values() if _ready_list(text) is None]
    separator = separator or _separator(plain, table.names[j], usual, known or ())
    tags = {code: _split(text, separator) for code, text in used.items()}
    found = sorted({tag for row in tags.values() for tag in row}, key=_numbers_in_order)
    names = found if known is None else list(known)
    if not found:
        return None, names, separator
    limits.check_dense(max(len(table), len(texts)), len(names), "The labels")
    position = {fields.folded(name): k for k, name in enumerate(names)}
    if known is None and (twins := fields.near_twins(names)):
        notice(f"{shown(table.names[j])} has both {listed(twins)}; they are separate labels.")
    exact = {name: k for k, name in enumerate(names)}
    columns = {tag: exact.get(tag, position.get(fields.folded(tag))) for tag in found}
    if unseen := [tag for tag in found if columns[tag] is None]:
        notice(f"Ignored {counted(len(unseen), 'tag')} not seen in training: {listed(unseen)}.")
    patterns = np.zeros((len(texts) + 1, len(names)), np.int32)  # the last is for empty fields
    for code, row in tags.items():
        patterns[code, [k for tag in row if (k := columns[tag]) is not None]] = 1
    return patterns[codes], names, separator


def _numbers_in_order(tag: str) -> tuple[int, str]:
    return (len(tag) if tag.isdecimal() else 2**31), tag


def _ready_list(text: str) -> list[str] | None:
    """The tags in a list from a data frame, or in the text that pandas saves one as."""
    if LIST_MARK in text:
        return text.split(LIST_MARK)
    if text == "set()":
        return []
    inside, brackets = text[1:-1], text[:1] + text[-1:]
    if re.fullmatch(r"[\d\s]+", inside) and brackets == "[]":  # NumPy writes no commas.
        return inside.split()
    # Round and curly brackets also occur in plain tags, so they must hold Python's own spelling.
    literal = re.fullmatch(r"""(?:(?:'[^']*'|"[^"]*"|\d++)(?:, ?|$))*+""", inside)
    if (brackets == "[]" and "]" not in inside) or (brackets in ("()", "{}") and literal):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^,'"\s][^,]*)""", inside)
        return ["".join(item) for item in items]
    return None


def _split(text: str, separator: str | None) -> list[str]:
    tags = _ready_list(text)
    if tags is None:
        tags = text.split(separator) if separator else [text]
    return [tag.strip() for tag in tags if tag.strip()]


def _separator(texts: list[str], name: str, usual: str | None, known: Sequence[str]) -> str | None:
    texts = list(set(texts) - set(known))
    found = [mark for mark in _SEPARATORS if any(mark in text for text in texts)]
    if usual and (not found or any(usual in text for text in texts)):
        return usual
    if len(found) == 1:
        return found[0]
    if found:
        doubt = f"has {' and '.join(map(repr, found))}, and either could separate tags"
    elif spaced := sorted(text for text in texts if len(text.split()) > 1):
        doubt = f"has {shown(spaced[0])}, which could be one tag or several"
    else:
        return None
    raise DataError(f"The column {shown(name)} {doubt}. Set {option('tag_separator')}.")
