"""Sizes beyond which a file is refused, before the memory for it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from mljax.data.errors import DataError
from mljax.runtime import memory

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000_000
MAX_DENSE_ENTRIES = 10**9
MAX_LINE_CHARACTERS = 2**24

# A compressed file may always unpack to this much. Beyond it, only by a ratio that real data has.
ALWAYS_UNPACKED_BYTES = 128 * 2**20
TEXT_RATIO = 200
ARRAY_RATIO = 800

BLOCK_BYTES = 2**22  # Of a file that is read in blocks.

_ALWAYS_FITS_BYTES = 2**24  # Below this, the system is not asked about its memory.


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"It is larger than the limit of {MAX_BYTES:,} bytes.")


def check_unpacked(unpacked: int, packed: int, ratio: int) -> None:
    check_ratio(unpacked, packed, ratio)
    check_size(unpacked)


def check_ratio(unpacked: int, packed: int, ratio: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, ratio * packed):
        raise DataError(
            f"It unpacks to more than the limit of {ratio} times its size, as a decompression "
            "bomb does. If you trust the file, store it without compression."
        )


def check_lines(text: str, first_line: int = 1) -> None:
    most = MAX_ROWS + MAX_COLUMNS  # an ARFF header has a line per column
    if len(text) > most and text.count("\n") > most:
        raise DataError(f"It has more lines than the limit of {MAX_ROWS:,} rows allows.")
    start = 0
    while len(text) - start > MAX_LINE_CHARACTERS:
        end = text.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)
        if end < 0:
            line = text.count("\n", 0, start) + first_line
            raise DataError(
                f"line {line} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
            )
        start = end + 1


def check_shape(rows: int, columns: int) -> None:
    for count, most, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > most:
            raise DataError(f"It has {count:,} {what}, above the limit of {most:,}.")


def check_values(count: int, *, size: int) -> None:
    """For values that are not yet in rows and columns. Each takes `size` bytes."""
    if count > MAX_DENSE_ENTRIES:
        raise DataError(f"It has {count:,} values, above the limit of {MAX_DENSE_ENTRIES:,}.")
    if count * size > _ALWAYS_FITS_BYTES and count * size > (there := memory.of_machine()):
        raise DataError(
            f"Its {count:,} values need {memory.shown(count * size)} of memory where there is "
            f"{memory.shown(there)}."
        )


@contextmanager
def within_memory() -> Iterator[None]:
    """For what the checks cannot foresee: `ulimit -v`, or memory that others have taken."""
    try:
        yield
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise DataError(
            f"It needs more memory than this process can get{detail}. Try sparse=True and "
            "sparse_labels=True, keep fewer rows or labels, or allow more memory."
        ) from None


def check_dense(rows: int, columns: int, what: str, cure: str = "", *, size: int = 8) -> None:
    """`size` is the bytes that an entry takes, with the copies that reading makes of it."""
    need = rows * columns * size
    if rows * columns > MAX_DENSE_ENTRIES:
        why = f"above the limit of {MAX_DENSE_ENTRIES:,} entries"
    elif need > _ALWAYS_FITS_BYTES and need > (there := memory.of_machine()):
        why = f"which needs {memory.shown(need)} of memory where there is {memory.shown(there)}"
    else:
        return
    raise DataError(f"{what} would be a dense {rows:,} × {columns:,} matrix, {why}. {cure}".strip())
