"""Learner names, grids and conditions, as typed on the command line."""

import json
import re
from typing import Any

from mljax import learners as registry


def learner(name: str) -> str:
    """The registry's name for a learner that was typed as the tables show it."""
    if name in registry.NAMES:
        return name
    from mljax.learners.adapter import built_in

    by_title = {learner.title.lower(): learner.name for learner in built_in()}
    return by_title.get(name.lower(), name)


def grid(options: list[str], threshold: str | None = None) -> dict[str, list[Any]]:
    """The values of each key, from options such as k=3,5,7."""
    parsed = _values_by_key(options, "--grid", "k=3,5,7")
    if threshold and "threshold" in parsed:
        raise ValueError("--threshold is given beside --grid threshold=. Leave out one.")
    return parsed


def conditions(options: list[str]) -> dict[str, list[Any]]:
    parsed = _values_by_key(options, "--condition", "hidden_labels=0,0.3")
    return {name.replace("-", "_"): values for name, values in parsed.items()}


def _values_by_key(options: list[str], flag: str, example: str) -> dict[str, list[Any]]:
    parsed: dict[str, list[Any]] = {}
    for option in options:
        key, _, values = (part.strip() for part in option.partition("="))
        # Commas separate values, except within brackets: hidden=[64,64],[128].
        texts = re.findall(r"\[[^\]]*\]|[^\s,]+", values)
        if not key or not texts or "=" in values:
            raise ValueError(
                f"{flag} takes one key and its values, as in {flag} {example}, but got {option!r}. "
                f"Repeat {flag} for another key."
            )
        parsed.setdefault(key, []).extend(map(_value, texts))
    return parsed


def _value(text: str) -> Any:
    if text == "None":
        return None
    for convert in (int, float, lambda text: json.loads(text.lower())):
        try:
            return convert(text)
        except ValueError:
            pass
    return text
