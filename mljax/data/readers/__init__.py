"""One reader per format, chosen by the file's content and then by its extension."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mljax.data import source
from mljax.data.errors import DataError, option
from mljax.data.options import Options
from mljax.data.readers import arff, delimited, foreign, libsvm, matlab, npz
from mljax.data.readers.frame import read as read_frame
from mljax.data.table import Table

__all__ = ["read_file", "read_frame", "read_parts"]

_BY_SUFFIX = {
    ".arff": "arff",
    ".csv": "csv",
    ".tsv": "csv",
    ".svm": "libsvm",
    ".libsvm": "libsvm",
    ".svmlight": "libsvm",
}


def read_file(path: Path, options: Options) -> Table:
    raw = source.read_bytes(path)
    suffix = source.unpacked_name(path).suffix.lower()
    kind = options.file_format or _binary_format(raw, suffix)
    if kind in ("mat", "npz"):
        _check_no_xml(options)
        return (matlab if kind == "mat" else npz).read(raw, options)
    text = source.decode(raw, options.charset)
    del raw
    if not text or text.isspace():
        raise DataError("It is empty.")
    kind = kind or _text_format(text, suffix)
    if kind == "arff":
        return arff.read(text, path, options)
    _check_no_xml(options)
    return (libsvm if kind == "libsvm" else delimited).read(text, options)


def read_parts(paths: Sequence[Path], options: Options) -> Table:
    """A catalog set: one file, or a dense training file and its test file."""
    first, *others = (read_file(path, options) for path in paths)
    first.labels_fixed = True
    if not others:
        return first
    values = np.vstack([part.values for part in (first, *others)])
    return replace(first, values=values, lines=None, train=np.arange(len(values)) < len(first))


def _check_no_xml(options: Options) -> None:
    if options.xml is not None:
        raise DataError(f"{option('xml')} is for ARFF files. Use {option('labels')}.")


def _binary_format(raw: bytes, suffix: str) -> str | None:
    if raw.startswith(b"PK\x03\x04"):
        return "npz"
    if re.match(rb"MATLAB \d\.\d MAT-file|\x89HDF", raw):
        return "mat"
    foreign.check_bytes(raw)
    # Such a file may still be text that was given the wrong extension.
    return suffix[1:] if suffix in (".mat", ".npz") and b"\0" in raw[:1000] else None


def _text_format(text: str, suffix: str) -> str:
    for _, line in source.filled_lines(text):
        if re.match(r"(?i)@(relation|attribute)\s", line):
            return "arff"
        if line[0] not in "%#":
            break
    if libsvm.looks_like(text):
        return "libsvm"
    return _BY_SUFFIX.get(suffix, "csv")
