"""The part of a report that shows each swept hyperparameter."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mljax.evaluation.axes import Setting, setting_text, varied_keys
from mljax.evaluation.plots import Landscape
from mljax.messages.escaping import joined
from mljax.messages.titles import metric_title
from mljax.study.analysis.study_results import TEST_ROWS_NOTE, Entry, Results
from mljax.study.report import figures
from mljax.study.report.elements import Element, Table
from mljax.study.store import Document, slug


def elements(results: Results) -> Iterator[Element]:
    """For each learner with a grid: what was chosen, then a curve for each hyperparameter."""
    for number, learner in enumerate(results.labels, start=1):
        name, cells = f"{number}-{slug(learner)}", results.cells_of(learner)
        for entry in results.entries:
            if entry.learner == learner and entry.selection != "none":
                yield _choices(f"chosen-{name}", results, entry)
        for parameter in varied_keys(cells[0]["settings"]) if cells else ():
            yield from _curves(f"curve-{name}-{slug(parameter)}", results, learner, parameter)


def _choices(name: str, results: Results, entry: Entry) -> Table:
    def text(setting: Setting) -> str:
        return setting_text(results.varied(entry.learner, setting), brief=True) or "defaults"

    caption, rows = f"The settings chosen for {entry.label}", []
    for cell in results.cells_of(entry.learner):
        if entry.selection == "test":
            scores = [results.score(cell["data"], entry, m) for m in results.higher_is_better]
            rows.append([cell["data"], *(text(score.setting) for score in scores if score)])
            continue
        counts: Counter[int] = Counter(cell["chosen"])
        for place, (column, count) in enumerate(counts.most_common()):
            setting = text(cell["settings"][column])
            rows.append(["" if place else cell["data"], setting, str(count)])
    if entry.selection == "test":
        header = ["Data set", *map(metric_title, results.higher_is_better)]
        return Table(name, f"{caption}.", header, rows, legend=TEST_ROWS_NOTE)
    header = ["Data set", "Setting", "Splits" if results.seeds == 1 else "Splits × seeds"]
    return Table(name, f"{caption} on validation rows.", header, rows)


def _curves(name: str, results: Results, learner: str, parameter: str) -> Iterator[Element]:
    cells, label = results.cells_of(learner), results.labels[learner]
    selection = results.manifest["selection"]
    others = [key for key in varied_keys(cells[0]["settings"]) if key != parameter]
    # Other hyperparameters are held at the best setting, which takes a direction.
    rows, directions = "test", results.higher_is_better if others else results.metrics
    if "validation" in cells[0]:
        rows, directions = "validation", {selection["by"]: selection["higher_is_better"]}

    def landscape(cell: Document, metric: str) -> Landscape:
        values = cell["validation"] if "validation" in cell else cell["metrics"][metric]
        return Landscape(cell["settings"], np.array(values, float), directions[metric])

    # A figure for each metric with a panel for each data set, or one figure for a lone data set.
    if len(cells) == 1 and len(directions) > 1:
        panels = [figures.Panel(metric_title(m), landscape(cells[0], m)) for m in directions]
        plots = [(name, cells[0]["data"], panels)]
    else:
        plots = [
            (
                f"{name}-{slug(m)}",
                metric_title(m),
                [figures.Panel(c["data"], landscape(c, m)) for c in cells],
            )
            for m in directions
        ]
    fixed = f", with {joined(others)} at the best setting on those rows" if others else ""
    for file, subject, panels in plots:
        title = f"{label}: {subject} on the {rows} rows"
        caption = f"{title} against {parameter}{fixed}. Mean ± one std over the splits."
        if any(panel.landscape.section([parameter]) is None for panel in panels):
            caption = (
                f"{title} against {parameter}. A point is one setting's mean over the splits, and "
                "a ring marks the best."
            )
        yield figures.curves(file, title, caption, parameter, panels)
