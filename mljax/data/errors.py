"""How the data layer refuses a file, and how it says what it did with one."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_notices: ContextVar[list[str]] = ContextVar("notices")


class DataError(ValueError):
    """A data set cannot be found or read. The message names the cause and the cure."""


class DataNotice(UserWarning):
    """A data set was read, with a decision that its owner should know about."""


@contextmanager
def about(source: str) -> Iterator[None]:
    """Names the source in errors and notices. Notices wait, so that an error stands alone."""
    messages: list[str] = []
    token = _notices.set(messages)
    try:
        yield
    except DataError as error:
        error.args = (f"{source}: {error}",)
        raise
    finally:
        _notices.reset(token)
    for message in dict.fromkeys(messages):
        # Past this generator, contextlib and `load`'s two frames, to the caller's line.
        warnings.warn(f"{source}: {message}", DataNotice, stacklevel=5)


@contextmanager
def within(part: str) -> Iterator[None]:
    """Inside `about`: names a part of the source in errors and notices."""
    messages = _notices.get()
    start = len(messages)
    try:
        yield
    except DataError as error:
        error.args = (f"In {part}: {error}",)
        raise
    messages[start:] = [f"In {part}: {message}" for message in messages[start:]]


@contextmanager
def when_damaged(message: str) -> Iterator[None]:
    """Around a library's reader, which may raise any kind of error on damaged bytes."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise DataError(f"{message} ({cause}).") from None


def notice(message: str) -> None:
    """Tell the user, once the source named by the enclosing `about` has been read."""
    _notices.get().append(message)


def fold_notices() -> None:
    """After a source was read in parts: keep only the first of the notices that are alike."""
    alike: dict[str, list[str]] = {}
    for message in dict.fromkeys(messages := _notices.get()):
        # Counts and places differ, and so do the values after a colon. Quoted names do not.
        kind = re.sub(r"('[^']*')|[\d,]+|s\b", r"\1", message.partition(": ")[0])
        alike.setdefault(kind, []).append(message)
    later = " That is for one part of the file, and later parts have the like."
    messages[:] = [first + later * bool(others) for first, *others in alike.values()]


def shown(text: object, most: int = 40) -> str:
    """A value from a file, quoted, and cut so that it cannot flood a message."""
    text = str(text)
    return repr(text if len(text) <= most else text[: most - 1] + "…")


def listed(names: Sequence[object], most: int = 6) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shown(name) for name in names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def option(name: str) -> str:
    """An option as Python and the command line spell it."""
    return f"{name}= (--{name.replace('_', '-')})"
