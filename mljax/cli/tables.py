"""Results as terminal tables, with learners down the page and metrics in groups that fit."""

import math
from itertools import product

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mljax.cli import terminal
from mljax.study.analysis import against_control, protocol, rank_tests, robustness, timed
from mljax.study.analysis.study_results import ARROWS, TEST_ROWS_NOTE, Entry, Results

BEST, GAP = "*", 2
ALPHA = 0.05
_MOST_METRICS = 3  # To show under each condition. Of more, only the leading one is.


def print_results(results: Results) -> None:
    """A table for each data set, then mean ranks if there are several, then the legend."""
    finished = [d for d in results.manifest["data"] if d["name"] in results.finished_data]
    best = {metric: results.best(metric) for metric in results.metrics}
    labels = [entry.label for entry in results.entries]
    control = results.control() if len(labels) > 1 else None
    tests = {m: against_control.paired_tests(results, control, m, ALPHA) for m in best if control}
    for data in finished:
        name, row, columns = data["name"], results.data.index(data["name"]), {}
        for metric, marks in best.items():
            scores = [results.score(name, entry, metric) for entry in results.entries]
            texts = [score.text(3) if score else "–" for score in scores]
            for j, paired in enumerate(tests[metric][row] if tests else ()):
                texts[j] += against_control.mark(paired)
            columns[_heading(results, metric)] = _marked(texts, marks[row])
        sizes = ", ".join(f"{data[key]:,} {key}" for key in ("rows", "features", "labels"))
        print_table(f"{name}: {sizes}", labels, columns)
    if len(finished) > 1 and len(labels) > 1 and results.higher_is_better and not results.missing:
        _print_ranks(results, labels)
    if control is not None:
        _print_tallies(results, control, tests)
    _print_curves(results)
    _print_run_times(results)
    if unshown := robustness.unshown(results):
        terminal.paragraph(unshown)
    legend = f"{protocol.text(results)} ↑ higher is better, ↓ lower is better"
    terminal.paragraph(legend + (f", {BEST} best mean." if len(labels) > 1 else "."))
    if control is not None:
        terminal.paragraph(against_control.legend(results, control, ALPHA))
    if results.chosen_on_test_rows:
        terminal.paragraph(TEST_ROWS_NOTE)
    elif any(entry.index for entry in results.entries):
        terminal.paragraph(
            "Every setting is scored on the test rows, so the best of them is optimistic. "
            "Selection on validation rows gives a fair figure."
        )


def _print_curves(results: Results) -> None:
    labels = [entry.label for entry in results.entries]
    metrics = results.metrics if len(results.metrics) <= _MOST_METRICS else [results.headline]
    for curve, name, metric in product(robustness.curves(results), results.finished_data, metrics):
        columns = {}
        for rate, view in zip(curve.rates, curve.views, strict=True):
            scores = [view.score(name, entry, metric) for entry in results.entries]
            texts = [f"{score.mean:.3f}" if score else "–" for score in scores]
            columns[f"{rate:g}"] = _marked(texts, view.best(metric)[results.data.index(name)])
        print_table(
            f"{name}: mean {_heading(results, metric)} by {curve.name}{curve.held}", labels, columns
        )


def _print_run_times(results: Results) -> None:
    labels, hardware = [entry.label for entry in results.entries], timed.hardware(results)
    for step in timed.STEPS if hardware else ():
        columns = {name: timed.seconds(results, name, step) for name in results.data}
        print_table(f"Seconds to {step}, without compiling, on {hardware}", labels, columns)


def _print_tallies(results: Results, control: Entry, tests: dict[str, list[list]]) -> None:
    rivals = {entry.label: j for j, entry in enumerate(results.entries) if entry != control}
    rows = [row for of_metric in tests.values() for row in of_metric]
    if any(map(any, rows)):
        tallies = [against_control.tally(row[j] for row in rows) for j in rivals.values()]
        title = f"{control.label} against each learner, over all data sets and metrics"
        print_table(title, list(rivals), {"win/tie/loss": tallies})


def _print_ranks(results: Results, labels: list[str]) -> None:
    columns = {}
    for metric, higher in results.higher_is_better.items():
        ranking = rank_tests.by_rank(results.means(metric), results.data, labels, higher)
        ranks = np.array([ranking.rank_of(label) for label in labels])
        texts = ["–" if math.isnan(rank) else f"{rank:.2f}" for rank in ranks]
        columns[metric] = _marked(texts, ranks == np.fmin.reduce(ranks))
    print_table(f"Mean rank over {len(results.data)} data sets (1 is best)", labels, columns)


def print_table(title: str, labels: list[str], columns: dict[str, list[str]]) -> None:
    """Print `columns` beside `labels`, in as many groups as the terminal's width needs."""
    console = Console(width=terminal.width(), highlight=False)
    label_width = min(max(map(cell_len, labels)), console.width // 2)
    groups: list[dict[str, list[str]]] = []
    width_left = 0
    for heading, texts in columns.items():
        needed = GAP + max(map(cell_len, [heading, *texts]))
        if needed > width_left:
            groups.append({})
            width_left = console.width - label_width
        groups[-1][heading] = texts
        width_left -= needed
    console.print(Text(title, "bold"))
    for group in groups:
        table = Table(box=None, padding=(0, 0, 0, GAP), pad_edge=False, header_style="dim")
        table.add_column(max_width=label_width, overflow="fold")
        for heading in group:
            table.add_column(Text(heading), no_wrap=True)
        for label, *texts in zip(labels, *group.values(), strict=True):
            styled = (Text(text, "bold" if text.endswith(BEST) else "") for text in texts)
            table.add_row(Text(label), *styled)
        console.print(table)
        console.print()


def _heading(results: Results, metric: str) -> str:
    return metric + ARROWS[results.metrics[metric]]


def _marked(texts: list[str], best: np.ndarray) -> list[str]:
    return [text + BEST if mark else text for text, mark in zip(texts, best, strict=True)]
