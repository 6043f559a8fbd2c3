"""What a reader of a study's results should know before trusting them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from mljax.evaluation import axes
from mljax.evaluation.choice import best_setting
from mljax.learners import BASELINE
from mljax.messages.escaping import joined
from mljax.messages.titles import metric_title
from mljax.study import store
from mljax.study.analysis.study_results import Results, comparable
from mljax.study.store import Document

_ZERO_WITHOUT_LABELS = ("example_accuracy", "example_f1", "example_precision", "example_recall")
_NOTABLE_SHARE = 0.01  # Of rows without labels.
_EDGE_SHARE = 0.05  # Of a hyperparameter's values, at either end.


def of(results: Results) -> list[str]:
    checks = (
        _former_definitions,
        _unsound_fits,
        _missed_targets,
        _repeated_splits,
        _at_an_edge,
        _no_better_than_prior,
        _unlabelled_rows,
    )
    return [line for check in checks for line in check(results)]


def _former_definitions(results: Results) -> Iterator[str]:
    for entry in results.manifest["learners"]:
        cells = results.cells_of(entry["name"])
        if data := [cell["data"] for cell in cells if not store.has_version_of(entry, cell)]:
            yield (
                f"{entry['label']} on {joined(data)} was computed by a former definition, which "
                "has since been corrected. Run the study again to recompute it."
            )


def _unsound_fits(results: Results) -> Iterator[str]:
    for (data, learner), cell in results.whole_cells.items():
        which, converged = f"{results.labels[learner]} on {data}", np.array(cell["converged"])
        if not converged.all():
            yield f"{which}: {(~converged).sum()} of {converged.size} fits did not converge."
        undefined = [m for m, v in cell["metrics"].items() if np.isnan(np.array(v, float)).any()]
        if undefined:
            names = "every metric" if len(undefined) == len(cell["metrics"]) > 1 else ""
            yield f"{which}: some fits gave NaN in {names or ', '.join(undefined)}."


def _missed_targets(results: Results) -> Iterator[str]:
    for (data, learner), cell in results.whole_cells.items():
        missed = np.array(cell.get("shortfall", 0), float) > 0
        if missed.any():
            yield (
                f"{results.labels[learner]} on {data}: {missed.sum()} of {missed.size} fits could "
                "not meet the threshold rule's target."
            )


def _repeated_splits(results: Results) -> Iterator[str]:
    for data in results.manifest["data"]:
        if repeated := data.get("repeated_splits"):
            yield (
                f"On {data['name']}, {len(repeated)} of the splits repeat an earlier one, as "
                "happens with few groups. The t tests count each once."
            )


def _at_an_edge(results: Results) -> Iterator[str]:
    for entry in results.entries:
        places: dict[tuple[str, str, Any], list[str]] = {}
        for cell in results.cells_of(entry.learner) if entry.selection != "none" else ():
            for edge in _edges(cell["settings"], _choices(results, cell)):
                places.setdefault(edge, []).append(cell["data"])
        for (key, end, value), data in places.items():
            yield (
                f"{entry.label} on {joined(data)}: the chosen {key} is at the {end} edge of its "
                f"grid ({axes.value_text(value, brief=True)}). If it can go further, try that."
            )


def _choices(results: Results, cell: Document) -> list[int]:
    if "chosen" in cell:
        return cell["chosen"]
    values = np.array(cell["metrics"][results.headline], float)
    best = best_setting(values, results.higher_is_better[results.headline])
    return [] if best is None else [best]


def _edges(settings: list[axes.Setting], chosen: list[int]) -> Iterator[tuple[str, str, Any]]:
    """The ends of a numeric hyperparameter's range at which most of the choices lie."""
    for key, values in axes.values_by_key(settings).items():
        if len(values) < 2 or not axes.are_numbers(values):
            continue
        ordered, counts = sorted(values), Counter(settings[column][key] for column in chosen)
        for end, inward in (("lower", ordered), ("upper", ordered[::-1])):
            outermost = inward[: max(int(_EDGE_SHARE * len(values)), 1)]
            is_limit = inward[0] == 0 or (key, inward[0]) == ("k", 1)  # Nothing lies beyond.
            if not is_limit and 2 * sum(counts[value] for value in outermost) > len(chosen):
                yield key, end, inward[0]


def _no_better_than_prior(results: Results) -> Iterator[str]:
    gains = {metric: _gains(results, metric) for metric in results.higher_is_better}
    for learner, label in results.labels.items():
        columns = [j for j, entry in enumerate(results.entries) if entry.learner == learner]
        places: dict[tuple[str, ...], list[str]] = {}
        for cell in results.cells_of(learner):
            if cell["inputs"]["learner"] != BASELINE:
                row = results.data.index(cell["data"])
                metrics = tuple(m for m in gains if (gains[m][row, columns] <= 0).all())
                places.setdefault(metrics, []).append(cell["data"])
        if cases := [f"on {joined(d)} in {_any_of(results, m)}" for m, d in places.items() if m]:
            yield f"{label} does not beat the prior baseline {'; nor '.join(cases)}."


def _any_of(results: Results, metrics: tuple[str, ...]) -> str:
    is_all = len(metrics) == len(results.metrics) > 1
    return "any metric" if is_all else joined(list(map(metric_title, metrics)), "or")


def _gains(results: Results, metric: str) -> np.ndarray:
    """Data sets × entries: how much better than the baseline, or NaN if that is not known."""
    baselines = np.full((len(results.data), 1), np.nan)
    for (data, _), cell in results.cells.items():
        row = results.data.index(data)
        if cell.get("baseline") and np.isnan(baselines[row]):
            baselines[row] = np.array(cell["baseline"][metric], float).mean()
    gains = results.means(metric) - comparable(baselines)
    return gains if results.higher_is_better[metric] else -gains


def _unlabelled_rows(results: Results) -> Iterator[str]:
    metrics = [metric_title(m) for m in results.higher_is_better if m in _ZERO_WITHOUT_LABELS]
    shares = {d["name"]: d.get("unlabelled", 0) / d["rows"] for d in results.manifest["data"]}
    data = [f"{name} ({share:.0%})" for name, share in shares.items() if share >= _NOTABLE_SHARE]
    if metrics and data and results.manifest.get("zero_division") is None:
        yield (
            f"Some rows have no label in {joined(data)}. They score 0 in {joined(metrics)} even "
            "when rightly given none. --zero-division 1 (zero_division = 1) counts 0/0 as 1, and "
            "0 keeps it as it is."
        )
