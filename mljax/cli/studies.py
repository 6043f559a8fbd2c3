"""`mljax run`, `mljax report` and `mljax rank`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mljax.cli import resources, terminal
from mljax.cli.reading import with_csv_options
from mljax.messages.names import unknown

if TYPE_CHECKING:
    from mljax.study.analysis.study_results import Results

Alpha = Annotated[float, typer.Option(help="The significance level of the tests.")]
Control = Annotated[
    str | None,
    typer.Option(metavar="LEARNER", help="Also test each learner against this one."),
]
Rope = Annotated[
    float, typer.Option(help="The largest difference that the Bayesian tests take for none.")
]


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where to keep the results and the report.")
    ],
    scheduler: resources.Scheduler = None,
    workers: resources.Workers = None,
    memory: resources.Memory = None,
    *,
    run_times: resources.RunTimes = False,
) -> None:
    """Run or resume a study, and write its report."""
    cluster = resources.cluster(scheduler, workers)

    from mljax.cli import running, tables
    from mljax.study.spec import study_file

    asked = study_file.read(study)
    asked = replace(asked, run_times=True) if run_times else asked
    results = running.run(asked, out, tables.print_results, cluster, memory)
    if results.cells:
        terminal.tell(f"Report: {_write_report(results, out / 'report')}")
    running.require_complete(results)


def report(
    folder: Annotated[Path, typer.Argument(help="The results of `run` or `compare --out`.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where to write. The default is FOLDER/report."),
    ] = None,
    alpha: Alpha = 0.05,
    control: Control = None,
    *,
    rope: Rope = 0.01,
) -> None:
    """Write a study's tables, tests and figures."""
    from mljax.study.analysis.study_results import Results

    results = Results.read(folder)
    print(_write_report(results, out or folder / "report", alpha, control, rope))
    if results.missing:
        total = len(results.missing) + len(results.cells)
        terminal.tell(f"Warning: the report lacks {len(results.missing)} of {total} cells.")


def _write_report(
    results: "Results",
    folder: Path,
    alpha: float = 0.05,
    control: str | None = None,
    rope: float = 0.01,
) -> Path:
    from mljax.study.report import content, write

    return write(content.of_study(results, alpha, control, rope), folder)


@with_csv_options
def rank(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE.csv", help="A row for each data set and a column for each learner."
        ),
    ],
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The table holds a loss or an error.")
    ] = False,
    alpha: Alpha = 0.05,
    control: Control = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write a report with the diagram.")
    ] = None,
    *,
    rope: Rope = 0.01,
    reading: dict[str, Any],
) -> None:
    """Rank and test results that were made elsewhere."""
    from mljax.cli import tables
    from mljax.data.errors import counted
    from mljax.study.analysis import bayesian_tests, rank_tests, score_table

    scores = score_table.read(table, not lower_is_better, **reading)
    if control is not None and control not in scores.learners:
        raise unknown("control", control, scores.learners)
    ranking = rank_tests.by_rank(scores.values, scores.data, scores.learners, not lower_is_better)
    ranking = rank_tests.tested(ranking, alpha, control)
    if control is not None:
        ranking.findings += bayesian_tests.findings(ranking, control, rope)
    if labels := ranking.best_first():
        sets = counted(ranking.data_sets, "data set")
        title = f"Ranks over {sets}, where {'lower' if lower_is_better else 'higher'} is better"
        ranks = [f"{ranking.rank_of(label):.2f}" for label in labels]
        tables.print_table(title, labels, {"mean rank": ranks})
    for finding in ranking.findings:
        terminal.paragraph(finding, indent="  ")
    if out is not None:
        from mljax.study.report import content, write

        terminal.tell(f"Report: {write(content.of_table(scores, ranking), out)}")
