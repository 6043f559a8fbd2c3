"""The columns whose fields list labels, with each distinct field parsed once."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from mljax.data import fields
from mljax.data.columns import marks
from mljax.data.columns.tags import syntax, verdicts
from mljax.data.errors import DataError, shown
from mljax.data.table import Table

_PLACEHOLDERS = fields.MISSING_NUMBER | {
    *("---", "...", "…", "\\n", "n.a.", "nil", "<null>", "(null)", "(blank)", "(empty)"),
    *("no tags", "no labels", "(no genres listed)", "<none>", "undefined"),
}


def is_placeholder(text: str) -> bool:
    """Whether people write `text` for "nothing here"."""
    return text.lower() in _PLACEHOLDERS or text == "NaT"


def is_gap(text: str) -> bool:
    """Whether it is a placeholder such as N/A, for "not known". None and - say "no tags"."""
    return text.lower() in fields.MISSING_TEXT or text in ("NA", "<NA>")


class Column:
    """One column or several, read as one. `codes` has each line's fields, with -1 for an empty one.

    Every code is a key of `lists` or of `plain`.
    """

    def __init__(
        self,
        table: Table,
        places: Sequence[int],
        known: Collection[str] = (),
        unknown: str | float | None = None,
    ) -> None:
        """`known` are the tags of an earlier file. A field that is `unknown` counts as empty."""
        self.table, self.places = table, places
        self.name = ", ".join(table.names[j] for j in places)
        distinct: dict[str, int] = {}
        self.codes = np.empty((len(table), len(places)), int)
        for k, (codes, texts) in enumerate(table.texts(j, as_written=True) for j in places):
            if len(places) > 1 and all(re.fullmatch(r"(\d+\.0)?", text) for text in texts):
                texts = tuple(text[:-2] for text in texts)  # So pandas saves codes beside gaps.
            shared = [distinct.setdefault(text, len(distinct)) for text in texts]
            self.codes[:, k] = np.array([*shared, -1])[codes]
        self.texts = tuple(distinct)
        unknowns = np.isin(self.codes, marks.places_of(unknown, self.texts))
        self.codes[unknowns], self.is_unknown = -1, unknowns.sum(1) > 0
        self.lists: dict[int, list[str]] = {}
        self.plain: dict[int, str] = {}
        # The tags of which a field says that they do not apply, or that nobody has decided.
        self.denied: dict[int, list[str]] = {}
        self.undecided: dict[int, list[str]] = {}
        objects: dict[int, dict[str, float]] = {}
        for code in np.unique(self.codes[self.codes >= 0]).tolist():
            text = self.texts[code].strip()
            try:
                found = None if is_placeholder(text) or text in known else syntax.items(text)
            except syntax.NotUnderstood as why:
                raise self.error(code, str(why)) from None
            if found is None:
                self.plain[code] = text
            elif isinstance(found, list):
                self.lists[code] = found
            else:
                objects[code] = found
        self.has_objects = bool(objects)
        self._sort_by_verdict(objects)
        self._settle_brackets(known)

    @property
    def has_one_tag_each(self) -> bool:
        """Whether a row's other tags have their own places, so that a field is seldom a list."""
        has_lines = self.table.merged is not None and np.bincount(self.table.merged.rows).max() > 1
        return len(self.places) > 1 or self.has_objects or has_lines

    def _sort_by_verdict(self, objects: dict[int, dict[str, float]]) -> None:
        pairs = {pair for found in objects.values() for pair in found.items() if pair[1] >= 0}
        # {"label": "cat", "value": 0} may number a tag, as the options of a menu do.
        are_ids = any(said > 1 for _, said in pairs) and len(dict(pairs)) == len(pairs)
        verdicts.notice_low((said for _, said in pairs), self.name)
        for code, found in objects.items():
            self.lists[code] = [
                tag for tag, said in found.items() if said > 0 or (are_ids and said == 0)
            ]
            self.denied[code] = [tag for tag, said in found.items() if said == 0 and not are_ids]
            self.undecided[code] = [tag for tag, said in found.items() if math.isnan(said)]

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
        line, k = np.argwhere(self.codes == code)[0]
        place, name = self.table.place(int(line)), self.table.names[self.places[k]]
        return DataError(f"{place}: {shown(self.texts[code], 80)} in {shown(name)} {why}")
