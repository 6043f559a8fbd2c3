"""From a path to bytes and from bytes to lines, however the file was packed and saved."""

import bz2
import gzip
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import charset_normalizer

from mljax.data import limits
from mljax.data.errors import DataError, notice, option

_PACKERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".bzip2", ".xz")
_BLOCK_BYTES = 2**22
# UTF-16 and UTF-32 are tried only after a byte-order mark, since nearly any bytes fit them.
_CHARSETS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_UNMARKED = "UTF-16 or UTF-32 without a byte-order mark, such as utf-16-le"
_FENCE = re.compile(r"\A\s*```\w*(?=\n)")


def unpacked_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in _PACKED_SUFFIXES else path


def read_bytes(path: Path) -> bytes:
    """The file's contents, unpacked if its first bytes say that it is compressed."""
    contents = BytesIO()
    try:
        limits.check_size(path.stat().st_size)
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):  # a pipe does not tell its size
                contents.write(block)
                limits.check_size(contents.tell())
    except OSError as error:
        raise DataError(f"It cannot be read: {error.strerror}.") from None
    raw = contents.getvalue()
    if not any(re.match(magic, raw) for magic in _PACKERS):
        return raw
    contents = BytesIO()
    for block in blocks(BufferedReader(BytesIO(raw)), _BLOCK_BYTES):
        contents.write(block)
        limits.check_size(contents.tell())
    return contents.getvalue()


def blocks(file: BufferedReader, size: int) -> Iterator[bytes]:
    """The contents, unpacked if need be: `size` bytes at a time, and then up to a line's end."""
    start = file.peek(10)
    unpack = next((opener for magic, opener in _PACKERS.items() if re.match(magic, start)), None)
    unpacked, count = unpack(file) if unpack else file, 0
    try:
        while block := unpacked.read(size) + unpacked.readline(4 * limits.MAX_LINE_CHARACTERS):
            # Against the part read so far, so that a large bomb stops as soon as a small one.
            limits.check_ratio(count := count + len(block), file.tell(), limits.TEXT_RATIO)
            yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        what = "compressed file" if unpack else "file"
        raise DataError(f"The {what} is truncated or damaged ({error}).") from None


def to_text(raw: bytes, cure: str) -> str:
    """Bytes in an unknown encoding as text. `cure` ends the error, and the notice of a guess."""
    match = charset_normalizer.from_bytes(
        raw,
        cp_isolation=_CHARSETS,
        # A sample is judged as prose, which tables are not: UTF-8 with "€uro" in it loses to
        # Windows-1252. With none, the first valid encoding wins.
        steps=1,
        chunk_size=0,
        threshold=math.inf,
        preemptive_behaviour=False,  # "charset=" in a field says nothing about the file
    ).best()
    if match is None:
        raise DataError(f"It is not Unicode or Windows-1252 text, or is {_UNMARKED}. {cure}")
    text = str(match)
    # Unmarked UTF-16 passes for these encodings, but has a zero byte at every line break. The
    # bar is far lower than that, since in Gujarati every letter has a line break's byte too.
    head = text[:100_000]
    if len(re.findall("\0+", head)) > max(1, head.count("\n") // 100):
        raise DataError(f"It has zero bytes, so it is not text, or is {_UNMARKED}. {cure}")
    if match.encoding == "cp1252":
        notice(f"Read as Windows-1252, which is a guess. {cure}")
    # The second is UTF-8's mark, left on a file that was then saved as Windows-1252.
    return text.removeprefix("\ufeff").removeprefix("ï»¿")


def decode(
    raw: bytes, charset: str | None = None, *, long_lines: bool = False, first_line: int = 1
) -> str:
    """A data file's text, with "\\n" line ends.

    With `long_lines`, the limits on lines are left to the caller.
    """
    cure = f"If it is text in another encoding, name that with {option('charset')}."
    try:
        text = raw.decode(charset) if charset else to_text(raw, cure)
    except LookupError:
        raise DataError(f"{option('charset')} names an unknown encoding, {charset!r}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + first_line
        raise DataError(f"line {line} is not {charset} text. {cure}") from None
    text = text.removeprefix("\ufeff").rstrip("\0").removesuffix("\x1a")
    if len(re.findall(r"[\x00-\x08]", text[:4000])) > max(8, len(text[:4000]) // 100):
        raise DataError(
            f"It is neither text nor a Parquet, Arrow, xlsx, MATLAB or npz file. {cure}"
        )
    if "\r" in text:  # Many times quicker to find than a pair of characters.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\x00" in text:
        text = text.replace("\x00", "")
    if not long_lines:
        limits.check_lines(text, first_line)
    if first_line == 1 and (
        fence := _FENCE.match(text)
    ):  # pasted from a web page; the lines keep their numbers
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    return text


def count_lines(text: str, start: int, skipped: str) -> int:
    """The lines after the one at `start`, less those that the pattern `skipped` matches whole.

    This takes a second where parsing takes a minute, so that a limit is met at once.
    """
    found = re.compile(rf"\n(?:{skipped})(?![^\n])").finditer(text, start)
    return text.count("\n", start) - sum(1 for _ in found)


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number. No list of lines is made."""
    number, position = 1, 0
    for found in re.finditer(r"\S[^\n]*", text):
        number += text.count("\n", position, found.start())
        position = found.end()
        yield number, found[0].rstrip()
