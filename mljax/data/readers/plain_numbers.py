"""Lines of nothing but numbers, converted many at a time.

Any other block is declined, and left to the reader's own parser, which has all the messages.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

_BLOCK_CHARACTERS = 2**19
_THREADS = 4  # More would wait for the parts that Python runs one at a time.
_NUMERALS = "0123456789+-eE "


class Block(NamedTuple):
    values: np.ndarray
    """(lines, columns), with NaN for what is missing."""
    texts: Any
    """An Arrow array of the fields, line after line, with a point for the decimal mark."""
    has_gaps: bool

    def line_numbers(self, first: int) -> bytes:
        """For an `array("i")`."""
        return np.arange(first, first + len(self.values), dtype=np.intc).tobytes()

    def decimals(self, columns: list[int]) -> np.ndarray:
        """(columns, lines): which of their fields have a decimal mark."""
        import pyarrow as pa
        import pyarrow.compute as pc

        lines, width = self.values.shape
        places = np.array(columns, np.int64)[:, None] + width * np.arange(lines)
        offsets = _contents(self.texts, np.int64)
        if (offsets[places + 1] - offsets[places] < 2).all():  # As in columns of labels.
            return np.zeros(places.shape, bool)
        taken = pa.Array.from_buffers(pa.int64(), places.size, [None, pa.py_buffer(places)])
        bits = _contents(pc.match_substring(self.texts.take(taken), "."), np.uint8)
        return np.unpackbits(bits, count=places.size, bitorder="little").reshape(places.shape)

    def text(self, line: int, column: int) -> str:
        return self.texts[line * self.values.shape[1] + column].as_py()


def start_of(text: str, line: int) -> int:
    """Where that line starts, or if it is empty, the next that is not."""
    top = re.match(rf"(?:.*\n){{{line - 1}}}+\n*", text)
    return top.end() if top else len(text)


def blocks(
    text: str, start: int, parse: Callable[[str], Block | None]
) -> Iterator[tuple[int, str, Block | None]]:
    """Some whole lines at a time: the first one's number, their text, and what `parse` gives."""
    line, pieces = text.count("\n", 0, start) + 1, _pieces(text, start)
    with ThreadPoolExecutor(_THREADS) as pool:
        started = ((lines, breaks, pool.submit(parse, lines)) for lines, breaks in pieces)
        waiting = deque(islice(started, 2 * _THREADS))
        while waiting:
            waiting.extend(islice(started, 1))
            lines, breaks, parsing = waiting.popleft()
            block = parsing.result()
            if lines:
                yield line, lines, block
            line += breaks + (lines.count("\n") if block is None else len(block.values) - 1)


def _pieces(text: str, start: int) -> Iterator[tuple[str, int]]:
    """Whole lines without the line breaks at their end, and the number of those."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        lines = text[start:end].rstrip("\n")
        yield lines, end - start - len(lines)
        start = end


def parsed(block: str, width: int, delimiter: str, mark: str, missing: str) -> Block | None:
    """The numbers, if each line has `width` fields, and each is a plain number or `missing`."""
    if delimiter in _NUMERALS + mark or not (delimiter.isascii() and block.isascii()):
        return None
    lines = f"{block}\n".encode()
    if (ends := _field_ends(lines, width, delimiter)) is None:
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    # Within these characters, Arrow reads what `float` does, and rounds as it does.
    allowed = {character: character for character in _NUMERALS + missing} | {mark: "."}
    table = "".join(allowed.get(chr(code), "!") for code in range(256)).encode()
    joined = lines.translate(table, delete=f"{delimiter}\n".encode())
    offsets = np.r_[0, ends - np.arange(len(ends))]
    texts = pa.LargeStringArray.from_buffers(len(ends), *map(pa.py_buffer, (offsets, joined)))
    if " " in block:
        texts = pc.ascii_trim(texts, " ")
    offsets, characters = _contents(texts, np.int64), _contents(texts, np.uint8, part=2)
    is_gap = np.diff(offsets[: len(ends) + 1]) == len(missing)
    if missing and is_gap.any():
        is_gap[is_gap] = characters[offsets[: len(ends)][is_gap]] == ord(missing)
    if has_gaps := bool(is_gap.any()):
        is_filled = pa.py_buffer(np.packbits(~is_gap, bitorder="little"))
        texts = pa.LargeStringArray.from_buffers(len(ends), *texts.buffers()[1:], is_filled)
    try:
        values = _contents(texts.cast(pa.float64()), np.float64)[: len(ends)]
    except pa.ArrowInvalid:
        return None
    values = np.where(is_gap, np.nan, values) if has_gaps else values.copy()
    return Block(values.reshape(-1, width), texts, has_gaps)


def _contents(array: Any, dtype: type, part: int = 1) -> np.ndarray:
    """One of an Arrow array's buffers. Arrow's own conversions import pandas, which is slow."""
    return np.frombuffer(array.buffers()[part], dtype)


def _field_ends(lines: bytes, width: int, delimiter: str) -> np.ndarray | None:
    """Where each field ends, if every line has `width` of them."""
    characters = np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero((characters == ord(delimiter)) | (characters == ord("\n")))
    last_fields = np.flatnonzero(characters[ends] == ord("\n"))
    return ends if (np.diff(last_fields, prepend=-1) == width).all() else None
