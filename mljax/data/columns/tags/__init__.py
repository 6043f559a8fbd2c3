"""From one column that holds all of a row's labels, as tags or as a vector, to the 0/1 matrix."""

from typing import Any, NamedTuple

import numpy as np

from mljax.data import fields
from mljax.data.columns.tags import named, vectors
from mljax.data.columns.tags.column import Column, is_placeholder
from mljax.data.errors import notice, shown
from mljax.data.options import Options
from mljax.data.table import Table


class Labels(NamedTuple):
    y: np.ndarray | None
    names: list[str]
    reading: dict[str, Any]
    """What was settled, for reading another file of the same kind."""


def read(table: Table, j: int, options: Options) -> Labels:
    """The labels in column `j`. With an encoding, they are those of its file."""
    known = options.encoding["labels"] if options.encoding else None
    column = Column(table, j, set(known or ()))
    if found := _as_vectors(column, options):
        return found
    separator = options.tag_separator or named.find_separator(
        column, options.remembered("tag_separator"), known or ()
    )
    y, names = named.to_labels(column, separator, known)
    return Labels(y, names, {"tags": column.name, "tag_separator": separator})


def read_vectors(table: Table, j: int, options: Options) -> Labels | None:
    """The same for a column that was given as one label. None unless it holds vectors."""
    texts = table.texts(j)[1] if j in table.vectors else table.categories.get(j, ())
    if all(is_placeholder(text) or fields.value(text, None) in (0, 1, -1) for text in texts):
        return None
    return _as_vectors(Column(table, j), options)


def _as_vectors(column: Column, options: Options) -> Labels | None:
    separator = options.tag_separator or options.remembered("tag_separator")
    rows = vectors.rows_of(column, separator)
    known = options.encoding["labels"] if options.encoding else None
    # A few rows of a later file cannot overrule what the first one showed.
    if not options.remembered("vectors"):
        were_tags = options.remembered("tags") is not None
        if not (vectors.are_certain(rows) or (not were_tags and vectors.are_likely(rows))):
            return None
        if known:
            notice(f"The vectors in {shown(column.name)} match the model's labels by position.")
    y, names = vectors.to_labels(column, rows, known, options)
    return Labels(y, names, {"tags": column.name, "tag_separator": separator, "vectors": True})
