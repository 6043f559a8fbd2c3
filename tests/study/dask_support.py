"""A real scheduler and workers on loopback, with cells that misbehave when a test asks."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from distributed import Client

NO_MLJAX = "import sys; sys.modules.update(mljax=None, jax=None)"
DIES_ON_IMPORT = """
import os, signal, sys

class Fatal:
    def find_spec(self, name, *_):
        if name == "mljax":
            os.kill(os.getpid(), signal.SIGKILL)

sys.meta_path.insert(0, Fatal())
"""
# The seed picks the mischief, so that a worker needs no message to know of it.
DIES_ONCE, ALWAYS_DIES, WARNS, NEVER_ENDS, MEETS, HANGS_ONCE = 1, 2, 3, 4, 5, 6
MISCHIEF = f"""
import os, pathlib, signal, time, warnings
from distributed import get_worker
from mljax.study.run import cell

computing = []

def meet(job, progress, compute):
    "Wait until two workers have begun a cell, and fail if this one is computing another."
    computing.append(job)
    try:
        deadline = time.monotonic() + 90
        while len({{line.split()[0] for line in open("starts")}}) < 2:
            assert time.monotonic() < deadline, "The other worker stayed idle."
            time.sleep(0.05)
        result = compute(job, progress)
        assert computing == [job], "Two cells share a worker."
        return result
    finally:
        computing.remove(job)

def mischievous(job, progress, compute=cell.compute):
    seed, chosen = job.inputs["seed"], (job.data, job.learner) == ("one", "llsf")
    with open("starts", "a") as log:
        print(get_worker().address, job.data, job.learner, file=log)
    if seed == {MEETS}:
        return meet(job, progress, compute)
    if chosen and seed == {HANGS_ONCE} and not os.path.exists("hung"):
        pathlib.Path("hung").write_text(get_worker().address)
        while not os.path.exists("retired"):
            progress(1, 3)
            time.sleep(0.05)
    if chosen and seed == {DIES_ONCE} and not os.path.exists("died"):
        pathlib.Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if chosen and seed == {ALWAYS_DIES}:
        os.kill(os.getpid(), signal.SIGKILL)
    if chosen and seed == {WARNS}:
        warnings.warn("Heard from afar.")
    while chosen and seed == {NEVER_ENDS}:
        progress(1, 3)
        time.sleep(0.05)
    return compute(job, progress)

if cell.compute.__module__ == cell.__name__:  # Dask may load a script twice.
    cell.compute = mischievous
"""


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


class Servers:
    """They run in a folder of their own, where the tests' relative paths lead nowhere."""

    def __init__(self, folder, cache, allowed_failures):
        self.folder, self.processes = folder, []
        self.env = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": str(cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "DASK_TEMPORARY_DIRECTORY": str(folder),
            "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": str(allowed_failures),
        }

    def __enter__(self):
        file = self.folder / "scheduler.json"

        def address():
            with suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.scheduler = self._start("scheduler", NO_MLJAX, "--port", "0", "--scheduler-file", file)
        try:
            self.address = until(address)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()  # A nanny's worker ends with it.
            process.wait()

    def add_workers(self, preload, *options):
        return self._start("worker", preload, self.address, "--memory-limit", "0", *options)

    def starts(self):
        """The worker, data set and learner of each cell that was begun."""
        return [tuple(line.split()) for line in (self.folder / "starts").read_text().splitlines()]

    def client(self):
        return Client(self.address, set_as_default=False)

    def _start(self, role, preload, *options):
        script = self.folder / f"preload_{len(self.processes)}.py"
        script.write_text(preload)
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with open(self.folder / "log", "a") as log:
            process = subprocess.Popen(
                [*command, "--preload", script], cwd=self.folder, env=self.env, stderr=log
            )
        self.processes.append(process)
        return process


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
