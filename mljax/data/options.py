"""The reader options. `load`'s keywords, the flags and a study's data keys are made from here."""

# ruff: noqa: RUF009 (`_option` returns a dataclass field, not a shared default)

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from mljax.data.columns.encoding import Encoding, has_first_rules
from mljax.data.columns.encoding import check as check_encoding
from mljax.data.errors import DataError, option
from mljax.data.formats import FORMATS

Columns = str | Sequence[str] | re.Pattern[str]
Function = TypeVar("Function", bound=Callable[..., Any])


class Flag(NamedTuple):
    """An option on the command line. It needs `help` only where that differs from Python's."""

    metavar: str
    help: str | None = None
    type: type = str


def _option(
    description: str, flag: Flag | None = None, *, choices: tuple = (), default: Any = None
) -> Any:
    """Without `flag`, the option is for programs only."""
    metadata = {"description": description, "flag": flag, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `load` passes on to the readers, checked once."""

    labels: Columns | int | None = _option(
        'The label columns: names, patterns such as "tag_*", a compiled regular expression, '
        '"first:N" or "last:N", or a count, which is negative for the last columns.',
        Flag("SPEC", "Label columns: a,b or a pattern like 'tag_*' or first:N or last:N."),
    )
    tags: Columns | None = _option(
        "The column that lists each row's labels, like sport;news. Or several, by names or a "
        "pattern.",
        Flag("COLUMNS"),
    )
    tag_separator: str | None = _option("What stands between tags.", Flag("TEXT"))
    merge_by: Columns | None = _option(
        "For one tag a line: the key, like id. Lines that share it become one row with all their "
        "labels. 'none' says that each line is a row.",
        Flag("COLUMNS"),
    )
    xml: str | os.PathLike[str] | None = _option(
        "The Mulan XML file that names an ARFF file's labels.", Flag("FILE")
    )
    labels_file: Any = _option(
        "A second table that holds the labels, in any format. Its rows go with the features' in "
        "order, unless there is a key.",
        Flag("FILE"),
    )
    labels_key: str | None = _option(
        "The column by which the rows of the labels file are matched, like id; or id=doc_id if "
        "its name differs there.",
        Flag("COLUMN"),
    )
    labels_sheet: str | None = _option(
        "xlsx: the name of the sheet of the labels file.", Flag("NAME")
    )
    missing: str | None = _option(
        'What to do with missing features. "refuse" is the default. "impute" fills in the means '
        'of the set\'s own training rows, or of all rows if it has no cut. "keep" leaves NaN. '
        "With an `encoding`, its means are used, by default if it was made with either.",
        Flag("refuse|impute", "Missing features: refuse them, or use training means."),
        choices=("refuse", "impute", "keep"),
    )
    missing_labels: str | None = _option(
        'What an empty label cell means. "refuse" is the default, unless the cells are ticks and '
        'blanks. "false" takes it as 0. "mask" takes it as unknown, and marks the others in the '
        "set's `known`. An `encoding` remembers it.",
        Flag("refuse|false|mask", "Empty label cells: refuse them, or take them as 0 or unknown."),
        choices=("refuse", "false", "mask"),
    )
    unknown_label: str | float | None = _option(
        "What a label cell holds if the label is unknown, like -1 or ?.", Flag("VALUE")
    )
    groups: str | None = _option(
        "One column that names each row's group, like a patient. Splits keep a group on one side.",
        Flag("COLUMN"),
    )
    text: Columns | None = _option(
        "Columns of raw text, which together become sparse TF-IDF of words and characters.",
        Flag("COLUMNS"),
    )
    keep: Columns | None = _option("Columns to return as they are written, in the set's `kept`.")
    drop: Columns | None = _option("Columns to leave out: names or patterns.", Flag("COLUMNS"))
    nominal: Columns | None = _option(
        "Columns to read as categories, whatever they look like.", Flag("COLUMNS")
    )
    numeric: Columns | None = _option(
        "Columns to read as numbers, even if they look like identifiers.", Flag("COLUMNS")
    )
    encoding: Encoding | None = _option(
        "An earlier Dataset's `.encoding`, to get the same columns from this source."
    )
    need_labels: bool = _option(
        "Refuse an unlabelled source, where `y` would be None.", default=False
    )
    file_format: str | None = _option(
        f"One of {', '.join(FORMATS)}, if the content does not tell.",
        Flag("NAME"),
        choices=tuple(FORMATS),
    )
    charset: str | None = _option(
        "The text encoding, like shift_jis or utf-16-le, if it is not recognised.", Flag("NAME")
    )
    delimiter: str | None = _option("CSV: the field separator, or 'tab'.", Flag("CHAR"))
    quotes: str | None = _option(
        "CSV: 'double' if fields may stand in quotes, or 'none' if a quote is just a character.",
        Flag("double|none"),
        choices=("double", "none"),
    )
    decimal: str | None = _option(
        "CSV: the decimal mark, '.' or ','.", Flag("CHAR"), choices=(".", ",")
    )
    header: int | None = _option(
        "CSV and xlsx: the line of column names, from 1; 0 for none.", Flag("LINE", type=int)
    )
    sheet: str | None = _option("xlsx: the name of the sheet, if several are filled.", Flag("NAME"))
    x_var: str | Sequence[str] | None = _option(
        "MATLAB and npz: the variable of features, or a training and a test variable.",
        Flag("NAME[,TEST]"),
    )
    y_var: str | Sequence[str] | None = _option(
        "MATLAB and npz: the variable of labels, or a training and a test variable.",
        Flag("NAME[,TEST]"),
    )
    orientation: str | None = _option(
        "MATLAB and npz: whether examples are 'rows' or 'columns'; 'rows,columns' says it for "
        "features and labels apart.",
        Flag("X[,Y]"),
        choices=("rows", "columns", "rows,columns", "columns,rows"),
    )
    index_base: int | None = _option(
        "LIBSVM: the number of the first feature, 0 or 1.", Flag("0|1", type=int), choices=(0, 1)
    )
    label_base: int | None = _option(
        "LIBSVM: the number of the first label, 0 or 1.", Flag("0|1", type=int), choices=(0, 1)
    )

    def __post_init__(self) -> None:
        if self.encoding is not None:
            check_encoding(self.encoding)
        for entry in fields(self):
            if (given := getattr(self, entry.name)) is not None:
                object.__setattr__(self, entry.name, _checked(entry, given))
        given_ways = [name for name in ("labels", "tags", "xml") if getattr(self, name) is not None]
        if len(given_ways) > 1:
            raise DataError(f"Give only one of {' and '.join(map(option, given_ways))}.")
        if self.xml is not None and self.labels_file is not None:
            raise DataError(f"Give only one of {option('xml')} and {option('labels_file')}.")
        for name in ("labels_key", "labels_sheet"):
            if getattr(self, name) is not None and self.labels_file is None:
                raise DataError(f"{option(name)} needs {option('labels_file')}.")
        for name in ("tag_separator", "groups", "labels_key", "charset", "delimiter"):
            if not isinstance(given := getattr(self, name), str | None) or given == "":
                raise DataError(f"{option(name)} must be text that is not empty, but is {given!r}.")
        is_line = isinstance(self.header, Integral) and self.header is not True
        if self.header is not None and not (is_line and self.header >= 0):
            raise DataError(f"{option('header')} must be a line number from 1, or 0 for none.")

    def remembered(self, name: str) -> Any:
        """What was settled for the file that the encoding came from."""
        return self.encoding["reading"].get(name) if self.encoding else None

    def settled(self, name: str) -> Any:
        """An option as it was given, or else as the encoding remembers it."""
        given = getattr(self, name)
        return self.remembered(name) if given is None else given

    @property
    def has_first_rules(self) -> bool:
        return self.encoding is not None and has_first_rules(self.encoding)

    @property
    def is_for_prediction(self) -> bool:
        """Whether a model is to predict on the rows, so that labels are only of use if whole."""
        return self.encoding is not None and not self.need_labels

    @property
    def key_names(self) -> list[str]:
        """What the key may be called: first among the features, and last in the labels file."""
        if self.labels_key is None:
            return []
        first, _, last = self.labels_key.partition("=")
        return [first.strip(), self.labels_key, (last or first).strip()]

    @property
    def tag_columns(self) -> Columns | None:
        if self.tags is not None or self.labels is not None:
            return self.tags
        names = self.remembered("tags")
        return [names] if isinstance(names, str) else names


def _checked(entry: Field, given: Any) -> Any:
    """`given`, if it is of the option's type. Names that come in a collection become a list."""
    name, choices = entry.name, entry.metadata["choices"]
    is_single = isinstance(given, str | Real) and not isinstance(given, bool)
    if choices and not (isinstance(given, str | Integral) and given in choices):
        wanted = "one of " + ", ".join(map(repr, choices))
    elif name in NAME_LISTS or name in ("x_var", "y_var"):
        if isinstance(given, re.Pattern) and isinstance(given.pattern, str) and name in NAME_LISTS:
            return given
        if is_single and isinstance(given, str | Integral):
            return given
        if (
            isinstance(given, Iterable)
            and not isinstance(given, bytes)
            and getattr(given, "ndim", None) != 0
        ):
            return list(given)
        wanted = "names or a count" if name == "labels" else "a name, or a list of names"
    elif name == "xml" and not isinstance(given, str | os.PathLike):
        wanted = "a path"
    elif name in ("unknown_label", "sheet", "labels_sheet") and not is_single:
        wanted = "text or a number"
    else:
        return given
    raise DataError(f"{option(name)} must be {wanted}, but is {given!r}.")


NAME_LISTS = ("labels", "tags", "merge_by", "text", "keep", "drop", "nominal", "numeric")
"""The options that take any number of columns."""


FLAGS: dict[str, Flag] = {
    entry.name: flag._replace(help=flag.help or entry.metadata["description"])
    for entry in fields(Options)
    if (flag := entry.metadata["flag"])
}
"""The options that a command or a study file can set."""


def spell_out_options(function: Function) -> Function:
    """List each option in place of `**options`, in the signature and in the docstring."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    parameters = [*own, *inspect.signature(Options).parameters.values()]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    lines = [
        textwrap.fill(
            f"{entry.name}: {entry.metadata['description']}",
            width=92,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
        )
        for entry in fields(Options)
    ]
    docstring = inspect.getdoc(function) or ""  # python -OO strips it
    function.__doc__ = re.sub(r" +\*\*options: .*", lambda _: "\n".join(lines), docstring)
    return function
