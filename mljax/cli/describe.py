"""`mljax describe`: what is in a data set, and what in it to look out for."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mljax.cli import terminal
from mljax.cli.reading import with_reader_options
from mljax.messages.escaping import one_line

_LABELS_SHOWN = 30
_NAME_WIDTH = 40


class Format(StrEnum):
    table = "table"
    json = "json"


@with_reader_options
def describe(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A catalog name or a file.")],
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw label frequencies and correlations: .png, .svg or .pdf."
        ),
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="How to print the description.")
    ] = Format.table,
    *,
    reading: dict[str, Any],
) -> None:
    """Show a data set's shape, label statistics and pitfalls."""
    from mljax.data import load
    from mljax.data.summary import summarise

    if plot is not None:
        from mljax.data import plot as plotting

        plotting.file_format(plot)
    # Missing values are something to report here, not a reason to stop.
    dataset = load(data, sparse=True, sparse_labels="auto", **{"missing": "keep", **reading})
    summary = summarise(dataset)
    if plot is not None:
        plotting.save(dataset, plot)
    if output_format is Format.json:
        print(json.dumps(summary, indent=2))
    else:
        _print(summary)
    if plot is not None:
        terminal.tell(f"Wrote {plot}.")


def _print(summary: dict[str, Any]) -> None:
    print(one_line(summary["name"]))
    for title, text in _figures(summary).items():
        print(f"  {title:<21}{text}")
    if "positives" in summary:
        everywhere = dict.fromkeys(summary["positives"], summary["rows"])
        _print_labels(summary["positives"], summary.get("known", everywhere))
    if summary["warnings"]:
        print("\nWarnings")
    for warning in summary["warnings"]:
        terminal.paragraph(f"  - {warning}", indent="    ")


def _figures(summary: dict[str, Any]) -> dict[str, str]:
    rows, training = summary["rows"], summary["training_rows"]
    cut = "" if training is None else f" ({training:,} training, {rows - training:,} test)"
    figures = {
        "Rows": f"{rows:,}{cut}",
        "Features": f"{summary['features']:,} ({summary['nonzero_features']:.1%} non-zero)",
        "Labels": f"{summary['labels']:,}",
    }
    if "text_terms" in summary:
        figures["Features"] += f", of which {summary['text_terms']:,} are terms of the text"
    if "positives" not in summary:
        return figures | {"Labels": f"{summary['labels']:,}, all missing"}
    figures |= {
        "Cardinality": f"{summary['cardinality']:.3f} labels per row",
        "Density": f"{summary['density']:.3f}",
        "Distinct label sets": f"{summary['distinct_label_sets']:,}",
    }
    if "known" in summary:
        figures["Distinct label sets"] += " among the rows without gaps"
        cells = rows * summary["labels"]
        unknown = cells - sum(summary["known"].values())
        figures["Unknown label cells"] = f"{unknown:,} ({unknown / cells:.1%})"
    if summary["mean_imbalance"] is not None:
        mean, most = summary["mean_imbalance"], summary["max_imbalance"]
        figures["Imbalance ratio"] = f"mean {mean:,.2f}, max {most:,.2f}"
    return figures


def _print_labels(positives: dict[str, int], rows: dict[str, int]) -> None:
    from rich.cells import cell_len, set_cell_size

    ranked = sorted(positives.items(), key=lambda item: -item[1])
    lines = [
        (one_line(name), f"{count:>9,}  {count / max(rows[name], 1):6.1%}")
        for name, count in ranked
    ]
    if len(lines) > _LABELS_SHOWN + 1:  # the commonest and the rarest
        half = _LABELS_SHOWN // 2
        lines[half:-half] = [(f"({len(lines) - _LABELS_SHOWN:,} more)", "")]
    width = min(_NAME_WIDTH, max(5, *(cell_len(name) for name, _ in lines)))
    print(f"\n{'Label':<{width + 2}}{'Rows':>9}  {'Share':>6}")
    for name, figures in lines:
        name = name if cell_len(name) <= width else set_cell_size(name, width - 3) + "..."
        print(f"  {set_cell_size(name, width)}{figures}".rstrip())
