"""What a report says, in any format."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mljax.evaluation import axes
from mljax.evaluation.bayesian import ROPE, check_rope
from mljax.messages.escaping import csv_text, one_line
from mljax.messages.titles import metric_title
from mljax.study.analysis import (
    against_control,
    bayesian_tests,
    protocol,
    rank_tests,
    result_warnings,
    timed,
)
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.score_table import ScoreTable
from mljax.study.analysis.study_results import TEST_ROWS_NOTE, Entry, Results
from mljax.study.report import figures, robustness, sweeps, tables, verdict
from mljax.study.report.elements import Bullets, Element, Figure, Heading, Paragraph, Report, Table
from mljax.study.store import Document, slug

_MOST_LISTED_VALUES = 12


def of_study(
    results: Results, alpha: float = 0.05, control: str | None = None, rope: float = ROPE
) -> Report:
    """The report of a study's results. `control` takes the place of the study's own."""
    if not results.cells:
        raise ValueError("No cell has finished yet, so there is nothing to report.")
    check_rope(rope)
    versus = results.control(control)
    ranked, note = _ranked(results, alpha, versus), _note(results)
    legend, common = _legend(results, alpha, versus), _common_findings(ranked)
    if any(ranking.nemenyi for ranking in ranked.values()):
        common.append(figures.diagram_legend(alpha))
    elements: list[Element] = [
        Paragraph(verdict.text(results, ranked, versus)),
        *_heat_map(results, note),
        *(Paragraph(one_line(p)) for p in re.split(r"\n\s*\n", results.manifest["notes"]) if p),
        *_warnings(results),
        Heading("Overview"),
        Paragraph(legend),
        *([Bullets(common)] if common else []),
        *_overview(results, ranked, versus, alpha),
    ]
    chances = {
        metric: bayesian_tests.of_metric(results, metric, ranking, versus, rope)
        for metric, ranking in ranked.items()
        if versus is not None
    }
    for metric, higher in results.metrics.items():
        title, ranking = metric_title(metric), ranked.get(metric) or Ranking([], [], np.empty(0))
        scores = tables.scores(results, metric, ranking, versus)
        caption = f"{title} ({_direction(higher)})."
        elements += [Heading(title), scores.table(slug(metric), caption, legend)]
        elements += _tests(metric, title, ranking, note, said=common)
        if versus is not None and chances.get(metric):
            caption = (
                f"{title}. {bayesian_tests.meaning(versus.label, rope)}, by the Bayesian t test on "
                "one data set, and by Bayesian signed ranks across them."
            )
            matrix = tables.chances(results, chances[metric], versus)
            elements.append(matrix.table(f"bayesian-{slug(metric)}", caption, legend=note))
    elements += robustness.elements(
        results, versus, alpha, _legend(results, alpha, versus, counts=False)
    )
    if swept := list(sweeps.elements(results)):
        elements += [Heading("Hyperparameters"), *swept]
    elements += [Heading("Timings"), *tables.run_times(results), *tables.timings(results)]
    elements += [Heading("Setup"), *_setup(results)]
    fields = ["seconds", "device", "run_seconds", "compile_seconds"]
    timings = [[*pair, *map(cell.get, fields)] for pair, cell in results.cells.items()]
    csv = {
        "results.csv": results.to_csv(),
        "timings.csv": csv_text([["data", "learner", *fields], *timings]),
        **_ranking_files(ranked, note),
    }
    if versus is not None:
        csv["t_tests.csv"] = _t_tests(results, versus, alpha, note)
        csv["bayesian_tests.csv"] = _bayesian_tests(chances, versus, rope, note, results.condition)
    if records := timed.records(results):
        csv["run_times.csv"] = csv_text([records[0], *(record.values() for record in records)])
    return Report(results.manifest["title"], _with_distinct_names(elements), csv)


def at_a_glance(results: Results, alpha: float = 0.05) -> list[Element]:
    """The verdict, and a table for each data set."""
    if not results.cells:
        return [Paragraph("No cell has finished yet.")]
    control = results.control()
    return [
        Paragraph(verdict.text(results, _ranked(results, alpha, control), control)),
        *(tables.of_data_set(results, d, control, alpha).table(slug(d), d) for d in results.data),
        Paragraph(_legend(results, alpha, control)),
        *_warnings(results),
    ]


def of_table(table: ScoreTable, ranking: Ranking) -> Report:
    """The report of a table of results that were made elsewhere."""
    signed = table.values if table.higher_is_better else -table.values
    best = signed == np.fmax.reduce(signed, axis=1, keepdims=True)
    caption = f"{table.name} ({_direction(table.higher_is_better)}). The best is in bold."
    footers = tables.mean_ranks(ranking, table.learners)
    scores = tables.Matrix(table.data, table.learners, table.texts, best, footers)
    elements = [scores.table("scores", caption), *_tests(table.name, table.name, ranking, "", [])]
    if ranking.nemenyi is not None:
        elements.append(Paragraph(figures.diagram_legend(ranking.alpha)))
    return Report(table.name, elements, _ranking_files({table.name: ranking}, ""))


def _ranked(results: Results, alpha: float, control: Entry | None) -> dict[str, Ranking]:
    labels = [entry.label for entry in results.entries]
    return {
        metric: rank_tests.tested(
            rank_tests.by_rank(results.means(metric), results.data, labels, higher),
            alpha,
            control.label if control else None,
        )
        for metric, higher in results.higher_is_better.items()
    }


def _note(results: Results) -> str:
    return TEST_ROWS_NOTE if results.chosen_on_test_rows else ""


def _legend(results: Results, alpha: float, control: Entry | None, *, counts: bool = True) -> str:
    """How to read every table of scores."""
    sentences = [protocol.text(results)]
    if len(results.entries) > 1:
        sentences.append("The best mean is in bold.")
        if control is not None:
            sentences.append(against_control.legend(results, control, alpha, counts=counts))
    return " ".join(filter(None, [*sentences, _note(results)]))


def _common_findings(ranked: dict[str, Ranking]) -> list[str]:
    """Those that are about the study rather than one metric, to be said once."""
    counts = Counter(finding for ranking in ranked.values() for finding in ranking.findings)
    return [
        finding
        for finding, count in counts.items()
        if count > 1 and (count == len(ranked) or finding.startswith(rank_tests.LIMITS))
    ]


def _heat_map(results: Results, note: str) -> Iterator[Element]:
    metric, labels = results.headline, [entry.label for entry in results.entries]
    means = results.means(metric)
    if len(labels) > 1 and np.isfinite(means).any() and metric in results.higher_is_better:
        higher = results.higher_is_better[metric]
        yield figures.heat_map(metric_title(metric), results.data, labels, means, higher, note)


def _warnings(results: Results) -> Iterator[Element]:
    lines = result_warnings.of(results)
    if results.missing:
        missing = [f"{results.labels[learner]} on {data}" for data, learner in results.missing]
        lines.insert(0, f"Not finished, failed or damaged: {', '.join(missing)}.")
    if any(cell["inputs"]["learner"] == "liftpnl" for cell in results.cells.values()):
        lines.append("mljax's LIFTPNL is a reconstruction from prose, not its authors' formulas.")
    if lines:
        yield from (Heading("Warnings"), Bullets(lines))


def _overview(
    results: Results, ranked: dict[str, Ranking], control: Entry | None, alpha: float
) -> Iterator[Element]:
    note = _note(results)
    if any(ranking.mean_ranks is not None for ranking in ranked.values()):
        ranks = tables.ranks([entry.label for entry in results.entries], ranked)
        yield ranks.table("ranks", "Mean rank over the data sets; 1 is best.", note)
    if control is not None and (tallies := tables.tallies(results, control, alpha)):
        caption = f"Wins/ties/losses of {control.label} against each learner, over the data sets."
        legend = f"By the corrected resampled t test at α = {alpha:g}. {note}".strip()
        yield tallies.table("wins", caption, legend)


def _tests(
    metric: str, title: str, ranking: Ranking, note: str, said: list[str]
) -> Iterator[Element]:
    if findings := [finding for finding in ranking.findings if finding not in said]:
        yield Bullets(findings)
    if ranking.nemenyi is not None:
        yield figures.critical_difference(f"cd-{slug(metric)}", title, ranking, note)


def _ranking_files(ranked: dict[str, Ranking], note: str) -> dict[str, str]:
    ranks: list[list[object]] = [["metric", "learner", "mean_rank", "data_sets", "note"]]
    tests: list[list[object]] = [["metric", *rank_tests.RECORD_FIELDS, "note"]]
    for metric, ranking in ranked.items():
        for label in ranking.best_first():
            ranks.append([metric, label, ranking.rank_of(label), ranking.data_sets, note])
        tests += [[metric, *record.values(), note] for record in rank_tests.records(ranking)]
    return {"ranks.csv": csv_text(ranks), "tests.csv": csv_text(tests)}


def _t_tests(results: Results, control: Entry, alpha: float, note: str) -> str:
    header = "metric data control versus difference t p_value degrees_of_freedom outcome alpha note"
    words = {1: "win", 0: "tie", -1: "loss"}
    rows = [
        [
            metric,
            data,
            control.label,
            entry.label,
            *found.test,
            words[found.outcome],
            alpha,
            note,
            *view.condition.values(),
        ]
        for view in results.views()
        for metric in results.higher_is_better
        for data in results.data
        for entry in results.entries
        if (found := against_control.paired_test(view, data, control, entry, metric, alpha))
    ]
    return csv_text([[*header.split(), *results.condition], *rows])


def _bayesian_tests(
    chances: dict[str, bayesian_tests.Tests],
    control: Entry,
    rope: float,
    note: str,
    condition: Document,
) -> str:
    header = "metric test data control versus better equivalent worse rope note"
    rows = [
        [
            metric,
            "t" if data else "signed_rank",
            data,
            control.label,
            rival,
            *found,
            rope,
            note,
            *condition.values(),
        ]
        for metric, tests in chances.items()
        for data, by_rival in tests.items()
        for rival, found in by_rival.items()
    ]
    return csv_text([[*header.split(), *condition], *rows])


def _setup(results: Results) -> Iterator[Element]:
    checksums = {data: cell["inputs"]["data_checksum"] for (data, _), cell in results.cells.items()}
    rows = [
        [
            data["name"],
            *(f"{data[key]:,}" for key in ("rows", "features", "labels")),
            checksums.get(data["name"], "–")[:12],
        ]
        for data in results.manifest["data"]
    ]
    header = ["Data set", "Rows", "Features", "Labels", "Checksum"]
    yield Table("data", "The data sets.", header, rows)
    lines = []
    for learner in results.manifest["learners"]:
        for cell in results.cells_of(learner["name"])[:1]:
            options = "; ".join(filter(None, [learner.get("description"), *_options(cell)]))
            lines.append(
                f"{learner['label']} ({cell['inputs']['learner']}): {options or 'defaults'}."
            )
    for cell in results.cells.values():
        if "known_checksum" in cell["inputs"]:
            lines.append(f"{cell['data']}: trained and measured on the known labels only.")
        if cell["inputs"]["impute"]:
            lines.append(
                f"{cell['data']}: missing features filled in from each split's training rows."
            )
        versions = ", ".join(f"{name} {number}" for name, number in cell["versions"].items())
        lines.append(f"Run on {cell['device']} in {cell['inputs']['precision']}, with {versions}.")
    yield Bullets(list(dict.fromkeys(lines)))


def _options(cell: Document) -> Iterator[str]:
    inputs = cell["inputs"]
    if isinstance(inputs["grid"], list) and len(inputs["grid"]) > 1:
        yield f"a list of {len(inputs['grid'])} settings"
    for key, values in axes.values_by_key(cell["settings"]).items():
        if (
            isinstance(inputs["grid"], list)
            and len(values) > _MOST_LISTED_VALUES
            and axes.are_numbers(values)
        ):
            yield f"{key} from {min(values):.3g} to {max(values):.3g}"
        else:
            yield f"{key} = {', '.join(axes.value_text(value, brief=True) for value in values)}"
    yield from (f"{key} {inputs[key]}" for key in ("scale", "threshold") if inputs[key])
    if "code" in inputs:
        yield f"code {inputs['code'][:12]}"


def _with_distinct_names(elements: list[Element]) -> list[Element]:
    """Users' names can lead to the same file name, as a metric called "data" would."""
    uses: Counter[tuple[type, str]] = Counter()

    def renamed(element: Element) -> Element:
        if not isinstance(element, Table | Figure):
            return element
        uses[type(element), element.name] += 1
        count = uses[type(element), element.name]
        return element if count == 1 else replace(element, name=f"{element.name}--{count}")

    return list(map(renamed, elements))


def _direction(higher_is_better: bool | None) -> str:
    if higher_is_better is None:
        return "not ranked"
    return f"{'higher' if higher_is_better else 'lower'} is better"
