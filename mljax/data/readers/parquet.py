"""Parquet and Arrow (Feather) files, measured before they are unpacked."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from mljax.data import limits
from mljax.data.errors import DataError, when_damaged
from mljax.data.options import Options
from mljax.data.readers import arrow, cells
from mljax.data.table import Table

_LZ4_OR_ZSTD = re.compile(rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd")
_DAMAGED = "The Parquet file is truncated or damaged"
_ROWS_AT_A_TIME = 4096


def read(raw: bytes, options: Options) -> Table:
    import pyarrow as pa

    with when_damaged(_DAMAGED):
        file = _opened(pa.BufferReader(raw))
        wanted, unread = arrow.needed(file.schema_arrow, options)
        _measured(file, pa.BufferReader(raw), len(raw), wanted, is_held=True)
        table = file.read(wanted)
        table.validate(full=True)
    return arrow.read(table, options, unread=unread)


def read_blocks(path: Path, options: Options) -> Iterator[Table]:
    import pyarrow as pa

    with when_damaged(_DAMAGED), pa.OSFile(str(path)) as source:
        file = _opened(source)
        wanted, unread = arrow.needed(file.schema_arrow, options)
        size = _measured(file, source, source.size(), wanted, is_held=False)
        total, done, batches = file.metadata.num_rows, 0, []
        height = max(limits.BLOCK_BYTES * total // max(size, 1), 1)
        for batch in file.iter_batches(height, columns=wanted, use_threads=False):
            batches.append(batch)
            table = pa.Table.from_batches(batches)
            # A few rows on their own would not show how their labels are written.
            left = total - done - len(table)
            if not left or min(len(table), 2 * left) >= height:
                table.validate(full=True)
                rows = range(done + 1, done + len(table) + 1)
                yield arrow.read(table, options, unread=unread, lines=rows, unit="row")
                done, batches = done + len(table), []
    if not done:
        raise DataError("It has no rows of data.")


def read_arrow(raw: bytes, options: Options) -> Table:
    with when_damaged("The Arrow file is truncated or damaged"):
        table = _from_arrow(raw)
    return arrow.read(table, options)


def _opened(source: Any, **options: Any) -> Any:
    import pyarrow.parquet as pq

    # Without a buffer, a column's whole row group is read at once.
    return pq.ParquetFile(
        source, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True, **options
    )


def _measured(file: Any, source: Any, packed: int, wanted: list[str], *, is_held: bool) -> int:
    """The bytes of the `wanted` fields. If all of them are to be held, they must fit."""
    check = limits.check_unpacked if is_held else limits.check_ratio
    groups = [file.metadata.row_group(k) for k in range(file.num_row_groups)]
    paths = [file.schema.column(j).path for j in range(len(file.schema))]
    fields = tuple(f"{name}." for name in wanted)
    places = [j for j, path in enumerate(paths) if f"{path}.".startswith(fields)]
    if is_held:
        cells.check_size(sum(group.num_rows for group in groups), len(places))
    check(sum(group.total_byte_size for group in groups), packed, limits.ARRAY_RATIO)
    if not places:
        return 0
    # This keeps no values, and raises on damage at which `group.column` would abort the process.
    file.scan_contents([paths[j] for j in places], _ROWS_AT_A_TIME)
    chunks = [(j, group.column(j)) for group in groups for j in places]
    values = sum(chunk.num_values for _, chunk in chunks)
    if is_held:
        limits.check_values(values, size=16)
    # Strings of a fixed length declare it. The others must be measured.
    size = sum(chunk.num_values * max(file.schema.column(j).length, 0) for j, chunk in chunks)
    check(size, packed, limits.ARRAY_RATIO)
    for more in _text_sizes(source, [chunk for _, chunk in chunks], len(groups), is_held=is_held):
        check(size := size + more, packed, limits.ARRAY_RATIO)
    limits.check_ratio(0 if is_held else values, packed, limits.ARRAY_RATIO)
    return size + 8 * values


def _text_sizes(source: Any, chunks: list[Any], groups: int, *, is_held: bool) -> Iterator[int]:
    """A text that is stored once may fill any number of rows, which no declared size shows."""
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    paths = {chunk.path_in_schema for chunk in texts}
    # Arrow cannot read the delta encodings into a dictionary.
    deltas = {chunk.path_in_schema for chunk in texts if "DELTA" in "".join(chunk.encodings)}
    file = _opened(source, read_dictionary=sorted(paths - deltas))
    for group, path in product(range(groups), sorted(paths)):
        left = file.metadata.row_group(group).num_rows
        height = max(1, left) if is_held and path not in deltas else _ROWS_AT_A_TIME
        sizes = []
        for batch in file.iter_batches(height, [group], [path], use_threads=False):
            yield (size := sum(map(_size, batch.columns)))
            sizes.append(batch.get_total_buffer_size())
            left -= len(batch)
            # Arrow's dictionary grows if the texts are all different. The rest are then like these.
            if path not in deltas and sizes[-1] > sizes[0] + limits.BLOCK_BYTES:
                yield size * left // len(batch)
                break


def _from_arrow(raw: bytes) -> Any:
    import pyarrow as pa

    # Each compressed buffer follows its unpacked size, which pyarrow has no call to tell.
    starts = (found.start() for found in _LZ4_OR_ZSTD.finditer(raw) if found.start() % 8 == 0)
    sizes = (int.from_bytes(raw[start - 8 : start], "little") for start in starts)
    # A larger number is data that looks like such a buffer by chance.
    limits.check_unpacked(sum(n for n in sizes if n < 2**40), len(raw), limits.ARRAY_RATIO)
    table = (pa.ipc.open_file if raw.startswith(b"ARROW1") else pa.ipc.open_stream)(raw).read_all()
    cells.check_size(table.num_rows, table.num_columns)
    table.validate(full=True)
    size = sum(_size(chunk) for column in table.columns for chunk in column.chunks)
    limits.check_unpacked(size, len(raw), limits.ARRAY_RATIO)
    return table


def _size(array: Any) -> int:
    """The bytes of an array, once each of its rows has its own copy of its text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_map(array.type):
        return _size(array.values)
    if arrow.is_list(array.type):
        return _size(array.flatten())
    if pa.types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    if pa.types.is_dictionary(array.type) and array.type.value_type in ("string", "binary"):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if array.type in (pa.string_view(), pa.binary_view()):  # Not every pyarrow has their nbytes.
        return array.get_total_buffer_size()
    return max(array.nbytes, len(array))
