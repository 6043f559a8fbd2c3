"""From a path to bytes and from bytes to lines, however the file was packed and saved."""

import bz2
import codecs
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from mljax.data import limits
from mljax.data.errors import DataError, notice, option

_PACKERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".bzip2", ".xz")
_BLOCK_BYTES = 2**22
# UTF-32 first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_FENCE = re.compile(r"\A\s*```\w*(?=\n)")


def unpacked_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in _PACKED_SUFFIXES else path


def read_bytes(path: Path) -> bytes:
    """The file's contents, unpacked if its first bytes say that it is compressed."""
    try:
        with path.open("rb") as file:
            raw = _read_at_most(file, limits.MAX_BYTES) if not _too_large(path) else None
    except OSError as error:
        raise DataError(f"It cannot be read: {error.strerror}.") from None
    if raw is None or len(raw) > limits.MAX_BYTES:
        raise DataError(f"It is larger than the limit of {limits.MAX_BYTES:,} bytes.")
    for magic, unpack in _PACKERS.items():
        if re.match(magic, raw):
            return _unpack(raw, unpack)
    return raw


def _too_large(path: Path) -> bool:
    return path.stat().st_size > limits.MAX_BYTES


def _read_at_most(file: Any, most: int) -> bytes:
    """Reads to the end, or to just past `most`: pipes and archives do not tell their size."""
    blocks, size = [], 0
    while size <= most and (block := file.read(_BLOCK_BYTES)):
        blocks.append(block)
        size += len(block)
    return b"".join(blocks)


def _unpack(packed: bytes, unpack: Callable[..., Any]) -> bytes:
    try:
        with unpack(BytesIO(packed)) as file:
            raw = _read_at_most(file, limits.most_unpacked(len(packed), limits.TEXT_RATIO))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"The compressed file is truncated or damaged ({error}).") from None
    limits.check_unpacked(len(raw), len(packed), limits.TEXT_RATIO)
    return raw


def decode(raw: bytes, charset: str | None = None) -> str:
    """The text, with "\\n" line ends and composed accents."""
    try:
        text = raw.decode(charset) if charset else _decode_unknown(raw)
    except LookupError:
        raise DataError(f"{option('charset')} names an unknown encoding, {charset!r}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"line {line} is not {charset or error.encoding.replace('charmap', 'UTF-8')} text. "
            f"If this is a text file, name its encoding with {option('charset')}."
        ) from None
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if len(re.findall(r"[\x00-\x08]", text[:4000])) > max(8, len(text[:4000]) // 100):
        raise DataError("It is neither text nor a MATLAB or npz file.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\x00", "")
    if text.count("\n") > limits.MAX_ROWS + limits.MAX_COLUMNS:
        raise DataError(f"It has more lines than the limit of {limits.MAX_ROWS:,} rows allows.")
    if fence := _FENCE.match(text):  # pasted from a web page; the lines keep their numbers
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _decode_unknown(raw: bytes) -> str:
    for mark, charset in _BYTE_ORDER_MARKS.items():
        if raw.startswith(mark):
            return raw.decode(charset)
    # Without a mark, UTF-16 shows as a zero in every other byte.
    head = raw[:2000]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return raw.decode("utf-16-le" if odd > even else "utf-16-be")
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        text = raw.removeprefix(codecs.BOM_UTF8).decode("cp1252")
    # Western languages seldom have such runs; other scripts read as Windows-1252 always do.
    if re.search(r"[^\x00-\x7f]{3}", text) and "\x00" not in text:
        notice(f"Read as Windows-1252. If names look wrong, set {option('charset')}.")
    return text


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number. No list of lines is made."""
    number, position = 1, 0
    for found in re.finditer(r"\S[^\n]*", text):
        number += text.count("\n", position, found.start())
        position = found.end()
        yield number, found[0].rstrip()
