"""A column whose fields list labels, with each distinct field parsed once."""

import re
from collections.abc import Collection

import numpy as np

from mljax.data import fields
from mljax.data.columns.tags import syntax
from mljax.data.errors import DataError, shown
from mljax.data.table import Table

_PLACEHOLDERS = fields.MISSING_NUMBER | {
    *("---", "...", "…", "\\n", "n.a.", "nil", "<null>", "(null)", "(blank)", "(empty)"),
    *("no tags", "no labels", "(no genres listed)", "<none>", "undefined"),
}


def is_placeholder(text: str) -> bool:
    """Whether people write `text` for "nothing here"."""
    return text.lower() in _PLACEHOLDERS or text == "NaT"


class Column:
    """`codes` has each row's field, or -1. Every code is a key of `lists` or of `plain`."""

    def __init__(self, table: Table, j: int, known: Collection[str] = ()) -> None:
        """`known` are the tags of an earlier file."""
        self.table, self.name = table, table.names[j]
        self.codes, self.texts = table.texts(j, as_written=True)
        self.lists: dict[int, list[str]] = {}
        self.plain: dict[int, str] = {}
        for code in np.unique(self.codes[self.codes >= 0]).tolist():
            text = self.texts[code].strip()
            try:
                found = None if is_placeholder(text) or text in known else syntax.items(text)
            except syntax.NotUnderstood as why:
                raise self.error(code, str(why)) from None
            if found is None:
                self.plain[code] = text
            else:
                self.lists[code] = found
        self._settle_brackets(known)

    def _settle_brackets(self, known: Collection[str]) -> None:
        """[b], (b), {b} and <b> may be tags as they stand, so the other fields decide."""
        listing = {self.texts[code][:1] for code, found in self.lists.items() if len(found) > 1}
        cut = (re.split("[;|,]", text) for text in self.plain.values())
        beside_others = {tag.strip() for tags in cut if len(tags) > 1 for tag in tags}
        for code in [code for code in self.lists if self.texts[code] in beside_others]:
            self.plain[code] = self.texts[code]
            del self.lists[code]
        for code, text in list(self.plain.items()):
            inside = syntax.enclosed(text)
            if inside is None or text in known or text in beside_others or is_placeholder(text):
                continue
            if text[0] in listing or inside in known:
                self.lists[code] = [inside]
                del self.plain[code]
            elif text[0] == "[" or any(mark in inside for mark in ";|"):
                self.plain[code] = inside  # No field shows yet what separates its items.

    def error(self, code: int, why: str) -> DataError:
        place = self.table.place(int((self.codes == code).argmax()))
        return DataError(f"{place}: {shown(self.texts[code], 80)} in {shown(self.name)} {why}")
