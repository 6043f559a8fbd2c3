"""Telling a user's own code from installed code, and pointing at it when it fails."""

import os
import site
import sys
import sysconfig
import traceback
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

# An editable install is not in site-packages, but these are never the user's own.
_LIBRARIES = ("mljax", "jax", "jaxlib", "optax", "numpy", "scipy", "sklearn", "pandas")


@cache
def _installed() -> tuple[str, ...]:
    """Folders and files, each with a separator at its end."""
    places = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "scripts")]
    places += [*site.getsitepackages(), site.getusersitepackages()]
    # As from `pip install --target`. The user's own files may lie beside those that pip lists.
    for package in distributions(path=[folder for folder in sys.path if folder not in places]):
        if package.read_text("RECORD"):
            tops = {file.parts[0] for file in package.files or ()} - {".."}
            places += [str(package.locate_file(top)) for top in tops]
    for spec in filter(None, map(find_spec, _LIBRARIES)):
        places += spec.submodule_search_locations or ()
    return tuple(map(_as_prefix, places))


def _as_prefix(path: str) -> str:
    return os.path.join(os.path.realpath(path), "")


@cache
def is_own_file(filename: str) -> bool:
    """Whether this file, or folder, is outside all that is installed."""
    if filename.startswith("<"):  # Made by Python, unless it is a notebook's cell or typed in.
        return filename.startswith(("<ipython", "<stdin", "<python-input"))
    is_packaged = {"site-packages", "dist-packages"} & set(Path(filename).parts)
    return not is_packaged and not _as_prefix(filename).startswith(_installed())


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
