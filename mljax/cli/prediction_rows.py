"""Predictions as the lines of a CSV or JSON Lines file, each after the columns kept of its row."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mljax.data.batches import most_rows
from mljax.messages.escaping import csv_line, one_line, spreadsheet_safe
from mljax.metrics import TopK
from mljax.models import top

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

    if is_first:
        header = _header(found, safe)
        yield csv_line([*_distinct(list(found.kept), header, safe), *header])
    kept = [map(cell, column) for column in found.kept.values()]
    for *first, rest in zip(*kept, _entries(found, safe), strict=True):
        yield csv_line([*first, *rest])


def _header(found: Predictions, safe: Callable[[str], str]) -> list[str]:
    if found.top is None:
        return [safe(name) for name in found.names]
    kinds = ("label", "score") if found.with_scores else ("label",)
    return [f"{kind}_{place + 1}" for place in range(found.top) for kind in kinds]


def _entries(found: Predictions, safe: Callable[[str], str]) -> list[list[str]]:
    # NumPy writes the fewest digits that give a float32 back, where Python would write 17.
    if found.top is None:
        table = found.scores if found.with_scores else found.predicted.astype("int8")
        return table.astype(str).tolist()
    labels, scores = _best(found, found.top)
    used, places = np.unique(labels, return_inverse=True)
    columns = [np.array([safe(found.names[j]) for j in used], object)[places]]
    if found.with_scores:
        columns.append(scores.astype(str))
    return np.stack(columns, -1).reshape(len(labels), -1).tolist()


def as_json_lines(found: Predictions) -> Iterator[str]:
    """An object for each row. It is all ASCII, so its escapes keep a terminal safe."""
    keys = _distinct(list(found.kept), ["labels", "scores"], str)
    best = None if found.top is None else _best(found, found.top).labels
    for row, scores in enumerate(found.scores):
        if best is None:
            listed, scored = found.predicted[row].nonzero()[0], np.arange(len(scores))
        else:
            listed = scored = best[row]
        texts = (column[row] for column in found.kept.values())
        record: dict[str, Any] = dict(zip(keys, texts, strict=True))
        record["labels"] = [found.names[j] for j in listed]
        if found.with_scores:
            pairs = zip(scored.tolist(), scores[scored].astype(str), strict=True)
            record["scores"] = {found.names[j]: float(score) for j, score in pairs}
        yield json.dumps(record) + "\n"


def _best(found: Predictions, count: int) -> TopK:
    return top.of_batch(found.scores, count, most_rows(len(found.names)))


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
