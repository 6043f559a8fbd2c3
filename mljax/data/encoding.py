"""How a file's columns became `x` and `y`, as plain JSON data that a saved model can carry."""

import math
from typing import Any, TypedDict, cast

from mljax.data.errors import DataError, option

VERSION = 1


class Encoding(TypedDict):
    version: int
    columns: list[str]
    """The file's feature columns, in the order of `x`."""
    categories: dict[str, list[str]]
    """The nominal ones among them. The rest are numbers."""
    fill: list[float]
    """The training mean of each column of `x`."""
    labels: list[str]
    reading: dict[str, Any]
    """What was settled while reading: the tag column, the index base and so on."""


def indicators(categories: list[str]) -> list[str]:
    """The categories that get a column of `x`. Of two, the second is enough."""
    return categories[1:] if len(categories) == 2 else categories


def feature_names(encoding: Encoding) -> tuple[str, ...]:
    names: list[str] = []
    for column in encoding["columns"]:
        if column in encoding["categories"]:
            names += [f"{column}={text}" for text in indicators(encoding["categories"][column])]
        else:
            names.append(column)
    return tuple(names)


def check(given: Any) -> None:
    """Refuses anything but a whole encoding: `given` may have come from a model's file."""
    if isinstance(given, str):
        raise DataError(
            f"encoding= takes a Dataset's .encoding. For a text encoding, use {option('charset')}."
        )
    if isinstance(given, dict) and given.get("version", VERSION) != VERSION:
        raise DataError(
            f"The feature encoding has version {given['version']!r}, but this mljax reads "
            f"version {VERSION}. Upgrade mljax."
        )
    if not (isinstance(given, dict) and _is_whole(given)):
        raise DataError("The feature encoding is damaged, or is not a Dataset's .encoding.")


def _is_whole(given: dict[str, Any]) -> bool:
    def are_names(names: Any) -> bool:
        return isinstance(names, list) and bool(names) and all(isinstance(n, str) for n in names)

    return (
        given.keys() >= Encoding.__required_keys__
        and are_names(given["columns"])
        and are_names(given["labels"])
        and isinstance(given["reading"], dict)
        and isinstance(given["categories"], dict)
        and all(map(are_names, given["categories"].values()))
        and isinstance(given["fill"], list)
        and all(isinstance(v, int | float) and math.isfinite(v) for v in given["fill"])
        and len(given["fill"]) == len(feature_names(cast(Encoding, given)))
    )
