"""The options of every command that reads a data file.

    @with_reader_options
    def describe(data: str, *, reading: dict[str, Any]) -> None:
        dataset = load(data, **reading)

`reading` holds only the options that were given, as keywords of `mljax.data.load`.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, text: str, kind: type = str) -> inspect.Parameter:
    flag = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    annotation = Annotated[kind | None, flag]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


OPTIONS = (
    _option("labels", "SPEC", "Label columns: a,b or a pattern like 'tag_*' or first:N or last:N."),
    _option("tags", "COLUMN", "One column that lists each row's labels, like sport;news."),
    _option("tag_separator", "TEXT", "What stands between tags."),
    _option("xml", "FILE", "The Mulan XML file that names an ARFF file's labels."),
    _option("missing", "refuse|impute", "Missing features: refuse them, or use training means."),
    _option("drop", "COLUMNS", "Columns to leave out: names or patterns."),
    _option("nominal", "COLUMNS", "Columns to read as categories."),
    _option("numeric", "COLUMNS", "Columns to read as numbers."),
    _option("file_format", "NAME", "arff, csv, libsvm, mat or npz, if the content does not tell."),
    _option("charset", "NAME", "The text encoding, like shift_jis."),
    _option("delimiter", "CHAR", "CSV: the field separator, or 'tab'."),
    _option("decimal", "CHAR", "CSV: the decimal mark, '.' or ','."),
    _option("header", "LINE", "CSV: the line of column names, from 1; 0 for none.", int),
    _option("x_var", "NAME[,TEST]", "MATLAB and npz: the variable of features."),
    _option("y_var", "NAME[,TEST]", "MATLAB and npz: the variable of labels."),
    _option("orientation", "X[,Y]", "MATLAB and npz: whether examples are rows or columns."),
    _option("index_base", "0|1", "LIBSVM: the number of the first feature.", int),
    _option("label_base", "0|1", "LIBSVM: the number of the first label.", int),
)


def load_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The reader options among a command's arguments, as keywords of `mljax.data.load`."""
    keywords = {p.name: given[p.name] for p in OPTIONS if given.get(p.name) is not None}
    # "keep" is for programs that fill the gaps themselves.
    if keywords.get("missing") not in (None, "refuse", "impute"):
        raise ValueError(f"--missing must be refuse or impute, but is {keywords['missing']!r}.")
    return keywords


def with_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `reading` parameter by the reader options."""
    signature = inspect.signature(command, eval_str=True)
    own = [p for p in signature.parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(**{p.name: given[p.name] for p in own}, reading=load_keywords(given))

    # typer reads the signature and the annotations, so both must list the options.
    wrapper.__signature__ = signature.replace(parameters=[*own, *OPTIONS])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *OPTIONS)}
    return wrapper
