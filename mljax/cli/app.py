"""The commands, and the one place where errors and warnings become messages.

A command's module imports JAX and other heavy libraries inside its function, so that `--help`
answers at once.
"""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

import mljax
from mljax.cli import (
    compare,
    describe,
    explain,
    fit,
    learners,
    predict,
    repeats,
    studies,
    terminal,
)
from mljax.runtime import determinism, memory

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    compare.compare,
    describe.describe,
    explain.explain,
    fit.fit,
    learners.learners,
    predict.predict,
    studies.run,
    studies.report,
    studies.rank,
):
    app.command(cls=repeats.Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mljax {mljax.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Multi-label learning in JAX. Start with `mljax compare`."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit with its status."""
    terminal.survive_any_encoding()
    determinism.request()
    gc.set_threshold(50_000, 10, 50)  # Tracing makes millions of objects, and keeps most of them.
    atexit.register(gc.freeze)  # Collecting them at the exit would take a second.
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="mljax")
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except ValueError as error:
            _fail(str(error))
        except MemoryError as error:
            _fail(f"Out of memory. {error}")
        except RuntimeError as error:  # A device can report it late, when a result is read.
            if not memory.ran_out(error):
                raise
            _fail(f"Out of memory. Lower --memory. {str(error).splitlines()[0]}")
    sys.exit(0)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    terminal.tell(f"Warning: {message}")


def _fail(message: str) -> NoReturn:
    terminal.tell(f"Error: {message}")
    sys.exit(1)
