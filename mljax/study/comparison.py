"""A study's results, for Python."""

import io
import os
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mljax.evaluation.axes import setting_text
from mljax.evaluation.conditions import RATES
from mljax.messages.escaping import joined
from mljax.messages.names import unknown
from mljax.messages.titles import metric_title
from mljax.study import store
from mljax.study.analysis import result_warnings, robustness, timed
from mljax.study.analysis.study_results import Results

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Pair = tuple[str, str]  # A data set and a learner.


class Comparison:
    """What `compare` and `read` return; its constructor is private. Notebooks show it as a table.

    `failed` has the error of each (data set, learner) that gave no result, and `cautions` the
    warnings that the report prints.
    """

    def __init__(
        self,
        results: Results,
        folder: Path | None = None,
        failed: dict[Pair, str] | None = None,
        scores_files: dict[Pair, bytes] | None = None,
    ) -> None:
        self._results, self._scores_files = results, scores_files or {}
        self._folder = None if folder is None else folder.absolute()
        self.failed, self.cautions = failed or {}, result_warnings.of(results)

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Comparison":
        """The results in a study's folder. It needs no data, and runs none of the study's code."""
        folder = Path(folder).expanduser()
        return cls(Results.read(folder), folder)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each data set, learner, split and metric, with its `value`.

        If the study reports every setting of a grid, a `setting` column tells them apart. Each
        condition has a column too.
        """
        import pandas as pd

        results = self._results
        names, views = list(results.conditions[0]), results.views()
        frame = pd.DataFrame(
            [
                (
                    data,
                    entry.learner,
                    split,
                    *run.values(),
                    metric,
                    value,
                    setting_text(score.setting),
                )
                for data in results.data
                for entry in results.entries
                for view in views
                for metric in results.metrics
                if (score := view.score(data, entry, metric))
                for run, values in zip(
                    compress(results.conditions, view.is_in_view),
                    score.values.reshape(view.seeds, -1),
                    strict=True,
                )
                for split, value in enumerate(values)
            ],
            columns=["data", "learner", "split", *names, "metric", "value", "setting"],
        )
        return frame if any(e.index for e in results.entries) else frame.drop(columns="setting")

    def summary(self) -> "pd.DataFrame":
        """The means over splits and seeds: a row for each data set, learner and condition."""
        frame = self.to_frame()
        rows = [key for key in ("data", "learner", "setting", *RATES) if key in frame]
        groups = frame.groupby([*rows, "metric"], sort=False)["value"]
        means = groups.agg(lambda values: values.mean(skipna=False))
        return means.unstack(sort=False)[list(frame["metric"].unique())].rename_axis(columns=None)

    def plot(
        self,
        metric: str | None = None,
        condition: str | None = None,
        *,
        data: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each learner's mean ± one std of `metric` against a condition, on one data set.

        `condition` and `data` are needed only if there are several.
        """
        from mljax.evaluation import plots

        results, curve = self._results, robustness.curve(self._results, condition)
        metric = results.headline if metric is None else metric
        if metric not in results.metrics:
            raise unknown("metric of this study", metric, results.metrics)
        if data is None and len(results.data) > 1:
            raise ValueError(f"A plot shows one of {joined(results.data, 'or')}. Name it as data=.")
        if (data := data or results.data[0]) not in results.data:
            raise unknown("data set", data, results.data)
        curves, title = curve.values(data, metric), data + curve.held
        return plots.against_condition(ax, curve.name, curve.rates, curves, metric, title)

    def run_times(self) -> "pd.DataFrame":
        """A row for each data set and learner, with its `fit_seconds` and `predict_seconds`."""
        import pandas as pd

        if not (records := timed.records(self._results)):
            raise ValueError("Nothing has been timed. Run the study with run_times.")
        return pd.DataFrame(records)

    def chosen(self, data: str, learner: str) -> list[dict[str, Any]]:
        """The setting that each split chose on validation rows.

        With conditions, this and `scores` list all splits under each in turn, as a sweep does.
        """
        cell = self._cell(data, learner)
        if "chosen" not in cell:
            raise ValueError(f"{learner} had no setting to choose on validation rows.")
        return [dict(cell["settings"][column]) for column in cell["chosen"]]

    def scores(self, data: str, learner: str) -> np.ndarray:
        """Every row's scores in each split, (splits, n, L), if the study has `keep_scores`.

        Unless a grid's setting was chosen on validation rows, an axis of settings comes second.
        """
        return self._kept(data, learner, "scores")

    def predicted(self, data: str, learner: str) -> np.ndarray:
        """The predictions that go with `scores`."""
        return self._kept(data, learner, "predicted")

    def splits(self, data: str) -> np.ndarray:
        """The masks that go with `scores`, (splits, n), in which True means train."""
        cells = [cell for (name, _), cell in self._results.cells.items() if name == data]
        learners = [cell["learner"] for cell in cells if "scores_checksum" in cell]
        return self._kept(data, [*learners, *self._results.labels][0], "splits")

    def report(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        alpha: float = 0.05,
        control: str | None = None,
        rope: float = 0.01,
    ) -> Path:
        """Write the report as HTML, Markdown and LaTeX, and return the path of report.html.

        Args:
            folder: By default, `report` in the study's own folder.
            alpha: The significance level of the tests.
            control: The learner to test the others against, in place of the study's.
            rope: The largest difference that the Bayesian tests take for none.
        """
        from mljax.study.report import content, write

        if folder is None:
            if self._folder is None:
                raise ValueError(
                    "This study has no folder, so give the report one: report('paper')."
                )
            folder = self._folder / "report"
        return write(
            content.of_study(self._results, alpha, control, rope), Path(folder).expanduser()
        )

    def _cell(self, data: str, learner: str) -> store.Document:
        if data not in self._results.data:
            raise unknown("data set", data, self._results.data)
        learner = self._results.named(learner)
        if (data, learner) not in self._results.cells:
            raise ValueError(f"{learner} on {data} has not finished.")
        return self._results.whole_cells[data, learner]

    def _kept(self, data: str, learner: str, name: str) -> np.ndarray:
        cell = self._cell(data, learner)
        contents = self._scores_files.get((data, cell["learner"]))
        if self._folder is not None:
            contents = store.read_scores(self._folder, cell)
        if contents is None:
            raise ValueError(
                f"The scores of {learner} on {data} were not kept, or their file has changed. "
                "Run the study with keep_scores."
            )
        return np.load(io.BytesIO(contents))[name]

    def _repr_html_(self) -> str:
        from mljax.study.report import content, html

        return html.fragment(content.at_a_glance(self._results))

    def __repr__(self) -> str:
        results = self._results
        sizes = f"data={len(results.data)}, learners={len(results.labels)}"
        sizes += f", unfinished={len(results.missing)}" if results.missing else ""
        if not results.cells:
            return f"Comparison({sizes})"
        means = self.summary()[results.headline].unstack("data", sort=False)
        table = means.rename_axis(columns=None).to_string(float_format="{:.4f}".format, max_rows=30)
        return f"Comparison({sizes}), mean {metric_title(results.headline)}:\n{table}"
