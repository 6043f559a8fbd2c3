"""The limits that Linux's control groups put on this process, in versions 1 and 2.

A limit may sit on any ancestor of the process's group, as it does under Slurm and systemd.
psutil reads no group, and joblib and Dask read only the topmost.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# Past memory.high a process is not killed, but it is slowed almost to a stop.
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def memory_limits() -> Iterator[int]:
    """Each limit, in bytes."""
    for group in _groups("memory"):
        for name in _MEMORY_FILES:
            yield from _numbers(group / name)


def core_limits() -> Iterator[int]:
    """Each quota of CPU time, rounded up to whole cores."""
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                yield math.ceil(quota / period)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of their ancestors."""
    yield from (MOUNT, MOUNT / controller)
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 1 has a folder for each set of controllers. Version 2 names none.
        if controllers and controller not in controllers.split(","):
            continue
        for group in {MOUNT / controllers, MOUNT / (controllers and controller)}:
            yield group
            for name in path.split("/")[1:]:
                # A container may be told the host's whole path, but see only its own part.
                if name and os.path.isdir(group / name):
                    group /= name
                    yield group


def _numbers(path: Path) -> list[int]:
    """The positive numbers in a file. "max" and -1 mean no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:  # Not Linux, or this group does not have the controller.
        return ""
