"""Sizes of memory, and this machine's own. No JAX in here."""

import ctypes
import math
import platform
import re
from contextlib import suppress

from mljax.runtime import cgroups

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse(size: str | float) -> int:
    """Bytes from a number, or from text such as "4GB" (powers of 1000) or "512MiB" (of 1024)."""
    match = re.fullmatch(r"([\d.]+(?:e\+?\d+)?) *(?:([kmgt])(i)?)?b?", str(size).strip().lower())
    if match:
        with suppress(ValueError):
            value = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""]
            if 1 <= value < math.inf:
                return int(value)
    raise ValueError(f"A memory budget must be a positive size such as '4GB', but is {size!r}.")


def shown(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.3g} MB"


def ran_out(error: BaseException) -> bool:
    """Whether `error` is XLA's report of a failed allocation, which has no class of its own."""
    return re.match("RESOURCE_EXHAUSTED: |[A-Z_]+: .*Out of memory", str(error)) is not None


def of_machine() -> int:
    """The physical memory, or the container's or job's limit if that is lower."""
    import psutil

    return min([psutil.virtual_memory().total, *cgroups.memory_limits()])


def release_freed() -> None:
    """Give the system what glibc keeps for reuse, which large arrays never draw on."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
