"""A study's finished cells, read under its selection rule. Nothing here imports JAX."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mljax.evaluation import conditions
from mljax.evaluation.axes import Setting, setting_text, varied_keys
from mljax.evaluation.choice import best_setting, headline
from mljax.evaluation.conditions import Condition
from mljax.messages.escaping import csv_text
from mljax.messages.names import unknown
from mljax.study import store
from mljax.study.store import Document

ARROWS = {True: "↑", False: "↓", None: ""}  # By a metric's direction.
_FOR_EACH_RUN = ("metrics", "converged", "chosen", "validation", "shortfall", "baseline")
TEST_ROWS_MARK = "†"
TEST_ROWS_NOTE = (
    f"{TEST_ROWS_MARK} The setting was chosen on the test rows (for each data set and metric, the "
    "best mean over splits), so these figures are optimistic."
)


@dataclass(frozen=True)
class Entry:
    """A competitor in the tables: a learner, or one of its settings when none is chosen.

    `selection` is the study's rule where there was a choice to make, and otherwise "none".
    """

    learner: str
    label: str
    selection: str
    index: int = 0


@dataclass(frozen=True, eq=False)
class Score:
    """One metric's values over the splits. `chosen` is each split's setting, if one was chosen."""

    values: np.ndarray
    setting: Setting
    converged: bool
    chosen: list[Setting] | None = None

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def std(self) -> float:
        return float(self.values.std(ddof=1)) if len(self.values) > 1 else math.nan

    def text(self, decimals: int) -> str:
        if math.isnan(self.mean):
            return "NaN"
        spread = "" if math.isnan(self.std) else f" ± {self.std:.{decimals}f}"
        return f"{self.mean:.{decimals}f}{spread}"


class Results:
    """The cells that have finished, in the order of the study's `manifest`.

    `cells` has the runs under one `condition`, by default the mildest: each seed's splits in turn.
    """

    def __init__(
        self, manifest: Document, cells: list[Document], condition: Condition | None = None
    ) -> None:
        self.manifest, self.conditions = manifest, manifest.get("conditions", [{}])
        self.condition = conditions.mildest(self.conditions) if condition is None else condition
        self.is_in_view = conditions.matching(self.conditions, self.condition)
        self.seeds = int(self.is_in_view.sum())
        self.data = [entry["name"] for entry in manifest["data"]]
        self.labels = {entry["name"]: entry["label"] for entry in manifest["learners"]}
        # Each metric's direction, and those of the metrics that have one, and so can be ranked.
        self.metrics = {m["name"]: m["higher_is_better"] for m in manifest["metrics"]}
        self.higher_is_better = {m: up for m, up in self.metrics.items() if up is not None}
        found = {(cell["data"], cell["learner"]): cell for cell in cells}
        wanted = [(data, learner) for data in self.data for learner in self.labels]
        self.whole_cells = {pair: found[pair] for pair in wanted if pair in found}
        self.cells = {pair: self._in_view(cell) for pair, cell in self.whole_cells.items()}
        self.missing = [pair for pair in wanted if pair not in found]

    def _in_view(self, cell: Document) -> Document:
        if self.is_in_view.all():
            return cell
        mask = np.repeat(self.is_in_view, len(cell["converged"]) // len(self.conditions))

        def some(runs: Any) -> Any:
            if isinstance(runs, dict):
                return {metric: some(values) for metric, values in runs.items()}
            return list(compress(runs, mask))

        return cell | {key: some(cell[key]) for key in _FOR_EACH_RUN if key in cell}

    def under(self, condition: Condition) -> "Results":
        return Results(self.manifest, list(self.whole_cells.values()), condition)

    @property
    def finished_data(self) -> list[str]:
        """The data sets that have a cell."""
        return list(dict.fromkeys(data for data, _ in self.cells))

    def views(self) -> list["Results"]:
        """The results under each condition."""
        return list(map(self.under, conditions.distinct(self.conditions)))

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """What `folder` holds now, even while a run is adding to it."""
        if not (folder / store.MANIFEST).is_file():
            raise ValueError(
                f"{folder} is not a folder of results: it has no {store.MANIFEST}. "
                "Make one with `mljax run` or `mljax compare --out`."
            )
        try:
            manifest = store.read(folder / store.MANIFEST)
        except store.Damaged as error:
            raise ValueError(
                f"{error} Rerun the study to restore it; its cells are kept."
            ) from None
        cells, damaged = store.read_cells(folder)
        for problem in damaged.values():
            warnings.warn(f"{problem} Rerun the study to recompute it.", stacklevel=2)
        checksums: dict[str, str] = {}
        # A cell of code that has since been edited stays on disk until it is replaced.
        code = {entry["name"]: entry.get("code") for entry in manifest["learners"]}
        cells = {
            p: c for p, c in cells.items() if c["inputs"].get("code") == code.get(c["learner"])
        }
        for path, cell in cells.items():
            checksum = cell["inputs"]["data_checksum"]
            same_data = checksums.setdefault(cell["data"], checksum) == checksum
            if not same_data or not _follows(cell, manifest):
                raise ValueError(
                    f"{path} has other data or settings than the rest of {folder}. "
                    "If it was copied from another study, remove it."
                )
        return cls(manifest, list(cells.values()))

    def cells_of(self, learner: str) -> list[Document]:
        return [cell for (_, name), cell in self.cells.items() if name == learner]

    @cached_property
    def entries(self) -> list[Entry]:
        """The competitors that have a result on some data set."""
        entries, rule = [], self.manifest["selection"]["on"]
        for learner, label in self.labels.items():
            for cell in self.cells_of(learner)[:1]:
                if len(cell["settings"]) == 1:
                    entries.append(Entry(learner, label, "none"))
                elif rule == "none":
                    settings = [self.varied(learner, setting) for setting in cell["settings"]]
                    texts = enumerate(_distinct_texts(settings))
                    entries += [Entry(learner, f"{label} {t}", rule, i) for i, t in texts]
                elif rule == "test":
                    entries.append(Entry(learner, label + TEST_ROWS_MARK, rule))
                else:
                    entries.append(Entry(learner, label, rule))
        return entries

    @property
    def headline(self) -> str:
        return headline(self.metrics, self.manifest["selection"].get("by", "micro_f1"))

    def named(self, given: str) -> str:
        """The name of the learner that `given` is the name or the label of."""
        for name, label in self.labels.items():
            if given == name or (given == label and given not in self.labels):
                return name
        raise unknown("learner", given, self.labels)

    def control(self, given: str | None = None) -> Entry | None:
        """The entry that `given` names, or else the study's own control, if it has a result."""
        known = {}
        for entry in self.entries:
            is_whole_learner = entry.label.rstrip(TEST_ROWS_MARK) == self.labels[entry.learner]
            known[entry.learner if is_whole_learner else entry.label] = entry
        if given is None:
            return known.get(self.manifest.get("control", ""))
        for name, entry in known.items():
            if str(given).lower() in (name.lower(), entry.label.lower().rstrip(TEST_ROWS_MARK)):
                return entry
        raise unknown("control", given, known)

    def test_to_train(self, data: str) -> float:
        """How many test rows a split has for each training row."""
        described, splits = self.manifest["data"][self.data.index(data)], self.manifest["splits"]
        if (ratio := described.get("test_to_train")) is None:
            share = splits.get("test_fraction") or 1 / splits["folds"]
            ratio = share / (1 - share)
        return ratio / self.condition.get("train_fraction", 1)

    @property
    def chosen_on_test_rows(self) -> bool:
        return any(entry.selection == "test" for entry in self.entries)

    def score(self, data: str, entry: Entry, metric: str) -> Score | None:
        """None if the cell has not finished."""
        cell = self.cells.get((data, entry.learner))
        if cell is None:
            return None
        values, converged = np.array(cell["metrics"][metric], float), np.array(cell["converged"])
        settings, keys = cell["settings"], self._varied_keys[entry.learner]
        fixed = {key: value for key, value in settings[0].items() if key not in keys}
        if "chosen" in cell:
            chosen = [self.varied(entry.learner, settings[i]) for i in cell["chosen"]]
            return Score(values, fixed, bool(converged.all()), chosen)
        index: int | None = entry.index
        if entry.selection == "test":
            index = best_setting(values, self.higher_is_better[metric])
        if index is None:
            return Score(np.full(len(values), np.nan), fixed, bool(converged.all()))
        return Score(values[:, index], settings[index], bool(converged[:, index].all()))

    def varied(self, learner: str, setting: Setting) -> Setting:
        """`setting` without the hyperparameters that the learner's grid holds fixed."""
        return {key: value for key, value in setting.items() if key in self._varied_keys[learner]}

    @cached_property
    def _varied_keys(self) -> dict[str, list[str]]:
        return {name: varied_keys(cell["settings"]) for (_, name), cell in self.cells.items()}

    def means(self, metric: str) -> np.ndarray:
        """Data sets × entries, with NaN where there is no result, rounded for comparing."""
        scores = [[self.score(data, entry, metric) for entry in self.entries] for data in self.data]
        return comparable([[score.mean if score else np.nan for score in row] for row in scores])

    def best(self, metric: str) -> np.ndarray:
        """Data sets × entries: whether the entry beats or ties all others, if there are others."""
        means = self.means(metric) * {True: 1, False: -1, None: np.nan}[self.metrics[metric]]
        top = np.fmax.reduce(means, axis=1, keepdims=True, initial=-np.inf)
        return (means == top) & (len(self.entries) > 1)

    def records(self) -> list[dict[str, Any]]:
        """One per condition, data set, entry and metric. With no timings, reruns compare equal."""
        return [
            {
                "data": data,
                "learner": entry.learner,
                **view.condition,
                "setting": score.setting,
                "metric": metric,
                "mean": None if math.isnan(score.mean) else score.mean,
                "std": None if math.isnan(score.std) else score.std,
                "splits": len(score.values) // self.seeds,
                **({"seeds": self.seeds} if conditions.SEED in self.conditions[0] else {}),
                "converged": score.converged,
                "selection": entry.selection,
                "chosen": score.chosen,
            }
            for view in self.views()
            for data in self.data
            for entry in self.entries
            for metric in self.metrics
            if (score := view.score(data, entry, metric))
        ]

    def to_csv(self) -> str:
        records = [
            record
            | {
                "setting": setting_text(record["setting"]),
                "chosen": "; ".join(map(setting_text, record["chosen"] or [])),
            }
            for record in self.records()
        ]
        return csv_text([*records[:1], *(record.values() for record in records)])


def _distinct_texts(settings: list[Setting]) -> list[str]:
    """Each setting's text, with as few digits as tell them apart."""
    texts = [setting_text(setting, brief=True) for setting in settings]
    texts = texts if len(set(texts)) == len(texts) else list(map(setting_text, settings))
    return [text or "defaults" for text in texts]


def _follows(cell: Document, manifest: Document) -> bool:
    """Whether `cell` was computed under the protocol that `manifest` states."""
    inputs, selection = cell["inputs"], manifest["selection"]
    validated = selection["on"] == "validation" and len(cell["settings"]) > 1
    return (
        (inputs["seed"], inputs["splits"]) == (manifest["seed"], manifest["splits"])
        and set(inputs["metrics"]) == {metric["name"] for metric in manifest["metrics"]}
        and inputs.get("zero_division", 0) == (manifest.get("zero_division") or 0)
        and inputs.get("conditions") == manifest.get("conditions")
        and bool(inputs["validation"]) == validated
        and (inputs["validation"] or {}).items() <= selection.items()
    )


def comparable(means: Any) -> np.ndarray:
    """Metrics are float32, so digits past the sixth would break true ties."""
    return np.round(means, 6)
