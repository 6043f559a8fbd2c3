"""What a Dask worker does with a job. It reads and writes no file of the study."""

import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from mljax.evaluation.engine import threads
from mljax.runtime import blas
from mljax.study.run.attempt import attempt
from mljax.study.run.cell import Job

KEY_PREFIX = "mljax-cell"
_POLL_SECONDS = 0.05
# A cell takes the whole memory budget, and warnings are caught process-wide.
_ONE_AT_A_TIME = threading.Lock()

Reply = dict[str, Any] | None


class _Abandoned(Exception):
    """The client has gone or has withdrawn the task, so the rest of the cell would be wasted."""


def task(version: str) -> Callable[[bytes, bytes], Reply]:
    """The function to submit. It is nested so that it is pickled by value, and loads where mljax
    does not: on the scheduler, and on a worker that must be told what it lacks."""

    def cell(request: bytes, arrays: bytes) -> Reply:
        from distributed import get_worker

        worker = get_worker()
        try:
            import mljax

            if mljax.__version__ != version:
                return {"unfit": f"has mljax {mljax.__version__}", "worker": worker.address}
            from mljax.study.cluster.worker import work
        except Exception as error:
            return {"unfit": f"cannot import mljax ({error})", "worker": worker.address}
        return work(worker, request, arrays)

    return cell


def work(worker: Any, request: bytes, arrays: bytes) -> Reply:
    """The job's `cell` or `error`, and its `warnings`, in types that any process can read.

    None if the task was begun before. Dask repeats a dead worker's tasks at once, but the client
    must first decide whether the job deserves another worker.
    """
    topic, memory, (data, learner, inputs, parts, keep_scores) = pickle.loads(request)
    key = worker.get_current_task()

    def progress(_: Job, done: int, total: int) -> None:
        _require_wanted(worker, key)
        worker.log_event(topic, {"action": "step", "key": key, "step": [int(done), int(total)]})

    with _turn(worker, key), warnings.catch_warnings(record=True) as caught:
        if _call_scheduler(worker, "get_metadata", keys=[key], default=False):
            return None
        # Unlike `worker.log_event`, this has arrived before the cell can kill the worker.
        start = {"action": "start", "key": key, "worker": worker.address}
        _call_scheduler(worker, "log_event", topic=topic, msg=start)
        _call_scheduler(worker, "set_metadata", keys=[key], value=True)
        job = Job(data, learner, inputs, pickle.loads(parts), keep_scores, *pickle.loads(arrays))
        with _blas_threads(worker):
            outcome = attempt(job, progress, memory)
    return {
        "cell": outcome.cell,
        "error": outcome.error,
        "scores_file": outcome.scores_file,
        "warnings": [(str(found.message), _builtin(found.category)) for found in caught],
    }


@contextmanager
def _turn(worker: Any, key: str) -> Iterator[None]:
    """Dask starts a task in each thread. Let the cells go one at a time, in order of priority."""
    while True:
        _require_wanted(worker, key)
        cells = [t for t in worker.state.executing.copy() if str(t.key).startswith(KEY_PREFIX)]
        if min(cells, key=lambda cell: cell.priority).key == key:
            break
        time.sleep(_POLL_SECONDS)
    with _ONE_AT_A_TIME:
        _require_wanted(worker, key)
        yield


def _blas_threads(worker: Any) -> AbstractContextManager[Any]:
    """Dask's nanny leaves BLAS one thread, since it expects a task on each core. A cell has all."""
    if not worker.nanny or os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        return nullcontext()
    workers = _call_scheduler(worker, "identity")["workers"]
    on_this_host = sum(other["host"] == worker.ip for other in workers.values())
    return blas.allowed(max(min(threads.cores(), (os.cpu_count() or 1) // max(on_this_host, 1)), 1))


def _require_wanted(worker: Any, key: str) -> None:
    found = worker.state.tasks.get(key)
    if found is None or found.state == "cancelled":
        raise _Abandoned


def _call_scheduler(worker: Any, method: str, **arguments: Any) -> Any:
    from distributed.utils import sync

    return sync(worker.loop, getattr(worker.scheduler, method), **arguments)


def _builtin(category: type) -> type:
    return next(base for base in category.__mro__ if base.__module__ == "builtins")
