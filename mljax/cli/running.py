"""Running a study in a terminal: a progress bar, failures as they happen, and Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from rich.progress import Progress

from mljax.cli import compile_cache, interrupts
from mljax.cli.progress import progress_bar
from mljax.cli.terminal import tell
from mljax.study import run_times, runner, store
from mljax.study.analysis import result_warnings
from mljax.study.analysis.study_results import Results
from mljax.study.cluster.connection import Cluster, ClusterError
from mljax.study.run.attempt import Outcome
from mljax.study.run.cell import Job
from mljax.study.run.jobs import Workload, prepare
from mljax.study.spec.schema import Study


def run(
    study: Study,
    folder: Path | None,
    show: Callable[[Results], None],
    cluster: Cluster | None = None,
    memory: int | None = None,
) -> Results:
    """Run `study` and `show` whatever finished, even after a failure or Ctrl-C."""
    if cluster is not None:  # JAX would take most of a GPU that workers may need, to draw splits.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    compile_cache.enable()
    workload = prepare(study)
    saving = threading.Lock()
    start = partial(
        runner.run, workload, folder, memory=memory, cluster=cluster, notify=tell, saving=saving
    )
    outcomes: list[Outcome] = []

    def finished() -> Results:
        return Results(workload.manifest, [o.cell for o in list(outcomes) if o.cell is not None])

    def work() -> None:
        _follow(start, workload, folder, bar, outcomes)
        if workload.run_times:
            results = finished()
            starting = partial(_announce_timing, bar, results.labels)
            run_times.add(results, workload.jobs, folder, memory, starting, saving)

    def conclude() -> Results:
        results = finished()
        if results.cells:
            show(results)
            sys.stdout.flush()
        for warning in result_warnings.of(results):
            tell(f"Warning: {warning}")
        return results

    def stopped() -> str:
        done = f"Stopped with {len(conclude().cells)} of {len(workload.jobs)} cells finished."
        return done + (" Run the same command to go on." if folder else "")

    try:
        # This thread holds the folder, so that Ctrl-C also removes a lock that is a marker file.
        with store.locked(folder) if folder else nullcontext(), progress_bar() as bar:
            try:
                interrupts.in_background(work)
            except KeyboardInterrupt:
                saving.acquire()  # The work goes on until the exit, but may save no more.
                raise
    except KeyboardInterrupt:
        try:
            tell(stopped())
        finally:
            interrupts.exit_now(130)
    except ClusterError as error:
        if any(outcome.cell is not None for outcome in outcomes):
            raise ClusterError(f"{error} {stopped()}") from None
        raise
    except OSError:  # The disk filled up, say. What is in memory can still be shown.
        conclude()
        raise
    return conclude()


def require_complete(results: Results) -> None:
    if results.missing:
        total = len(results.missing) + len(results.cells)
        cells = [f"{results.labels[learner]} on {data}" for data, learner in results.missing]
        if total > 1:  # A lone cell's error has said it all.
            tell(f"{len(cells)} of {total} cells failed: {', '.join(cells)}.")
        sys.exit(1)


def _announce_timing(bar: Progress, labels: dict[str, str], job: Job) -> None:
    bar.stop()  # Its redrawing would be timed too.
    tell(f"Timing {labels[job.learner]} on {job.data}")


def _follow(
    start: Callable[..., Iterator[Outcome]],
    workload: Workload,
    folder: Path | None,
    bar: Progress,
    outcomes: list[Outcome],
) -> None:
    labels = Results(workload.manifest, []).labels
    task = bar.add_task("Starting", total=len(workload.jobs))
    in_progress: dict[Job, float] = {}

    def describe(job: Job) -> str:
        return f"{labels[job.learner]} on {job.data}"

    def redraw() -> None:
        bar.update(task, completed=len(outcomes) + sum(in_progress.values()))
        if in_progress:
            others = f" and {len(in_progress) - 1} more" if len(in_progress) > 1 else ""
            bar.update(task, description=describe(next(iter(in_progress))) + others)

    def progress(job: Job, done: int, total: int) -> None:
        in_progress[job] = done / total
        redraw()

    for outcome in start(progress):
        outcomes.append(outcome)
        in_progress.pop(outcome.job, None)
        redraw()
        if outcome.error is not None:
            tell(f"Error: {describe(outcome.job)} failed: {outcome.error}")
        elif bar.disable:  # A log file gets a line for each cell, in place of the bar.
            state = "already finished" if outcome.reused else "finished"
            tell(f"[{len(outcomes)}/{len(workload.jobs)}] {describe(outcome.job)}: {state}")
    if (reused := sum(outcome.reused for outcome in outcomes)) and not bar.disable:
        tell(f"{reused} of {len(workload.jobs)} cells were already finished in {folder}.")
