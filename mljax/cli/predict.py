"""`mljax predict`: a saved model's labels or scores for the rows of a file."""

import json
import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

import mljax
from mljax._files import write_atomically
from mljax._text import csv_text, one_line
from mljax.cli import compile_cache, destination, resources
from mljax.cli.reading import with_reader_options

_ROWS_PER_WRITE = 1024


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


@with_reader_options
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `mljax fit`.")],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A catalog name or a file. Labels are optional.")
    ],
    scores: Annotated[
        bool, typer.Option("--scores", help="Write each label's score, not just yes or no.")
    ] = False,
    output_format: Annotated[
        Format | None,
        typer.Option("--format", help="The default is csv, or jsonl if --out ends in .jsonl."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    memory: resources.Memory = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Predict each row's labels with a saved model, and measure them if the file has labels."""
    from mljax.data import load
    from mljax.models import storage
    from mljax.models.model import Model, evaluate

    target = None if out is None else destination.checked(out, [model, data, reading.get("xml")])
    if target is not None and target.exists() and storage.is_model_file(target):
        raise ValueError(f"--out {out} would overwrite a model. Give another name.")
    fitted = storage.read(model)
    if not isinstance(fitted, Model):
        raise ValueError(
            f"{model} holds params from mljax.save, which have no column or label names. "
            "Open it in Python with mljax.load, or make a model with `mljax fit`."
        )
    dataset = load(data, encoding=fitted.encoding, sparse=True, **reading)
    compile_cache.enable()
    with mljax.memory_budget(memory):
        values, predicted = evaluate(fitted, dataset)

    if output_format is None and out is not None and out.suffix.lower() in (".jsonl", ".ndjson"):
        output_format = Format.jsonl
    names: Sequence[str] = fitted.label_names
    if output_format is Format.jsonl:
        pieces = _json_lines(names, predicted, values if scores else None)
    else:
        if target is None and sys.stdout.isatty():
            names = [one_line(name) for name in names]  # CSV cannot escape a terminal's controls.
        pieces = _csv(names, values if scores else predicted.astype("int8"))
    if target is None:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    else:
        write_atomically(target, b"".join(piece.encode() for piece in pieces))
    if dataset.y is not None:
        _print_metrics(dataset, values, predicted, sys.stderr if target is None else sys.stdout)


def _csv(names: Sequence[str], table: Any) -> Iterator[str]:
    yield csv_text([names])
    for start in range(0, len(table), _ROWS_PER_WRITE):
        # NumPy writes the fewest digits that give a float32 back, where Python would write 17.
        entries = table[start : start + _ROWS_PER_WRITE].astype(str).tolist()
        yield "".join(",".join(row) + "\n" for row in entries)


def _json_lines(names: Sequence[str], predicted: Any, scores: Any) -> Iterator[str]:
    for row, chosen in enumerate(predicted):
        record: dict[str, Any] = {"labels": [names[j] for j in chosen.nonzero()[0]]}
        if scores is not None:
            record["scores"] = dict(zip(names, map(float, scores[row].astype(str)), strict=True))
        yield json.dumps(record) + "\n"


def _print_metrics(dataset: Any, scores: Any, predicted: Any, stream: TextIO) -> None:
    from mljax.data.errors import counted
    from mljax.models.scoring import standard_metrics

    values = standard_metrics(dataset.y, scores, predicted, dataset.known)
    cells = "" if dataset.known is None else "the known labels of "
    print(f"Metrics on {cells}{counted(len(scores), 'row')}:", file=stream)
    for name, value in values.items():
        print(f"  {name:<{max(map(len, values))}}  {value:.4f}", file=stream)
