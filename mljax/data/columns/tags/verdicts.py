"""A field beside a tag's name that says whether the tag applies, in an object or in a column."""

import math
import re
from collections.abc import Iterable

import numpy as np

from mljax.data import fields
from mljax.data.columns import marks
from mljax.data.columns.lookup import among
from mljax.data.errors import DataError, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

_AFFIRMING = re.compile(
    r"(?:is[ _]?)?(verdict|answer|decision|val(ue)?|status|state|flag|appl(ies|icable)|present|on"
    r"|accept(ed)?|approved|selected|checked|active|enabled|correct|relevant|positive|valid"
    r"|relevance|confidence|score|prob(ability)?)"
)
_DENYING = re.compile(r"(?:is[ _]?)?(reject(ed)?|deleted|removed|disabled|negated|excluded|absent)")
_MOST_DECISIONS = 8  # Spellings, in a column of accept and reject.


def is_named(name: str) -> bool:
    name = fields.folded(name)
    return bool(_AFFIRMING.fullmatch(name) or _DENYING.fullmatch(name))


def meaning(name: str, text: str) -> float | None:
    """What the field `name` says of a tag: yes if above 0, no if 0, and NaN if it is undecided.

    None if it is no verdict at all.
    """
    amount = marks.meaning_with_x(text, None)
    if _DENYING.fullmatch(fields.folded(name)):  # It may hold a date or a reason.
        return float(amount is not None and not amount > 0)
    return math.nan if amount is not None and amount < 0 else amount


def notice_low(scores: Iterable[float], name: str) -> None:
    if (lowest := min((score for score in scores if score > 0), default=1)) < 0.5:
        notice(
            f"{shown(name)} has scores as low as {lowest:g}, but each tag above 0 is read as true. "
            "Remove any that do not apply."
        )


def find(
    table: Table, tags: list[int], options: Options, *, is_one_each: bool
) -> tuple[int, np.ndarray] | None:
    """The column that judges each line's tags, and what it says in each: 1, 0 or NaN.

    `is_one_each` says that no line has more than one tag.
    """
    if table.is_sparse or options.has_first_rules:
        return None
    taken = {*tags, *table.vectors}
    for spec in (options.nominal, options.numeric, options.text):
        taken |= among(table.names, spec)
    if options.encoding:
        taken |= {j for j in map(table.find, options.encoding["columns"]) if j is not None}
    dropped, sure, likely, possible = among(table.all_names, options.drop), [], [], []
    for j in (j for j in range(len(table.names)) if j not in taken):
        name = fields.folded(table.names[j])
        has_decisions = bool(_few_words(table, j) & marks.DECISIONS.keys())
        if name in ("verdict", options.remembered("verdict")) or (
            name == "answer" and has_decisions
        ):
            sure.append(j)
        elif is_named(name) and table.varies_in_a_row(j):  # As no feature of a merged row does.
            likely.append(j)
        elif (is_named(name) or has_decisions) and j not in dropped:
            possible.append(j)
    for columns in (sure, [j for j in likely if j not in dropped], likely):
        found = [(j, said) for j in columns if (said := _said(table, j, options)) is not None]
        if len(found) > 1 and not np.array_equal(found[0][1], found[1][1], equal_nan=True):
            names = " and ".join(shown(table.names[j]) for j, _ in found[:2])
            raise DataError(f"Both {names} seem to say whether a tag applies. Call one verdict.")
        if found:
            return found[0]
    for j in possible if is_one_each and not options.encoding else ():
        _check_is_not_yes_no(table, j, options)
    return None


def _few_words(table: Table, j: int) -> set[str]:
    texts = table.categories.get(j, ())
    return set(map(fields.folded, texts)) if len(texts) <= _MOST_DECISIONS else set()


def _said(table: Table, j: int, options: Options) -> np.ndarray | None:
    name, (codes, texts) = table.names[j], table.texts(j, as_written=True)
    unknown, texts = marks.places_of(options.settled("unknown_label"), texts), (*texts, "")
    found = [math.nan if k in unknown else meaning(name, text) for k, text in enumerate(texts)]
    if None in found:
        if len(texts) <= _MOST_DECISIONS and (0 in found or table.varies_in_a_row(j)):
            raise DataError(
                f"{shown(name)} seems to say whether a tag applies, but has "
                f"{shown(texts[found.index(None)])}. Write accept, reject or ignore, or rename it."
            )
        return None
    values = np.array(found, float)
    notice_low(values, name)
    if not (values == 0).any():  # Only then is -1 surely a no.
        values[[k for k in marks.places_of(-1, texts) if k not in unknown]] = 0
    is_ticked = not ((values == 0).any() or _few_words(table, j) & marks.DECISIONS.keys())
    if (options.settled("missing_labels") or ("false" if is_ticked else None)) == "false":
        values[np.isnan(values) & [marks.is_blank(text) for text in texts]] = 0
    return np.sign(values)[codes]


def _check_is_not_yes_no(table: Table, j: int, options: Options) -> None:
    """Beside a lone tag, a column of yes and no with such a name could be either."""
    name, texts = table.names[j], table.texts(j)[1]
    if {marks.meaning(text) for text in texts if not marks.is_unsure(text)} in ({0, 1}, {-1, 1}):
        cure = f"name it in {option('numeric')}, {option('nominal')} or {option('drop')}"
        raise DataError(
            f"{shown(name)} may say whether a line's tag applies. If so, call it verdict. If not, "
            f"{'remove it' if options.labels_file is not None else cure}."
        )
