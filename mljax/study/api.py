"""`mljax.compare`: a study described by arguments."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mljax import checks
from mljax.evaluation.conditions import ConditionsLike
from mljax.evaluation.engine.execution import Progress
from mljax.evaluation.sweep import Metrics
from mljax.learners import with_all
from mljax.learners.adapter import as_learner
from mljax.runtime import fingerprint
from mljax.runtime.memory import parse as parse_memory
from mljax.study import runner, store
from mljax.study.analysis.study_results import Results
from mljax.study.cluster.connection import Cluster
from mljax.study.comparison import Comparison
from mljax.study.run import jobs
from mljax.study.run.attempt import Outcome
from mljax.study.run_times import add as add_run_times
from mljax.study.spec import study_file


def compare(
    data: Any,
    learners: Any = None,
    *,
    metrics: Metrics | None = None,
    splits: Any = None,
    groups: Any = None,
    selection: Mapping[str, Any] | None = None,
    conditions: ConditionsLike | None = None,
    seed: int = 0,
    scale: str | None = None,
    threshold: str | Callable | None = None,
    zero_division: float | None = None,
    control: Any = None,
    keep_scores: bool = False,
    run_times: bool = False,
    title: str = "Comparison",
    notes: str = "",
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    memory: str | float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run a study: each learner on each data set, over the same splits.

    A learner that fails on a data set gives a warning, and the others go on. If all fail, that is
    an error. The arguments that are not listed here are a study file's keys.

    Args:
        data: One data set, a list of them, or a dict of them by name. Each is a catalog name, a
            path, a `Dataset`, a pair `(x, y)`, or a dict like a study file's data table.
        learners: One learner, a list of them, or a dict of them by name. Each is anything that
            `sweep` takes, `"file.py:NAME"`, a pair `(learner, grid)`, or a dict like a study
            file's learner table. `"all"` stands for every built-in one. By default, the seven that
            `mljax learners` marks.
        metrics: Names or functions, or a dict of them by name. By default, the standard eleven.
        splits: A dict like a study file's `[splits]`, or boolean masks, (splits, n). By default,
            five random 80/20 splits.
        groups: The column that names each row's group, or the groups themselves, for each data
            set that does not say.
        selection: A dict like a study file's `[selection]`, whose `by` may be a function.
        conditions: As in `sweep`. The main tables and tests are of the mildest.
        run_times: Afterwards, time one fit and one prediction of each learner, in this process.
        out: A folder in which to keep each result as it finishes, and from which to resume.
        workers: Compute in this many processes on this machine.
        scheduler: Compute on the Dask cluster at this address.
        memory: The budget of each process that computes, such as "4GB".
        progress: Called with the number of finished (data set, learner) pairs and their total.
    """
    cluster = _cluster(workers, scheduler)
    memory = None if memory is None else parse_memory(memory)
    tables = None if learners is None else _learner_tables(learners)
    splits, masks = _table_or_masks(splits)
    document = {
        "data": _data_tables(data, groups),
        "learners": tables,
        "metrics": metrics,
        "splits": splits,
        "selection": selection,
        "conditions": conditions,
        "seed": seed,
        "scale": scale,
        "threshold": threshold,
        "zero_division": zero_division,
        "control": _control_name(control, tables or []),
        "keep_scores": keep_scores,
        "run_times": run_times,
        "title": title,
        "notes": notes,
    }
    given = {key: _plain(value) for key, value in document.items() if value is not None}
    study = study_file.parse(given, in_python=True)
    if masks is not None:
        study = replace(study, splits={"kind": "given"}, masks=masks)
    folder = None if out is None else Path(out).expanduser()
    workload = jobs.prepare(study)
    outcomes = _run(workload, folder, cluster, memory, progress)

    by_pair = {(outcome.job.data, outcome.job.learner): outcome for outcome in outcomes}
    failed = {pair: outcome.error for pair, outcome in by_pair.items() if outcome.error is not None}
    messages = [f"{learner} on {name} failed: {error}" for (name, learner), error in failed.items()]
    if len(failed) == len(outcomes):
        raise ValueError("\n".join(messages))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    results = Results(workload.manifest, [o.cell for o in outcomes if o.cell is not None])
    files = {pair: o.scores_file for pair, o in by_pair.items() if o.scores_file}
    return Comparison(results, folder, failed, files)


def _table_or_masks(splits: Any) -> tuple[Mapping[str, Any] | None, Any]:
    """A study file's `[splits]` and None, or None and the caller's own masks."""
    if isinstance(splits, str):
        return {"kind": splits}, None
    if splits is None or isinstance(splits, Mapping):
        return splits, None
    if hasattr(splits, "split") or np.isscalar(splits):
        raise ValueError(
            'splits must be boolean masks, or a dict such as {"kind": "kfold", "folds": 5}, but is '
            f"{splits!r}."
        )
    return None, splits


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, since a study's tables convert nothing."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _run(
    workload: jobs.Workload,
    folder: Path | None,
    cluster: Cluster | None,
    memory: int | None,
    progress: Progress | None,
) -> list[Outcome]:
    outcomes = []
    try:
        with store.locked(folder) if folder else nullcontext():
            for outcome in runner.run(
                workload, folder, memory=memory, cluster=cluster, notify=warnings.warn
            ):
                outcomes.append(outcome)
                if progress is not None:
                    progress(len(outcomes), len(workload.jobs))
            if workload.run_times:
                cells = [outcome.cell for outcome in outcomes if outcome.cell is not None]
                add_run_times(Results(workload.manifest, cells), workload.jobs, folder, memory)
    finally:
        for job in {job.learner: job for job in workload.jobs if "code" in job.inputs}.values():
            fingerprint.settle(job.parts.own(), job.inputs["code"])
    return outcomes


def _cluster(workers: int | None, scheduler: str | None) -> Cluster | None:
    if workers is not None and scheduler is not None:
        raise ValueError("scheduler joins a cluster and workers starts one. Give only one of them.")
    if workers is not None:
        return Cluster(workers=checks.size(workers, "workers"))
    return None if scheduler is None else Cluster(scheduler)


def _data_tables(data: Any, groups: Any) -> list[dict[str, Any]]:
    tables = _tables(data, "source", _is_arrays, lambda pair: {"source": tuple(pair)})
    unnamed = [t for t in tables if isinstance(t.get("source"), tuple) and "name" not in t]
    for number, table in enumerate(unnamed if len(unnamed) > 1 else (), start=1):
        table["name"] = f"data {number}"
    return tables if groups is None else [{"groups": groups} | table for table in tables]


def _is_arrays(first: Any, second: Any) -> bool:
    return all(isinstance(part, list) or hasattr(part, "shape") for part in (first, second))


def _learner_tables(learners: Any) -> list[dict[str, Any]]:
    tables = _tables(
        learners, "learner", _has_grid, lambda pair: {"learner": pair[0], "grid": pair[1]}
    )
    entries = with_all("all" if _is_all(table) else table for table in tables)
    return [{"learner": entry} if isinstance(entry, str) else entry for entry in entries]


def _is_all(table: dict[str, Any]) -> bool:
    return isinstance(table.get("learner"), str) and table == {"learner": "all"}


def _control_name(control: Any, tables: list[dict[str, Any]]) -> str | None:
    if control is None or isinstance(control, str):
        return control
    names = [
        table["name"] for table in tables if table.get("learner") is control and "name" in table
    ]
    return names[0] if names else as_learner(control).name


def _has_grid(first: Any, second: Any) -> bool:
    if isinstance(second, Mapping):
        return "learner" not in second
    if isinstance(second, tuple):
        return all(isinstance(setting, Mapping) for setting in second)
    return np.iterable(second) and not isinstance(second, str) and not hasattr(second, "fit")


def _tables(
    given: Any, key: str, pairs_up: Callable[[Any, Any], bool], from_pair: Callable
) -> list[dict[str, Any]]:
    """One item, a list of them or a dict of them by name, as tables that have `key`."""

    def is_pair(item: Any) -> bool:
        return type(item) in (tuple, list) and len(item) == 2 and pairs_up(*item)

    def table(item: Any) -> dict[str, Any]:
        if isinstance(item, Mapping):
            return dict(item)
        return from_pair(item) if is_pair(item) else {key: item}

    if isinstance(given, Mapping) and key not in given:
        return [table(item) | {"name": name} for name, item in given.items()]
    is_many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    is_many = is_many and not any(hasattr(given, name) for name in ("fit", "shape"))
    return list(map(table, given)) if is_many and not is_pair(given) else [table(given)]
