"""How a file's columns became `x` and `y`, as plain JSON data that a saved model can carry."""

import math
from typing import Any, NotRequired, TypedDict, cast

from mljax.data.errors import DataError, option

VERSION = 3
REVISION = 2
"""Of the rules for reading cells, kept in `reading`. A model goes on with those it was made by."""
_KINDS = ("words", "characters")


class Text(TypedDict):
    columns: list[str]
    vocabulary: dict[str, Any]
    """The `terms` and their `idf`, for "words" and then for "characters"."""
    ranges: NotRequired[dict[str, list[float]]]
    """The `shift` and `spread` that scale each feature beside the terms."""


class Encoding(TypedDict):
    version: int
    """1, unless it has a part that came later."""
    columns: list[str]
    """The file's feature columns, in the order of `x`, except that all text comes last there."""
    categories: dict[str, list[str]]
    """The nominal ones among them. The rest are numbers."""
    fill: list[float]
    """The training mean of each column of `x`."""
    labels: list[str]
    reading: dict[str, Any]
    """What was settled while reading: the tag column, the index base and so on."""
    text: NotRequired[Text]
    vectors: NotRequired[dict[str, int]]
    """The columns that hold a vector in each row, and its length."""


def text_columns(encoding: Encoding) -> list[str]:
    return encoding["text"]["columns"] if "text" in encoding else []


def has_first_rules(encoding: Encoding) -> bool:
    """Whether it is from before `REVISION`, and so must read files as it did then."""
    return encoding["reading"].get("revision") != REVISION


def indicators(categories: list[str]) -> list[str]:
    """The categories that get a column of `x`. Of two, the second is enough."""
    return categories[1:] if len(categories) == 2 else categories


def feature_names(encoding: Encoding) -> tuple[str, ...]:
    names: list[str] = []
    for column in encoding["columns"]:
        if column in encoding["categories"]:
            names += [f"{column}={text}" for text in indicators(encoding["categories"][column])]
        elif column in encoding.get("vectors", {}):
            names += [f"{column}_{k}" for k in range(encoding["vectors"][column])]
        elif column not in text_columns(encoding):
            names.append(column)
    if "text" in encoding:
        vocabulary = encoding["text"]["vocabulary"]
        names += [f"word:{term}" for term in vocabulary["words"]["terms"]]
        names += [f"characters:{term}" for term in vocabulary["characters"]["terms"]]
    return tuple(names)


def column_widths(encoding: Encoding) -> list[tuple[str, int]]:
    """Each column that is no text, with the number of features that it gives."""
    widths = {name: len(indicators(texts)) for name, texts in encoding["categories"].items()}
    widths |= encoding.get("vectors", {})
    return [(c, widths.get(c, 1)) for c in encoding["columns"] if c not in text_columns(encoding)]


def check(given: Any) -> None:
    """Refuses anything but a whole encoding: `given` may have come from a model's file."""
    if isinstance(given, str):
        raise DataError(
            f"encoding= takes a Dataset's .encoding. For a text encoding, use {option('charset')}."
        )
    if isinstance(given, dict) and given.get("version", VERSION) not in range(1, VERSION + 1):
        raise DataError(
            f"The feature encoding has version {given['version']!r}, but this mljax reads "
            f"up to version {VERSION}. Upgrade mljax."
        )
    if not (isinstance(given, dict) and _is_whole(given)):
        raise DataError("The feature encoding is damaged, or is not a Dataset's .encoding.")


def _is_whole(given: dict[str, Any]) -> bool:
    def are_names(names: Any) -> bool:
        return isinstance(names, list) and bool(names) and all(isinstance(n, str) for n in names)

    def are_numbers(values: Any) -> bool:
        return isinstance(values, list) and all(
            isinstance(v, int | float) and math.isfinite(v) for v in values
        )

    def are_terms(part: Any) -> bool:
        match part:
            case {"terms": list(terms), "idf": list(idf)} if not terms or are_names(terms):
                is_one_each = len(set(terms)) == len(terms) == len(idf)
                return is_one_each and are_numbers(idf) and min(idf, default=1) > 0
        return False

    def is_text(text: Any) -> bool:
        match text:
            case {"columns": names, "vocabulary": {"words": words, "characters": characters}}:
                are_columns = are_names(names) and set(names) <= set(given["columns"])
                return are_columns and are_terms(words) and are_terms(characters)
        return False

    def are_ranges(text: Any) -> bool:
        count = len(given["fill"]) - sum(len(text["vocabulary"][kind]["terms"]) for kind in _KINDS)
        match text["ranges"]:
            case {"shift": shift, "spread": spread} if are_numbers(shift) and are_numbers(spread):
                return len(shift) == len(spread) == count and min(spread, default=1) > 0
        return False

    def are_widths(widths: Any) -> bool:
        return (
            isinstance(widths, dict)
            and set(widths) <= set(given["columns"]) - set(given["categories"])
            and all(type(width) is int and width > 0 for width in widths.values())
            and sum(widths.values()) <= len(given["fill"])
        )

    return (
        given.keys() >= Encoding.__required_keys__
        and are_names(given["columns"])
        and are_names(given["labels"])
        and isinstance(given["reading"], dict)
        and isinstance(given["categories"], dict)
        and all(map(are_names, given["categories"].values()))
        and ("text" not in given or is_text(given["text"]))
        and are_numbers(given["fill"])
        and are_widths(given.get("vectors", {}))
        and len(given["fill"]) == len(feature_names(cast(Encoding, given)))
        and ("ranges" not in given.get("text", {}) or are_ranges(given["text"]))
    )
