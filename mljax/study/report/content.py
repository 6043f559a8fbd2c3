"""What a report says, in any format."""

import math
import re
from collections.abc import Iterator

import numpy as np

from mljax._names import unknown
from mljax._text import csv_text, one_line
from mljax.study import standings
from mljax.study.report import figures, sweeps
from mljax.study.report.elements import Best, Bullets, Element, Heading, Paragraph, Report, Table
from mljax.study.results import TEST_ROWS_NOTE, Results, value_text
from mljax.study.score_table import ScoreTable
from mljax.study.standings import Ranking
from mljax.study.store import slug

DECIMALS = 4
WIDEST = 7  # The most learners to set side by side. More go down the page.
RECONSTRUCTIONS = ("liftace", "liftpnl")


def of_study(results: Results, alpha: float = 0.05, control: str | None = None) -> Report:
    """The report of a folder of results. `control` adds Bonferroni–Dunn against that learner."""
    if not results.cells:
        raise ValueError("No cell has finished yet, so there is nothing to report.")
    labels, control = [entry.label for entry in results.entries], _control(results, control)
    ranked = {
        metric: standings.tested(
            standings.by_rank(results.means(metric), results.data, labels, higher), alpha, control
        )
        for metric, higher in results.higher_is_better.items()
    }
    note = TEST_ROWS_NOTE if results.chosen_on_test_rows else ""
    elements = [*_introduction(results, note), *_overview(labels, ranked, note)]
    for metric, ranking in ranked.items():
        elements += [Heading(metric), _scores(results, metric, ranking, note)]
        elements += _tests(metric, ranking, note)
    if swept := list(sweeps.elements(results)):
        elements += [Heading("Hyperparameters"), *swept]
    elements += [Heading("Timings"), _timings(results), Heading("Setup"), *_setup(results)]
    timings = [[*pair, cell["seconds"], cell["device"]] for pair, cell in results.cells.items()]
    csv = {
        "results.csv": results.to_csv(),
        "timings.csv": csv_text([["data", "learner", "seconds", "device"], *timings]),
        **_ranking_files(ranked, note),
    }
    return Report(results.manifest["title"], elements, csv)


def of_table(table: ScoreTable, ranking: Ranking) -> Report:
    """The report of a table of results that were made elsewhere."""
    signed = table.values if table.higher_is_better else -table.values
    best = signed == np.fmax.reduce(signed, axis=1, keepdims=True)
    caption = f"{table.name} ({_direction(table.higher_is_better)}). The best is in bold."
    scores = _matrix("scores", caption, table.data, table.learners, table.texts, best, ranking)
    elements = [scores, *_tests(table.name, ranking, "")]
    return Report(table.name, elements, _ranking_files({table.name: ranking}, ""))


def _control(results: Results, control: str | None) -> str | None:
    """The label of the entry that `control` names, by its label or by its name in the study."""
    known = {}
    for entry in results.entries:
        is_whole_learner = entry.label.rstrip("†") == results.labels[entry.learner]
        known[entry.learner if is_whole_learner else entry.label] = entry.label
    for name, label in known.items():
        if control and control.lower() in (name.lower(), label.lower().rstrip("†")):
            return label
    if control is not None:
        raise unknown("control", control, known)
    return None


def _introduction(results: Results, note: str) -> Iterator[Element]:
    for paragraph in re.split(r"\n\s*\n", results.manifest["notes"]):
        if paragraph:
            yield Paragraph(one_line(paragraph))
    yield Paragraph(f"{results.protocol()} {note}".strip())
    cautions = results.cautions()
    if results.missing:
        missing = [f"{results.labels[learner]} on {data}" for data, learner in results.missing]
        cautions.insert(0, f"Not finished, failed or damaged: {', '.join(missing)}.")
    if any(cell["inputs"]["learner"] in RECONSTRUCTIONS for cell in results.cells.values()):
        cautions.append(
            "mljax's LIFTACE and LIFTPNL are reconstructions from prose descriptions, "
            "not their authors' formulas."
        )
    if cautions:
        yield Bullets(cautions)


def _overview(labels: list[str], ranked: dict[str, Ranking], note: str) -> Iterator[Element]:
    ranks = np.array([[ranking.rank_of(label) for label in labels] for ranking in ranked.values()])
    if np.isnan(ranks).all():
        return
    texts = [[_rank_text(rank) for rank in row] for row in ranks]
    best = ranks == np.fmin.reduce(ranks, axis=1, keepdims=True)
    caption = f"Mean rank over the data sets; 1 is best. {note}".strip()
    yield Heading("Mean ranks")
    yield _matrix("ranks", caption, list(ranked), labels, texts, best, corner="Metric")


def _scores(results: Results, metric: str, ranking: Ranking, note: str) -> Table:
    scores = [[results.score(d, entry, metric) for entry in results.entries] for d in results.data]
    texts = [[score.text(DECIMALS) if score else "–" for score in row] for row in scores]
    best = results.best(metric)
    caption = f"{metric} ({_direction(results.higher_is_better[metric])}). {results.protocol()}"
    if best.any():
        caption += " The best mean is in bold."
    caption = f"{caption} {note}".strip()
    labels = [entry.label for entry in results.entries]
    return _matrix(slug(metric), caption, results.data, labels, texts, best, ranking)


def _matrix(
    name: str,
    caption: str,
    row_names: list[str],
    labels: list[str],
    texts: list[list[str]],
    best: np.ndarray,
    ranking: Ranking | None = None,
    corner: str = "Data set",
) -> Table:
    """A table with a column for each learner, or a row for each when they are many."""
    rows = [
        [row_names[i], *(Best(text) if best[i, j] else text for j, text in enumerate(row))]
        for i, row in enumerate(texts)
    ]
    footer = None
    if ranking and ranking.mean_ranks is not None:
        footer = ["Mean rank", *(_rank_text(ranking.rank_of(label)) for label in labels)]
    if len(labels) <= max(WIDEST, len(rows)):
        return Table(name, caption, [corner, *labels], rows, footer)
    whole = [["Learner", *labels], *rows]
    if footer:
        whole.append(footer)
    header, *body = map(list, zip(*whole, strict=True))
    return Table(name, caption, header, body)


def _tests(metric: str, ranking: Ranking, note: str) -> Iterator[Element]:
    yield Bullets(ranking.findings)
    if ranking.nemenyi is not None:
        yield figures.critical_difference(f"cd-{slug(metric)}", metric, ranking, note)


def _ranking_files(ranked: dict[str, Ranking], note: str) -> dict[str, str]:
    ranks: list[list[object]] = [["metric", "learner", "mean_rank", "data_sets", "note"]]
    tests: list[list[object]] = [["metric", *standings.RECORD_FIELDS, "note"]]
    for metric, ranking in ranked.items():
        for label in ranking.best_first():
            ranks.append([metric, label, ranking.rank_of(label), ranking.data_sets, note])
        tests += [[metric, *record.values(), note] for record in standings.records(ranking)]
    return {"ranks.csv": csv_text(ranks), "tests.csv": csv_text(tests)}


def _timings(results: Results) -> Table:
    seconds = {pair: f"{cell['seconds']:.2f}" for pair, cell in results.cells.items()}
    texts = [[seconds.get((d, name), "–") for name in results.labels] for d in results.data]
    caption = "Seconds for all of a learner's splits and settings, with any compiling."
    labels = list(results.labels.values())
    return _matrix("timings", caption, results.data, labels, texts, np.zeros(np.shape(texts), bool))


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
    for learner, label in results.labels.items():
        for cell in results.cells_of(learner)[:1]:
            inputs = cell["inputs"]
            parts = [f"{k} = {', '.join(map(value_text, v))}" for k, v in inputs["grid"].items()]
            parts += [f"{key} {inputs[key]}" for key in ("scale", "threshold") if inputs[key]]
            lines.append(f"{label} ({inputs['learner']}): {'; '.join(parts) or 'defaults'}.")
    for cell in results.cells.values():
        if cell["inputs"]["impute"]:
            lines.append(
                f"{cell['data']}: missing features filled in from each split's training rows."
            )
        versions = ", ".join(f"{name} {number}" for name, number in cell["versions"].items())
        lines.append(f"Run on {cell['device']} in {cell['inputs']['precision']}, with {versions}.")
    yield Bullets(list(dict.fromkeys(lines)))


def _direction(higher_is_better: bool) -> str:
    return f"{'higher' if higher_is_better else 'lower'} is better"


def _rank_text(rank: float) -> str:
    return "–" if math.isnan(rank) else f"{rank:.2f}"
