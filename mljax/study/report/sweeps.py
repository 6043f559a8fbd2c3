"""The part of a report that shows each swept hyperparameter."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mljax.evaluation.choice import best_setting
from mljax.study.report import figures
from mljax.study.report.elements import Element, Table
from mljax.study.results import TEST_ROWS_NOTE, Entry, Results, setting_text, varied
from mljax.study.store import Document, slug


def elements(results: Results) -> Iterator[Element]:
    """For each learner with a grid: what was chosen, then a curve for each hyperparameter."""
    for number, learner in enumerate(results.labels, start=1):
        name, cells = f"{number}-{slug(learner)}", results.cells_of(learner)
        for entry in results.entries:
            if entry.learner == learner and entry.selection != "none":
                yield _choices(f"chosen-{name}", results, entry)
        for parameter in varied(cells[0], cells[0]["settings"][0]) if cells else ():
            yield from _curves(f"curve-{name}-{slug(parameter)}", results, learner, parameter)


def _choices(name: str, results: Results, entry: Entry) -> Table:
    caption, rows = f"The settings chosen for {entry.label}", []
    for cell in results.cells_of(entry.learner):
        if entry.selection == "test":
            scores = [results.score(cell["data"], entry, m) for m in results.higher_is_better]
            row = [setting_text(varied(cell, score.setting)) for score in scores if score]
        else:
            counts = Counter(
                setting_text(varied(cell, cell["settings"][i])) for i in cell["chosen"]
            )
            row = [", ".join(f"{text} ({count})" for text, count in counts.most_common())]
        rows.append([cell["data"], *row])
    if entry.selection == "test":
        header = ["Data set", *results.higher_is_better]
        return Table(name, f"{caption}. {TEST_ROWS_NOTE}", header, rows)
    return Table(name, f"{caption} on validation rows.", ["Data set", "Setting (splits)"], rows)


def _curves(name: str, results: Results, learner: str, parameter: str) -> Iterator[Element]:
    cells, label = results.cells_of(learner), results.labels[learner]
    grid, selection = cells[0]["inputs"]["grid"], results.manifest["selection"]
    rows, directions = "test", results.higher_is_better
    if "validation" in cells[0]:
        rows, directions = "validation", {selection["by"]: selection["higher_is_better"]}

    def panel(title: str, cell: Document, metric: str) -> figures.Panel:
        values = np.array(cell["validation"] if "validation" in cell else cell["metrics"][metric])
        return figures.Panel(title, _along(parameter, cell, values, directions[metric]))

    # A figure for each metric with a panel for each data set, or one figure for a lone data set.
    if len(cells) == 1 and len(directions) > 1:
        plots = {(name, cells[0]["data"]): [panel(m, cells[0], m) for m in directions]}
    else:
        plots = {
            (f"{name}-{slug(m)}", m): [panel(cell["data"], cell, m) for cell in cells]
            for m in directions
        }
    others = [key for key in grid if key != parameter and len(grid[key]) > 1]
    fixed = f", with {' and '.join(others)} at the best setting on those rows" if others else ""
    for (file, subject), panels in plots.items():
        title = f"{label}: {subject} on the {rows} rows"
        caption = f"{title} against {parameter}{fixed}. Mean ± one std over the splits."
        yield figures.curves(file, title, caption, parameter, grid[parameter], panels)


def _along(parameter: str, cell: Document, values: np.ndarray, higher: bool) -> np.ndarray:
    """The columns of splits × settings on the line through the best setting."""
    settings, values = cell["settings"], values.astype(float)
    best = settings[best_setting(values, higher) or 0]
    line = [best | {parameter: value} for value in cell["inputs"]["grid"][parameter]]
    return values[:, [settings.index(setting) for setting in line]]
