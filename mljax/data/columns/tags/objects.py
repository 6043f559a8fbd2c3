"""Objects in a field of tags: a tag with its details, a mapping of tags, or a list of choices."""

import math
from typing import Any

from mljax.data.columns import marks
from mljax.data.columns.tags import verdicts

_NAMES = ("name", "label", "tag")
_LISTS = ("choices", "labels", "tags")


def name(record: dict[str, Any]) -> Any:
    """What names the tag that `record` describes."""
    keys = {key.lower(): found for key, found in reversed(record.items())}
    return next((keys[key] for key in _NAMES if key in keys), None)


def choices(record: dict[str, Any]) -> list[Any] | None:
    """The tags in {"choices": [...]}, as annotation tools wrap them."""
    [(key, found), *others] = record.items()
    return found if key.lower() in _LISTS and isinstance(found, list) and not others else None


def applies(record: dict[str, Any]) -> float:
    """For a tag with its details: 0 if any of them says no, NaN if one is undecided, or a score."""
    found = [
        verdicts.meaning(key, str(value))
        for key, value in record.items()
        # Many tags have an empty "score" or "value" that is no verdict.
        if verdicts.is_named(key) and value not in (None, "")
    ]
    # One that is no verdict says as much as a large number: that the field may be an identifier.
    said = [math.inf if value is None else value for value in found]
    return 0.0 if 0 in said else math.nan if any(map(math.isnan, said)) else min(said, default=1.0)


def mapping(record: dict[str, Any]) -> dict[str, float] | None:
    """For {"sport": true, "news": 0}: each key's 1, 0 or NaN. None if a value is neither."""
    found = {}
    for key, value in record.items():
        said = marks.meaning("" if value is None else str(value), None)
        if said is None or not (said in (0, 1, -1) or math.isnan(said)):
            return None
        found[key] = math.nan if said == -1 else said  # It may mean no, or unknown.
    return found
