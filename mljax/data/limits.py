"""Sizes beyond which a file is refused, before the memory for it is asked for."""

from mljax.data.errors import DataError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000_000
MAX_DENSE_CELLS = 10**9

# A compressed file may always unpack to this much. Beyond it, only by a ratio that real data has.
ALWAYS_UNPACKED_BYTES = 128 * 2**20
TEXT_RATIO = 200
ARRAY_RATIO = 800


def most_unpacked(packed: int, ratio: int) -> int:
    return min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, ratio * packed))


def check_unpacked(unpacked: int, packed: int, ratio: int) -> None:
    most = most_unpacked(packed, ratio)
    if unpacked > most:
        raise DataError(
            f"Its {packed:,} bytes unpack to more than the limit of {most:,}, as a decompression "
            "bomb would. If you trust the file, store it without compression."
        )


def check_shape(rows: int, columns: int) -> None:
    for count, most, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > most:
            raise DataError(f"It has {count:,} {what}, above the limit of {most:,}.")


def check_dense(rows: int, columns: int, what: str, cure: str = "") -> None:
    if rows * columns > MAX_DENSE_CELLS:
        raise DataError(
            f"{what} would be a dense {rows:,} × {columns:,} matrix, above the limit of "
            f"{MAX_DENSE_CELLS:,} cells.{cure and ' '}{cure}"
        )
