"""The choices that `load` passes on to the readers, checked once."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from mljax.data.encoding import Encoding
from mljax.data.encoding import check as check_encoding
from mljax.data.errors import DataError, option

Columns = str | Sequence[str] | re.Pattern[str]

_CHOICES: dict[str, tuple[Any, ...]] = {
    "missing": ("refuse", "impute", "keep"),
    "file_format": ("arff", "csv", "tsv", "libsvm", "mat", "npz"),
    "decimal": (".", ","),
    "orientation": ("rows", "columns", "rows,columns", "columns,rows"),
    "index_base": (0, 1),
    "label_base": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """See `mljax.data.load`."""

    labels: Columns | int | None = None
    tags: str | None = None
    tag_separator: str | None = None
    xml: str | os.PathLike[str] | None = None
    missing: str | None = None
    drop: Columns | None = None
    nominal: Columns | None = None
    numeric: Columns | None = None
    encoding: Encoding | None = None
    need_labels: bool = False
    file_format: str | None = None
    charset: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    x_var: str | Sequence[str] | None = None
    y_var: str | Sequence[str] | None = None
    orientation: str | None = None
    index_base: int | None = None
    label_base: int | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            check_encoding(self.encoding)
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) is not None and given not in choices:
                valid = ", ".join(map(repr, choices))
                raise DataError(f"{option(name)} must be one of {valid}, but is {given!r}.")
        given_ways = [name for name in ("labels", "tags", "xml") if getattr(self, name) is not None]
        if len(given_ways) > 1:
            raise DataError(f"Give only one of {' and '.join(map(option, given_ways))}.")
        if isinstance(self.labels, bool | float):
            raise DataError(f"{option('labels')} takes names or a count, not {self.labels!r}.")
        for name in ("tag_separator", "charset", "delimiter"):
            if not isinstance(given := getattr(self, name), str | None) or given == "":
                raise DataError(f"{option(name)} must be text that is not empty, but is {given!r}.")
        is_line = isinstance(self.header, Integral) and self.header is not True
        if self.header is not None and not (is_line and self.header >= 0):
            raise DataError(f"{option('header')} must be a line number from 1, or 0 for none.")

    def remembered(self, name: str) -> Any:
        """What was settled for the file that the encoding came from."""
        return self.encoding["reading"].get(name) if self.encoding else None

    @property
    def tag_column(self) -> str | None:
        if self.tags is not None or self.labels is not None:
            return self.tags
        return self.remembered("tags")
