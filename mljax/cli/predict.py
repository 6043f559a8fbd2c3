"""`mljax predict`: a saved model's labels or scores for the rows of a file."""

import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

import mljax
from mljax.cli import compile_cache, destination, resources
from mljax.cli.reading import with_reader_options
from mljax.cli.terminal import tell
from mljax.data.formats import FORMATS

if TYPE_CHECKING:
    from mljax.data.batches import Batch

_MOST_BYTES_HELD = 2**23  # Longer output waits in a temporary file.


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
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns to copy to the front, as in id,title."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="List each row's K best labels, best first."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="SCORE",
            help="Predict the labels that score above this, or with rcut:K each row's K best.",
        ),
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
    from mljax.data.batches import WIDE_LABELS
    from mljax.data.errors import counted, listed
    from mljax.data.loading import AS_FALSE, NONE_FALSE
    from mljax.models import measuring, storage
    from mljax.models.model import for_each_batch, with_threshold

    inputs = [model, data, reading.get("xml"), reading.get("labels_file")]
    target = None if out is None else destination.checked(out, inputs)
    if target is not None and target.exists() and storage.is_model_file(target):
        raise ValueError(f"--out {out} would overwrite a model. Give another name.")
    fitted = storage.read_model(model)
    names, fitted = fitted.label_names, with_threshold(fitted, threshold)
    if top is not None and top > len(names):
        tell(f"--top {top}: the model has {counted(len(names), 'label')}, so all are listed.")
        top = len(names)
    if (
        output_format is None
        and out is not None
        and out.suffix.lower() in FORMATS["jsonl"].suffixes
    ):
        output_format = Format.jsonl
    if len(names) > WIDE_LABELS and top is None and (scores or output_format is not Format.jsonl):
        tell(f"Each row gets {len(names):,} entries. With --top K, it gets its K best labels.")
    measures = measuring.measures(len(names))
    for_terminal = target is None and sys.stdout.isatty()

    def write(batch: "Batch", values: Any, predicted: Any) -> None:
        kept = _in_order_named(batch.kept, keep or [])
        found = prediction_rows.Predictions(names, values, predicted, kept, scores, top)
        if output_format is Format.jsonl:
            lines = prediction_rows.as_json_lines(found)
        else:
            lines = prediction_rows.as_csv(
                found, is_first=not spool.tell(), for_terminal=for_terminal
            )
        # Text from JSON can hold half of a surrogate pair, which UTF-8 cannot.
        spool.write("".join(lines).encode(errors="backslashreplace"))
        measures.add(batch, values, predicted)

    compile_cache.enable()
    # Nothing is put out before the last row is read, so that an error never leaves only some.
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_HELD) as spool, mljax.memory_budget(memory):
        is_labelled = for_each_batch(fitted, data, write, keep=keep or None, **reading)
        if per_label and not is_labelled:
            raise ValueError(
                f"--per-label needs each row's true labels, but {data} does not have the model's: "
                f"{listed(names)}. Say where they are with --labels or --tags, or drop --per-label."
            )
        _deliver(spool, target, out, force=force)
    if is_labelled and not measures.are_telling:
        tell(f"Warning: {data} is not measured. {NONE_FALSE} {AS_FALSE}")
    elif is_labelled:
        stream = sys.stderr if target is None else sys.stdout
        prediction_metrics.print_standard(measures, top, stream)
        if per_label:
            prediction_metrics.print_per_label(measures, names, top, stream)


def _deliver(contents: IO[bytes], target: Path | None, out: Path | None, *, force: bool) -> None:
    if target is None:
        contents.seek(0)
        sys.stdout.writelines(line.decode() for line in contents)
        sys.stdout.flush()
    elif force or destination.may_replace(target, contents):
        destination.write_predictions(target, contents)
    else:
        raise ValueError(
            f"--out {out} holds other data than what `mljax predict` last wrote there. Give "
            "another name, or --force to replace it."
        )


def _in_order_named(kept: dict[str, list[str]], keep: list[str]) -> dict[str, list[str]]:
    """`kept`, which is in the file's order, in that of the names and patterns in `keep`."""
    from mljax.data.columns.lookup import among, parts_among

    names = list(kept)
    first = [names[j] for part in parts_among(names, keep) for j in sorted(among(names, [part]))]
    return {name: kept[name] for name in (*first, *kept)}
