"""From a Table to a Dataset: afresh, or into the columns of an earlier Dataset."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mljax.data import fields, missing, shaped
from mljax.data.columns import embeddings, features, groups, labels, matching, merging, tags, text
from mljax.data.columns.encoding import REVISION, Encoding, Text, feature_names, text_columns
from mljax.data.columns.kinds import choose_features
from mljax.data.columns.labels_file import Separate
from mljax.data.columns.lookup import among, select
from mljax.data.dataset import Dataset
from mljax.data.errors import DataError, counted, listed, notice, option, shown, within
from mljax.data.options import Options
from mljax.data.readers import roles
from mljax.data.table import Table


class Columns(NamedTuple):
    """All that a table gives, short of turning its text into terms."""

    table: Table
    """With a line for each row."""
    encoding: Encoding
    y: Any
    known: np.ndarray | None
    x: Any
    """The features other than terms, with NaN in any gaps."""
    gaps: int
    documents: list[int]


def assemble(
    table: Table, name: str, options: Options, *, sparse: bool, separate: Separate | None = None
) -> Dataset:
    """With `separate`, the labels come from there."""
    table, encoding, y, known, x, gaps, documents = read(
        table, options, sparse=sparse, separate=separate
    )
    encoding = deepcopy(encoding)
    table.notice_empty_rows()
    used = np.full(len(table), options.encoding is None)
    origin, unfilled = shaped.Origin(used if table.train is None else used & table.train), x
    if gaps and missing_policy(options) == "impute":
        means = np.array(encoding["fill"][: x.shape[1]])
        origin, x = replace(origin, gaps=missing.gaps(x), means=means), missing.filled(x, means)
        rows = "all rows" if options.encoding is None and table.train is None else "training rows"
        notice(f"Filled {counted(gaps, 'missing value')} with the means of {rows}.")
    if documents:
        corpus, x = text.with_terms(x, table, documents, encoding, options)
        origin = replace(origin, corpus=corpus, columns=unfilled)
    if documents or options.missing == "impute" or origin.gaps is not None:
        x = shaped.made_from(origin, x)
    names = feature_names(encoding), tuple(encoding["labels"])
    grouping, kept = groups.read(table, options), text.kept(table, options)
    return Dataset(
        x, y, *names, name, table.train, encoding, groups=grouping, known=known, kept=kept
    )


def missing_policy(options: Options) -> str:
    return options.missing or ("impute" if options.remembered("impute") else "refuse")


def read(
    lines: Table,
    options: Options,
    *,
    sparse: bool,
    separate: Separate | None,
    fills_empty: bool = False,
) -> Columns:
    """With `fills_empty`, a row that has no feature at all is never refused for its gaps."""
    if options.encoding is None:
        if options.text is None:
            options = replace(options, text=lines.documents)
        found, others = _new_labels(lines, options, separate)
    else:
        if options.has_first_rules:
            lines = replace(lines, missing_texts=fields.FIRST_MISSING_TEXT)
        found, columns = matching.matched(lines, options, options.encoding, separate)
    raw_text = roles.documents(options)
    if found.y is not None and separate is None:
        found = _unless_long(lines, found, sorted(among(lines.names, raw_text)), options)
    table, y = merging.rows(lines), found.y
    if y is not None and found.skipped is not None and not options.is_for_prediction:
        table, y = table.take(np.flatnonzero(~found.skipped)), y[~found.skipped]
    if (encoding := options.encoding) is None:
        encoding, columns = _new_encoding(table, found._replace(y=y), others, options)
    merging.check_agreement(lines, [*columns, *groups.column(lines, options)])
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
    may_be_missing = missing_policy(options) != "refuse"
    allowed = np.full(len(table), may_be_missing)
    if fills_empty and not may_be_missing and missing.count(x):
        is_blank = [not each.strip() for each in text.documents(table, documents, options)]
        allowed = (missing.gaps(x).sum(1) == x.shape[1]) & np.array(is_blank or True)
    gaps = features.check_values(x, origins, table, allowed)
    if options.encoding is None:
        encoding["fill"] = missing.training_means(x, table.train).tolist()
        encoding["reading"]["impute"] = may_be_missing
    return Columns(table, encoding, *labels.without_unknown(y), x, gaps, documents)


def _unless_long(
    table: Table, found: tags.Labels, documents: list[int], options: Options
) -> tags.Labels:
    """With one tag a line and no merging, each row would lack its other labels."""
    assert found.y is not None
    if not (why := merging.seeming_key(table, found.y, found.columns, documents, options)):
        return found
    if not options.is_for_prediction:
        raise DataError(why)
    notice(f"{why} Until then, its labels are not used.")
    return found._replace(y=None)


def _check_same_text(table: Table, documents: list[int], options: Options) -> None:
    if options.encoding is None or options.text is None:
        return
    if set(select(table, options.text, "text")) != set(documents):
        names = listed(text_columns(options.encoding)) or "no column"
        raise DataError(f"The model reads {names} as text. Leave out {option('text')}.")


def _labels_of(table: Table, options: Options) -> tuple[tags.Labels, set[int]]:
    """The labels, and all the columns that the file itself calls labels."""
    own = set(table.own_labels()) if table.labels_fixed and table.own_labels else set()
    if options.tags is not None:
        _check_among(own, taken := select(table, options.tags, "tags"), table, "tags")
        if not taken:
            raise DataError(f"{option('tags')} names no column.")
        found = tags.read(table, taken, options)
        if found.y is None:
            raise DataError(f"The column {listed([table.names[j] for j in taken])} has no tags.")
        return found, own
    columns = _label_columns(table, options)
    _check_among(own, columns, table, "labels")
    vectors = matching.vectors(table, columns, options)
    return vectors or matching.in_columns(table, columns, options), own


def _new_labels(
    table: Table, options: Options, separate: Separate | None
) -> tuple[tags.Labels, set[int]]:
    """The labels, and the columns beside theirs that are no features."""
    keys = set(merging.keys(table, options))
    as_features = (options.text, options.nominal, options.numeric)
    only_keys = keys.difference(*(among(table.names, spec) for spec in as_features))
    if separate is None:
        found, own = _labels_of(table, options)
        if both := keys & set(found.columns):
            raise DataError(f"{shown(table.names[min(both)])} cannot be both a label and the key.")
        return found, own | only_keys
    with within(separate.title):
        found = _labels_of(separate.table, separate.options)[0]
    reading = found.reading | {"labels_file": True}
    return found._replace(columns=(), reading=reading), separate.no_features | only_keys


def _new_encoding(
    table: Table, found: tags.Labels, own: set[int], options: Options
) -> tuple[Encoding, list[int]]:
    reading: dict[str, Any] = {**table.reading, "named": table.named, "revision": REVISION}
    reading |= found.reading | merging.reading(table, options)
    if options.missing_labels in ("false", "mask"):
        reading["missing_labels"] = options.missing_labels
    if options.unknown_label is not None:
        reading["unknown_label"] = str(options.unknown_label)
    taken, grouping = found.columns, groups.column(table, options)
    if set(grouping) & set(taken):
        raise DataError(f"{shown(table.names[grouping[0]])} cannot be both a label and the groups.")
    others = {*taken, *own, *grouping}
    columns, categories, widths = choose_features(table, others, found.y, options)
    if not table.named and len(columns) + len(taken) < len(table.names):
        # Without names, the next file's features are known only by their places among these.
        rest = np.delete(np.arange(len(table.names)), list(taken))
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
    return encoding, columns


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
            f"such as sport;news. The columns are {listed(table.all_names, 12)}."
        )
    return columns
