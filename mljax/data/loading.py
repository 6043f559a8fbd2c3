"""`load`: finds the source, has it read, and names it in every message."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mljax._names import unknown
from mljax.data import catalog
from mljax.data.dataset import Dataset
from mljax.data.encoding import Encoding
from mljax.data.errors import DataError, about, notice, option
from mljax.data.options import Columns, Options
from mljax.data.table import Table

_UNLABELLED = "It is unlabelled, so it can be predicted on, but not trained on."


def load(
    source: Any,
    *,
    sparse: bool = False,
    test: Any = None,
    labels: Columns | int | None = None,
    tags: str | None = None,
    tag_separator: str | None = None,
    xml: str | os.PathLike[str] | None = None,
    missing: str | None = None,
    drop: Columns | None = None,
    nominal: Columns | None = None,
    numeric: Columns | None = None,
    encoding: Encoding | None = None,
    need_labels: bool = False,
    file_format: str | None = None,
    charset: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    x_var: str | Sequence[str] | None = None,
    y_var: str | Sequence[str] | None = None,
    orientation: str | None = None,
    index_base: int | None = None,
    label_base: int | None = None,
) -> Dataset:
    """Read a multi-label data set.

    >>> load("digits")
    Dataset('digits', rows=1797, features=64, labels=7)

    Args:
        source: A name in `CATALOG`; the path of an ARFF, CSV, LIBSVM, MATLAB or npz file, which
            may be compressed; or a pandas DataFrame.
        sparse: Return `x` as a SciPy CSR array.
        test: A second source, whose rows follow as the test rows of the set's own cut.
        labels: The label columns: names, patterns such as "tag_*", a compiled regular expression,
            "first:N" or "last:N", or a count, which is negative for the last columns.
        tags: One column that lists each row's labels, such as "sport;news".
        tag_separator: What stands between tags.
        xml: The Mulan XML file that names an ARFF file's labels.
        missing: What to do with missing features. "refuse" is the default. "impute" fills in the
            means of the set's own training rows, or of all rows if it has no cut. "keep" leaves
            NaN. With an `encoding`, its means are used, by default if it was made with either.
        drop: Columns to leave out.
        nominal: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers, even if they look like identifiers.
        encoding: An earlier Dataset's `.encoding`, to get the same columns from this source.
        need_labels: Refuse an unlabelled source, where `y` would be None.
        file_format: "arff", "csv", "libsvm", "mat" or "npz", if the content does not tell.
        charset: The text encoding, if it is not Unicode or Windows-1252.
        delimiter: CSV: the field separator.
        decimal: CSV: the decimal mark, "." or ",".
        header: CSV: the line of column names, counted from 1, or 0 if there is none.
        x_var: MATLAB and npz: the variable of features, or a training and a test variable.
        y_var: MATLAB and npz: the same for labels.
        orientation: MATLAB and npz: whether examples are "rows" or "columns"; "rows,columns"
            says it for features and labels apart.
        index_base: LIBSVM: the number of the first feature, 0 or 1.
        label_base: LIBSVM: the number of the first label, 0 or 1.

    Raises:
        DataError: If the source is absent, malformed or ambiguous.
    """
    given = {name: value for name, value in locals().items() if name in Options.__annotations__}
    options = replace(Options(**given), need_labels=need_labels or test is not None)
    dataset = _load(source, options, sparse=sparse)
    if test is None:
        return dataset
    if dataset.train is not None:
        raise DataError(
            f"{dataset.name} has its own test rows, so {option('test')} cannot add any."
        )
    options = replace(options, encoding=dataset.encoding)
    return _joined(dataset, _load(test, options, sparse=sparse))


def _load(source: Any, options: Options, *, sparse: bool) -> Dataset:
    # SciPy and the readers are imported only now, so that `import mljax.data` stays light.
    from mljax.data.assembly import assemble

    name, title, read = _locate(source)
    with about(title):
        dataset = assemble(read(options), name, options, sparse=sparse)
        if dataset.y is None and options.need_labels:
            raise DataError(_UNLABELLED)
        if dataset.y is None and options.encoding is None:
            notice(_UNLABELLED)
    return dataset


def _joined(train: Dataset, test: Dataset) -> Dataset:
    from scipy.sparse import issparse, vstack

    stack = partial(vstack, format="csr") if issparse(train.x) else np.vstack
    x, y = stack([train.x, test.x]), np.vstack([train.y, test.y])
    return replace(train, x=x, y=y, train=np.arange(len(y)) < len(train.y))


def _locate(source: Any) -> tuple[str, str, Callable[[Options], Table]]:
    """The set's name, what to call it in messages, and its reader."""
    from mljax.data import digits, readers
    from mljax.data.source import unpacked_name

    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return "frame", "DataFrame", partial(readers.read_frame, source)
    if isinstance(source, Path) and str(source) in catalog.CATALOG and not source.is_file():
        source = str(source)
    if not isinstance(source, str) or source not in catalog.CATALOG:
        path = _existing(source)
        return unpacked_name(path).stem, os.fspath(source), partial(readers.read_file, path)
    if source == "digits":
        return source, source, lambda _: digits.table()
    paths = [path for path in catalog.fetch(source) if path.suffix != ".xml"]
    return source, source, partial(readers.read_parts, paths)


def _existing(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"The source must be a name, a path or a DataFrame, but is a {type(source).__name__}."
        )
    text = os.fspath(source)
    path = Path(os.path.expanduser(text))
    if text and os.path.isdir(path):
        raise DataError(f"{text} is a folder. Give a file in it.")
    if text and os.path.exists(path):
        return path
    if path.suffix or len(path.parts) > 1:
        raise DataError(f"{text}: there is no such file.")
    raise DataError(f"{unknown('data set', text, catalog.CATALOG)} Or give a file's path.")
