"""`load`: finds the source, has it read, and names it in every message."""

import os
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from mljax.data import catalog, limits
from mljax.data.dataset import Dataset
from mljax.data.errors import DataError, about, notice, option
from mljax.data.options import Options, spell_out_options
from mljax.messages.names import unknown
from mljax.runtime.sparsity import are_many_labels

if TYPE_CHECKING:
    from mljax.data.table import Table

_UNLABELLED = "It is unlabelled, so it can be predicted on, but not trained on."
NONE_FALSE = (
    "No label is known to be false, so a model that predicts every label would look perfect."
)
AS_FALSE = (
    f"If a blank means that the label does not apply, set {option('missing_labels')} to false. "
    "If another value means that, write 0 for it."
)


class Source(NamedTuple):
    name: str
    title: str
    """What to call it in messages."""
    read: Callable[[Options], "Table"]
    read_blocks: Callable[[Options], Generator["Table", None, None]] | None = None


@spell_out_options
def load(
    source: Any,
    *,
    sparse: bool = False,
    test: Any = None,
    sparse_labels: bool | Literal["auto"] = False,
    **options: Any,
) -> Dataset:
    """Read a multi-label data set.

    >>> load("digits")
    Dataset('digits', rows=1797, features=64, labels=7)

    Args:
        source: A name in `CATALOG`; the path of a CSV, JSON, Parquet, Arrow, xlsx, fastText,
            ARFF, LIBSVM, MATLAB or npz file, which may be compressed; or a pandas, polars or
            pyarrow table.
        sparse: Return `x` as a SciPy CSR array.
        test: A second source, whose rows follow as the test rows of the set's own cut.
        sparse_labels: Return `y` as a SciPy CSR array. "auto" does so if that pays: when the labels
            are many, seldom true, and all known.
        **options: The fields of `Options`.

    Raises:
        DataError: If the source is absent, malformed or ambiguous.
    """
    if unexpected := [name for name in options if name not in Options.__annotations__]:
        raise TypeError(f"load() got an unexpected keyword argument {unexpected[0]!r}")
    if sparse_labels not in (False, True, "auto"):
        raise DataError(f'sparse_labels must be True, False or "auto", but is {sparse_labels!r}.')
    reading = Options(**options)
    if test is not None:
        reading = replace(reading, need_labels=True)
        if reading.labels_file is not None and reading.labels_key is None:
            raise DataError(
                f"With {option('test')}, the labels file serves both sources, so its rows must "
                f"be matched by a column. Name it with {option('labels_key')}."
            )
    found = locate(source)
    dataset = _load(found, reading, sparse=sparse, is_part=test is not None)
    if test is not None:
        if dataset.train is not None:
            raise DataError(
                f"{dataset.name} has its own test rows, so {option('test')} cannot add any."
            )
        reading = replace(reading, encoding=dataset.encoding)
        dataset = _joined(dataset, _load(locate(test), reading, sparse=sparse, is_part=True))
    with about(found.title), limits.within_memory():
        return dataset if dataset.y is None else _with_labels_as(dataset, sparse_labels)


def _with_labels_as(dataset: Dataset, sparse_labels: bool | str) -> Dataset:
    from scipy.sparse import csr_array

    from mljax.data.columns import labels

    if sparse_labels and (dataset.known is None or sparse_labels != "auto"):
        y = csr_array(dataset.y)
        if sparse_labels != "auto" or are_many_labels(y):
            return replace(dataset, y=y)
    return replace(dataset, y=labels.dense(dataset.y))


def _load(source: Source, options: Options, *, sparse: bool, is_part: bool) -> Dataset:
    # NumPy, SciPy and the readers are imported only now, as `mljax --help` imports this package.
    from mljax.data.assembly import assemble

    name, title, read, _ = source
    with about(title), limits.within_memory():
        table, separate = with_labels_file(read(options), options, is_part=is_part)
        dataset = assemble(table, name, options, sparse=sparse, separate=separate)
        if dataset.y is None and options.need_labels:
            raise DataError(_UNLABELLED)
        if dataset.y is None and options.encoding is None:
            notice(_UNLABELLED)
        if dataset.known is not None and not (is_part and options.encoding):
            _check_some_false(dataset, options)
    warn_if_constant(dataset.y, title, options)
    return dataset


def with_labels_file(
    table: "Table", options: Options, *, is_part: bool = False
) -> tuple["Table", Any]:
    """The table, told which of its lines are one row, and any labels file, matched with those."""
    from mljax.data.columns import labels_file, merging

    table = merging.keyed(table, options)
    if options.labels_file is None:
        return table, None
    _, title, read, _ = locate(options.labels_file)
    return table, labels_file.matched(merging.rows(table), title, read, options, is_part=is_part)


def _check_some_false(dataset: Dataset, options: Options) -> None:
    if dataset.y[dataset.known].all():
        if options.need_labels:
            raise DataError(f"{NONE_FALSE} {AS_FALSE}")
        notice(f"{NONE_FALSE} {AS_FALSE}")


def warn_if_constant(y: Any, title: str, options: Options) -> None:
    """This is no decision of the reader's, so silencing `DataNotice` leaves it on."""
    # One row is constant by nature, which matters only if it is to be trained on.
    if y is None or (y.shape[0] <= 1 and not options.need_labels):
        return
    if set(y.sum(0).tolist()) <= {0, y.shape[0]}:
        warnings.warn(
            f"{title}: All labels are constant: every row has the same ones. Nothing can be "
            "learned from them, and metrics on them mean nothing. Were they read as you meant?",
            stacklevel=4,
        )


def _joined(train: Dataset, test: Dataset) -> Dataset:
    import numpy as np
    from scipy.sparse import csr_array, vstack

    from mljax.data import shaped

    x, parts = shaped.stacked(train.x, test.x), (train, test)
    y = vstack([csr_array(part.y) for part in parts], format="csr")
    if train.kept is not None and test.kept is not None:
        pairs = zip(train.kept.items(), test.kept.values(), strict=True)
        train = replace(train, kept={name: first + second for (name, first), second in pairs})
    groups = None if train.groups is None else np.hstack([train.groups, np.asarray(test.groups)])
    known = None
    if any(part.known is not None for part in parts):
        known = np.vstack([np.ones(p.y.shape, bool) if p.known is None else p.known for p in parts])
    cut = np.arange(y.shape[0]) < train.y.shape[0]
    return replace(train, x=x, y=y, train=cut, groups=groups, known=known)


def locate(source: Any) -> Source:
    from mljax.data import digits, readers
    from mljax.data.source import unpacked_name

    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return Source("frame", "DataFrame", partial(readers.read_frame, source))
    if hasattr(source, "collect"):
        raise DataError(f"The source is a {type(source).__name__}. Call its collect() first.")
    if hasattr(source, "__arrow_c_stream__"):
        return Source("frame", type(source).__name__, partial(readers.read_arrow, source))
    if isinstance(source, Path) and str(source) in catalog.CATALOG and not source.is_file():
        source = str(source)
    if not isinstance(source, str) or source not in catalog.CATALOG:
        path = _existing(source)
        whole, blocks = partial(readers.read_file, path), partial(readers.read_blocks, path)
        return Source(unpacked_name(path).stem, os.fspath(source), whole, blocks)
    if source == "digits":
        return Source(source, source, lambda _: digits.table())
    paths = [path for path in catalog.fetch(source) if path.suffix != ".xml"]
    return Source(source, source, partial(readers.read_parts, paths))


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
