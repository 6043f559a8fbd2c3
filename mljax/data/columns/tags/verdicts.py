"""A field beside a tag's name that says whether the tag applies, in an object or in a column."""

import math
import re

import numpy as np

from mljax.data import fields
from mljax.data.columns import marks
from mljax.data.columns.lookup import among
from mljax.data.errors import DataError, notice, shown
from mljax.data.options import Options
from mljax.data.table import Table

_AFFIRMING = re.compile(
    r"(?:is[ _]?)?(verdict|answer|decision|val(ue)?|status|state|flag|appl(ies|icable)|present|on"
    r"|accept(ed)?|approved|selected|checked|active|enabled|correct|relevant|positive|valid"
    r"|confidence|score|prob(ability)?)"
)
_DENYING = re.compile(r"(?:is[ _]?)?(reject(ed)?|deleted|removed|disabled|negated|excluded|absent)")
_MOST_DECISIONS = 8  # Spellings, in a column of accept and reject.


def is_named(name: str) -> bool:
    name = fields.folded(name)
    return bool(_AFFIRMING.fullmatch(name) or _DENYING.fullmatch(name))


def meaning(name: str, text: str) -> float | None:
    """What the field `name` says of a tag: 1, 0, NaN if undecided, or None if it is no verdict."""
    amount = marks.meaning(text, None)
    if _DENYING.fullmatch(fields.folded(name)):
        return None if amount is None else float(not amount > 0)
    if amount is not None and 0 < amount < 0.5:  # A low score is no yes, but need not be a no.
        return math.nan
    return amount if amount is None or math.isnan(amount) else float(amount > 0)


def find(table: Table, tags: list[int], options: Options) -> tuple[int, np.ndarray] | None:
    """The column that judges each line's tags, and its meaning in each line."""
    features = among(table.names, options.nominal) | among(table.names, options.numeric)
    features |= among(table.names, options.text)
    if options.encoding:
        features |= {j for j, name in enumerate(table.names) if name in options.encoding["columns"]}
    if table.is_sparse or options.has_first_rules:
        return None
    others = [j for j in range(len(table.names)) if j not in {*tags, *features, *table.vectors}]
    found = [(j, values) for j in others if (values := _as_verdicts(table, j)) is not None]
    if len(found) > 1:
        names = " and ".join(shown(table.names[j]) for j, _ in found[:2])
        if not all(np.array_equal(found[0][1], values, equal_nan=True) for _, values in found):
            raise DataError(f"Both {names} seem to say whether a tag applies. Rename one.")
    return found[0] if found else None


def _as_verdicts(table: Table, j: int) -> np.ndarray | None:
    """A feature may be called "value" too. But it would not differ among the lines of one row."""
    name, texts = table.names[j], table.categories.get(j, ())
    words = {fields.folded(text) for text in texts[: _MOST_DECISIONS + 1]} - {""}
    are_decisions = bool(words) and words <= marks.DECISIONS.keys()
    is_plain = fields.folded(name) == "verdict" or (
        are_decisions and fields.folded(name) == "answer"
    )
    if not (is_plain or (is_named(name) and table.varies_in_a_row(j) is not None)):
        if are_decisions and words & {"reject", "rejected"}:
            notice(
                f"{shown(name)} is not taken to say whether a line's tags apply. If it does, call "
                "it verdict."
            )
        return None
    codes, texts = table.texts(j, as_written=True)
    values = [meaning(name, text) for text in (*texts, "")]
    return None if None in values else np.array(values)[codes]
