"""JSON Lines and JSON: a row for each record, and a column for each key that any record has."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np

from mljax.data import fields, limits, source
from mljax.data.columns.encoding import text_columns
from mljax.data.errors import DataError, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.readers import blocks, cells, grid, json_shapes, roles
from mljax.data.table import Table

_START = re.compile(
    r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[[^\[\]]*\]\s*,\s*\[(?s:.*)\]\s*\]\s*\Z|\s*\[\s*\[\s*\n'
)
_FILLED = re.compile(r"\S")
_ONE_PER_LINE = re.compile(r"\s*\S.*(?:\s*\Z|\n\s*?^\{)", re.MULTILINE)
_BYTES_PER_VALUE = 48
_LONG_VECTOR = 16
_MANY_CELLS = 2**24


def looks_like(text: str, *, is_named_so: bool) -> bool:
    if is_named_so:
        return any(line[0] in "[{" for _, line in islice(source.filled_lines(text), 5))
    return bool(_START.match(text))


def read_lines(text: str, options: Options) -> Table:
    return read(text, options, by_line=True)


def read(text: str, options: Options, *, by_line: bool = False) -> Table:
    """`by_line` says that a lone object is one record, and not a whole table."""
    if re.match(r"\s*\{.*\n\s*?(?<=\n)\{", text):  # Otherwise all of it may be on one line.
        limits.check_lines(text)
        limits.check_shape(text.count("\n{") + text.startswith("{"), 0)
    limits.check_values(sum(map(text.count, ",[{")), size=_BYTES_PER_VALUE)
    values = _values(text)
    head = list(islice(values, 2))
    if len(head) > 1 or (by_line and isinstance(head[0][1], dict)):
        return _from_records(chain(head, values), "line", options)
    index = json_shapes.saved_index(head[0][1])
    rows = json_shapes.rows(head.pop()[1], options)
    limits.check_shape(len(rows), 0)
    if rows and all(isinstance(row, list) for row in rows):
        json_shapes.check_widths(rows, len(rows[0]))
        return grid.find(list(enumerate(rows, 1)), options).to_table(options)
    return _from_records(enumerate(rows, 1), "record", options, saved_index=index)


def read_blocks(texts: blocks.Texts, options: Options) -> Iterator[Table]:
    """Nothing, unless the file starts with a record on a line of its own."""
    first, _, rest = next(texts()).lstrip().partition("\n")
    try:
        if not (isinstance(json.loads(first), dict) and rest.lstrip().startswith("{")):
            return
    except (ValueError, RecursionError):
        return

    def parts() -> Iterator[Iterator[tuple[int, Any]]]:
        for block in blocks.recut(texts(), lambda text: text.rfind("\n{") + 1):
            yield _values(block.text, block.first_line)

    # Any record may bring a new key, and every block must have the same columns.
    keys: dict[str, None] = {}
    for records in parts():
        found = list(_columns(records, "line", options)[0])
        unused = roles.unused(list(map(cells.text, found)), options)
        keys |= dict.fromkeys(key for j, key in enumerate(found) if j not in unused)
    for records in parts():
        yield _from_records(records, "line", options, keys)


def _values(text: str, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each value at the top level, with its first line."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    line, start, end = first_line, 0, 0
    while found := _FILLED.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # The parser notices that a line was cut short only on the next one.
            faulty = error.lineno + first_line - 1
            if faulty > line and _ONE_PER_LINE.match(text, start) and text[start] == "{":
                raise DataError(f"line {line} is not valid JSON. Is it cut short?") from None
            why = error.msg.removesuffix(" at").removesuffix(" starting")
            hint = "" if _FILLED.search(text, error.pos) else " Is the file cut short?"
            raise DataError(
                f"line {faulty} is not valid JSON: {why[0].lower()}{why[1:]} at character "
                f"{error.colno}.{hint}"
            ) from None
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply.") from None
        except ValueError as error:  # a key given twice, or a number of thousands of digits
            raise DataError(f"The JSON that starts on line {line} is faulty: {error}") from None
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key: _packed(value) for key, value in pairs}
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {shown(twice)} twice.")
    return found


def _packed(value: Any) -> Any:
    """An embedding takes a quarter of the memory as an array."""
    is_long = type(value) is list and len(value) > _LONG_VECTOR
    return np.array(value) if is_long and set(map(type, value)) == {float} else value


def _columns(
    records: Iterable[tuple[int, Any]], unit: str, options: Options
) -> tuple[dict[str, dict[int, Any]], list[int]]:
    """Each key's values by row, and each row's line."""

    @cache
    def is_whole(name: str) -> bool:
        return bool(roles.spelled([name], options))

    columns: dict[str, dict[int, Any]] = {}
    objects: set[str] = set()
    lines: list[int] = []
    for row, (line, record) in enumerate(records):
        if not isinstance(record, dict):
            raise DataError(
                f"{unit} {line} is {shown(cells.text(record))}, where an object such as "
                '{"name": value} is expected.'
            )
        lines.append(line)
        pending = [("", iter(record.items()))]
        while pending:  # An object inside a record gives columns such as "size.width".
            prefix, items = pending.pop()
            for key, value in items:
                name = prefix + key
                if isinstance(value, dict) and not is_whole(name):
                    objects.add(name)
                    pending += [(prefix, items), (f"{name}.", iter(value.items()))]
                    break
                if row in columns.setdefault(name, {}):
                    raise DataError(f"{unit} {line} gives {shown(name)} twice.")
                columns[name][row] = value
    for name in objects & columns.keys():
        if all(value is None for value in columns[name].values()):  # null, in place of an object
            del columns[name]
    return columns, lines


def _from_records(
    records: Iterable[tuple[int, Any]],
    unit: str,
    options: Options,
    keys: Iterable[str] = (),
    **known: Any,
) -> Table:
    """`keys` get a column even if none of these records has them."""
    if options.header is not None:
        notice(f"Ignored {option('header')}, since JSON objects name their own fields.")
    columns, lines = _columns(records, unit, options)
    columns = {key: {} for key in keys} | columns
    if lines and not columns:
        raise DataError("Its records are empty.")
    names, found = [cells.text(name) for name in columns], list(columns.values())
    unused = roles.unused(names, options)
    needed = {name: len(found[j]) for j, name in enumerate(names) if j not in unused}
    _check_not_mostly_absent(needed, len(lines))
    if twins := fields.near_twins(needed):
        notice(f"Its records have both {listed(twins)}; they are separate columns.")
    absent = _optional_keys(names, options)
    known["unread"] = [names[j] for j in sorted(unused)]
    names, found = names + absent, found + [{}] * len(absent)

    def column(j: int) -> list[Any]:
        return list(map(found[j].get, range(len(lines))))

    return cells.to_table(names, column, len(lines), options, lines=lines, unit=unit, **known)


def _check_not_mostly_absent(counts: dict[str, int], rows: int) -> None:
    """Keys that are data, such as user ids, make a vast table of a small file."""
    size = rows * len(counts)
    if size <= _MANY_CELLS or 20 * sum(counts.values()) > size:
        return
    parent, count = Counter(name.rpartition(".")[0] for name in counts).most_common(1)[0]
    cure = f"Leave out those that are not needed with {option('drop')}, by a pattern."
    if parent and count > 1:
        cure = (
            f"{count:,} of them are in {shown(parent)}. Name that in {option('drop')} to leave it "
            f"out, or in {option('tags')} if its keys are labels."
        )
    raise DataError(
        f"Its {rows:,} records have {len(counts):,} different keys, which would make a table of "
        f"{size:,} cells, nearly all empty. {cure}"
    )


def _optional_keys(names: list[str], options: Options) -> list[str]:
    """Those of a model's keys that no record has, and that a record may do without."""
    if not (model := options.encoding):
        return []
    present = set(map(fields.folded, names))

    def lacking(wanted: list[str]) -> list[str]:
        """A file that has none of them is of another kind."""
        absent = [name for name in wanted if fields.folded(name) not in present]
        return absent if len(absent) < len(wanted) else []

    fills = options.missing != "refuse" and (options.missing or options.remembered("impute"))
    keys = [name for name in lacking(model["columns"]) if fills or name in text_columns(model)]
    if keys:
        notice(f"Took {listed(keys)} as missing in every record, since none has such a key.")
    has_label_keys = not (options.tag_columns or options.remembered("labels_file"))
    return keys + (lacking(model["labels"]) if has_label_keys else [])
