"""Predictions as the lines of a CSV or JSON Lines file, each after the columns kept of its row."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mljax.messages.escaping import csv_line, one_line, spreadsheet_safe

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class Predictions(NamedTuple):
    """What there is to write, and how much of it was asked for."""

    names: Sequence[str]
    scores: np.ndarray
    predicted: np.ndarray
    kept: dict[str, list[str]]
    with_scores: bool
    top: int | None  # At most the number of labels.


def as_csv(found: Predictions, *, is_first: bool, for_terminal: bool) -> Iterator[str]:
    """The header, if these are the first rows, and then a line for each."""

    def safe(text: str) -> str:
        # CSV cannot escape a terminal's controls.
        return spreadsheet_safe(one_line(text) if for_terminal else text)

    def cell(text: str) -> str:
        # A number is no formula, and as an id it must still match the input's.
        return text if _NEGATIVE_NUMBER.fullmatch(text) else safe(text)

    header = names = [safe(name) for name in found.names]
    if found.top is not None:
        kinds = ("label", "score") if found.with_scores else ("label",)
        header = [f"{kind}_{place + 1}" for place in range(found.top) for kind in kinds]
    if is_first:
        yield csv_line([*_distinct(list(found.kept), header, safe), *header])
    kept = [map(cell, column) for column in found.kept.values()]
    for *first, rest in zip(*kept, _entries(found, names), strict=True):
        yield csv_line([*first, *rest])


def _entries(found: Predictions, names: list[str]) -> list[list[str]]:
    # NumPy writes the fewest digits that give a float32 back, where Python would write 17.
    scores = found.scores
    if found.top is None:
        table = scores if found.with_scores else found.predicted.astype("int8")
        return table.astype(str).tolist()
    best = _best(scores, found.top)
    columns = [np.array(names, object)[best]]
    if found.with_scores:
        columns.append(np.take_along_axis(scores, best, -1).astype(str))
    return np.stack(columns, -1).reshape(len(best), -1).tolist()


def as_json_lines(found: Predictions) -> Iterator[str]:
    """An object for each row. It is all ASCII, so its escapes keep a terminal safe."""
    keys = _distinct(list(found.kept), ["labels", "scores"], str)
    for row, scores in enumerate(found.scores):
        if found.top is None:
            listed, scored = found.predicted[row].nonzero()[0], np.arange(len(scores))
        else:
            listed = scored = _best(scores, found.top)
        texts = (column[row] for column in found.kept.values())
        record: dict[str, Any] = dict(zip(keys, texts, strict=True))
        record["labels"] = [found.names[j] for j in listed]
        if found.with_scores:
            pairs = zip(scored.tolist(), scores[scored].astype(str), strict=True)
            record["scores"] = {found.names[j]: float(score) for j, score in pairs}
        yield json.dumps(record) + "\n"


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The numbers of the best labels, best first. Those that tie keep the model's order."""
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]


def _distinct(kept: list[str], others: list[str], written: Callable[[str], str]) -> list[str]:
    """The `kept` columns' names as they are `written`, changed where they would repeat another."""
    wanted, taken, names = set(map(written, kept)), set(others), []
    for original in kept:
        name = original
        while written(name) in taken or (name != original and written(name) in wanted):
            name = f"input_{name}"
        if name != original:
            warnings.warn(
                f"The kept column {original!r} is written as {name!r}, since the output has "
                "another use for its name.",
                stacklevel=2,
            )
        taken.add(written(name))
        names.append(written(name))
    return names
