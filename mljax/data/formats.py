"""The table of file formats. A new one needs its row here, and its reader."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple


class Format(NamedTuple):
    title: str
    # In `readers`, and by name since the readers import this table. It takes the file's bytes or
    # text, and the options.
    reader: str
    suffixes: tuple[str, ...] = ()
    first_bytes: bytes | None = None  # A pattern that a binary format's files start with.
    options: tuple[str, ...] = ()  # Those that not every format has a use for.
    has_short_lines: bool = True
    needs_path: bool = False  # Its reader then takes `path=` too, to find a file beside it.
    # A reader that yields the file in parts. It takes `blocks.Texts`, or if binary the path.
    block_reader: str | None = None

    @property
    def read(self) -> Callable:
        return resolve_name(f"mljax.data.readers.{self.reader}")

    @property
    def read_blocks(self) -> Callable:
        return resolve_name(f"mljax.data.readers.{self.block_reader}")


ZIP = rb"PK\x03\x04"
_CSV = Format(
    "CSV",
    "delimited:read",
    (".csv", ".tsv"),
    options=("header", "delimiter", "quotes"),
    block_reader="delimited:read_blocks",
)
_JSON = Format(
    "JSON",
    "json_records:read",
    (".json",),
    options=("header",),
    has_short_lines=False,
    block_reader="json_records:read_blocks",
)
_VARIABLES = ("x_var", "y_var", "orientation")

FORMATS = {
    "arff": Format("ARFF", "arff:read", (".arff",), options=("xml",), needs_path=True),
    "arrow": Format(
        "Arrow", "parquet:read_arrow", (".arrow", ".feather"), rb"(?s)ARROW1\0|\xff{4}...\0"
    ),
    "csv": _CSV,
    "tsv": _CSV,
    "fasttext": Format("fastText", "fasttext:read", block_reader="fasttext:read_blocks"),
    "json": _JSON,
    "jsonl": _JSON._replace(reader="json_records:read_lines", suffixes=(".jsonl", ".ndjson")),
    "libsvm": Format(
        "LIBSVM",
        "libsvm:read",
        (".svm", ".libsvm", ".svmlight"),
        options=("index_base", "label_base"),
    ),
    "lines": Format(
        "text", "fasttext:read_unlabelled", block_reader="fasttext:read_unlabelled_blocks"
    ),
    "mat": Format(
        "MATLAB", "matlab:read", (".mat",), rb"MATLAB \d\.\d MAT-file|\x89HDF", _VARIABLES
    ),
    "npz": Format("npz", "npz:read", (".npz",), ZIP, _VARIABLES),
    # A CSV file's first column may be called PAR1 too.
    "parquet": Format(
        "Parquet",
        "parquet:read",
        (".parquet",),
        rb"PAR1((?![\t\n\r])[\0-\x1f]|\Z)",
        block_reader="parquet:read_blocks",
    ),
    "xlsx": Format("xlsx", "xlsx:read", (".xlsx",), ZIP, ("header", "sheet")),
}


def with_suffix(suffix: str) -> str | None:
    return next((name for name, each in FORMATS.items() if suffix in each.suffixes), None)
