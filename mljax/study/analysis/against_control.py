"""The corrected resampled t test between two of a study's competitors, a data set at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mljax.evaluation import significance
from mljax.study.analysis.study_results import Entry, Results, comparable

# After a result: the control is significantly better than it, or worse.
MARKS = {1: "•", 0: "", -1: "◦"}


class PairedTest(NamedTuple):
    test: significance.TTest
    outcome: int  # 1 if the first is significantly better, −1 if worse, and otherwise 0.


def paired_values(
    results: Results, data: str, first: Entry, second: Entry, metric: str
) -> list[np.ndarray] | None:
    """Each one's result on each distinct split. Seeds are averaged, since they share their rows.

    None if there is a single split, either lacks a result, or the metric has no direction.
    """
    if metric not in results.higher_is_better:
        return None
    scores = [results.score(data, entry, metric) for entry in (first, second)]
    repeated = results.manifest["data"][results.data.index(data)].get("repeated_splits", [])
    by_split = [score.values.reshape(results.seeds, -1).mean(0) for score in scores if score]
    values = [comparable(np.delete(means, repeated)) for means in by_split]
    if first == second or len(values) < 2 or len(values[0]) < 2 or not np.isfinite(values).all():
        return None
    return values


def paired_test(
    results: Results, data: str, first: Entry, second: Entry, metric: str, alpha: float
) -> PairedTest | None:
    if (values := paired_values(results, data, first, second, metric)) is None:
        return None
    test = significance.corrected_t_test(*values, test_to_train=results.test_to_train(data))
    is_better = (test.difference > 0) == results.higher_is_better[metric]
    return PairedTest(test, 0 if test.p_value > alpha else 1 if is_better else -1)


def paired_tests(
    results: Results, control: Entry, metric: str, alpha: float
) -> list[list[PairedTest | None]]:
    """Data sets × entries."""
    return [
        [paired_test(results, data, control, entry, metric, alpha) for entry in results.entries]
        for data in results.data
    ]


def mark(found: PairedTest | None) -> str:
    return "" if found is None else MARKS[found.outcome]


def counts(some: Iterable[PairedTest | None]) -> tuple[int, int, int]:
    """The first's wins, ties and losses."""
    outcomes = [found.outcome for found in some if found is not None]
    return outcomes.count(1), outcomes.count(0), outcomes.count(-1)


def tally(some: Iterable[PairedTest | None]) -> str:
    found = counts(some)
    return "/".join(map(str, found)) if any(found) else "–"


def legend(results: Results, control: Entry, alpha: float, *, counts: bool = True) -> str:
    if all(len(cell["converged"]) == results.seeds for cell in results.cells.values()):
        return f"With a single split, nothing can be tested against {control.label}."
    return (
        f"A result has {MARKS[1]} if {control.label} is significantly better than it, and "
        f"{MARKS[-1]} if significantly worse (corrected resampled t test, α = {alpha:g})."
    ) + (f" Win/tie/loss counts are {control.label}'s." if counts else "")
