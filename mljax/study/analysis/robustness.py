"""Each learner's results as one condition varies."""

from typing import NamedTuple

import numpy as np

from mljax.evaluation import conditions
from mljax.evaluation.axes import setting_text
from mljax.study.analysis.study_results import Results


class Curve(NamedTuple):
    """`views` has the results at each value of the condition `name`, in rising order."""

    name: str
    views: list[Results]

    @property
    def rates(self) -> list[float]:
        return [view.condition[self.name] for view in self.views]

    @property
    def held(self) -> str:
        """Any other conditions that are in force, as the end of a sentence."""
        others = conditions.held(self.views[0].condition, self.name)
        return f", with {setting_text(others)}" if others else ""

    def values(self, data: str, metric: str) -> dict[str, np.ndarray]:
        """By the label of each entry that has finished: rates × runs."""
        entries = self.views[0].entries
        scores = {e.label: [view.score(data, e, metric) for view in self.views] for e in entries}
        return {
            label: np.array([score.values for score in some if score])
            for label, some in scores.items()
            if all(some)
        }


def curve(results: Results, name: str | None) -> Curve:
    name, line = conditions.curve(results.conditions, name)
    return Curve(name, list(map(results.under, line)))


def curves(results: Results) -> list[Curve]:
    found = conditions.curves(results.conditions)
    return [Curve(name, list(map(results.under, line))) for name, line in found]


def unshown(results: Results) -> str:
    """A sentence on any conditions that are in no curve, and not in the main tables."""
    shown = [
        results.condition,
        *(c for _, line in conditions.curves(results.conditions) for c in line),
    ]
    others = [setting_text(c) for c in conditions.distinct(results.conditions) if c not in shown]
    return f"Only the CSV records have the results with {'; '.join(others)}." if others else ""
