"""The options of every command that reads a data file.

    @with_reader_options
    def describe(data: str, *, reading: dict[str, Any]) -> None:
        dataset = load(data, **reading)

`reading` holds only the options that were given, as keywords of `mljax.data.load`.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from mljax.data.options import FLAGS, NAME_LISTS

Command = Callable[..., None]


def _parameter(name: str) -> inspect.Parameter:
    flag = FLAGS[name]
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=flag.metavar, help=flag.help)
    kind = list[str] if name in NAME_LISTS else flag.type
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


OPTIONS = tuple(map(_parameter, FLAGS))


def load_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The reader options among a command's arguments, as keywords of `mljax.data.load`."""
    keywords = {name: given[name] for name in FLAGS if given.get(name) not in (None, [])}
    for name in keywords.keys() & NAME_LISTS:  # Alone, one may be a count such as last:3.
        keywords[name] = keywords[name][0] if len(keywords[name]) == 1 else keywords[name]
    # "keep" is for programs that fill the gaps themselves.
    if keywords.get("missing") not in (None, "refuse", "impute"):
        raise ValueError(f"--missing must be refuse or impute, but is {keywords['missing']!r}.")
    return keywords


def with_reader_options(command: Command) -> Command:
    """Replace a command's `reading` parameter by the reader options."""
    return _with_options(command, OPTIONS)


def with_csv_options(command: Command) -> Command:
    """The same for a command that reads a plain CSV table, without features and labels."""
    names = ("delimiter", "decimal", "header", "charset")
    return _with_options(command, [_parameter(name) for name in names])


def _with_options(command: Command, options: Sequence[inspect.Parameter]) -> Command:
    signature = inspect.signature(command, eval_str=True)
    own = [p for p in signature.parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(**{p.name: given[p.name] for p in own}, reading=load_keywords(given))

    # typer reads the signature and the annotations, so both must list the options.
    wrapper.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *options)}
    return wrapper
