"""The marks in label columns that mean something only among the file's other cells."""

import re
from collections.abc import Collection, Mapping

from mljax.data import fields
from mljax.data.columns import marks

_CROSSES = {"x", "×", "✗", "✘", "❌", "☒"}
_NEGATION = re.compile(r"(not?|non|un|neg|n\W?a|tb[acd]|todo|nil)\b.*")

Words = Mapping[str, Collection[str]]
"""What each label column's cells say, folded, other than blanks."""


def meanings(columns: Words, options: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """For each column, the words that are ticks or crosses. `options` are its `option_texts`."""
    has_checks = any(word in marks.CHECKS for words in columns.values() for word in words)
    found: dict[str, dict[str, float]] = {name: {} for name in columns}
    for name, words in columns.items():
        has_yes = any(marks.meaning(word) == 1 for word in words)
        for word in words:
            if word == options.get(name) or _is_own_name(word, name, words):
                found[name][word] = 1.0
            elif word in _CROSSES and (has_checks or not has_yes):
                found[name][word] = float(not has_checks)
    return found


def option_texts(columns: Words) -> dict[str, str]:
    """Each column's one word, if all have the same, or each its own as in a survey.

    Beside columns of 0 and 1, a word such as "neg" or "later" is no tick.
    """
    if any(len(words) > 1 for words in columns.values()):
        return {}
    lone = {name: word for name, words in columns.items() for word in words}
    distinct = set(lone.values())
    novel = {word for word in distinct if marks.meaning(word) is None} - _CROSSES
    if len(distinct) == 1:
        return lone if novel and not _NEGATION.fullmatch(min(novel)) else {}
    # Then even "None" or "No" is an option's text.
    is_survey = len(distinct) == len(lone) and 2 * len(novel) > len(lone)
    return lone if is_survey and not distinct & {"0", "1", "?", *_CROSSES, *marks.CHECKS} else {}


def _is_own_name(word: str, column: str, words: Collection[str]) -> bool:
    """As "boat" is in the column "q1_boat", or a survey's code 3 in "q1_3"."""
    amount = fields.value(word)
    if len(words) > 2 or not (amount is None or (amount > 1 and len(words) == 1)):
        return False
    if any(marks.meaning(other) not in (0, -1) for other in words if other != word):
        return False
    word, column = (fields.folded(name.replace("_", " ")) for name in (word, column))
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", column))
