"""Checks a version 5 MATLAB file before SciPy reads it.

SciPy trusts the type of each element, and a wrong one crashes the interpreter.
"""

import struct
import zlib
from collections.abc import Iterator

from mljax.data import limits

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})
_CHAR, _SPARSE, _NUMERIC_CLASSES = 4, 5, range(6, 16)
_COMPLEX = 0x800


def check(raw: bytes) -> None:
    """Raises if the elements do not nest properly, or unpack to more than the limit."""
    order = {b"IM": "<", b"MI": ">"}.get(raw[_HEADER_BYTES - 2 : _HEADER_BYTES])
    if order is None:  # version 4, which SciPy reads in pure Python
        return
    unpacked = 0
    for kind, body in _elements(memoryview(raw)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, size = struct.unpack(
                f"{order}II", zlib.decompressobj().decompress(body[:4096], 8)
            )
            unpacked += size
            limits.check_unpacked(unpacked, len(raw), limits.ARRAY_RATIO)
            stream = zlib.decompressobj()
            body = memoryview(stream.decompress(body, size + 16))[8:]
            if stream.unconsumed_tail:
                raise ValueError("a variable is longer than it declares")
        if kind == _MATRIX:
            _check_matrix(body, order)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position + 8 <= len(data):
        kind, size = struct.unpack_from(f"{order}II", data, position)
        if kind >> 16:  # a small element, with its size and data inside the tag
            yield kind & 0xFFFF, data[position + 4 : position + 8]
            position += 8
            continue
        end = position + 8 + size
        if end > len(data):
            raise ValueError("it is truncated")
        yield kind, data[position + 8 : end]
        position = end if kind == _COMPRESSED else end + -size % 8


def _check_matrix(body: memoryview, order: str) -> None:
    if not len(body):  # an empty cell or field
        return
    flags = struct.unpack_from(f"{order}I", body, 8)[0]
    holds_values = (kind := flags & 0xFF) in (_CHAR, _SPARSE, *_NUMERIC_CLASSES)
    count = 0
    for element, inner in _elements(body, order):
        count += 1
        if element == _MATRIX and not holds_values:
            _check_matrix(inner, order)
        elif element not in _PLAIN_TYPES:
            raise ValueError(f"an element has the unknown type {element}")
    expected = 4  # flags, shape, name and values
    if kind == _SPARSE:
        expected += 2  # the two index arrays
    if flags & _COMPLEX:
        expected += 1  # the imaginary part
    if holds_values and count != expected:
        raise ValueError("a variable is incomplete")
