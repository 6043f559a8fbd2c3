"""Which of another file's columns are those of an encoding."""

from collections.abc import Sequence
from dataclasses import replace

from mljax.data.columns import groups, labels, tags
from mljax.data.columns.encoding import Encoding
from mljax.data.columns.labels_file import Separate
from mljax.data.columns.lookup import among, parts, select
from mljax.data.columns.tags import Labels
from mljax.data.errors import DataError, counted, listed, notice, within
from mljax.data.options import Options
from mljax.data.table import Table

_NONE = Labels(None, [], {})


def in_columns(table: Table, columns: Sequence[int], options: Options) -> Labels:
    y, ticks = labels.from_columns(table, columns, options)
    return Labels(y, [table.names[j] for j in columns], {"ticks": ticks} if ticks else {}, columns)


def vectors(table: Table, taken: Sequence[int], options: Options) -> Labels | None:
    """The labels, if `labels=` names one column and that holds vectors."""
    is_one = options.labels is not None and len(taken) == 1
    return tags.read_vectors(table, taken[0], options) if is_one else None


def matched(
    table: Table, options: Options, encoding: Encoding, separate: Separate | None
) -> tuple[Labels, list[int]]:
    """The labels, and the table's column for each column of the encoding."""
    if separate is not None:
        with within(separate.title):
            needed = replace(separate.options, need_labels=True)
            y = _matched_labels(separate.table, needed, encoding["labels"], set())
        options = replace(options, labels=None, tags=None)
    columns = _by_name(table, encoding["columns"])
    # Made-up names mean the same only in two headerless tables of one width.
    alike = table.reading.get("width", -1) == options.remembered("width")
    if not (table.named or alike):
        own, found = _matched_by_position(table, options, encoding)
        return own if separate is None else y, found
    if absent := [name for name, j in zip(encoding["columns"], columns, strict=True) if j is None]:
        raise DataError(
            f"It lacks {counted(len(absent), 'column')} that the model needs: {listed(absent)}. "
            f"Its columns are {listed(table.all_names, 12)}."
        )
    found = [j for j in columns if j is not None]
    if separate is not None:
        return y, found
    # Here "column1" is not the labels file's "column1".
    is_told = options.labels is not None or options.tags is not None
    if options.remembered("labels_file") and not (table.named or is_told):
        return _NONE, found
    return _matched_labels(table, options, encoding["labels"], set(found)), found


def _by_name(table: Table, names: Sequence[str]) -> list[int | None]:
    """One column cannot serve both "a" and "A": it goes to the name that it has exactly."""
    exact, found = set(names), []
    for name in names:
        j = table.find(name)
        usable = j is not None and (table.names[j] == name or table.names[j] not in exact)
        found.append(j if usable else None)
    return found


def _matched_labels(table: Table, options: Options, names: list[str], features: set[int]) -> Labels:
    if options.tags is not None:
        return tags.read(table, select(table, options.tags, "tags"), options)
    if columns := sorted(among(table.names, options.tag_columns) - features):
        if absent := [
            name for name in parts(options.tag_columns) if not among(table.names, [name])
        ]:
            notice(f"It lacks the tag columns {listed(absent)}, which are taken to be empty.")
        return tags.read(table, columns, options)
    found = [j if j is None else table.namesakes.get(j, j) for j in _by_name(table, names)]
    # A tag may share its name with a feature, which then is no label column.
    found = [None if j in features else j for j in found]
    absent = [name for name, j in zip(names, found, strict=True) if j is None]
    if not absent:
        return in_columns(table, [j for j in found if j is not None], options)
    if found_vectors := vectors(table, select(table, options.labels, "labels"), options):
        return found_vectors
    if options.labels is not None or options.need_labels:
        raise DataError(f"It lacks the label columns {listed(absent)}.")
    if len(absent) < len(names):
        notice(f"It lacks the label columns {listed(absent)}, so its labels are not used.")
    return _NONE


def _matched_by_position(
    table: Table, options: Options, encoding: Encoding
) -> tuple[Labels, list[int]]:
    if options.tags is not None:
        taken: Sequence[int] = select(table, options.tags, "tags")
    elif options.labels is not None:
        taken = select(table, options.labels, "labels")
    else:
        taken = table.own_labels() if table.own_labels else []
    skipped = {*taken, *select(table, options.drop, "drop"), *groups.column(table, options)}
    columns = [j for j in range(len(table.names)) if j not in skipped]
    if len(columns) == options.remembered("span"):
        columns = [columns[place] for place in options.remembered("kept")]
    if len(columns) != len(encoding["columns"]):
        raise DataError(
            f"Its columns have no names, and it has {len(columns)} features where the model has "
            f"{len(encoding['columns'])}."
        )
    if options.remembered("named"):
        notice("Its columns have no names, so they are matched to the model's by position.")
    if options.tags is not None:
        return _matched_labels(table, options, encoding["labels"], set()), columns
    if found_vectors := vectors(table, taken, options):
        return found_vectors, columns
    if taken and len(taken) != len(encoding["labels"]):
        raise DataError(
            f"It has {len(taken)} labels where the model has {len(encoding['labels'])}."
        )
    return in_columns(table, taken, options) if taken else _NONE, columns
