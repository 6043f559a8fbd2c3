"""Handing jobs to a Dask cluster's workers, one each, and seeing them through failures.

The client, not the scheduler, picks each job's worker. Dask would queue several jobs on a worker,
run as many as it has threads, and blame them all if it died.

A data set goes as a task that returns its bytes. The scheduler keeps a task, and runs it again if
its result is lost, whereas scattered data dies with its worker.
"""

import math
import pickle
import threading
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import mljax
from mljax.study.attempt import Outcome, Progress, explain
from mljax.study.cell import Job
from mljax.study.cluster import Cluster, ClusterError, connect

MAX_DEATHS = 3
SILENCE_SECONDS = 120.0
_POLL_SECONDS = 0.25
_REPLY_SECONDS = 5.0


def attempts(
    jobs: list[Job],
    cluster: Cluster,
    progress: Progress,
    memory: int | None,
    notify: Callable[[str], None],
) -> Generator[Outcome, None, None]:
    """Yield each job's outcome as it arrives."""
    cluster = replace(cluster, workers=min(cluster.workers, len(jobs)))
    with connect(cluster) as client:
        yield from _Dispatcher(client, cluster, jobs, progress, memory, notify).outcomes()


class _Running(NamedTuple):
    job: Job
    future: Any


class _Dispatcher:
    def __init__(
        self,
        client: Any,
        cluster: Cluster,
        jobs: list[Job],
        progress: Progress,
        memory: int | None,
        notify: Callable[[str], None],
    ) -> None:
        self.client, self.cluster, self.memory = client, cluster, memory
        self.progress, self.notify = progress, notify
        self.waiting = deque(jobs)
        self.running: dict[str, _Running] = {}  # By the worker's address.
        self.arrays: dict[str, Any] = {}  # Futures, by the data set's name.
        self.deaths: Counter[Job] = Counter()
        self.steps: dict[str, tuple[int, int]] = {}  # By the task's key, from Dask's thread.
        self.topic = _key("progress")
        self.wake = threading.Event()
        self.deserted_since: float | None = None

    def outcomes(self) -> Iterator[Outcome]:
        self.client.subscribe_topic(self.topic, self._note_step)
        while self.waiting or self.running:
            self.wake.clear()
            for worker in list(self.running):
                if outcome := self._collect(worker):
                    yield outcome
            if not (self.waiting or self.running):
                return
            alive = self._ask("ncores")
            for worker in self.running.keys() - alive:
                if outcome := self._bury(worker):
                    yield outcome
            if self.waiting and alive.keys() - self.running:
                for worker in self._ask("ncores_running"):  # Not paused.
                    if self.waiting and worker not in self.running:
                        self._submit(self.waiting.popleft(), worker)
            self._release_arrays()
            self._mind_absence()
            self.wake.wait(_POLL_SECONDS)

    def _submit(self, job: Job, worker: str) -> None:
        key = _key("cell")
        order = pickle.dumps((key, self.topic, self.memory, (job.data, job.learner, job.inputs)))
        try:
            if job.data not in self.arrays:
                arrays = pickle.dumps((job.x, job.y, job.splits), protocol=5)
                self.arrays[job.data] = self.client.submit(
                    bytes, arrays, key=_key("data"), workers=[worker], allow_other_workers=True
                )
            future = self.client.submit(
                _entry(mljax.__version__), order, self.arrays[job.data], key=key, workers=[worker]
            )
        except Exception:
            self._require_connection()
            raise
        future.add_done_callback(lambda _: self.wake.set())
        self.running[worker] = _Running(job, future)
        self.progress(job, 0, 1)

    def _collect(self, worker: str) -> Outcome | None:
        """The outcome of the worker's job, if it has one yet."""
        from distributed import KilledWorker

        job, future = self.running[worker]
        if step := self.steps.pop(future.key, None):
            self.progress(job, *step)
        if future.status == "cancelled":
            raise self._lost()
        if future.status not in ("finished", "error"):
            return None
        try:
            reply = future.result(timeout=_REPLY_SECONDS)
        except KilledWorker as error:  # It restarted at the same address, or died with the data.
            self.arrays.pop(job.data, None)
            return self._bury(worker, error.allowed_failures + 1)
        except BaseException as error:  # Dask's cancellation is no Exception.
            self._require_connection()
            if future.status != "error":  # The reply is late, or was lost with its worker.
                return None
            reply = {"cell": None, "error": explain(error), "warnings": []}
        del self.running[worker]
        if "unfit" in reply:
            raise ClusterError(
                f"The worker at {worker} {reply['unfit']}. Install mljax {mljax.__version__} on "
                "every worker, restart them, and run the command again."
            )
        for message, category in reply["warnings"]:
            warnings.warn(message, category, stacklevel=1)
        return Outcome(job, reply["cell"], error=reply["error"])

    def _bury(self, worker: str, deaths: int = 1) -> Outcome | None:
        """Queue a dead worker's job again, or give it up."""
        job, future = self.running.pop(worker)
        future.release()
        self.deaths[job] += deaths
        if self.deaths[job] >= MAX_DEATHS:
            error = (
                f"{self.deaths[job]} workers died while computing it, the last at {worker}. If "
                "they ran out of memory, lower --memory. Their logs may say more."
            )
            return Outcome(job, None, error=error)
        self.notify(f"Lost the worker at {worker}. {job.learner} on {job.data} will start again.")
        self.progress(job, 0, 1)
        self.waiting.append(job)  # Last, in case it is the killer and no worker is restarted.
        return None

    def _release_arrays(self) -> None:
        needed = {job.data for job in (*self.waiting, *(r.job for r in self.running.values()))}
        for name in self.arrays.keys() - needed:
            self.arrays.pop(name).release()

    def _mind_absence(self) -> None:
        now, local = time.monotonic(), self.cluster.address is None
        if self.running or not self.waiting:
            self.deserted_since = None
        elif self.deserted_since is None:
            self.deserted_since = now
            if not local:
                self.notify(f"Waiting for workers: {self.cluster.address} has none that can run.")
        elif local and now - self.deserted_since > SILENCE_SECONDS:
            raise ClusterError("The local workers died and did not restart.")

    def _ask(self, question: str) -> Any:
        """The scheduler's answer. It may be busy for a while, but not for ever."""
        for _ in range(math.ceil(SILENCE_SECONDS / _REPLY_SECONDS)):
            self._require_connection()
            try:
                handler = getattr(self.client.scheduler, question)
                return self.client.sync(handler, callback_timeout=_REPLY_SECONDS)
            except TimeoutError:
                pass
            except Exception:  # A client that is closing fails in many ways.
                time.sleep(_POLL_SECONDS)
        raise self._lost()

    def _require_connection(self) -> None:
        if self.client.status != "running":
            raise self._lost()

    def _lost(self) -> ClusterError:
        where = f"scheduler at {self.cluster.address}" if self.cluster.address else "local cluster"
        return ClusterError(f"Lost the connection to the {where}.")

    def _note_step(self, event: tuple[float, Any]) -> None:
        _, (key, done, total) = event
        self.steps[key] = done, total


def _entry(version: str) -> Callable[[bytes, bytes], dict]:
    """The task. A nested function is pickled by value, so it loads where mljax does not: on the
    scheduler, and on a worker that must be told what it lacks."""

    def cell(order: bytes, arrays: bytes) -> dict:
        try:
            import mljax

            if mljax.__version__ != version:
                return {"unfit": f"has mljax {mljax.__version__}"}
            from mljax.study.worker import work
        except Exception as error:
            return {"unfit": f"cannot import mljax ({error})"}
        return work(order, arrays)

    return cell


def _key(kind: str) -> str:
    return f"mljax-{kind}-{uuid.uuid4().hex}"
