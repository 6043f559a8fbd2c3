"""Parquet and Arrow (Feather) files, measured before they are unpacked."""

import re
from collections.abc import Iterator
from typing import Any

from mljax.data import limits
from mljax.data.errors import when_damaged
from mljax.data.options import Options
from mljax.data.readers import arrow, cells
from mljax.data.table import Table

_LZ4_OR_ZSTD = re.compile(rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd")
_ROWS_AT_A_TIME = 4096


def read(raw: bytes, options: Options) -> Table:
    with when_damaged("The Parquet file is truncated or damaged"):
        table = _from_parquet(raw)
        table.validate(full=True)
    return arrow.read(table, options)


def read_arrow(raw: bytes, options: Options) -> Table:
    with when_damaged("The Arrow file is truncated or damaged"):
        table = _from_arrow(raw)
    return arrow.read(table, options)


def _from_parquet(raw: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(raw), page_checksum_verification=True)
    groups = [file.metadata.row_group(k) for k in range(file.num_row_groups)]
    cells.check_size(sum(group.num_rows for group in groups), len(file.schema))
    size = sum(group.total_byte_size for group in groups)
    limits.check_unpacked(size, len(raw), limits.ARRAY_RATIO)
    # This keeps no values, and raises on damage at which `group.column` would abort the process.
    file.scan_contents()
    chunks = [(j, group.column(j)) for group in groups for j in range(group.num_columns)]
    limits.check_values(sum(chunk.num_values for _, chunk in chunks), size=16)
    # Strings of a fixed length declare it. The others must be measured.
    size = sum(chunk.num_values * max(file.schema.column(j).length, 0) for j, chunk in chunks)
    limits.check_unpacked(size, len(raw), limits.ARRAY_RATIO)
    for more in _text_sizes(raw, [chunk for _, chunk in chunks], len(groups)):
        limits.check_unpacked(size := size + more, len(raw), limits.ARRAY_RATIO)
    return file.read()


def _text_sizes(raw: bytes, chunks: list[Any], groups: int) -> Iterator[int]:
    """A text that is stored once may fill any number of rows, which no declared size shows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    paths = {chunk.path_in_schema for chunk in texts}
    # Arrow cannot read the delta encodings into a dictionary.
    deltas = {chunk.path_in_schema for chunk in texts if "DELTA" in "".join(chunk.encodings)}
    file = pq.ParquetFile(pa.BufferReader(raw), read_dictionary=sorted(paths - deltas))
    for group in range(groups if paths else 0):
        rows = _ROWS_AT_A_TIME if deltas else max(1, file.metadata.row_group(group).num_rows)
        for batch in file.iter_batches(rows, [group], sorted(paths)):
            yield sum(map(_size, batch.columns))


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
