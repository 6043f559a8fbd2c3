"""Reaching a Dask cluster, or starting one on loopback. Dask is imported only to do so."""

import asyncio
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any

import jax

CONNECT_SECONDS = 5.0
SILENCE_SECONDS = 120.0
_REPLY_SECONDS = 5.0
_RETRY_SECONDS = 0.25
_LOOPBACK = "127.0.0.1"
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_CACHE_SETTINGS = (
    "jax_enable_compilation_cache",
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
    "jax_persistent_cache_min_entry_size_bytes",
)
_DASK_SETTINGS = {
    # Data sets travel in the graph on purpose: see dispatch.py.
    "distributed.admin.large-graph-warning-threshold": "1PB",
    # Dask would limit BLAS to one thread, and the sums could then differ from a plain run's.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class ClusterError(OSError):
    """The cluster cannot go on with any cell."""


@dataclass(frozen=True)
class Cluster:
    """The one whose scheduler is at `address`, or else a new one of `workers` local processes."""

    address: str | None = None
    workers: int = 1


class Connection:
    """A Dask client that reports a lost scheduler or a lack of workers. Dask's would just wait."""

    def __init__(self, client: Any, address: str | None, notify: Callable[[str], None]) -> None:
        self.client, self.address, self.notify = client, address, notify
        self._no_workers_since: float | None = None

    def submit(self, *call: Any, **options: Any) -> Any:
        try:
            return self.client.submit(*call, **options)
        except Exception:
            self._require_connection()
            raise

    def workers(self) -> dict[str, set[str]]:
        """The keys assigned to each worker that has some or can take some, by its address."""
        assigned, running = self._ask("processing"), self._ask("ncores_running")
        workers = {at: set(keys) for at, keys in assigned.items() if keys or at in running}
        if workers:
            self._no_workers_since = None
        elif self._no_workers_since is None:
            self._no_workers_since = time.monotonic()
            if self.address is not None:
                self.notify(f"Waiting for workers: {self.address} has none that can run.")
        elif self.address is None and time.monotonic() - self._no_workers_since > SILENCE_SECONDS:
            raise ClusterError("The local workers died and did not restart.")
        return workers

    def lost(self) -> ClusterError:
        where = f"scheduler at {self.address}" if self.address else "local cluster"
        return ClusterError(f"Lost the connection to the {where}.")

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
                time.sleep(_RETRY_SECONDS)
        raise self.lost()

    def _require_connection(self) -> None:
        if self.client.status != "running":
            raise self.lost()


def require_dask(module: str = "distributed") -> None:
    try:
        import_module(module)
    except ImportError as error:
        raise ClusterError(
            f"--scheduler and --workers need the dask extra ({error}). "
            'Install it in a checkout of mljax with: pip install ".[dask]"'
        ) from None


@contextmanager
def connect(cluster: Cluster, notify: Callable[[str], None]) -> Iterator[Connection]:
    """A local cluster ends with the block, or with this process."""
    require_dask()
    import dask
    import distributed

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        _silence_logs()
        address, security = cluster.address, None
        if address is None:
            # Any user of the machine can reach loopback, so only this run's own key is let in.
            require_dask("cryptography")
            security = distributed.Security.temporary()
            stack.enter_context(_script_hidden())
            local = _start_local(cluster.workers, security)
            stack.callback(_close, local, 30)
            address = local.scheduler_address
        try:
            if cluster.address is not None:
                asking = asyncio.wait_for(_require_scheduler(address), CONNECT_SECONDS)
                with ThreadPoolExecutor(1) as pool:  # A notebook's own thread already has a loop.
                    pool.submit(asyncio.run, asking).result()
            client = distributed.Client(
                address, name="mljax", set_as_default=False, security=security
            )
        except Exception as error:  # Whatever else listens there can answer anything.
            silent = isinstance(error, TimeoutError)
            why = f"no answer in {CONNECT_SECONDS:g} seconds" if silent else str(error).rstrip(".")
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address!r}: {why}. Check that it is running, "
                "and give the address that it printed, as in tcp://HOST:8786."
            ) from None
        stack.callback(_close, client, 2)
        yield Connection(client, cluster.address, notify)


async def _require_scheduler(address: str) -> None:
    """Dask's client would wait for ever on a port that accepts and then says nothing."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        if (kind := (await server.identity())["type"]) in ("Worker", "Nanny"):
            raise ValueError(f"that is a {kind.lower()}'s address")


def _start_local(workers: int, security: Any) -> Any:
    from distributed import LocalCluster

    settings = {name: jax.config.values[name] for name in _CACHE_SETTINGS}
    # Or the first worker would take most of a GPU that they share.
    settings[_PREALLOCATE] = os.environ.get(_PREALLOCATE, "false")
    try:
        with _children_ignore_ctrl_c():
            return LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=_LOOPBACK,
                protocol="tls",
                security=security,
                dashboard_address=None,
                # Even with no dashboard the scheduler opens an HTTP port, by default 8787.
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                memory_limit=0,  # The budget is mljax's. Dask's would pause a worker for ever.
                silence_logs=logging.CRITICAL,
                env={name.upper(): str(v) for name, v in settings.items() if v is not None},
            )
    except (OSError, RuntimeError) as error:
        raise ClusterError(f"Cannot start local workers: {error.__cause__ or error}") from None


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A new worker would run the caller's script again. It gets the script's code by value."""
    script = vars(sys.modules["__main__"])
    before: dict[str, Any] = {
        name: script[name] for name in ("__file__", "__spec__") if name in script
    }
    script.update(dict.fromkeys(before))
    try:
        yield
    finally:
        script.update(before)


@contextmanager
def _children_ignore_ctrl_c() -> Iterator[None]:
    """A terminal signals the workers too, but they must end with this process, and silently.

    Threads started here inherit the signal mask, and pass it to every worker that they spawn.
    """
    if os.name != "posix":
        yield
        return
    # Python's tracker would reset the mask as it starts, and after Ctrl-C it would complain of
    # the semaphores that it is there to free.
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    try:
        resource_tracker.ensure_running()
    finally:
        del os.environ["PYTHONWARNINGS"]
        if before is not None:
            os.environ["PYTHONWARNINGS"] = before
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _silence_logs() -> None:
    """Dask logs tracebacks for the events that dispatch.py reports in a line, even once closed."""
    for name in ("distributed", "distributed.client", "tornado", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def _close(resource: Any, seconds: float) -> None:
    with suppress(Exception):  # The scheduler may be gone, and that is the error to report.
        resource.close(timeout=seconds)
