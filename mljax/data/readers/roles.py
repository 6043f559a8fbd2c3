"""The columns that a reader must treat apart, as the options name them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from mljax.data import fields
from mljax.data.columns.encoding import text_columns
from mljax.data.columns.lookup import parts
from mljax.data.options import Options


def named_in(names: Sequence[str], specs: list[Any]) -> set[int]:
    """The columns that any of `specs` may mean. Unlike `select`, it refuses nothing."""
    found = set()
    for spec in (spec for spec in specs if spec is not None):
        if isinstance(spec, re.Pattern):
            found |= {j for j, name in enumerate(names) if spec.search(name)}
            continue
        wanted = {fields.folded(part) for part in [*parts(spec), str(spec)]}
        patterns = [part for part in wanted if "*" in part or "?" in part]
        for j, name in enumerate(map(fields.folded, names)):
            if name in wanted or any(fnmatchcase(name, pattern) for pattern in patterns):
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
    single = ([name] for name in (options.tag_column, options.groups) if name is not None)
    return named_in(names, [nominal, documents(options), *single])


def copied(names: Sequence[str], options: Options) -> set[int]:
    """Columns that are wanted as they are written, whatever else they are read as."""
    return named_in(names, [options.keep, options.key_names])


def unused(names: Sequence[str], options: Options) -> set[int]:
    """Columns that are sure to become neither features nor anything else."""
    found = named_in(names, [options.drop])
    if model := options.encoding:
        wanted = named_in(names, [model["columns"], model["labels"], options.labels])
        found = set(range(len(names))) - wanted
    return found - spelled(names, options) - copied(names, options)


def expected_names(options: Options) -> set[str]:
    """Names, folded, that the options or the model give to columns. Some may be patterns."""
    specs = [options.labels, options.text, [options.tag_column or ""]]
    specs += [options.encoding["columns"]] if options.encoding else []
    return {fields.folded(part) for spec in specs for part in parts(spec)} - {""}
