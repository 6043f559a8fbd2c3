"""The column that says which rows belong together, such as one patient's."""

import numpy as np

from mljax.data import fields
from mljax.data.columns.lookup import select_one
from mljax.data.errors import DataError, counted, listed, notice, shown
from mljax.data.options import Options
from mljax.data.table import Table


def column(table: Table, options: Options) -> list[int]:
    """The one column of groups, or none if no option asks for it."""
    return [] if options.groups is None else [select_one(table, options.groups, "groups")]


def read(table: Table, options: Options) -> np.ndarray | None:
    """Each row's group, as text."""
    if options.groups is None:
        return None
    [j] = column(table, options)
    name, (codes, texts) = shown(table.names[j]), table.texts(j)
    if (missing := codes < 0).any():
        raise DataError(
            f"{name} gives no group for {counted(int(missing.sum()), 'row')}, first at "
            f"{table.place(int(missing.argmax()))}. Give each a group, of its own if need be."
        )
    if table.is_rounded(j):
        raise DataError(f"{name} has numbers too long to tell apart. Store them as text.")
    if twins := fields.near_twins(texts) or _same_number(texts):
        notice(f"{name} has both {listed(twins)}; they are separate groups.")
    for text in set(texts) & {"NA", "<NA>", "None", "-"}:
        notice(f"{shown(text)} in {name} is taken as one group. If it means unknown, name each.")
    return np.array(texts, object)[codes]


def _same_number(texts: tuple[str, ...]) -> list[str]:
    """Two spellings of a whole number, such as 007 and 7.0."""
    first: dict[str, str] = {}
    for text in texts:
        digits = text.removesuffix(".0").lstrip("0")
        if digits.isdecimal() and first.setdefault(digits, text) != text:
            return [first[digits], text]
    return []
