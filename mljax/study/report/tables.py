"""The tables of results, with a column for each learner."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mljax.messages.titles import metric_title
from mljax.study.analysis import against_control, bayesian_tests, timed
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.study_results import ARROWS, Entry, Results
from mljax.study.report.elements import Best, Table

DECIMALS = 4
WIDEST = 7  # The most learners to set side by side. More go down the page.


class Matrix(NamedTuple):
    """Rows × learners. Each of the `footers` has a text for each learner."""

    row_names: list[str]
    labels: list[str]
    texts: list[list[str]]
    best: np.ndarray
    footers: tuple[tuple[str, list[str]], ...] = ()
    corner: str = "Data set"

    def table(self, name: str, caption: str, legend: str = "") -> Table:
        rows = [
            [
                title,
                *(Best(text) if self.best[i, j] else text for j, text in enumerate(self.texts[i])),
            ]
            for i, title in enumerate(self.row_names)
        ]
        footers = [[title, *texts] for title, texts in self.footers]
        if len(self.labels) <= max(WIDEST, len(rows)):
            return Table(name, caption, [self.corner, *self.labels], rows, footers, legend)
        header, *body = map(list, zip(["Learner", *self.labels], *rows, *footers, strict=True))
        return Table(name, caption, header, body, legend=legend)


def scores(results: Results, metric: str, ranking: Ranking, control: Entry | None) -> Matrix:
    found = [[results.score(d, entry, metric) for entry in results.entries] for d in results.data]
    texts = [[score.text(DECIMALS) if score else "–" for score in row] for row in found]
    labels = [entry.label for entry in results.entries]
    footers = mean_ranks(ranking, labels)
    tests = against_control.paired_tests(results, control, metric, ranking.alpha) if control else []
    if any(map(any, tests)):
        for row, of_row in zip(texts, tests, strict=True):
            row[:] = [
                text + against_control.mark(paired)
                for text, paired in zip(row, of_row, strict=True)
            ]
        footers += (("Win/tie/loss", list(map(against_control.tally, zip(*tests, strict=True)))),)
    return Matrix(results.data, labels, texts, results.best(metric), footers)


def mean_ranks(ranking: Ranking, labels: list[str]) -> tuple[tuple[str, list[str]], ...]:
    """The footer, if there are ranks."""
    texts = [_rank_text(ranking.rank_of(label)) for label in labels]
    return () if ranking.mean_ranks is None else (("Mean rank", texts),)


def ranks(labels: list[str], ranked: dict[str, Ranking]) -> Matrix:
    table = np.array([[ranking.rank_of(label) for label in labels] for ranking in ranked.values()])
    texts = [[_rank_text(rank) for rank in row] for row in table]
    best = table == np.fmin.reduce(table, axis=1, keepdims=True)
    return Matrix(list(map(metric_title, ranked)), labels, texts, best, corner="Metric")


def tallies(results: Results, control: Entry, alpha: float) -> Matrix | None:
    """The control's wins, ties and losses against each rival, unless nothing can be tested."""
    rivals = [j for j, entry in enumerate(results.entries) if entry != control]
    tests = [
        against_control.paired_tests(results, control, m, alpha) for m in results.higher_is_better
    ]
    if not any(any(row) for of_metric in tests for row in of_metric):
        return None
    texts = [[against_control.tally(row[j] for row in rows) for j in rivals] for rows in tests]
    total = [against_control.tally(row[j] for rows in tests for row in rows) for j in rivals]
    titles = list(map(metric_title, results.higher_is_better))
    labels, plain = [results.entries[j].label for j in rivals], np.zeros(np.shape(texts), bool)
    return Matrix(titles, labels, texts, plain, (("All", total),) * (len(titles) > 1), "Metric")


def of_data_set(results: Results, data: str, control: Entry | None, alpha: float) -> Matrix:
    """Metrics × learners."""
    row, labels = results.data.index(data), [entry.label for entry in results.entries]

    def text(metric: str, entry: Entry) -> str:
        score = results.score(data, entry, metric)
        paired = against_control.paired_test(results, data, control or entry, entry, metric, alpha)
        return score.text(DECIMALS) + against_control.mark(paired) if score else "–"

    metrics = results.metrics
    titles = [f"{metric_title(m)} {ARROWS[higher]}".strip() for m, higher in metrics.items()]
    texts = [[text(metric, entry) for entry in results.entries] for metric in metrics]
    return Matrix(
        titles, labels, texts, np.array([results.best(m)[row] for m in metrics]), (), "Metric"
    )


def chances(results: Results, tests: bayesian_tests.Tests, control: Entry) -> Matrix:
    rivals = [entry.label for entry in results.entries if entry != control]
    texts = {d: [bayesian_tests.text(row.get(r)) for r in rivals] for d, row in tests.items()}
    footers = ((bayesian_tests.ACROSS, texts.pop(None)),) if None in texts else ()
    plain = np.zeros((len(texts), len(rivals)), bool)
    return Matrix(list(map(str, texts)), rivals, list(texts.values()), plain, footers)


def run_times(results: Results) -> Iterator[Table]:
    if hardware := timed.hardware(results):
        rows = {
            f"{data}, {step}": timed.seconds(results, data, step)
            for step in timed.STEPS
            for data in results.data
        }
        labels, texts = [entry.label for entry in results.entries], list(rows.values())
        caption = (
            f"Seconds to fit the first split's training rows and to predict its test rows, on "
            f"{hardware}. Each is the median of repeated runs, without compiling, and with nothing "
            "else of the study running."
        )
        if any(entry.selection != "none" for entry in results.entries):
            caption += " A learner with a grid has the setting that was chosen most often."
        plain = np.zeros(np.shape(texts), bool)
        yield Matrix(list(rows), labels, texts, plain).table("run-times", caption)


def timings(results: Results) -> Iterator[Table]:
    """Running, and then compiling. A cell that has only their sum gives it as a bound on both."""

    def table(name: str, field: str, caption: str) -> Table:
        seconds = {
            pair: f"{cell[field]:.2f}" if field in cell else f"under {cell['seconds']:.2f}"
            for pair, cell in results.cells.items()
        }
        texts = [[seconds.get((d, name), "–") for name in results.labels] for d in results.data]
        labels, plain = list(results.labels.values()), np.zeros(np.shape(texts), bool)
        return Matrix(results.data, labels, texts, plain).table(name, caption)

    yield table(
        "timings",
        "run_seconds",
        "Seconds to run all of a learner's splits and settings, without compiling.",
    )
    yield table(
        "compiling",
        "compile_seconds",
        "Seconds spent compiling and preparing. Learners share code, so the first pays the most.",
    )


def _rank_text(rank: float) -> str:
    return "–" if math.isnan(rank) else f"{rank:.2f}"
