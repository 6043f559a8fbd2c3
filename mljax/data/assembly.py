"""From a Table to a Dataset: afresh, or into the columns of an earlier Dataset."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from mljax.data import missing, shaped
from mljax.data.columns import embeddings, features, groups, labels, tags, text
from mljax.data.columns.encoding import Encoding, Text, feature_names, text_columns
from mljax.data.columns.kinds import choose_features
from mljax.data.columns.labels_file import Separate
from mljax.data.columns.lookup import select, select_one
from mljax.data.dataset import Dataset
from mljax.data.errors import DataError, counted, listed, notice, option, shown, within
from mljax.data.options import Options
from mljax.data.table import Table


def assemble(
    table: Table, name: str, options: Options, *, sparse: bool, separate: Separate | None = None
) -> Dataset:
    """With `separate`, the labels come from there."""
    policy = options.missing or ("impute" if options.remembered("impute") else "refuse")
    if options.encoding is None:
        if options.text is None:
            options = replace(options, text=table.documents)
        y, encoding, columns = _new_encoding(table, options, separate)
    else:
        encoding = deepcopy(options.encoding)
        y, columns = _matched(table, options, encoding, separate)
    places = dict(zip(encoding["columns"], columns, strict=True))
    documents = [places.pop(name) for name in text_columns(encoding)]
    _check_same_text(table, documents, options)
    categories = [encoding["categories"].get(name) for name in places]
    vectors = {
        places[name]: embeddings.read(table, places[name], width, for_model=bool(options.encoding))
        for name, width in encoding.get("vectors", {}).items()
    }
    x, origins = features.build(
        table, list(places.values()), categories, vectors, sparse=sparse or bool(documents)
    )
    gaps = features.check_values(x, origins, table, allow_missing=policy != "refuse")
    if options.encoding is None:
        encoding["fill"] = missing.training_means(x, table.train).tolist()
        encoding["reading"]["impute"] = policy != "refuse"
    used = np.full(len(table), options.encoding is None)
    origin, read = shaped.Origin(used if table.train is None else used & table.train), x
    if gaps and policy == "impute":
        origin = replace(
            origin, gaps=missing.gaps(x), means=np.array(encoding["fill"][: x.shape[1]])
        )
        x = missing.filled(x, encoding["fill"])
        rows = "all rows" if options.encoding is None and table.train is None else "training rows"
        notice(f"Filled {counted(gaps, 'missing value')} with the means of {rows}.")
    if documents:
        corpus, x = text.with_terms(x, table, documents, encoding)
        origin = replace(origin, corpus=corpus, columns=read)
    if documents or options.missing == "impute" or origin.gaps is not None:
        x = shaped.made_from(origin, x)
    names = feature_names(encoding), tuple(encoding["labels"])
    (y, known), grouping = labels.without_unknown(y), groups.read(table, options)
    kept = text.kept(table, options)
    return Dataset(
        x, y, *names, name, table.train, encoding, groups=grouping, known=known, kept=kept
    )


def _check_same_text(table: Table, documents: list[int], options: Options) -> None:
    if options.encoding is None or options.text is None:
        return
    if set(select(table, options.text, "text")) != set(documents):
        names = listed(text_columns(options.encoding)) or "no column"
        raise DataError(f"The model reads {names} as text. Leave out {option('text')}.")


def _new_labels(table: Table, options: Options) -> tuple[tags.Labels, Sequence[int], set[int]]:
    """The labels, their columns, and all the columns that the file itself calls labels."""
    own = set(table.own_labels()) if table.labels_fixed and table.own_labels else set()
    if options.tags is not None:
        taken: Sequence[int] = [select_one(table, options.tags, "tags")]
        _check_among(own, taken, table, "tags")
        found = tags.read(table, taken[0], options)
        if found.y is None:
            raise DataError(f"The column {shown(options.tags)} has no tags.")
    else:
        taken = _label_columns(table, options)
        _check_among(own, taken, table, "labels")
        found = _vectors(table, taken, options) or tags.Labels(
            labels.from_columns(table, taken, options), [table.names[j] for j in taken], {}
        )
    return found, taken, own


def _new_encoding(
    table: Table, options: Options, separate: Separate | None
) -> tuple[np.ndarray | None, Encoding, list[int]]:
    reading: dict[str, Any] = {**table.reading, "named": table.named}
    if separate is None:
        found, taken, own = _new_labels(table, options)
    else:
        with within(separate.title):
            found = _new_labels(separate.table, separate.options)[0]
        taken, own = [], separate.no_features
        reading["labels_file"] = True
    reading |= found.reading | ({"missing_labels": "mask"} if options.masks_labels else {})
    grouping = groups.column(table, options)
    if set(grouping) & set(taken):
        raise DataError(f"{shown(table.names[grouping[0]])} cannot be both a label and the groups.")
    others = {*taken, *own, *grouping}
    columns, categories, widths = choose_features(table, others, found.y, options)
    if not table.named and len(columns) + len(taken) < len(table.names):
        # Without names, the next file's features are known only by their places among these.
        rest = np.delete(np.arange(len(table.names)), taken)
        reading |= {"span": len(rest), "kept": np.searchsorted(rest, columns).tolist()}
    encoding = Encoding(
        version=1,
        columns=[table.names[j] for j in columns],
        categories=categories,
        fill=[],
        labels=found.names,
        reading=reading,
    )
    if documents := [table.names[j] for j in select(table, options.text, "text")]:
        encoding["version"], encoding["text"] = 2, Text(columns=documents, vocabulary={})
    if widths:
        encoding["version"], encoding["vectors"] = 2, widths
    return found.y, encoding, columns


def _vectors(table: Table, taken: Sequence[int], options: Options) -> tags.Labels | None:
    """The labels, if `labels=` names one column and that holds vectors."""
    is_one = options.labels is not None and len(taken) == 1
    return tags.read_vectors(table, taken[0], options) if is_one else None


def _check_among(own: set[int], taken: Sequence[int], table: Table, name: str) -> None:
    """Where the labels are beyond doubt, an option can at most keep some of them, by name."""
    chooses_some = name == "labels" and (own == set(taken) or (table.named and own >= set(taken)))
    if own and not chooses_some:
        names = listed([table.names[j] for j in sorted(own)])
        raise DataError(f"It has its own labels, {names}. Leave out {option(name)}.")


def _label_columns(table: Table, options: Options) -> Sequence[int]:
    if options.labels is not None:
        chosen = select(table, options.labels, "labels")
        columns: Sequence[int] = sorted({table.namesakes.get(j, j) for j in chosen})
    else:
        columns = table.own_labels() if table.own_labels else []
    if not columns:
        raise DataError(
            f"Which columns are labels? Set {option('labels')} to names such as 'a,b', a pattern "
            f"such as 'tag_*', 'first:N' or 'last:N'; or set {option('tags')} to a column of tags "
            f"such as sport;news. The columns are {listed(table.names, 12)}."
        )
    return columns


def _matched(
    table: Table, options: Options, encoding: Encoding, separate: Separate | None
) -> tuple[np.ndarray | None, list[int]]:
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
            f"Its columns are {listed(table.names, 12)}."
        )
    found = [j for j in columns if j is not None]
    if separate is not None:
        return y, found
    # Here "column1" is not the labels file's "column1".
    is_told = options.labels is not None or options.tags is not None
    if options.remembered("labels_file") and not (table.named or is_told):
        return None, found
    return _matched_labels(table, options, encoding["labels"], set(found)), found


def _by_name(table: Table, names: Sequence[str]) -> list[int | None]:
    """One column cannot serve both "a" and "A": it goes to the name that it has exactly."""
    exact, found = set(names), []
    for name in names:
        j = table.find(name)
        usable = j is not None and (table.names[j] == name or table.names[j] not in exact)
        found.append(j if usable else None)
    return found


def _matched_labels(
    table: Table, options: Options, names: list[str], features: set[int]
) -> np.ndarray | None:
    column = options.tag_column
    if column is not None and (options.tags is not None or table.find(column) is not None):
        return tags.read(table, select_one(table, column, "tags"), options).y
    found = [j if j is None else table.namesakes.get(j, j) for j in _by_name(table, names)]
    # A tag may share its name with a feature, which then is no label column.
    found = [None if j in features else j for j in found]
    absent = [name for name, j in zip(names, found, strict=True) if j is None]
    if not absent:
        return labels.from_columns(table, [j for j in found if j is not None], options)
    if vectors := _vectors(table, select(table, options.labels, "labels"), options):
        return vectors.y
    if options.labels is not None or options.need_labels:
        raise DataError(f"It lacks the label columns {listed(absent)}.")
    if len(absent) < len(names):
        notice(f"It lacks the label columns {listed(absent)}, so its labels are not used.")
    return None


def _matched_by_position(
    table: Table, options: Options, encoding: Encoding
) -> tuple[np.ndarray | None, list[int]]:
    if options.tags is not None:
        taken: Sequence[int] = [select_one(table, options.tags, "tags")]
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
    if vectors := _vectors(table, taken, options):
        return vectors.y, columns
    if taken and len(taken) != len(encoding["labels"]):
        raise DataError(
            f"It has {len(taken)} labels where the model has {len(encoding['labels'])}."
        )
    return labels.from_columns(table, taken, options) if taken else None, columns
