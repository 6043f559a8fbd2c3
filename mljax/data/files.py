"""Writing a file so that a crash leaves the old contents or the new, never a part."""

import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_unfinished: set[Path] = set()
_creating = threading.RLock()


def write_atomically(
    path: str | os.PathLike[str], contents: bytes | IO[bytes], *, private: bool = False
) -> None:
    """Write beside `path`, flush to disk, then rename over it.

    A file that is replaced keeps its mode. A new one that is `private` is for its owner alone.
    """
    path = Path(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    with tidy_if_terminated():
        try:
            earlier = path.stat() if path.exists() else None
            mode = 0o600 if private or earlier else 0o666
            with _creating:
                _unfinished.add(partial)
                descriptor = os.open(partial, _NEW_FILE, mode)
            with open(descriptor, "wb") as file:
                shutil.copyfileobj(
                    BytesIO(contents) if isinstance(contents, bytes) else contents, file
                )
                file.flush()
                os.fsync(file.fileno())
            if earlier:
                _give_access_of(earlier, partial)
            partial.replace(path)
        except OSError as error:
            # Name the file that the user asked for, not the temporary one.
            raise type(error)(error.errno, error.strerror, str(path)) from None
        finally:
            if partial.exists():
                partial.unlink()
            _unfinished.discard(partial)


def _give_access_of(earlier: os.stat_result, path: Path) -> None:
    mode, now = stat.S_IMODE(earlier.st_mode), path.stat()
    if (now.st_uid, now.st_gid) != (earlier.st_uid, earlier.st_gid):
        try:  # Only root can give a file away.
            os.chown(path, earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # Those rights were another group's.
    if mode != stat.S_IMODE(now.st_mode):  # Some mounts have one mode, and refuse to set it.
        path.chmod(mode)


def discard_unfinished() -> None:
    """For a process that is about to end. No other thread can begin a file after this."""
    _creating.acquire()
    for partial in list(_unfinished):
        partial.unlink(missing_ok=True)


@contextmanager
def tidy_if_terminated() -> Iterator[None]:
    """Within it, a signal that ends the process first removes every thread's unfinished files.

    Only the main thread can arrange that, and a program's own handlers are left in place.
    """

    def end(number: int, _: object) -> None:
        discard_unfinished()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [n for n in _ENDING_SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
