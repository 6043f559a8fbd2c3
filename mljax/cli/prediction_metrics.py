"""How good a model's predictions were, for a file that has labels."""

import math
from collections.abc import Sequence
from typing import Any, TextIO

from rich.cells import cell_len

from mljax.data.errors import counted
from mljax.messages.escaping import one_line
from mljax.models import scoring

_WIDEST_NAME = 40  # A longer one shifts only its own line.


def print_standard(
    dataset: Any, scores: Any, predicted: Any, top: int | None, stream: TextIO
) -> None:
    values = scoring.standard_metrics(dataset.y, scores, predicted, dataset.known)
    print(_title("Metrics", dataset, top), file=stream)
    for name, value in values.items():
        print(f"  {name:<{max(map(len, values))}}  {value:.4f}", file=stream)


def print_per_label(
    dataset: Any, names: Sequence[str], predicted: Any, top: int | None, stream: TextIO
) -> None:
    columns = {
        heading: [heading, *map(_text, values.tolist())]
        for heading, values in scoring.label_metrics(dataset.y, predicted, dataset.known).items()
    }
    labels = ["label", *map(one_line, names)]
    width = min(max(map(cell_len, labels)), _WIDEST_NAME)
    widths = [max(map(len, texts)) for texts in columns.values()]
    print(_title("Each label", dataset, top), file=stream)
    for label, *texts in zip(labels, *columns.values(), strict=True):
        padding = " " * (width - cell_len(label))
        print(f"  {label}{padding}", *map(str.rjust, texts, widths), sep="  ", file=stream)


def _title(subject: str, dataset: Any, top: int | None) -> str:
    cells = "" if dataset.known is None else "the known labels of "
    whose = "" if top is None else f", for the model's own decisions and not the top {top}"
    return f"{subject} on {cells}{counted(len(dataset.y), 'row')}{whose}:"


def _text(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return "–" if math.isnan(value) else f"{value:.4f}"
