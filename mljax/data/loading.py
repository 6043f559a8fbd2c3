"""`load`: finds the source, has it read, and names it in every message."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mljax._names import unknown
from mljax.data import catalog
from mljax.data.dataset import Dataset
from mljax.data.encoding import Encoding, checked
from mljax.data.errors import DataError, about, notice
from mljax.data.options import Columns, Options

_UNLABELLED = "It is unlabelled, so it can be predicted on, but not trained on."


def load(
    source: Any,
    *,
    sparse: bool = False,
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
    options = Options(**given | {"encoding": None if encoding is None else checked(encoding)})
    # SciPy and the readers are imported only now, so that `import mljax.data` stays light.
    from mljax.data import digits, readers
    from mljax.data.assembly import assemble
    from mljax.data.source import unpacked_name

    if hasattr(source, "iloc") and hasattr(source, "columns"):
        name, title, paths = "frame", "DataFrame", []
    elif isinstance(source, str) and source in catalog.CATALOG:
        name, title, paths = source, source, catalog.fetch(source) if source != "digits" else []
    else:
        paths = [_existing(source)]
        name, title = unpacked_name(paths[0]).stem, str(source)
    with about(title):
        if not paths:
            table = digits.table() if name == "digits" else readers.read_frame(source, options)
        elif name == source and name in catalog.SETS:
            table = readers.read_parts([path for path in paths if path.suffix != ".xml"], options)
        else:
            table = readers.read_file(paths[0], options)
        dataset = assemble(table, name, options, sparse=sparse)
        if dataset.y is None and need_labels:
            raise DataError(_UNLABELLED)
        if dataset.y is None and encoding is None:
            notice(_UNLABELLED)
    return dataset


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
