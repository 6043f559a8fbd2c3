"""`mljax explain`: which features each of a saved model's labels depends on."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mljax
from mljax.cli import compile_cache, resources, terminal
from mljax.cli.reading import with_reader_options
from mljax.messages.escaping import csv_text, one_line

if TYPE_CHECKING:
    from mljax.models.explanation import Explanation


class Format(StrEnum):
    table = "table"
    csv = "csv"


@with_reader_options
def explain(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `mljax fit`.")],
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", help="A labelled catalog set or file, for permutation importance."
        ),
    ] = None,
    *,
    top: Annotated[
        int, typer.Option(min=1, metavar="K", help="How many features to show for each label.")
    ] = 10,
    only: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Show this label alone. Repeatable.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a heat map: .png, .svg or .pdf.")
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="How to print the features.")
    ] = Format.table,
    repeats: Annotated[int, typer.Option(min=1, help="How often to shuffle each feature.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Decides the shuffles.")] = 0,
    memory: resources.Memory = None,
    reading: dict[str, Any],
) -> None:
    """Show each label's strongest features, by a model's weights or by shuffling a file's."""
    from mljax.cli import destination
    from mljax.cli.progress import progress_bar
    from mljax.data import plot as plotting
    from mljax.models import storage

    if plot is not None:
        plotting.file_format(plot)
        destination.checked(plot, [model, data], "--plot")
    fitted = storage.read_model(model)
    compile_cache.enable()
    with progress_bar() as bar, mljax.memory_budget(memory):
        task = bar.add_task("Shuffling features", visible=data is not None)
        found = mljax.explain(
            fitted,
            data,
            only=only,
            repeats=repeats,
            seed=seed,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
            **reading,
        )
    if plot is not None:  # First, since a pipe may close before the table ends.
        plotting.write(plot, lambda: _figure(found, top))
        terminal.tell(f"Wrote {plot}.")
    (_print_csv if output_format is Format.csv else _print)(found, top)


def _print_csv(found: "Explanation", top: int) -> None:
    table = found.strongest(top)
    if sys.stdout.isatty():
        table[["label", "feature"]] = table[["label", "feature"]].map(one_line)
    print(csv_text([table.columns, *table.itertuples(index=False)]), end="")


def _print(found: "Explanation", top: int) -> None:
    import numpy as np

    from mljax.models.explanation import marked

    by_label = dict(list(found.strongest(top).groupby("label", sort=False)))
    for label, values in zip(found.label_names, found.values.T, strict=True):
        print(one_line(label))
        if label in by_label:
            for *_, feature, value in by_label[label].to_numpy():
                print(f"  {value:+10.3g}  {one_line(marked(feature))}")
        else:
            print("  (not measured)" if np.isnan(values).all() else "  (none)")
    print()
    terminal.paragraph(found.description)


def _figure(found: "Explanation", top: int) -> Any:
    from matplotlib.figure import Figure

    from mljax.models.explanation import inches

    figure = Figure(figsize=inches(found, top), layout="constrained")
    found.plot(top, ax=figure.add_subplot())
    return figure
