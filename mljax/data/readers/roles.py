"""The columns that a reader must treat apart, as the options name them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from mljax.data import fields
from mljax.data.columns.encoding import text_columns
from mljax.data.columns.lookup import among, at_an_end, parts
from mljax.data.columns.tags import verdicts
from mljax.data.options import Options


def named_in(names: Sequence[str], specs: list[Any]) -> set[int]:
    """The columns that any of `specs` may mean. Unlike `select`, it refuses nothing."""
    found = set()
    for spec in (spec for spec in specs if spec is not None):
        if isinstance(spec, re.Pattern):
            found |= {j for j, name in enumerate(names) if spec.search(name)}
            continue
        items = [spec] if isinstance(spec, str) else parts(spec)
        wanted = {fields.folded(part) for item in items for part in (item, *parts(item))}
        patterns = [part for part in wanted if re.search(r"[*?\[]", part)]
        plain = list(map(fields.folded, names))
        objects = tuple(f"{part}." for part in wanted.difference(plain))
        for j, name in enumerate(plain):
            if (
                name in wanted
                or name.startswith(objects)
                or any(fnmatchcase(name, pattern) for pattern in patterns)
            ):
                found.add(j)
    return found


def documents(options: Options) -> Any:
    """What names the columns of raw text, or None if there are none."""
    return text_columns(options.encoding) or None if options.encoding else options.text


def only_document(options: Options) -> str | None:
    """The name of the model's column of text, if it needs no other column."""
    columns = options.encoding["columns"] if options.encoding else []
    return columns[0] if len(columns) == 1 and documents(options) else None


def spelled(names: Sequence[str], options: Options) -> set[int]:
    """Columns whose spelling counts: the tags "1,2" are no number, and "01" is not "1"."""
    nominal = list(options.encoding["categories"]) if options.encoding else options.nominal
    return named_in(names, [nominal, documents(options), options.tag_columns, options.groups])


def copied(names: Sequence[str], options: Options) -> set[int]:
    """Columns that are wanted as they are written, whatever else they are read as."""
    return named_in(names, [options.keep, options.key_names, options.settled("merge_by")])


def unused(names: Sequence[str], options: Options) -> set[int]:
    """Columns that are sure to become neither features nor anything else, and so go unread."""
    if options.labels_file is not None and options.labels_key is None:
        return set()  # Any of them may show that the two files' rows are in another order.
    found = among(names, options.drop)
    if model := options.encoding:
        found = set(range(len(names))) - named_in(names, [model["columns"], model["labels"]])
    if not found:
        return found
    found -= named_in(names, [options.labels, options.text, options.nominal, options.numeric])
    found -= {*at_an_end(names, options.labels), *spelled(names, options), *copied(names, options)}
    has_tags = options.tag_columns is not None
    return {j for j in found if names[j] and not (has_tags and verdicts.is_named(names[j]))}


def repeatable(names: Sequence[str], options: Options) -> set[str]:
    """The names that several columns may share, as the slots for a row's tags can."""
    return {names[j] for j in among(names, options.tag_columns)}


def expected_names(options: Options) -> set[str]:
    """Names, folded, that the options or the model give to columns. Some may be patterns."""
    specs = [options.labels, options.text, options.tag_columns]
    specs += [options.encoding["columns"]] if options.encoding else []
    return {fields.folded(part) for spec in specs for part in parts(spec)} - {""}
