"""Checking `--out` before the work starts, so that neither the work nor another file is lost."""

import os
from collections.abc import Iterable
from pathlib import Path


def checked(out: Path, inputs: Iterable[str | Path | None]) -> Path:
    """`out`, if it can be written and is none of `inputs`. A link gives the file it points to."""
    target = Path(os.path.realpath(out.expanduser()))
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a plain file"
        raise ValueError(f"--out {out} is {kind}. Give the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"--out {out}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"--out {out}: the folder {target.parent} cannot be written to.")
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"--out {out} would overwrite the input {source}. Give another name.")
    return target
