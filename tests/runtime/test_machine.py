"""The memory and cores that a process may use, on made-up control groups."""

import os
import subprocess
import sys
from types import SimpleNamespace

import joblib
import psutil
import pytest

from mljax.evaluation.engine import threads
from mljax.runtime import cgroups, memory

GB, PHYSICAL, CORES = 10**9, 500 * 10**9, 64
JOB = "system.slice/slurmstepd.scope/job_7"
V1_JOB = "slurm/uid_5/job_7"
V1_UNLIMITED = 2**63 - 4096

# The process's entries, the files under the mount, and the memory and cores that they leave.
TREES = {
    "not Linux": (None, {}, PHYSICAL, CORES),
    "no limits": ("0::/a", {"a/memory.max": "max", "a/cpu.max": "max 100000"}, PHYSICAL, CORES),
    "more than there is": (
        "0::/",
        {"memory.max": 2 * PHYSICAL, "cpu.max": "9000 1"},
        PHYSICAL,
        CORES,
    ),
    "v2 container": ("0::/", {"memory.max": 2 * GB, "cpu.max": "150000 100000"}, 2 * GB, 2),
    "v2 Slurm": (
        f"0::/{JOB}/step_0/task_0",
        {
            f"{JOB}/step_0/task_0/memory.max": "max",
            f"{JOB}/step_0/memory.max": 9 * GB,
            f"{JOB}/step_0/cpu.max": "800000 100000",
            f"{JOB}/memory.max": 4 * GB,
            f"{JOB}/cpu.max": "150000 50000",
            f"{JOB}0/memory.max": GB,  # Another job's.
            f"{JOB}0/cpu.max": "1000 100000",
        },
        4 * GB,
        3,
    ),
    "v2 throttled": (
        "0::/a:b c",
        {"a:b c/memory.high": GB, "a:b c/memory.max": 2 * GB, "a:b c/cpu.max": "1000 100000"},
        GB,
        1,
    ),
    "v1 Slurm": (
        f"5:pids:/other\n4:memory:/{V1_JOB}/step_0\n3:cpu,cpuacct:/{V1_JOB}/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/other/memory.limit_in_bytes": GB,
            f"memory/{V1_JOB}/memory.limit_in_bytes": 6 * GB,
            f"memory/{V1_JOB}/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            f"cpu,cpuacct/{V1_JOB}/cpu.cfs_quota_us": 400000,
            f"cpu,cpuacct/{V1_JOB}/cpu.cfs_period_us": 100000,
            f"cpu,cpuacct/{V1_JOB}/step_0/cpu.cfs_quota_us": -1,
            f"cpu,cpuacct/{V1_JOB}/step_0/cpu.cfs_period_us": 100000,
        },
        6 * GB,
        4,
    ),
    "v1 container that is told the host's path": (
        "4:memory:/docker/1f/inner\n3:cpuacct,cpu:/docker/1f",
        {
            "memory/memory.limit_in_bytes": 8 * GB,
            "memory/inner/memory.limit_in_bytes": 3 * GB,
            "cpu/cpu.cfs_quota_us": 500000,
            "cpu/cpu.cfs_period_us": 100000,
        },
        3 * GB,
        5,
    ),
    "no /proc": (None, {"memory/memory.limit_in_bytes": GB}, GB, CORES),
    "empty files": ("0::/a", {"a/memory.max": "", "a/cpu.max": ""}, PHYSICAL, CORES),
}


@pytest.mark.parametrize("case", TREES)
def test_the_tightest_limit_on_any_ancestor_counts(tmp_path, monkeypatch, case):
    entries, files, memory_limit, cores = TREES[case]
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path / "mount")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=PHYSICAL))
    monkeypatch.setattr(joblib, "cpu_count", lambda: CORES)
    if entries:
        cgroups.MEMBERSHIP.write_text(f"{entries}\n")
    for name, value in files.items():
        (cgroups.MOUNT / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroups.MOUNT / name).write_text(f"{value}\n")
    assert (memory.of_machine(), threads.cores()) == (memory_limit, cores)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="sets the CPU affinity")
def test_affinity_limits_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_learners_need_none_of_the_libraries_for_files_and_clusters():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pooch", "platformdirs", "defusedxml", "dask", "distributed"]))
import mljax, mljax.cli, numpy as np
x = np.arange(20.0)[:, None] % 2
result = mljax.sweep("llsf", x, x > 0, [np.arange(20) < 10], metrics="micro_f1")
print(result.metrics["micro_f1"].item())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1.0"


@pytest.mark.parametrize(
    ("chunks", "cores", "expected"), [(5, 2, 3), (4, 2, 2), (5, 8, 5), (9, 1, 1)]
)
def test_no_chunk_is_left_to_run_alone(chunks, cores, expected, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    assert threads.for_chunks(chunks) == expected
