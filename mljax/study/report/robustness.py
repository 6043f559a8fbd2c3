"""The part of a report that shows each learner under each condition."""

from collections.abc import Iterator

import numpy as np

from mljax.evaluation import conditions
from mljax.messages.titles import metric_title
from mljax.study.analysis import robustness
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.study_results import ARROWS, Entry, Results
from mljax.study.report import figures, tables
from mljax.study.report.elements import Element, Heading, Paragraph
from mljax.study.store import slug

_HEADINGS = {
    "train_fraction": "Learning curves",
    "hidden_labels": "Hidden labels",
    "dropped_labels": "Dropped labels",
    "flipped_labels": "Flipped labels",
}
_MOST_ROWS = 40  # That a table can have on one page.


def elements(
    results: Results, control: Entry | None, alpha: float, legend: str
) -> Iterator[Element]:
    """For each condition that varies, a figure and a table of each metric."""
    finished = results.finished_data
    spread = "A band is ± one std over the splits" + (" and seeds." if results.seeds > 1 else ".")
    for curve in robustness.curves(results):
        yield Heading(_HEADINGS[curve.name] + curve.held)
        rate = conditions.RATES[curve.name].title.lower()
        for metric in dict.fromkeys([results.headline, *results.metrics]):
            name = f"{curve.name}-{slug(metric)}" + (f"-{slug(curve.held)}" if curve.held else "")
            title = f"{metric_title(metric)} {ARROWS[results.metrics[metric]]}".strip()
            caption = f"{metric_title(metric)} against the {rate}{curve.held}."
            panels = {data: curve.values(data, metric) for data in finished}
            full_caption = f"{caption} {spread} Test rows stay whole."
            yield figures.under_conditions(name, title, full_caption, curve, panels)
            step = max(_MOST_ROWS // len(curve.views), 1)
            for first in range(0, len(finished), step):
                matrix = _matrix(curve, finished[first : first + step], metric, control, alpha)
                yield matrix.table(name, caption, legend)
    if unshown := robustness.unshown(results):
        yield Paragraph(unshown)


def _matrix(
    curve: robustness.Curve, data: list[str], metric: str, control: Entry | None, alpha: float
) -> tables.Matrix:
    unranked = Ranking([], [], np.empty(0), alpha)
    each = [tables.scores(view, metric, unranked, control) for view in curve.views]
    names, texts, best = [], [], []
    for name in data:
        for rate, scores in zip(curve.rates, each, strict=True):
            row = scores.row_names.index(name)
            names.append(f"{name}, {100 * rate:g}%")
            texts.append(scores.texts[row])
            best.append(scores.best[row])
    return tables.Matrix(names, each[0].labels, texts, np.array(best), corner="Data set, share")
