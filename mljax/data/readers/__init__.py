"""One reader per format, chosen by the file's content and then by its extension."""

import os
import re
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mljax.data import fields, formats, limits, source
from mljax.data.errors import DataError, notice, option
from mljax.data.formats import FORMATS
from mljax.data.options import Options
from mljax.data.readers import (
    arrow,
    blocks,
    fasttext,
    foreign,
    frame,
    json_records,
    libsvm,
    roles,
    xlsx,
)
from mljax.data.table import Table

__all__ = ["read_arrow", "read_blocks", "read_file", "read_frame", "read_parts"]

_JSON = ("json", "jsonl")


def read_file(path: Path, options: Options) -> Table:
    content: Any = source.read_bytes(path)
    suffix = source.unpacked_name(path).suffix.lower()
    name = options.file_format or _binary_format(content, suffix)
    if name is None or FORMATS[name].first_bytes is None:
        content = source.decode(content, options.charset, long_lines=True)
        if not content or content.isspace():
            raise DataError("It is empty.")
        name = _format_of_text(content, suffix, options)
    found = FORMATS[name]
    _check_options(found.options, options)
    return found.read(content, options, **({"path": path} if found.needs_path else {}))


def read_blocks(path: Path, options: Options) -> Generator[Table, None, None]:
    """A large file in parts. Nothing, if it is small or must be read whole."""
    if not (path.is_file() and os.access(path, os.R_OK)):  # A pipe can be read only once.
        return
    with path.open("rb") as file:
        is_parquet = re.match(FORMATS["parquet"].first_bytes or b"", file.peek(5))
        head = [] if is_parquet else list(islice(source.blocks(file, limits.BLOCK_BYTES), 2))
    if is_parquet and options.file_format in (None, "parquet"):
        _check_options((), options)
        yield from FORMATS["parquet"].read_blocks(path, options)
    elif len(head) == 2 and (found := _format_in_blocks(head.pop(0), path, options)):
        head.clear()
        _check_options(found.options, options)
        yield from found.read_blocks(partial(blocks.decoded, path, options.charset), options)


def _format_in_blocks(start: bytes, path: Path, options: Options) -> formats.Format | None:
    suffix = source.unpacked_name(path).suffix.lower()
    # Binary formats have zero bytes. So has UTF-16, where a line does not end at its "\n" byte.
    if b"\0" in start or not start.endswith(b"\n") or _binary_format(start, suffix):
        return None
    text = source.decode(start, options.charset)
    if text.isspace() or b"```" in start[:1000]:  # A code fence is closed only at the file's end.
        return None
    found = FORMATS[_format_of_text(text, suffix, options)]
    return found if found.block_reader and found.first_bytes is None else None


def read_frame(source: Any, options: Options) -> Table:
    _check_options((), options)
    return frame.read(source, options)


def read_arrow(source: Any, options: Options) -> Table:
    _check_options((), options)
    return arrow.read(source, options)


def read_parts(paths: Sequence[Path], options: Options) -> Table:
    """A catalog set: one file, or a dense training file and its test file."""
    first, *others = (read_file(path, options) for path in paths)
    first.labels_fixed = True
    if not others:
        return first
    values = np.vstack([part.values for part in (first, *others)])
    return replace(first, values=values, lines=None, train=np.arange(len(values)) < len(first))


def _check_options(usable: Sequence[str], options: Options) -> None:
    """Of those that only some formats have a use for."""
    for name in sorted({name for each in FORMATS.values() for name in each.options} - {*usable}):
        if getattr(options, name) is None:
            continue
        titles = " or ".join(
            sorted({each.title for each in FORMATS.values() if name in each.options})
        )
        if name == "xml":
            raise DataError(f"{option(name)} is for {titles} files. Use {option('labels')}.")
        if name == "sheet" and options.encoding is None:
            raise DataError(f"{option(name)} is for {titles} workbooks, and this is none.")
        # One set of options may serve several files, so the others are no reason to stop.
        notice(f"Ignored {option(name)}, which is for {titles} files.")


def _binary_format(raw: bytes, suffix: str) -> str | None:
    if re.match(formats.ZIP, raw):
        foreign.check_zip(raw)
        return "xlsx" if xlsx.looks_like(raw) or suffix == ".xlsx" else "npz"
    patterns = {name: each.first_bytes for name, each in FORMATS.items() if each.first_bytes}
    if found := [name for name, pattern in patterns.items() if re.match(pattern, raw)]:
        return found[0]
    foreign.check_bytes(raw)
    # Such a file may still be text that was given the wrong extension.
    named = formats.with_suffix(suffix)
    return named if named in patterns and b"\0" in raw[:1000] else None


def _format_of_text(text: str, suffix: str, options: Options) -> str:
    name = options.file_format or _json_format(text, suffix)
    if name is None or FORMATS[name].has_short_lines:
        limits.check_lines(text)
    return name or _text_format(text, suffix, options)


def _json_format(text: str, suffix: str) -> str | None:
    named = formats.with_suffix(suffix)
    if not json_records.looks_like(text, is_named_so=named in _JSON):
        return None
    return "jsonl" if named == "jsonl" else "json"


def _text_format(text: str, suffix: str, options: Options) -> str:
    for _, line in source.filled_lines(text):
        if re.match(r"(?i)@(relation|attribute)\s", line):
            return "arff"
        if line[0] not in "%#":
            break
    named = formats.with_suffix(suffix)
    named_as_table = named == "csv"
    if all(given is None for given in (options.tags, options.delimiter, options.header)):
        if fasttext.looks_like(text, may_be_table=named_as_table or bool(options.tag_columns)):
            return "fasttext"
        if not named_as_table and _is_plain_lines(text, suffix, options):
            return "fasttext"
    if libsvm.looks_like(text) and not roles.documents(options):
        return "libsvm"
    # Had it been JSON or binary, its content would have shown that.
    return named if named and named not in _JSON and not FORMATS[named].first_bytes else "csv"


def _is_plain_lines(text: str, suffix: str, options: Options) -> bool:
    """Whether a file for a model of one column of text is just documents."""
    if (name := roles.only_document(options)) is None:
        return False
    top = [line for _, line in islice(source.filled_lines(text), 5)]
    is_header = [
        fields.folded(name) in (fields.folded(f).strip('"') for f in re.split("[\t,;|]", line))
        for line in top
    ]
    if options.remembered("lines"):
        if is_header[0]:
            notice(
                "Read every line as a document. If the first is a header, set "
                f"{option('file_format')} to csv."
            )
        return True
    if suffix != ".txt" or any(is_header) or "\t" in text:
        return False
    notice(f"Read every line as a document. If it is a table, set {option('file_format')} to csv.")
    return True
