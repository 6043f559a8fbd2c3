"""Keeping Ctrl-C prompt while XLA computes."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NoReturn

from mljax.data import files


def in_background(work: Callable[[], Any]) -> Any:
    """Wait for `work` in another thread. In this one, XLA would hold Ctrl-C until it returned."""
    ended: Future[Any] = Future()

    def target() -> None:
        try:
            ended.set_result(work())
        except BaseException as error:
            ended.set_exception(error)

    with files.tidy_if_terminated():
        threading.Thread(target=target, daemon=True).start()
        while not wait([ended], timeout=0.1).done:  # A signal may land on any thread, so poll.
            pass
    return ended.result()


def exit_now(status: int) -> NoReturn:
    """Leave without waiting for XLA. Files are written atomically, so none is half made."""
    sys.stderr.flush()
    try:
        files.discard_unfinished()
        for worker in multiprocessing.active_children():
            worker.kill()
    finally:
        os._exit(status)
