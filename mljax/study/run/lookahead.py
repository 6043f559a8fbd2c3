"""Running jobs in turn, while other threads compile the next ones.

Compiling one job keeps little more than one core busy. Those threads only fill the caches that a
job looks in anyway, so they change no result, and a job reports its own faults when its turn comes.
"""

import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import groupby, islice
from threading import Semaphore

from mljax.data import tfidf
from mljax.evaluation.engine import execution, threads
from mljax.messages import warning
from mljax.runtime import budget, programs
from mljax.study.run import cell
from mljax.study.run.attempt import Outcome, Progress, attempt
from mljax.study.run.cell import Job

_JOBS_AHEAD = 2  # Code that waited much longer could be dropped before it is used.
# Each thread copies the features, and the running job's estimate does not count on it.
_MOST_ENTRIES = 2**24
_LEAST_BUDGET = 4 * 10**9


def attempts(
    jobs: list[Job], progress: Progress, memory: int | None
) -> Generator[Outcome, None, None]:
    """Each job's outcome, in order."""
    for is_suited, group in groupby(jobs, _is_suited):
        some = list(group)
        if is_suited and len(some) > 1 and _has_spare_resources(memory):
            yield from _overlapped(some, progress, memory)
        else:
            yield from (attempt(job, progress, memory) for job in some)


def _is_suited(job: Job) -> bool:
    """A user's code may mind another thread, and text would be counted twice."""
    is_small = job.x.size + job.y.size <= _MOST_ENTRIES
    return is_small and not job.parts.own() and not tfidf.has_text(job.x)


def _has_spare_resources(memory: int | None) -> bool:
    try:
        with budget.memory_budget(memory):
            return threads.cores() > 1 and budget.total() >= _LEAST_BUDGET
    except ValueError:  # A budget that cannot be read fails each job, which then says why.
        return False


def _overlapped(
    jobs: list[Job], progress: Progress, memory: int | None
) -> Generator[Outcome, None, None]:
    def compile_only(job: Job) -> None:
        with (
            programs.in_turn(turn),
            budget.memory_budget(memory),
            warning.muted(),
            execution.only_compiling(),
        ):
            cell.measure(job)

    pool, turn = ThreadPoolExecutor(_JOBS_AHEAD), Semaphore()
    compiled = (pool.submit(copy_context().run, compile_only, job) for job in jobs)
    try:
        waiting = list(islice(compiled, _JOBS_AHEAD))
        for job in jobs:
            waiting += islice(compiled, 1)
            progress(job, 0, 1)
            started = time.perf_counter()
            wait([waiting.pop(0)])
            delay = time.perf_counter() - started
            outcome = attempt(job, progress, memory)
            if outcome.cell is not None:
                outcome.cell["seconds"] += delay
            yield outcome
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
