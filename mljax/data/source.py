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
    for magic, unpack in _PACKERS.items():
        if re.match(magic, raw):
            return _unpack(BytesIO(raw), unpack)
    return raw


def _unpack(packed: BytesIO, unpack: Callable[..., Any]) -> bytes:
    contents = BytesIO()
    try:
        with unpack(packed) as file:
            while block := file.read(_BLOCK_BYTES):
                contents.write(block)
                # Against the part read so far, so that a large bomb stops as soon as a small one.
                limits.check_unpacked(contents.tell(), packed.tell(), limits.TEXT_RATIO)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"The compressed file is truncated or damaged ({error}).") from None
    return contents.getvalue()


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
    limits.check_lines(text)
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
