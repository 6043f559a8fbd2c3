"""Writing a file so that a crash leaves the old contents or the new, never a part."""

import os
import secrets
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], contents: bytes) -> None:
    """Write beside `path`, flush to disk, then rename over it."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # Name the file that the user asked for, not the temporary one.
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()
