"""`mljax compare`: a study described by options."""

import json
import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mljax import learners as registry
from mljax.cli import parsing, resources
from mljax.cli.reading import with_reader_options
from mljax.cli.terminal import tell
from mljax.messages.names import unknown

if TYPE_CHECKING:
    from mljax.study.analysis.study_results import Results


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


class Select(StrEnum):
    none = "none"
    validation = "validation"
    test = "test"


@with_reader_options
def compare(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...", help="Catalog names or files. The default, digits, is built in."
        ),
    ] = None,
    learners: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help=f"Any of {', '.join(registry.NAMES)}, or your own as FILE.py:NAME or "
            f"MODULE:NAME, or all. The default is {', '.join(registry.DEFAULT)}.",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="The default is the eleven standard metrics."),
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE,...",
            help="Values to try, as in k=3,5,7, for each learner that has the key. Repeatable.",
        ),
    ] = None,
    select: Annotated[
        Select,
        typer.Option(help="The rows on which to choose from the grid; none shows every setting."),
    ] = Select.none,
    scale: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="standard, minmax or maxabs, fitted on training rows."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="RULE", help="A rule such as pcut, in place of each learner's own."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides the splits and randomised learners.")] = 0,
    output_format: Annotated[
        Format, typer.Option("--format", help="How to print the results.")
    ] = Format.table,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keep results here, to resume or to report on."),
    ] = None,
    scheduler: resources.Scheduler = None,
    workers: resources.Workers = None,
    memory: resources.Memory = None,
    *,
    control: Annotated[
        str | None,
        typer.Option(
            metavar="LEARNER",
            help="Test the others against this on each data set. The default is your own method.",
        ),
    ] = None,
    zero_division: Annotated[
        float | None,
        typer.Option(
            metavar="0|1",
            min=0,
            max=1,
            help="What 0/0 counts as in a metric, as for a row with no label that is given none.",
        ),
    ] = None,
    keep_scores: Annotated[
        bool,
        typer.Option("--keep-scores", help="Keep each split's scores and predictions in --out."),
    ] = False,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            "--condition",
            "--conditions",
            metavar="NAME=VALUE,...",
            help="Train under each value of hidden_labels, dropped_labels, flipped_labels, "
            "train_fraction or seed, as in hidden_labels=0,0.3. Repeatable.",
        ),
    ] = None,
    run_times: resources.RunTimes = False,
    reading: dict[str, Any],
) -> None:
    """Compare learners over five random 80/20 splits."""
    cluster = resources.cluster(scheduler, workers)
    if keep_scores and out is None:
        raise typer.BadParameter("--keep-scores needs a folder to keep them in. Add --out FOLDER.")
    if run_times and out is None and output_format is not Format.table:
        raise typer.BadParameter("Records hold no --run-times. Add --out FOLDER to keep them.")

    from mljax.cli import running
    from mljax.study.spec import study_file

    given = list(map(parsing.learner, _names(learners or [])))
    names = registry.with_all(given or registry.DEFAULT)
    if reading.get("missing_labels") == "mask" or "unknown_label" in reading:
        names = _able_to_mask(names, given)
    document = {
        "seed": seed,
        "data": _data_entries(data or ["digits"], reading),
        "learners": _with_grids(list(dict.fromkeys(names)), parsing.grid(grid or [], threshold)),
        "metrics": _names(metrics) if metrics else None,
        "selection": {"on": select.value},
        "scale": scale,
        "threshold": threshold,
        "control": control,
        "zero_division": zero_division,
        "keep_scores": keep_scores,
        "conditions": parsing.conditions(condition or []),
        "run_times": run_times,
    }
    study = study_file.parse({key: value for key, value in document.items() if value is not None})
    results = running.run(study, out, lambda r: _show(r, output_format), cluster, memory)
    running.require_complete(results)


def _able_to_mask(names: list[str], given: list[str]) -> list[str]:
    """Without the learners that cannot take unknown labels, unless they were `given` by name."""
    from mljax.learners.adapter import as_learner

    unable = [name for name in names if name not in given and not as_learner(name).takes("known")]
    if unable:
        tell(f"Leaving out {', '.join(unable)}, which cannot take unknown labels.")
    return [name for name in names if name not in unable]


def _show(results: "Results", output_format: Format) -> None:
    from mljax.cli import tables

    if output_format is Format.json:
        print("[\n" + ",\n".join(map(json.dumps, results.records())) + "\n]")
    elif output_format is Format.csv:
        print(results.to_csv(), end="")
    else:
        tables.print_results(results)


def _data_entries(sources: list[str], reading: dict[str, Any]) -> list[dict[str, Any]]:
    from mljax.data import CATALOG

    # Beside files, catalog sets are read as they stand: the options describe the files.
    described = [source for source in sources if source not in CATALOG] or sources
    stems = {source: Path(source).name.partition(".")[0] for source in sources}
    entries = []
    for source, stem in stems.items():
        entry = {"source": source, **(reading if source in described else {})}
        if list(stems.values()).count(stem) > 1:
            entry["name"] = source
        entries.append(entry)
    return entries


def _names(options: list[str]) -> list[str]:
    """Commas and spaces part them, except for the spaces in the path of a file."""
    names = []
    for part in ",".join(options).split(","):
        path = Path(os.path.expanduser(part.strip().rpartition(":")[0]))
        is_path = os.path.isfile(path) or (" " in str(path.parent) and os.path.isdir(path.parent))
        names += [part.strip()] if is_path else part.split()
    return names


def _with_grids(names: list[str], grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    from mljax.study.spec import entries

    keys = {n: [*entries.learner(n, Path()).record.hyperparameters, "threshold"] for n in names}
    valid = dict.fromkeys(key for name in names for key in keys[name])
    for key in grid:
        if key not in valid:
            raise unknown("grid key", key, valid)
    return [
        {"learner": name, "grid": {key: grid[key] for key in grid if key in keys[name]}}
        for name in names
    ]
