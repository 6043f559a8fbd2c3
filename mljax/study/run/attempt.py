"""Trying one job, here or on a worker, so that its failure costs no other job."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mljax
from mljax.runtime.origins import explain
from mljax.study.run import cell
from mljax.study.run.cell import Job
from mljax.study.store import Document

Progress = Callable[[Job, int, int], None]


class Outcome(NamedTuple):
    """What became of a job: its `cell`, or else the `error` that stopped it."""

    job: Job
    cell: Document | None
    reused: bool = False
    error: str | None = None
    scores_file: bytes | None = None  # Its contents, if the job has just made one.


def attempt(job: Job, progress: Progress, memory: int | None) -> Outcome:
    """Compute `job` in this thread, within `memory` bytes or else the default budget."""
    progress(job, 0, 1)
    try:
        with mljax.memory_budget(memory):
            computed = cell.compute(job, partial(progress, job))
    except (Exception, SystemExit) as error:  # A user's learner may call sys.exit.
        return Outcome(job, None, error=explain(error))
    return Outcome(job, computed, scores_file=computed.pop("scores_file", None))
