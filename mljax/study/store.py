"""The folder of a study: `study.json`, and one file in `cells/` for each finished cell.

docs/reference/stored.md defines the format. Every later release must open it, so add fields freely
but change or remove none without a new FORMAT and a reader for the old one.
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

FORMAT = 2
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
    # Format 2 only adds conditions, which a reader of format 1 would take for more splits.
    has_conditions = "conditions" in contents.get("inputs", contents)
    document = {"format": FORMAT if has_conditions else 1, **contents}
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


def version(inputs: Document) -> int:
    """That of the learner of a cell or job."""
    return inputs.get("revision", 0)


def has_version_of(entry: Document, cell: Document) -> bool:
    """Whether the cell was made by the version of its learner that the manifest's `entry` has."""
    inputs = cell["inputs"]
    if "version" in entry:
        return version(inputs) == entry["version"]
    # In a folder whose manifest has no versions, only the built-in LIFTACE can have had another.
    return inputs["learner"] != "liftace" or version(inputs) == 1 or "code" in inputs


def retire(folder: Path, cell: Document) -> None:
    """Move a cell whose numbers the study can no longer give to `former/`, with its scores."""
    path, number = cell_path(folder, cell["data"], cell["learner"]), version(cell["inputs"])
    stem = f"{path.stem}--version-{number}" if number else path.stem
    (folder / "former").mkdir(exist_ok=True)
    for file in filter(Path.exists, (path, path.with_suffix(".npz"))):
        file.replace(folder / "former" / f"{stem}{file.suffix}")


def write_cell(folder: Path, cell: Document, scores_file: bytes | None) -> None:
    """The scores go first, and the cell vouches for them, so a crash cannot mismatch the two."""
    path = cell_path(folder, cell["data"], cell["learner"])
    with suppress(FileNotFoundError, Damaged):
        if version((earlier := read(path))["inputs"]) != version(cell["inputs"]):
            retire(folder, earlier)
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
