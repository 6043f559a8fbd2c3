"""What a Dask worker does with a job. It reads and writes no file of the study."""

import pickle
import threading
import warnings
from typing import Any

from distributed import get_worker

from mljax.study.attempt import attempt
from mljax.study.cell import Job

# Two clients may share a worker with several threads, and warnings are caught process-wide.
_ONE_AT_A_TIME = threading.Lock()


class _Abandoned(Exception):
    """The client has gone, so the rest of the cell would be wasted."""


def work(order: bytes, arrays: bytes) -> dict[str, Any]:
    """The job's `cell` or `error`, and its `warnings`, in types that any process can read."""
    key, topic, memory, (data, learner, inputs) = pickle.loads(order)
    worker = get_worker()

    def progress(_: Job, done: int, total: int) -> None:
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled":
            raise _Abandoned
        worker.log_event(topic, [key, int(done), int(total)])

    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        outcome = attempt(Job(data, learner, inputs, *pickle.loads(arrays)), progress, memory)
    return {
        "cell": outcome.cell,
        "error": outcome.error,
        "warnings": [(str(found.message), _builtin(found.category)) for found in caught],
    }


def _builtin(category: type) -> type:
    return next(base for base in category.__mro__ if base.__module__ == "builtins")
