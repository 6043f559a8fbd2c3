"""What a cell says about a label: that it applies, that it does not, or that nobody decided."""

import math
from collections.abc import Sequence

from mljax.data import fields

DECISIONS = {
    **dict.fromkeys(("accept", "accepted"), 1.0),
    **dict.fromkeys(("reject", "rejected"), 0.0),
    **dict.fromkeys(("ignore", "ignored", "skip", "skipped"), math.nan),
}
CHECKS = ("✓", "✔", "✔️", "☑", "✅", "√")
_YES = (
    *("checked", "ticked", "selected", "on", "present", "positive", "pos", "correct", "approved"),
    *("agree", "active", "enabled", *CHECKS),
)
_NO = (
    *("unchecked", "unticked", "unselected", "deselected", "off", "absent", "negative", "neg"),
    *("incorrect", "wrong", "disagree", "inactive", "disabled", "declined", "denied", "refuted"),
    *("removed", "deleted", "excluded", "☐"),
)
_UNSURE = ("unknown", "unsure", "uncertain", "maybe", "missing", "pending")
_WORDS = (
    DECISIONS
    | dict.fromkeys(_YES, 1.0)
    | dict.fromkeys(_NO, 0.0)
    | dict.fromkeys(_UNSURE, math.nan)
)
_BLANKS = ("", "-", "--", "–", "—")


def meaning(text: str, decimal: str | None = ".") -> float | None:
    """As `fields.value`, with the words of surveys and annotation tools. NaN is undecided."""
    if (amount := fields.value(text, decimal)) is not None:
        return amount
    word = fields.folded(text)
    if word.startswith("not ") and _WORDS.get(word[4:]) == 1:
        return 0.0
    return _WORDS.get(word)


def meaning_with_x(text: str, decimal: str | None = ".") -> float | None:
    """As `meaning`, where an x can only be a tick."""
    return 1.0 if text.lower() == "x" else meaning(text, decimal)


def places_of(value: str | float | None, texts: Sequence[str]) -> list[int]:
    """Those of `texts` that spell `value`, in any letter case or as an equal number."""
    if value is None:
        return []
    word, amount = fields.folded(str(value)), fields.number(str(value))
    return [
        k
        for k, text in enumerate(texts)
        if fields.folded(text) == word or (amount is not None and fields.number(text) == amount)
    ]


def is_unsure(text: str) -> bool:
    return math.isnan(_WORDS.get(fields.folded(text), 0))


def is_blank(text: str) -> bool:
    """Whether nothing was ticked. Unlike ? or N/A, that need not mean unknown."""
    return text.strip() in _BLANKS
