"""How good a model's predictions were, for a file that has labels."""

import math
from collections.abc import Sequence
from typing import TextIO

from rich.cells import cell_len

from mljax.data.errors import counted
from mljax.messages.escaping import one_line
from mljax.models.measuring import Measures

_WIDEST_NAME = 40  # A longer one shifts only its own line.


def print_standard(measures: Measures, top: int | None, stream: TextIO) -> None:
    values = measures.overall()
    print(_title("Metrics", measures, top), file=stream)
    for name, value in values.items():
        print(f"  {name:<{max(map(len, values))}}  {value:.4f}", file=stream)


def print_per_label(
    measures: Measures, names: Sequence[str], top: int | None, stream: TextIO
) -> None:
    columns = {
        heading: [heading, *map(_text, values.tolist())]
        for heading, values in measures.by_label().items()
    }
    labels = ["label", *map(one_line, names)]
    width = min(max(map(cell_len, labels)), _WIDEST_NAME)
    widths = [max(map(len, texts)) for texts in columns.values()]
    print(_title("Each label", measures, top), file=stream)
    for label, *texts in zip(labels, *columns.values(), strict=True):
        padding = " " * (width - cell_len(label))
        print(f"  {label}{padding}", *map(str.rjust, texts, widths), sep="  ", file=stream)


def _title(subject: str, measures: Measures, top: int | None) -> str:
    cells = "the known labels of " if measures.has_unknown else ""
    whose = "" if top is None else f", for the model's own decisions and not the top {top}"
    return f"{subject} on {cells}{counted(measures.rows, 'row')}{whose}:"


def _text(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return "–" if math.isnan(value) else f"{value:.4f}"
