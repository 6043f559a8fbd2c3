"""Each learner's results as one condition varies."""

from collections.abc import Iterator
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
        others = conditions.held([self.views[0].condition], self.name)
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
    name, along = conditions.curve(results.conditions, name)
    return Curve(name, list(map(results.under, along)))


def curves(results: Results) -> Iterator[Curve]:
    return (curve(results, name) for name in conditions.curves(results.conditions))
