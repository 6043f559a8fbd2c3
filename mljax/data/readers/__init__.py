"""One reader per format, chosen by the file's content and then by its extension."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mljax.data import fields, limits, source
from mljax.data.errors import DataError, notice, option
from mljax.data.options import Options
from mljax.data.readers import (
    arff,
    arrow,
    delimited,
    fasttext,
    foreign,
    frame,
    json_records,
    libsvm,
    matlab,
    npz,
    parquet,
    roles,
    xlsx,
)
from mljax.data.table import Table

__all__ = ["read_arrow", "read_file", "read_frame", "read_parts"]

_BY_SUFFIX = {
    ".arff": "arff",
    ".csv": "csv",
    ".tsv": "csv",
    ".svm": "libsvm",
    ".libsvm": "libsvm",
    ".svmlight": "libsvm",
}
_BINARY_READERS = {
    "mat": matlab.read,
    "npz": npz.read,
    "xlsx": xlsx.read,
    "parquet": parquet.read,
    "arrow": parquet.read_arrow,
}
_BINARY_BY_SUFFIX = {f".{kind}": kind for kind in _BINARY_READERS} | {".feather": "arrow"}
# Each option of layout: the formats that have a use for it, and their name in a message.
_ONLY_FOR = {
    "header": (("csv", "xlsx"), "CSV files and workbooks"),
    **dict.fromkeys(("delimiter", "quotes"), (("csv",), "CSV files")),
    **dict.fromkeys(("x_var", "y_var", "orientation"), (("mat", "npz"), "MATLAB and npz files")),
    **dict.fromkeys(("index_base", "label_base"), (("libsvm",), "LIBSVM files")),
    "sheet": (("xlsx",), "xlsx workbooks"),
}


def read_file(path: Path, options: Options) -> Table:
    raw = source.read_bytes(path)
    suffix = source.unpacked_name(path).suffix.lower()
    kind = options.file_format or _binary_format(raw, suffix)
    if kind in _BINARY_READERS:
        _check_options(kind, options)
        return _BINARY_READERS[kind](raw, options)
    text = source.decode(raw, options.charset, long_lines=True)
    del raw
    if not text or text.isspace():
        raise DataError("It is empty.")
    if kind is None and json_records.looks_like(text, suffix):
        kind = "jsonl" if suffix in (".jsonl", ".ndjson") else "json"
    if kind in ("json", "jsonl"):
        return _checked_json(json_records.read(text, options, by_line=kind == "jsonl"), options)
    limits.check_lines(text)
    kind = "csv" if kind == "tsv" else kind or _text_format(text, suffix, options)
    _check_options(kind, options)
    if kind == "arff":
        return arff.read(text, path, options)
    if kind in ("fasttext", "lines"):
        return fasttext.read(text, options, has_labels=kind == "fasttext")
    return (libsvm if kind == "libsvm" else delimited).read(text, options)


def read_frame(source: Any, options: Options) -> Table:
    _check_options("frame", options)
    return frame.read(source, options)


def read_arrow(source: Any, options: Options) -> Table:
    _check_options("frame", options)
    return arrow.read(source, options)


def read_parts(paths: Sequence[Path], options: Options) -> Table:
    """A catalog set: one file, or a dense training file and its test file."""
    first, *others = (read_file(path, options) for path in paths)
    first.labels_fixed = True
    if not others:
        return first
    values = np.vstack([part.values for part in (first, *others)])
    return replace(first, values=values, lines=None, train=np.arange(len(values)) < len(first))


def _checked_json(table: Table, options: Options) -> Table:
    """Rows that are lists have a header, or lack one, as those of a CSV file do."""
    _check_options("json", replace(options, header=None) if table.unit == "row" else options)
    return table


def _check_options(kind: str, options: Options) -> None:
    if options.xml is not None and kind != "arff":
        raise DataError(f"{option('xml')} is for ARFF files. Use {option('labels')}.")
    if options.sheet is not None and kind != "xlsx" and options.encoding is None:
        raise DataError(f"{option('sheet')} is for xlsx workbooks, and this is none.")
    # One set of options may serve several files, so the others are no reason to stop.
    for name, (kinds, what) in _ONLY_FOR.items():
        if getattr(options, name) is not None and kind not in kinds:
            notice(f"Ignored {option(name)}, which is for {what}.")


def _binary_format(raw: bytes, suffix: str) -> str | None:
    if raw.startswith(b"PK\x03\x04"):
        foreign.check_zip(raw)
        return "xlsx" if xlsx.looks_like(raw) or suffix == ".xlsx" else "npz"
    if re.match(rb"MATLAB \d\.\d MAT-file|\x89HDF", raw):
        return "mat"
    if re.match(rb"PAR1([\x00-\x1f]|\Z)", raw) and raw[4:5] not in (b"\t", b"\n", b"\r"):
        return "parquet"
    if re.match(rb"(?s)ARROW1\0|\xff{4}...\0", raw):
        return "arrow"
    foreign.check_bytes(raw)
    # Such a file may still be text that was given the wrong extension.
    return _BINARY_BY_SUFFIX.get(suffix) if b"\0" in raw[:1000] else None


def _text_format(text: str, suffix: str, options: Options) -> str:
    for _, line in source.filled_lines(text):
        if re.match(r"(?i)@(relation|attribute)\s", line):
            return "arff"
        if line[0] not in "%#":
            break
    named_as_table = _BY_SUFFIX.get(suffix) == "csv"
    if all(given is None for given in (options.tags, options.delimiter, options.header)):
        if fasttext.looks_like(text, may_be_table=named_as_table or bool(options.tag_column)):
            return "fasttext"
        if not named_as_table and _is_plain_lines(text, suffix, options):
            return "fasttext"
    if libsvm.looks_like(text) and not roles.documents(options):
        return "libsvm"
    return _BY_SUFFIX.get(suffix, "csv")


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
