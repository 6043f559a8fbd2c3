"""The folder of a study: `study.json`, and one file in `cells/` for each finished cell.

docs/study-folders.md defines the format. Every later release must open it, so add fields freely but
change or remove none without a new FORMAT and a reader for the old one.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from mljax.data.files import write_atomically
from mljax.learners import REVISIONS

FORMAT = 1
MANIFEST = "study.json"

Document = dict[str, Any]


class Damaged(ValueError):
    """A file is not as mljax wrote it."""


def cell_path(folder: Path, data: str, learner: str) -> Path:
    """Readable, and by its hash distinct even on a file system that ignores case."""
    digest = hashlib.sha256(json.dumps([data, learner]).encode()).hexdigest()[:8]
    return folder / "cells" / f"{slug(data)}--{slug(learner)}--{digest}.json"


def slug(name: str) -> str:
    """`name` as a safe part of a file name."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:40].strip("-") or "x"


def write(path: Path, contents: Document) -> None:
    document = {"format": FORMAT, **contents}
    document["checksum"] = _checksum(document)
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read(path: Path) -> Document:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise Damaged(f"{path} is damaged: it is not complete JSON.") from None
    if not isinstance(document, dict) or document.pop("checksum", None) != _checksum(document):
        raise Damaged(f"{path} is damaged: its checksum does not match.")
    if (found := document.pop("format")) > FORMAT:
        raise ValueError(
            f"{path} has format {found}, and this mljax reads up to {FORMAT}. Upgrade mljax."
        )
    return document


def is_former(cell: Document) -> bool:
    """Whether its built-in learner's definition has been corrected since."""
    inputs = cell["inputs"]
    is_own = "code" in inputs and "revision" not in inputs
    return not is_own and inputs.get("revision", 0) < REVISIONS.get(inputs["learner"], 0)


def write_cell(folder: Path, cell: Document, scores_file: bytes | None) -> None:
    """The scores go first, and the cell vouches for them, so a crash cannot mismatch the two."""
    path = cell_path(folder, cell["data"], cell["learner"])
    with suppress(FileNotFoundError, Damaged):
        if is_former(read(path)):  # The study can no longer give these numbers, so they are kept.
            (folder / "former").mkdir(exist_ok=True)
            write_atomically(folder / "former" / path.name, path.read_bytes())
    if scores_file is not None:
        write_atomically(path.with_suffix(".npz"), scores_file)
    write(path, cell)
    if scores_file is None:  # An earlier version of the code may have left some.
        path.with_suffix(".npz").unlink(missing_ok=True)


def read_scores(folder: Path, cell: Document) -> bytes | None:
    """The contents of the cell's own file of scores, if it has a sound one."""
    path = cell_path(folder, cell["data"], cell["learner"]).with_suffix(".npz")
    if "scores_checksum" not in cell or not path.is_file():
        return None
    contents = path.read_bytes()
    return contents if hashlib.sha256(contents).hexdigest() == cell["scores_checksum"] else None


def read_cells(folder: Path) -> tuple[dict[Path, Document], dict[Path, str]]:
    """The sound cells by path, and what is wrong with each of the others."""
    cells, damaged = {}, {}
    for path in sorted((folder / "cells").glob("[!.]*.json")):
        try:
            cells[path] = read(path)
        except Damaged as error:
            damaged[path] = str(error)
    return cells, damaged


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` for one run. With flock, the lock is freed however the process ends."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Results need a folder.")
    _refuse_foreign_manifest(folder)
    (folder / "cells").mkdir(parents=True, exist_ok=True)
    path = folder / ".lock"
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"Another run is using {folder}. Wait for it to end, or use another folder. If no run "
            f"is, on any machine, delete {path}: where the file system has no flock, that file "
            "outlives a killed run."
        ) from None
    except OSError as error:
        raise ValueError(
            f"Cannot lock {path}: {error.strerror}. Use a folder that you can write to, on a file "
            "system whose locks work."
        ) from None
    with lock:
        for pattern in (f".{MANIFEST}.*.partial", "cells/.*.partial"):
            for unfinished in folder.glob(pattern):  # Left by a killed run.
                unfinished.unlink()
        yield


def _refuse_foreign_manifest(folder: Path) -> None:
    """A damaged manifest of ours is rewritten, but someone's own study.json is not."""
    path = folder / MANIFEST
    try:
        read(path)
    except FileNotFoundError:
        pass
    except Damaged:
        if not (folder / "cells").is_dir():
            raise ValueError(f"{path} was not written by mljax. Use another folder.") from None


def _checksum(document: Document) -> str:
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
