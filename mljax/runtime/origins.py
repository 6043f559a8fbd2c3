"""Telling a user's own code from installed code, and pointing at it when it fails."""

import os
import site
import sys
import sysconfig
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "scripts")]
    package = str(Path(__file__).parents[1])  # An editable install is not in site-packages.
    folders += [*site.getsitepackages(), site.getusersitepackages(), package]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def is_own_file(filename: str) -> bool:
    if filename.startswith("<"):  # Made by Python, unless it is a notebook's cell or typed in.
        return filename.startswith(("<ipython", "<stdin", "<python-input"))
    is_packaged = {"site-packages", "dist-packages"} & set(Path(filename).parts)
    return not is_packaged and not os.path.realpath(filename).startswith(_installed_folders())


def is_own_module(module: ModuleType | None) -> bool:
    if module is None or module is sys.modules["__main__"]:
        return True
    filename = vars(module).get("__file__")
    return filename is not None and filename.endswith(".py") and is_own_file(filename)


def explain(error: BaseException) -> str:
    """`error` as a message, with the last line of the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own_file(frame.filename)]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, ValueError) and str(error):
        text = str(error)
    if isinstance(error, SyntaxError):
        text = f"{type(error).__name__}: {error.msg}"
        own = [traceback.FrameSummary(error.filename or "", error.lineno, "", line=error.text)]
    lines = [text, *getattr(error, "__notes__", ())]
    for frame in own[-1:]:
        within = f", in {frame.name}" if frame.name not in ("", "<module>") else ""
        source = f": {frame.line}" if frame.line else ""
        lines.append(f"  {_shown(frame.filename)}, line {frame.lineno}{within}{source}")
    return "\n".join(line for line in lines if not line.startswith("-----"))  # JAX's own note.


def _shown(filename: str) -> str:
    return filename.removeprefix(os.path.join(os.getcwd(), ""))
