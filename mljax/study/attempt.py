"""Trying one job, here or on a worker, so that its failure costs no other job."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mljax
from mljax.study import cell
from mljax.study.cell import Job
from mljax.study.store import Document

Progress = Callable[[Job, int, int], None]


class Outcome(NamedTuple):
    """What became of a job: its `cell`, or else the `error` that stopped it."""

    job: Job
    cell: Document | None
    reused: bool = False
    error: str | None = None


def attempt(job: Job, progress: Progress, memory: int | None) -> Outcome:
    """Compute `job` in this thread, within `memory` bytes or else the default budget."""
    progress(job, 0, 1)
    try:
        with mljax.memory_budget(memory):
            return Outcome(job, cell.compute(job, partial(progress, job)))
    except Exception as error:
        return Outcome(job, None, error=explain(error))


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
