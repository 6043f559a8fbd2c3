"""Arrow tables, and so polars frames and any other that can hand its columns to Arrow."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from mljax.data import limits
from mljax.data.errors import DataError, shown
from mljax.data.options import Options
from mljax.data.readers import cells, roles
from mljax.data.table import LARGEST_EXACT, Table

# What pandas and Dask call an index that has no name.
_SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def read(frame: Any, options: Options, **known: Any) -> Table:
    """`known` are further fields of the Table."""
    import pyarrow as pa

    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"It is not a table that Arrow can read: {error}.") from None
    limits.check_shape(table.num_rows, table.num_columns)
    pairs = zip(table.column_names, table.columns, strict=True)
    leaves = [leaf for pair in pairs for leaf in _flattened(*pair, options)]
    names = [cells.text(name) for name, _ in leaves]
    spelled, tags = roles.spelled(names, options), roles.named_in(names, [options.tag_columns])
    known |= {"saved_index": _index(table), "classes": _classes(table)}
    return cells.to_table(
        names,
        lambda j: _cells(*leaves[j], is_spelled=j in spelled, is_tags=j in tags),
        table.num_rows,
        options,
        **known,
    )


def needed(schema: Any, options: Options) -> tuple[list[str], list[str]]:
    """The fields of `schema` that must be read, and the columns that nothing needs."""
    import pyarrow as pa

    leaves = [
        (field.name, cells.text(name))
        for field in schema
        for name, _ in _flattened(field.name, pa.nulls(0, field.type), options)
    ]
    unused = roles.unused([name for _, name in leaves], options)
    wanted = dict.fromkeys(field for j, (field, _) in enumerate(leaves) if j not in unused)
    return list(wanted), [leaves[j][1] for j in sorted(unused)]


def _classes(table: Any) -> dict[str, list[str]]:
    """The names that Hugging Face keeps for columns of class numbers, or of lists of them."""
    try:
        features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"].items()
    except (ValueError, TypeError, KeyError, AttributeError):  # It has no sound metadata.
        return {}
    found = {}
    for column, feature in features:
        match feature:
            case (
                {"names": list(names)}
                | {"feature": {"names": list(names)}}
                | [{"names": list(names)}]
            ):
                found[cells.text(column)] = list(map(cells.text, names))
    return found


def _index(table: Any) -> list[str]:
    """The columns that pandas or Dask saved from an index. A plain range has no column."""
    try:
        return [name for name in table.schema.pandas_metadata["index_columns"] if type(name) is str]
    except (ValueError, TypeError, KeyError):  # It has no such metadata, or none that is sound.
        return []


def is_list(kind: Any) -> bool:
    import pyarrow as pa

    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _flattened(name: str, column: Any, options: Options) -> Iterator[tuple[str, Any]]:
    """A struct gives a column for each field, as an object in JSON does."""
    import pyarrow as pa

    if pa.types.is_struct(column.type) and not roles.spelled([name], options):
        for field, part in zip(column.type, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", part, options)
    elif not _SAVED_INDEX.fullmatch(name):
        yield name, column


def _cells(name: str, column: Any, *, is_spelled: bool, is_tags: bool) -> cells.Cells:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        values = column.to_pylist()
        if not kind.ordered:  # Its dictionary may be in any order, and shared with other columns.
            return cells.Categorical(values, sorted(set(values) - {None}))
        declared = (chunk.dictionary.drop_null().to_pylist() for chunk in column.chunks)
        return cells.Categorical(values, chain.from_iterable(declared))
    if not is_spelled and _is_number(kind):
        numbers = _numbers(column)
        if pa.types.is_floating(kind) or not (abs(numbers) >= LARGEST_EXACT).any():
            return numbers
    elif not is_spelled and (vectors := _vectors(column)) is not None:
        return vectors
    try:
        return column.to_pylist(maps_as_pydicts="strict" if is_tags else None)
    except (ValueError, OverflowError, KeyError) as error:  # such as a date after the year 9999
        raise DataError(f"The column {shown(name)} cannot be read: {error}.") from None


def _is_number(kind: Any) -> bool:
    import pyarrow as pa

    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _numbers(column: Any) -> np.ndarray:
    """With NaN for null. A float32 stays one, so that it is copied with the digits it prints."""
    kind = "float32" if column.type == "float32" else "float64"
    return column.cast(kind, safe=False).to_numpy()


def _vectors(column: Any) -> np.ndarray | None:
    """Lists of numbers of one length as a matrix, without a Python object for each number."""
    import pyarrow.compute as pc

    if not (is_list(column.type) and _is_number(column.type.value_type)):
        return None
    widths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(widths) != 1 or widths[0] < 2:
        return None
    limits.check_dense(len(column), widths[0], "Its vectors", size=16)
    vectors = np.full((len(column), widths[0]), np.nan)
    vectors[column.is_valid().to_numpy()] = _numbers(pc.list_flatten(column)).reshape(-1, widths[0])
    return vectors
