"""Warnings that point at the user's line."""

import warnings
from inspect import currentframe
from traceback import walk_stack


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside the package. Learners differ in their depth."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    levels = (level for level, name in enumerate(modules, 1) if not name.startswith("mljax."))
    warnings.warn(text, category, stacklevel=next(levels, 1))
