"""Checking `--out`, so that neither the work nor another file is lost."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mljax.data.files import write_atomically


def checked(out: Path, inputs: Iterable[str | Path | None], flag: str = "--out") -> Path:
    """`out`, if it can be written and is none of `inputs`. A link gives the file it points to."""
    target = Path(os.path.realpath(out.expanduser()))
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a plain file"
        raise ValueError(f"{flag} {out} is {kind}. Give the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"{flag} {out}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"{flag} {out}: the folder {target.parent} cannot be written to.")
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"{flag} {out} would overwrite the input {source}. Give another name.")
    return target


def may_replace(target: Path, contents: IO[bytes]) -> bool:
    """Whether `target` holds nothing, the new `contents`, or predictions that were written there.

    Nothing in a file tells predicted labels from true ones, so the last takes a record of them.
    """
    if not target.exists() or not target.stat().st_size:
        return True
    with target.open("rb") as file:
        found = _checksum(file)
    with suppress(OSError):
        if found.encode() == _record(target).read_bytes():
            return True
    return found == _checksum(contents)


def write_predictions(target: Path, contents: IO[bytes]) -> None:
    contents.seek(0)
    write_atomically(target, contents)
    with suppress(OSError):  # Without the record, replacing them takes --force.
        _record(target).parent.mkdir(parents=True, exist_ok=True)
        _record(target).write_text(_checksum(contents))


def _checksum(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def _record(target: Path) -> Path:
    import platformdirs

    name = hashlib.sha256(os.fsencode(target)).hexdigest()
    return platformdirs.user_cache_path("mljax") / "predictions" / name
