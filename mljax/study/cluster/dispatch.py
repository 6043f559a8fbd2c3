"""Computing jobs on a Dask cluster, and deciding which job is to blame when a worker dies.

All jobs are submitted at once, so an adaptive cluster sees the demand. A data set goes as a task
that returns its bytes: Dask runs a lost task again, whereas scattered data dies with its worker.
"""

import pickle
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import mljax
from mljax.runtime.origins import explain
from mljax.study.cluster.connection import Cluster, ClusterError, Connection, connect, require_dask
from mljax.study.cluster.worker import KEY_PREFIX, task
from mljax.study.run.attempt import Outcome, Progress
from mljax.study.run.cell import Job

MAX_DEATHS = 3
MAX_RETIREMENTS = 10  # Or a cell that outlasts its workers would ask for new ones for ever.
_POLL_SECONDS = 0.25


def attempts(
    jobs: list[Job],
    cluster: Cluster,
    progress: Progress,
    memory: int | None,
    notify: Callable[[str], None],
) -> Generator[Outcome, None, None]:
    """Yield each job's outcome as it arrives."""
    cluster = replace(cluster, workers=min(cluster.workers, len(jobs)))
    with connect(cluster, notify) as connection:
        yield from _Dispatcher(connection, jobs, progress, memory).outcomes()


def require_sendable(jobs: list[Job]) -> None:
    require_dask()
    for job in {job.learner: job for job in jobs}.values():
        try:
            job.parts.pickled()
        except Exception as error:
            raise ValueError(
                f"{job.learner} cannot be sent to workers, since something that its code, grid or "
                f"metrics refer to cannot be pickled ({error}). Put the code in a file, and name "
                'it as "file.py:NAME".'
            ) from None


class _Dispatcher:
    def __init__(
        self, connection: Connection, jobs: list[Job], progress: Progress, memory: int | None
    ) -> None:
        from distributed import as_completed

        self.connection, self.progress, self.memory = connection, progress, memory
        self.unfinished = list(jobs)
        self.futures: dict[Job, Any] = {}
        self.arrays: dict[str, Any] = {}  # Futures, by the data set's name.
        self.owners: dict[str, Job] = {}  # The job that each key was submitted for, oldest first.
        self.started: dict[str, str] = {}  # The worker that began each key, oldest first.
        self.deaths: Counter[Job] = Counter()
        self.retirements: Counter[Job] = Counter()
        self.topic = _key("mljax-progress")
        self.completed = as_completed(
            loop=connection.client.loop, with_results=True, raise_errors=False
        )

    def outcomes(self) -> Iterator[Outcome]:
        events: SimpleQueue[tuple[float, dict]] = SimpleQueue()
        for topic in (self.topic, "all"):  # Dask announces lost workers in "all".
            self.connection.client.subscribe_topic(topic, events.put)
        while self.unfinished:
            workers = self.connection.workers()
            self._submit_missing()
            self._use_idle(workers)
            time.sleep(_POLL_SECONDS)
            for future, reply in self.completed.next_batch(block=False):
                if self._is_current(future.key):
                    yield from self._on_reply(self.owners[future.key], reply)
            while not events.empty():
                yield from self._on_event(events.get()[1])

    def _submit_missing(self) -> None:
        missing = [job for job in self.unfinished if job not in self.futures]
        for job in missing:
            if not self.deaths[job]:
                self._submit(job)
        # A job whose worker died goes last, in case it is the killer and no worker is restarted.
        if all(future.key in self.started for future in self.futures.values()):
            for job in missing:
                if self.deaths[job]:
                    self._submit(job)

    def _use_idle(self, workers: dict[str, set[str]]) -> None:
        """Dask counts threads, so it would leave a job waiting on a busy worker that has many."""
        idle = [worker for worker, keys in workers.items() if not keys]
        for keys in workers.values():
            ours = [future.key for future in self.futures.values() if future.key in keys]
            staying = [key for key in ours if key in self.started] or ours[:1]
            for key in ours:
                if idle and key not in staying:
                    self._submit(self.owners[key], workers=[idle.pop()], allow_other_workers=True)

    def _submit(self, job: Job, **placement: Any) -> None:
        self._withdraw(job)
        if job.data not in self.arrays or self.arrays[job.data].status == "error":
            arrays = pickle.dumps(
                (job.x, job.y, job.splits, job.groups, job.feature_names, job.known), 5
            )
            self.arrays[job.data] = self._send(job, "mljax-data", bytes, arrays)
        fields = job.data, job.learner, job.inputs, job.parts.pickled(), job.keep_scores
        request = pickle.dumps((self.topic, self.memory, fields))
        call = task(mljax.__version__), request, self.arrays[job.data]
        self.futures[job] = self._send(job, KEY_PREFIX, *call, **placement)
        self.completed.add(self.futures[job])

    def _send(self, job: Job, prefix: str, *call: Any, **placement: Any) -> Any:
        key = _key(prefix)
        self.owners[key] = job
        return self.connection.submit(*call, key=key, priority=-len(self.owners), **placement)

    def _on_reply(self, job: Job, reply: Any) -> Iterator[Outcome]:
        from distributed import KilledWorker

        match reply:
            case None | (_, KilledWorker(), _):  # Dask blames every task that a dead worker had.
                self._withdraw(job)
            case (_, error, _):
                yield self._finish(Outcome(job, None, error=explain(error)))
            case {"unfit": problem, "worker": worker}:
                raise ClusterError(
                    f"The worker at {worker} {problem}. Install mljax {mljax.__version__} on "
                    "every worker, restart them, and run the command again."
                )
            case {"cell": cell, "error": error, "warnings": caught, "scores_file": file}:
                for message, category in caught:
                    warnings.warn(message, category, stacklevel=1)
                yield self._finish(Outcome(job, cell, error=error, scores_file=file))
            case _:  # Cancelled.
                raise self.connection.lost()

    def _on_event(self, event: dict) -> Iterator[Outcome]:
        match event:
            case {"action": "start", "key": key, "worker": worker}:
                self.started[key] = worker
            case {"action": "step", "key": key, "step": step} if self._is_current(key):
                self.progress(self.owners[key], *step)
            case {"action": "remove-worker", "worker": worker, "processing-tasks": keys}:
                yield from self._on_worker_lost(worker, keys, died=not event["expected"])

    def _on_worker_lost(self, worker: str, keys: set[str], died: bool) -> Iterator[Outcome]:
        started = [key for key, address in self.started.items() if address == worker]
        for key in started:
            del self.started[key]  # The address may be used again.
            if self._is_current(key):
                self._withdraw(self.owners[key])
        # A worker that began nothing died of its first task, importing JAX or receiving the data.
        suspect = started[-1] if started else next((k for k in self.owners if k in keys), None)
        if suspect not in keys or (job := self.owners[suspect]) not in self.unfinished:
            return
        (self.deaths if died else self.retirements)[job] += 1
        if self.deaths[job] >= MAX_DEATHS:
            error = (
                f"{self.deaths[job]} workers died while computing it, the last at {worker}. If "
                "they ran out of memory, lower --memory, and if out of time, give them longer. "
                "Their logs may say more."
            )
            yield self._finish(Outcome(job, None, error=error))
        elif self.retirements[job] >= MAX_RETIREMENTS:
            error = (
                f"{self.retirements[job]} workers retired while computing it. Give them a longer "
                "--lifetime, or divide its grid among several learner tables."
            )
            yield self._finish(Outcome(job, None, error=error))
        else:
            self.progress(job, 0, 1)
            self.connection.notify(
                f"Lost the worker at {worker}. {job.learner} on {job.data} will start again."
            )

    def _finish(self, outcome: Outcome) -> Outcome:
        self._withdraw(outcome.job)
        self.unfinished.remove(outcome.job)
        if all(job.data != outcome.job.data for job in self.unfinished):
            self.arrays.pop(outcome.job.data).release()
        return outcome

    def _withdraw(self, job: Job) -> None:
        if job in self.futures:
            self.futures.pop(job).release()

    def _is_current(self, key: str) -> bool:
        future = self.futures.get(self.owners[key])
        return future is not None and future.key == key


def _key(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}"
