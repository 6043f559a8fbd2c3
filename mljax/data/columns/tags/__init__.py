"""From columns that hold all of a row's labels, as tags or as a vector, to the 0/1 matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mljax.data import fields
from mljax.data.columns import marks
from mljax.data.columns.lookup import among, parts
from mljax.data.columns.tags import matrix, named, splitting, vectors, verdicts
from mljax.data.columns.tags.column import Column, is_placeholder
from mljax.data.errors import DataError, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table


class Labels(NamedTuple):
    y: Any
    """An array, a CSR array or None."""
    names: list[str]
    reading: dict[str, Any]
    """What was settled, for reading another file of the same kind."""
    columns: Sequence[int] = ()
    """Those that the labels came from."""
    skipped: np.ndarray | None = None
    """A mask of the rows that the file says were passed over in labelling."""


def read(table: Table, columns: list[int], options: Options) -> Labels:
    """The labels in these columns. With an encoding, they are those of its file."""
    _check_none_renamed(table, columns, options)
    known = options.encoding["labels"] if options.encoding else None
    column = Column(table, columns, set(known or ()), options.settled("unknown_label"))
    classes = table.classes.get(column.name) or options.remembered("classes")
    classes = None if options.has_first_rules else classes
    if len(columns) > 1:
        _check_are_names(column)
    elif found := _as_vectors(column, options, are_classes=bool(classes)):
        return found
    whole = {*(known or ()), *(tag for row in column.lists.values() for tag in row)}
    separator = options.tag_separator or splitting.find_separator(
        column, options.remembered("tag_separator"), whole
    )
    tags = splitting.tags_of(column, separator, known, is_given=bool(options.tag_separator))
    if classes:
        tags = named.by_class(column, tags, classes)
    is_one_each = len(columns) == 1 and all(len(row) <= 1 for row in tags.values())
    verdict = verdicts.find(table, columns, options, is_one_each=is_one_each)
    names, places = named.names_and_places(column, tags, known, masks=matrix.masks(options))
    y, skipped = matrix.build(
        column, tags, places, names, verdict, options, is_one_each=is_one_each
    )
    reading = {"tags": _for_another_file(column, options), "tag_separator": separator}
    reading |= {"classes": classes} if classes else {}
    reading |= {"verdict": fields.folded(table.names[verdict[0]])} if verdict else {}
    return Labels(
        y, names, reading, columns if verdict is None else [*columns, verdict[0]], skipped
    )


def read_vectors(table: Table, j: int, options: Options) -> Labels | None:
    """The same for a column that was given as one label. None unless it holds vectors."""
    texts = table.texts(j)[1] if j in table.vectors else table.categories.get(j, ())
    if all(is_placeholder(text) or fields.value(text, None) in (0, 1, -1) for text in texts):
        return None
    return _as_vectors(Column(table, [j]), options)


def _for_another_file(column: Column, options: Options) -> str | list[str]:
    """A pattern is kept, since another file may have more slots for tags, or fewer."""
    names = list(dict.fromkeys(column.table.names[j] for j in column.places))
    patterns = [part for part in parts(options.tags) if "*" in part and part not in names]
    return names[0] if len(names) == 1 and not patterns else names + patterns


def _check_none_renamed(table: Table, columns: list[int], options: Options) -> None:
    """pandas calls the second of two columns "Labels.1"."""
    names, placed = table.all_names, {*columns}
    for spec in (options.drop, options.nominal, options.numeric, options.text):
        placed |= among(names, spec)
    for name in (table.names[j] for j in columns):
        if f"{name}.1" in names and names.index(f"{name}.1") not in placed:
            message = (
                f"{shown(f'{name}.1')} may hold more of the tags. If so, set {option('tags')} to "
                f"{shown(f'{name}*')}."
            )
            if options.encoding is None:
                raise DataError(
                    f"{message} If not, name it in {option('nominal')} or {option('drop')}."
                )
            notice(message)


def _check_are_names(column: Column) -> None:
    """Of several columns. As tags, a 0/1 or a tick in each would be the same two labels."""
    texts = [text for text in column.plain.values() if not is_placeholder(text)]
    are_values = all(marks.meaning_with_x(text, None) in (0, 1, -1) for text in texts)
    if texts and are_values and not column.lists:
        raise DataError(
            f"The columns {shown(column.name)} hold {listed(texts)}, and not the names of tags. If "
            f"each is a label, name them in {option('labels')}."
        )
    ordered = np.sort(column.codes, 1)
    twice = ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]]
    if "0" in (column.plain.get(code) for code in np.unique(twice).tolist()):
        notice(f"Read '0' in {shown(column.name)} as a tag. If it fills empty slots, remove it.")
    if not column.has_objects and vectors.are_certain(vectors.rows_of(column, None)):
        raise DataError(
            f"{option('tags')} takes only one column of vectors, not {shown(column.name)}."
        )


def _as_vectors(column: Column, options: Options, *, are_classes: bool = False) -> Labels | None:
    if column.has_objects:  # Their keys may be numbers.
        return None
    separator = options.tag_separator or options.remembered("tag_separator")
    rows = vectors.rows_of(column, separator)
    known = options.encoding["labels"] if options.encoding else None
    # A few rows of a later file cannot overrule what the first one showed.
    if not options.remembered("vectors"):
        were_tags = are_classes or options.remembered("tags") is not None
        if not (vectors.are_certain(rows) or (not were_tags and vectors.are_likely(rows))):
            return None
        if known:
            notice(f"The vectors in {shown(column.name)} match the model's labels by position.")
    y, names = vectors.to_labels(column, rows, known, options)
    reading = {"tags": column.name, "tag_separator": separator, "vectors": True}
    return Labels(y, names, reading, column.places)
