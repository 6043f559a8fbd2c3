"""Write reference/api.md from the public names' signatures and docstrings, and the commands' help.

python docs/make_api.py
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_origin

import typer

import mljax
from mljax.cli.app import app

PAGE = Path(__file__).with_name("reference") / "api.md"
OPENING = """\
# API

These names are public, and keep working in later releases. Everything else is private, including
`mljax.ops` and the fields of params other than `steps`, `objective`, `converged`, `history` and
`validation_history`. The [commands](#commands) and their flags are public too. Saved models and
study folders open in every later release.

`make api` writes this page from the docstrings."""
WIDTH = 96


class Text(str):
    """A default as it is typed."""

    def __repr__(self) -> str:
        return str(self)


def modules(name: str, module: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    yield name, module
    for member in module.__all__:
        if isinstance(value := getattr(module, member), ModuleType):
            yield from modules(f"{name}.{member}", value)


def page() -> str:
    found = dict(modules("mljax", mljax))
    index = ["| Module | Public names |", "|---|---|"]
    sections, described = [], {}
    for name, module in found.items():
        members = ", ".join(f"`{member}`" for member in module.__all__)
        index.append(f"| `{name}` ([below](#{name.replace('.', '')})) | {members} |")
        sections += [f"## `{name}`", markdown(module.__doc__ or "")]
        for member in module.__all__:
            value, full = getattr(module, member), f"{name}.{member}"
            if isinstance(value, ModuleType):
                continue
            if (first := described.setdefault(id(value), full)) != full:
                sections.append(f"`{member}` is `{first}`.")
            else:
                sections += entry(member, value)
    return "\n\n".join(filter(None, [OPENING, "\n".join(index), *sections, *commands()])) + "\n"


def commands() -> Iterator[str]:
    yield "## Commands"
    yield "Commands that read data also take the options of [`load`](#mljaxdata), as flags."
    reading = set(inspect.signature(mljax.data.load).parameters) - {"keep"}
    for name, command in typer.main.get_command(app).commands.items():
        yield f"### `mljax {name}`\n\n{command.help}"
        yield "\n".join(option(part) for part in command.params if part.name not in reading)


def option(parameter: Any) -> str:
    value, usage = parameter.default, parameter.metavar or parameter.opts[0].strip("-").upper()
    if isinstance(value, Enum):
        value, usage = value.value, "|".join(choice.value for choice in type(value))
    if parameter.param_type_name == "option":
        usage = parameter.opts[0] + ("" if value is False else f" {usage}")
    has_default = value is not None and value is not False
    return f"- `{usage}`: {parameter.help}" + (f" By default, `{value}`." if has_default else "")


def entry(name: str, value: Any) -> Iterator[str]:
    if get_origin(value) is Annotated:  # The module's own text describes it.
        return
    yield f"### `{name}`"
    if not callable(value):
        yield ", ".join(f"`{item}`" for item in value)
        return
    if not (isinstance(value, type) and issubclass(value, Exception)):
        yield f"```python\n{signature(name, value)}\n```"
    yield markdown(value.__doc__ or "")
    for member, part in vars(value).items() if isinstance(value, type) else ():
        if member.startswith("_") or not getattr(part, "__doc__", None):
            continue
        if isinstance(part, property):
            yield f"`.{member}`: {markdown(part.__doc__)}"
        elif inspect.isfunction(part) or isinstance(part, classmethod):
            yield f"`.{signature(member, getattr(value, member))}`: {markdown(part.__doc__)}"


def signature(name: str, function: Any) -> str:
    """Without the annotations, whose spelling varies with the versions of Python and JAX."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=default(parameter))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return textwrap.fill(text, WIDTH, subsequent_indent=" " * (len(name) + 1))


def default(parameter: inspect.Parameter) -> Any:
    value = parameter.default
    return Text(value.__name__) if inspect.isfunction(value) else value


def markdown(docstring: str) -> str:
    return "\n\n".join(map(paragraph, inspect.cleandoc(docstring).split("\n\n")))


def paragraph(text: str) -> str:
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    heading, _, body = text.partition(":\n")
    if heading not in ("Args", "Attributes", "Returns", "Raises"):
        return text
    lead = "" if heading in ("Args", "Attributes") else f"{heading} "
    items = re.split(r"\n(?=\S)", textwrap.dedent(body))
    pairs = (" ".join(item.split()).partition(": ") for item in items)
    return "\n".join(f"- {lead}`{name}`: {meaning}" for name, _, meaning in pairs)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
