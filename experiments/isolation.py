"""Running a measurement in a fresh process, and reading its peak memory. Linux only."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def isolated(function: Callable, *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def peak_gb() -> float:
    """The peak resident memory of this process, plus that of each of its live children."""
    processes = ["self", *(child.pid for child in multiprocessing.active_children())]
    texts = (Path(f"/proc/{process}/status").read_text() for process in processes)
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in texts) / 1e9
