"""What a cell says about a label: that it applies, that it does not, or that nobody decided."""

import math
import re

from mljax.data import fields

DECISIONS = {
    **dict.fromkeys(("accept", "accepted"), 1.0),
    **dict.fromkeys(("reject", "rejected"), 0.0),
    **dict.fromkeys(("ignore", "ignored", "skip", "skipped"), math.nan),
}
_WORDS = {
    **DECISIONS,
    **dict.fromkeys(("checked", "ticked", "selected", "on", "present", "positive", "correct"), 1.0),
    **dict.fromkeys(("approved", "active", "enabled", "✓", "✔", "✔️", "☑", "✅"), 1.0),
    **dict.fromkeys(("unchecked", "unticked", "unselected", "deselected", "off", "absent"), 0.0),
    **dict.fromkeys(("negative", "incorrect", "wrong", "inactive", "disabled", "nope", "☐"), 0.0),
    **dict.fromkeys(("unknown", "unsure", "uncertain", "maybe", "missing", "pending"), math.nan),
}
_BLANKS = ("", "-", "--", "–", "—")


def meaning(text: str, decimal: str | None = ".") -> float | None:
    """As `fields.value`, with the words of surveys and annotation tools. NaN is undecided."""
    if (amount := fields.value(text, decimal)) is not None:
        return amount
    word = fields.folded(text)
    if word.startswith("not ") and _WORDS.get(word[4:]) == 1:
        return 0.0
    return _WORDS.get(word)


def is_unsure(text: str) -> bool:
    return math.isnan(_WORDS.get(fields.folded(text), 0))


def is_blank(text: str) -> bool:
    """Whether nothing was ticked. Unlike ? or N/A, that need not mean unknown."""
    return text.strip() in _BLANKS


def is_own_name(text: str, column: str) -> bool:
    """As "boat" is in the column "q1_boat", or a survey's code 3 in "q1_3"."""
    text, column = (fields.folded(name.replace("_", " ")) for name in (text, column))
    is_word = re.search(rf"(?<!\w){re.escape(text)}(?!\w)", column)
    return bool(is_word) and not is_blank(text) and fields.value(text) != 0
