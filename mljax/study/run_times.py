"""The pass that times one fit and one prediction of each learner, after all cells have run."""

import statistics
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from mljax.data.errors import counted
from mljax.evaluation import pipeline
from mljax.evaluation.engine import execution, many_labels, threads, trial
from mljax.evaluation.grid import Grid
from mljax.ops.sparse import Rows
from mljax.runtime import budget, device, programs, timing
from mljax.runtime.origins import explain
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import made_of_stages
from mljax.study import store
from mljax.study.analysis import timed
from mljax.study.analysis.study_results import Results
from mljax.study.run.cell import Job

_FEWEST_RUNS, _MOST_RUNS = 5, 100
_FEWEST_SECONDS, _MOST_SECONDS = 0.3, 10


def add(
    results: Results,
    jobs: list[Job],
    folder: Path | None,
    memory: int | None,
    starting: Callable[[Job], None] = lambda _: None,
    saving: AbstractContextManager[object] | None = None,
) -> None:
    """Give `run_times` to each finished cell that lacks them for this hardware, and store it."""
    here = hardware()
    for job in jobs:
        if (cell := results.whole_cells.get((job.data, job.learner))) is None:
            continue
        entries = [entry for entry in results.entries if entry.learner == job.learner]
        have = cell.get("run_times", {}).get("hardware") == here
        if have and all(timed.of_entry(results, job.data, entry) for entry in entries):
            continue
        starting(job)
        wanted = (timed.usual_setting(results, job.data, entry) for entry in entries)
        try:
            with budget.memory_budget(memory):
                times = [_of_setting(job, results, number) for number in wanted]
        except (Exception, SystemExit) as error:  # As in a cell, it costs no other its result.
            warnings.warn(
                f"{job.learner} on {job.data} could not be timed: {explain(error)}", stacklevel=2
            )
            continue
        with saving or nullcontext():
            cell["run_times"] = {"hardware": here, "settings": times}
            if folder is not None:
                store.write(store.cell_path(folder, job.data, job.learner), cell)


def hardware() -> str:
    from cpuinfo import get_cpu_info  # It takes a second.

    about, kind = get_cpu_info(), device.local_devices()[0].device_kind
    cpu = f"{about.get('brand_raw', about['arch'])} ({counted(threads.cores(), 'core')})"
    return cpu if kind == "cpu" else f"{kind}, with {cpu}"


def _of_setting(job: Job, results: Results, number: int) -> dict[str, Any]:
    """On the first split under the mildest condition, with no padding, batching or shared work."""
    grid = Grid(*([part[number]] for part in job.parts.grid))
    condition = results.conditions[results.is_in_view.argmax()]
    with job.planned(job.splits[:1], grid=grid, conditions=condition) as plan:
        plan = replace(plan, keep_params=True).of_splits([0])
        steps, split = plan.recipe.pipeline, trial.take(execution.splits_of(plan), 0)
        setting = execution.capacity_of(plan) | plan.settings[0]

        def fit(train: trial.Data, split: trial.Split) -> pipeline.Fitted:
            return trial.fit(steps, train, split, setting)[0]

        def predict(fitted: pipeline.Fitted, x: Any) -> Any:
            if not isinstance(plan.y, Rows):
                return pipeline.infer(steps.learner, fitted, x)

            def of_block(
                block: Any,
            ) -> Any:  # A little of each row is kept, so that it is computed.
                return [part.max(1) for part in pipeline.infer(steps.learner, fitted, block)]

            return map_rows(of_block, x, plan.y.width, many_labels.FEWEST_ROWS)

        with budget.applied():
            train, test, _ = trial.divided(jax.device_put(plan.data), split)
            fitted, fit_seconds = _timed(fit, jax.device_put((train, split)), steps.learner.jit)
            _, predict_seconds = _timed(predict, (fitted, test.x), steps.learner.jit)
    return {
        "setting": number,
        "training_rows": int(split.train.sum()),
        "test_rows": int(split.test.sum()),
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
    }


def _timed(function: Callable, arguments: tuple, compiled: bool) -> tuple[Any, float]:
    """The result of a first call, and the median seconds of later ones."""
    program = None
    if compiled:  # A plain object may not be traceable, and any params may hold more than arrays.
        with suppress(TypeError, jax.errors.JAXIndexError):
            program = programs.compiled(made_of_stages(function), programs.Arguments(arguments))

    def call() -> Iterator[Any]:
        [result] = [function(*arguments)] if program is None else program.run(arguments)
        yield jax.block_until_ready(result)

    [result] = call()
    with timing.recorded() as runs:
        while len(runs) < _FEWEST_RUNS or (sum(runs) < _FEWEST_SECONDS and len(runs) < _MOST_RUNS):
            list(timing.running(call()))
            if sum(runs) > _MOST_SECONDS:
                break
    return result, statistics.median(runs)
