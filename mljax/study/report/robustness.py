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


def elements(
    results: Results, control: Entry | None, alpha: float, legend: str
) -> Iterator[Element]:
    """For each condition that varies, a figure and a table of each metric."""
    finished = [data for data in results.data if any(data == name for name, _ in results.cells)]
    unranked = Ranking([], [], np.empty(0), alpha)
    for curve in robustness.curves(results):
        yield Heading(_HEADINGS[curve.name] + curve.held)
        for metric in dict.fromkeys([results.headline, *results.metrics]):
            name = "-".join(
                [curve.name, *map(slug, [metric, curve.held] if curve.held else [metric])]
            )
            title = f"{metric_title(metric)} {ARROWS[results.metrics[metric]]}".strip()
            rate = conditions.RATES[curve.name].title.lower()
            caption = f"{metric_title(metric)} against the {rate}{curve.held}."
            panels = {data: curve.values(data, metric) for data in finished}
            spread = f"A band is ± one std over the splits{' and seeds' * (results.seeds > 1)}."
            yield figures.under_conditions(
                name, title, f"{caption} {spread} Test rows stay whole.", curve, panels
            )
            each = [tables.scores(view, metric, unranked, control) for view in curve.views]
            rows = [(results.data.index(d), j) for d in finished for j in range(len(each))]
            yield tables.Matrix(
                [f"{results.data[i]}, {100 * curve.rates[j]:g}%" for i, j in rows],
                each[0].labels,
                [each[j].texts[i] for i, j in rows],
                np.array([each[j].best[i] for i, j in rows]),
                corner="Data set, share",
            ).table(name, caption, legend)
    if unshown := robustness.unshown(results):
        yield Paragraph(unshown)
