"""Running a plan's jobs, skipping those that a folder already holds."""

import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mljax.study import cell, store
from mljax.study.cell import Job
from mljax.study.plan import Plan
from mljax.study.store import Document

Progress = Callable[[Job, int, int], None]


class Outcome(NamedTuple):
    """What became of a job: its `cell`, or else the `error` that stopped it."""

    job: Job
    cell: Document | None
    reused: bool = False
    error: str | None = None


def run(
    plan: Plan, folder: Path | None = None, progress: Progress = lambda *_: None
) -> Iterator[Outcome]:
    """Yield each job's outcome, stored ones first. A new cell is on disk before it is yielded."""
    if folder is None:
        yield from (_attempt(job, progress) for job in plan.jobs)
        return
    with store.locked(folder):
        jobs = {store.cell_path(folder, job.data, job.learner): job for job in plan.jobs}
        stored = _reusable_cells(folder, jobs)
        store.write(folder / store.MANIFEST, plan.manifest)
        yield from (Outcome(jobs[path], stored[path], True) for path in jobs if path in stored)
        for path, job in jobs.items():
            if path not in stored:
                outcome = _attempt(job, progress)
                try:
                    if outcome.cell is not None:
                        store.write(path, outcome.cell)
                except OSError:
                    yield outcome  # It cannot be kept, but it can still be shown.
                    raise
                yield outcome


def _attempt(job: Job, progress: Progress) -> Outcome:
    progress(job, 0, 1)
    try:
        return Outcome(job, cell.compute(job, partial(progress, job)))
    except Exception as error:  # Whatever stops one cell must not cost the others.
        expected = isinstance(error, ValueError)
        return Outcome(
            job, None, error=str(error) if expected else f"{type(error).__name__}: {error}"
        )


def _reusable_cells(folder: Path, jobs: dict[Path, Job]) -> dict[Path, Document]:
    """The finished cells. Each must be one that this study asks for, or the folder is refused."""
    cells, damaged = store.read_cells(folder)
    conflicts = {
        path: why for path, found in cells.items() if (why := _conflict(found, jobs.get(path)))
    }
    if conflicts:
        path, why = next(iter(conflicts.items()))
        others = f" and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
        raise ValueError(
            f"{folder} holds results from another study: {why}. Nothing was changed. Use another "
            f"folder, or delete the cells that differ: {path}{others}."
        )
    for path, problem in damaged.items():
        fate = "It will be recomputed." if path in jobs else "It is not part of this study."
        warnings.warn(f"{problem} {fate}", stacklevel=2)
    now = cell.environment()
    for found in cells.values():
        then = {"device": found["device"], **found["versions"]}
        if changes := _changes(then, {"device": now["device"], **now["versions"]}):
            warnings.warn(
                f"{folder} holds cells made with other software or hardware ({changes}). "
                "They are kept. For results from one setup, use a new folder.",
                stacklevel=2,
            )
            break
    return cells


def _conflict(found: Document, job: Job | None) -> str | None:
    which = f"{found['learner']} on {found['data']}"
    if job is None or (job.data, job.learner) != (found["data"], found["learner"]):
        return f"it has {which}, which this one does not ask for"
    if found["inputs"]["data_checksum"] != job.inputs["data_checksum"]:
        return f"the data of {job.data} has changed"
    # The masks follow from the settings, so they are news only when nothing else differs.
    settings = {key: value for key, value in found["inputs"].items() if key != "splits_checksum"}
    changes = _changes(settings, job.inputs) or _changes(found["inputs"], job.inputs)
    return f"for {which}, {changes}" if changes else None


def _changes(before: Document, now: Document) -> str:
    return "; ".join(
        f"{key} was {json.dumps(value)} and is now {json.dumps(now.get(key))}"
        for key, value in before.items()
        if value != now.get(key)
    )
