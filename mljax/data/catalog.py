"""Public benchmark sets by name, downloaded once into one flat folder."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import file_digest
from importlib.resources import files
from pathlib import Path
from typing import Any

from mljax.data.errors import DataError

SETS: dict[str, dict[str, Any]] = tomllib.loads(
    files("mljax.data").joinpath("catalog.toml").read_text("utf-8")
)

CATALOG: tuple[str, ...] = ("digits", *SETS)
"""The names that `load` accepts in place of a path."""

TIMEOUT_SECONDS = 30
RETRIES = 3


def folder() -> Path:
    if chosen := os.environ.get("MLJAX_DATA"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("mljax") / "data"


def fetch(name: str) -> list[Path]:
    """The set's files. Those already in the folder need no network and no write access."""
    entry, home = SETS[name], folder()
    absent = [file for file in entry["files"] if not (home / file).is_file()]
    for file, checksum in entry["files"].items():
        if file not in absent and _sha256(home / file) != checksum:
            raise DataError(
                f"{home / file} is not the published file of {name!r}: its checksum differs. "
                "Remove it to download it again, or give its path to read it as it is."
            )
    while absent:
        try:
            _download(entry["address"] + absent[0], entry["files"][absent[0]], home / absent[0])
        except (OSError, ValueError) as error:
            addresses = "".join(f"\n  {entry['address']}{file}" for file in absent)
            raise DataError(
                f"Cannot download {absent[0]} for {name!r}: {_cause(error)}. Put "
                f"{', '.join(absent)} in {home}, or set MLJAX_DATA to a folder that has the "
                f"files. They are published at:{addresses}"
            ) from error
        absent.pop(0)
    return [home / file for file in entry["files"]]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _download(address: str, checksum: str, path: Path) -> None:
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    cache = pooch.Pooch(
        path.parent, "", {path.name: checksum}, {path.name: address}, retry_if_failed=RETRIES
    )
    log = pooch.get_logger()
    was_disabled, log.disabled = log.disabled, True  # the progress bar says it already
    try:
        with _progress(path.name) as bar:
            cache.fetch(path.name, downloader=partial(_attempt, bar))
    finally:
        log.disabled = was_disabled


def _attempt(bar: "_Bar", address: str, temporary: str, cache: Any) -> None:
    import pooch

    bar.progress.reset(bar.task)
    # pooch made this file for its owner alone. A new one follows the umask.
    os.remove(temporary)
    with open(temporary, "xb") as file:
        pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)(address, file, cache)


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):  # the HTTP library's errors are OSErrors too
        return "the connection failed"
    if isinstance(error, OSError):
        return f"the folder cannot be written ({error.strerror or 'no permission'})"
    return "what arrived has the wrong checksum"


class _Bar:
    """A rich progress bar with the part of tqdm's interface that pooch calls."""

    def __init__(self, progress: Any, file: str) -> None:
        self.progress, self.total = progress, 0
        self.task = progress.add_task(f"Downloading {file}", total=None)

    def update(self, count: int) -> None:
        self.progress.update(self.task, advance=count, total=self.total or None)

    def reset(self) -> None:
        if self.total:  # without a known size, keep the count of what arrived
            self.progress.update(self.task, completed=0)

    def close(self) -> None:
        self.progress.refresh()


@contextmanager
def _progress(file: str) -> Iterator[_Bar]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = _Bar(progress, file)
        try:
            yield bar
        except BaseException:
            progress.remove_task(bar.task)
            raise
