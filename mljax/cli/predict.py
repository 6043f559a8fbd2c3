"""`mljax predict`: a saved model's labels or scores for the rows of a file."""

import sys
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer

import mljax
from mljax.cli import compile_cache, destination, resources
from mljax.cli.reading import with_reader_options
from mljax.cli.terminal import tell
from mljax.data.formats import FORMATS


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
    keep: Annotated[
        str | None,
        typer.Option(metavar="COLUMNS", help="Columns to copy to the front, as in id,title."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="List each row's K best labels, best first."),
    ] = None,
    per_label: Annotated[
        bool,
        typer.Option(
            "--per-label", help="Also show each label's precision, recall, F1 and support."
        ),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Let --out replace a file that holds other data.")
    ] = False,
    reading: dict[str, Any],
) -> None:
    """Predict each row's labels with a saved model, and measure them if the file has labels."""
    from mljax.cli import prediction_metrics, prediction_rows
    from mljax.data import load
    from mljax.data.errors import counted, listed
    from mljax.models import storage
    from mljax.models.model import Model, evaluate

    inputs = [model, data, reading.get("xml"), reading.get("labels_file")]
    target = None if out is None else destination.checked(out, inputs)
    if target is not None and target.exists() and storage.is_model_file(target):
        raise ValueError(f"--out {out} would overwrite a model. Give another name.")
    fitted = storage.read(model)
    if not isinstance(fitted, Model):
        raise ValueError(
            f"{model} holds params from mljax.save, which have no column or label names. "
            "Open it in Python with mljax.load, or make a model with `mljax fit`."
        )
    names = fitted.label_names
    dataset = load(data, encoding=fitted.encoding, sparse=True, keep=keep, **reading)
    if per_label and dataset.y is None:
        raise ValueError(
            f"--per-label needs each row's true labels, but {data} does not have the model's: "
            f"{listed(names)}. Say where they are with --labels or --tags, or drop --per-label."
        )
    compile_cache.enable()
    with mljax.memory_budget(memory):
        values, predicted = evaluate(fitted, dataset)

    if top is not None and top > len(names):
        tell(f"--top {top}: the model has {counted(len(names), 'label')}, so all are listed.")
        top = len(names)
    kept = _in_order_named(dataset.kept or {}, keep)
    found = prediction_rows.Predictions(names, values, predicted, kept, scores, top)
    if (
        output_format is None
        and out is not None
        and out.suffix.lower() in FORMATS["jsonl"].suffixes
    ):
        output_format = Format.jsonl
    if output_format is Format.jsonl:
        pieces = prediction_rows.as_json_lines(found)
    else:
        pieces = prediction_rows.as_csv(found, for_terminal=target is None and sys.stdout.isatty())
    if target is None:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    else:  # Text from JSON can hold half of a surrogate pair, which UTF-8 cannot.
        contents = b"".join(piece.encode(errors="backslashreplace") for piece in pieces)
        if not (force or destination.may_replace(target, contents)):
            raise ValueError(
                f"--out {out} holds other data than what `mljax predict` last wrote there. Give "
                "another name, or --force to replace it."
            )
        destination.write_predictions(target, contents)
    if dataset.y is not None:
        stream = sys.stderr if target is None else sys.stdout
        prediction_metrics.print_standard(dataset, values, predicted, top, stream)
        if per_label:
            prediction_metrics.print_per_label(dataset, names, predicted, top, stream)


def _in_order_named(kept: dict[str, list[str]], keep: str | None) -> dict[str, list[str]]:
    """`kept`, which is in the file's order, in that of the names and patterns in `keep`."""
    from mljax.data.columns.lookup import parts
    from mljax.data.fields import folded

    names: list[str] = []
    for part in parts(keep):
        names += (
            [name for name in kept if name == part]
            or [name for name in kept if folded(name) == folded(part)]
            or [name for name in kept if fnmatchcase(name, part)]
            or [name for name in kept if fnmatchcase(folded(name), folded(part))]
        )
    return {name: kept[name] for name in (*names, *kept)}
