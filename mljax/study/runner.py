"""Running a workload's jobs, skipping those that a folder already holds."""

import json
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from mljax.evaluation import axes
from mljax.messages.escaping import joined
from mljax.runtime.budget import memory_budget
from mljax.study import store
from mljax.study.cluster import dispatch
from mljax.study.cluster.connection import Cluster
from mljax.study.run import cell, dry_run
from mljax.study.run.attempt import Outcome, Progress, attempt
from mljax.study.run.cell import Job
from mljax.study.run.jobs import Workload
from mljax.study.store import Document

# A learner whose code was edited is recomputed anyway, so these may have changed with it.
_PART_OF_AN_EDIT = ("code", "learner", "grid", "scale", "threshold", "validation")
_LONGEST_VALUE = 200
_SAFEGUARDS = {
    "copies": "copies of a row now stay on one side of a split",
    "scales": "the columns beside the text are now scaled",
}


def run(
    workload: Workload,
    folder: Path | None = None,
    progress: Progress = lambda *_: None,
    *,
    memory: int | None = None,
    cluster: Cluster | None = None,
    notify: Callable[[str], None] = lambda _: None,
    saving: AbstractContextManager[object] | None = None,
) -> Iterator[Outcome]:
    """Yield each job's outcome, stored ones first. A new cell is on disk before it is yielded.

    Jobs run in this thread, or on `cluster`, whose news goes to `notify`. Only this process writes,
    and the caller holds `store.locked(folder)`. `saving` is held until the caller has taken each
    cell that is on disk, so a thread that acquires it finds the two in step.
    """

    def attempts(jobs: list[Job]) -> Generator[Outcome, None, None]:
        if cluster is not None and jobs:
            return dispatch.attempts(jobs, cluster, progress, memory, notify)
        return (attempt(job, progress, memory) for job in jobs)

    def check(jobs: list[Job]) -> None:
        with memory_budget(memory):
            dry_run.check(jobs)
        if cluster is not None and jobs:
            dispatch.require_sendable(jobs)

    if folder is None:
        check(workload.jobs)
        yield from attempts(workload.jobs)
        return
    saving = saving or nullcontext()
    jobs = {store.cell_path(folder, job.data, job.learner): job for job in workload.jobs}
    stored = _reusable_cells(folder, jobs)
    pending = [jobs[path] for path in jobs if path not in stored]
    check(pending)
    with saving:
        # What a cluster runs on is known only from the cells that it returns.
        warned = cluster is None and _warn_of_other_setup(
            folder, stored.values(), cell.environment()
        )
        store.write(folder / store.MANIFEST, workload.manifest)
        yield from (Outcome(jobs[path], stored[path], True) for path in jobs if path in stored)
    with closing(attempts(pending)) as outcomes:
        for outcome in outcomes:
            with saving:
                if outcome.cell is not None:
                    try:
                        store.write_cell(folder, outcome.cell, outcome.scores_file)
                    except OSError:
                        yield outcome  # It cannot be kept, but it can still be shown.
                        raise
                    warned = warned or _warn_of_other_setup(folder, stored.values(), outcome.cell)
                yield outcome._replace(scores_file=None)  # The folder has it.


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
        remedy = "It will be recomputed." if path in jobs else "It is not part of this study."
        warnings.warn(f"{problem} {remedy}", stacklevel=2)

    outdated: dict[tuple[str, str], list[str]] = {}
    for path, found in list(cells.items()):
        if why := _outdated(folder, found, jobs[path]):
            outdated.setdefault((why, found["learner"]), []).append(found["data"])
            del cells[path]
    for (why, learner), data in outdated.items():
        warnings.warn(f"{learner} will be recomputed on {joined(data)}: {why}.", stacklevel=2)
    return cells


def _outdated(folder: Path, found: Document, job: Job) -> str | None:
    former = f"The earlier results go to {folder / 'former'}"
    if added := _new_safeguards(found, job):
        store.retire(folder, found)  # A report must not compare it with cells on other splits.
        return f"{joined([_SAFEGUARDS[name] for name in added])}. {former}"
    if store.version(found["inputs"]) != store.version(job.inputs):
        return f"its definition has been corrected. {former}"
    if _is_edited(found, job):
        return "its code has changed, so its stored results are stale"
    imports = zip(job.parts.scopes(), found.get("imports", ()), strict=False)
    if changed := [name for scope, late in imports for name in scope.changed(late)]:
        store.retire(folder, found)  # Its inputs still match, so a report would take it for fresh.
        return f"it imports {joined(changed)}, which changed or cannot be found. {former}"
    if job.keep_scores and store.read_scores(folder, found) is None:
        return "its scores were not kept, or their file has changed"
    return None


def _new_safeguards(found: Document, job: Job) -> list[str]:
    before = found["inputs"].get("safeguards", ())
    return [name for name in job.inputs.get("safeguards", ()) if name not in before]


def _is_edited(found: Document, job: Job) -> bool:
    before, now = found["inputs"].get("code"), job.inputs.get("code")
    return before is not None and now is not None and before != now


def _warn_of_other_setup(folder: Path, cells: Iterable[Document], now: Document) -> bool:
    for found in cells:
        then = {"device": found["device"], **found["versions"]}
        if changes := _changes(then, {"device": now["device"], **now["versions"]}):
            warnings.warn(
                f"{folder} holds cells made with other software or hardware ({changes}). "
                "They are kept. For results from one setup, use a new folder.",
                stacklevel=2,
            )
            return True
    return False


def _conflict(found: Document, job: Job | None) -> str | None:
    which = f"{found['learner']} on {found['data']}"
    if job is None or (job.data, job.learner) != (found["data"], found["learner"]):
        return f"it has {which}, which this one does not ask for"
    if found["inputs"]["data_checksum"] != job.inputs["data_checksum"]:
        return f"the data of {job.data} has changed"
    # The masks follow from the settings, so they are news only when nothing else differs.
    before = dict.fromkeys(job.inputs) | found["inputs"]
    before.pop("revision", None)  # Another version is recomputed.
    if _new_safeguards(found, job):
        del before["safeguards"], before["splits_checksum"]
    if _is_edited(found, job):
        before = {key: value for key, value in before.items() if key not in _PART_OF_AN_EDIT}
    under = [axes.values_by_key(one.get("conditions", [])) for one in (found["inputs"], job.inputs)]
    if under[0] != under[1]:
        return f"for {which}, the conditions were {_brief(under[0])} and are now {_brief(under[1])}"
    settings = {key: value for key, value in before.items() if key != "splits_checksum"}
    changes = _changes(settings, job.inputs) or _changes(before, job.inputs)
    return f"for {which}, {changes}" if changes else None


def _changes(before: Document, now: Document) -> str:
    return "; ".join(
        f"{key} was {_brief(value)} and is now {_brief(now.get(key))}"
        for key, value in before.items()
        if value != now.get(key)
    )


def _brief(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
