"""Warnings that point at the user's line, and that one thread can turn off for itself."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from traceback import walk_stack

_is_muted = ContextVar("is_muted", default=False)


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside the package. Learners differ in their depth."""
    if _is_muted.get():
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    levels = (level for level, name in enumerate(modules, 1) if not name.startswith("mljax."))
    warnings.warn(text, category, stacklevel=next(levels, 1))


@contextmanager
def muted() -> Iterator[None]:
    """Drop this thread's calls of `warn`. Python's own filters would drop every thread's."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)
