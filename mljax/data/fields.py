"""What the text of one field means: a number, yes or no, or nothing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_SPREADSHEET_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"),
)
# "NA", "None" and "-" are real categories too, so they are missing only among numbers.
FIRST_MISSING_TEXT = frozenset({"", "?", "n/a", "#n/a", "nan", "null"})  # By the first rules.
MISSING_TEXT = FIRST_MISSING_TEXT.union(_SPREADSHEET_ERRORS)
MISSING_NUMBER = MISSING_TEXT | {"na", "<na>", "none", "-", "--", "–", "—", "."}
_TRUTH = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "nein", "faux", "non", "falso"), 0.0),
}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{thousands} '’])\d{{3}}(?:\1\d{{3}})*|\d+"
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[+-]?(?:{digits}(?:e[+-]?\d+)?|inf(?:inity)?)", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_AMOUNT = re.compile(r"([$€£¥] ?)?[+-]?\d[\d.,]*( ?[^\d\s.,+-][^\d\s]{0,7})?")
_SIGNED_BY_ACCOUNTANTS = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([t ]\d\d?:\d\d.*)?"
)


def folded(text: str) -> str:
    """`text` without the differences that typing makes: case, width and spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def composed(text: str) -> str:
    """With its accents composed. That could change a file's syntax, so it is for parsed fields."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def number(text: str, decimal: str | None = ".") -> float | None:
    """The number in `text`: NaN if it is missing, and None if it is something else.

    With `decimal=None`, a number that depends on the decimal mark, like 1,234, gives None.
    """
    if decimal is None:
        readings = {number(text, mark) for mark in ".,"} - {None}
        return readings.pop() if len(readings) == 1 else None
    text = folded(text).replace("−", "-")
    if text in MISSING_NUMBER:
        return math.nan
    if not (found := _NUMBER[decimal].fullmatch(text)):
        return None
    return float((text.replace(found[1], "") if found[1] else text).replace(",", "."))


def value(text: str, decimal: str | None = ".") -> float | None:
    """As `number`, but yes and no in their usual spellings are 1 and 0."""
    truth = _TRUTH.get(folded(text))
    return number(text, decimal) if truth is None else truth


def decimal_marks(text: str) -> str:
    """The marks with which `number` can read `text`. If there is just one, that proves it."""
    return "".join(mark for mark in ".," if number(text, mark) is not None)


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    readings = (number(text, mark) for mark in ".,")
    return any(reading is not None and not math.isnan(reading) for reading in readings)


def are_yes_no(texts: Iterable[str]) -> bool:
    words = {folded(text) for text in texts}
    # A lone "F" or "N" is more likely a category than a no.
    letters = {word for word in words if len(word) == 1 and word.isalpha()}
    return (
        bool(words)
        and all(value(word) in (0, 1) for word in words)
        and (letters in (set(), {"y", "n"}, {"t", "f"}))
    )


def are_amounts(texts: Iterable[str]) -> bool:
    """Whether these are numbers mostly in one unit, like 12 kg or $5, or with a sign like (12)."""
    units: Counter[str] = Counter()
    for text in texts:
        if found := _AMOUNT.fullmatch(text):
            units["".join(part.strip() for part in found.groups(""))] += 1
        elif not _SIGNED_BY_ACCOUNTANTS.fullmatch(text):
            return False
    del units[""]
    # A few values, such as 720p, 1080p and 4K, are categories.
    return len(units) <= 1 or max(units.values()) >= max(0.75 * units.total(), 10)


def are_dates(texts: Iterable[str]) -> bool:
    return all(_DATE.fullmatch(text.lower()) for text in texts)


def near_twins(texts: Iterable[str]) -> list[str]:
    """Two texts that differ only as by a slip in typing, or none."""
    first: dict[str, str] = {}
    for text in sorted(texts):
        if (twin := first.setdefault(folded(text).rstrip("."), text)) != text:
            return [twin, text]
    return []


def spelled(amount: float) -> str:
    """A number as the name of a category."""
    return str(int(amount)) if amount.is_integer() else repr(amount)
