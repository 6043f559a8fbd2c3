"""The error for a mistyped name."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_LEAST_LIKENESS = 0.6
_MOST_HINTS, _MOST_LISTED = 5, 200


def unknown(kind: str, name: object, valid: Iterable[str]) -> ValueError:
    """An error that gives the nearest valid names and lists the valid ones."""
    valid = list(valid)
    nearest = _nearest(str(name), valid)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    rest = f" and {len(valid) - _MOST_LISTED:,} more" if len(valid) > _MOST_LISTED else ""
    listed = ", ".join(valid[:_MOST_LISTED]) or "none"
    return ValueError(f"Unknown {kind} {name!r}.{hint} Valid: {listed}{rest}.")


def _nearest(name: str, valid: list[str]) -> list[str]:
    """All that tie, since choosing between micro and macro, say, would mislead."""
    words = _words(name)
    same = [other for other in valid if sorted(_words(other)) == sorted(words)]  # f1_macro
    longer = [other for other in valid if words and set(words) < set(_words(other))]  # f1
    within = [other for other in valid if f"_{other}_" in f"_{'_'.join(words)}_"]  # coverage_error
    # A last word that is right says what kind of thing is meant: label_auc is no label_accuracy.
    same_kind = [other for other in valid if _words(other)[-1:] == words[-1:]] or valid
    likeness = {other: _likeness("".join(words), "".join(_words(other))) for other in same_kind}
    best = max([(_LEAST_LIKENESS, 0.0), *likeness.values()])
    closest = [other for other in same_kind if likeness[other] == best]
    return (same or longer or within or closest)[:_MOST_HINTS]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _likeness(typed: str, valid: str) -> tuple[float, float]:
    """The share of letters that match in order, and then in any order."""
    matcher = SequenceMatcher(None, valid, typed)
    return matcher.ratio(), matcher.quick_ratio()


def no_direction(metric: str) -> ValueError:
    """The error for choosing by a metric that could be a score or a loss."""
    return ValueError(
        f"Nothing can be chosen by {metric}, since it is not known whether higher is better. "
        "Declare that on the function, as in f.higher_is_better = False, or True."
    )
