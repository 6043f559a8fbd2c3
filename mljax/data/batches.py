"""A source's rows for a model to predict on, so few at a time that its size does not matter."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from mljax.data import assembly, limits, loading, missing, shaped, tfidf
from mljax.data.columns import labels, merging, text
from mljax.data.columns.encoding import Encoding
from mljax.data.errors import about, counted, fold_notices, notice
from mljax.data.options import Options
from mljax.data.table import Table

MOST_ROWS = 1024
WIDE_LABELS = 2**13
_MOST_CHARACTERS = 2**20  # Terms take over a hundred times the memory of their text.


class Batch(NamedTuple):
    x: Any
    """Sparse features."""
    kept: dict[str, list[str]]
    y: Any
    """An array or None. Many labels may be a CSR array."""
    is_measured: np.ndarray
    """False for a row that has no value at all."""
    known: np.ndarray | None


def most_rows(label_count: int) -> int:
    """In a batch. Its scores are dense, so with many labels it has fewer."""
    return MOST_ROWS if label_count <= WIDE_LABELS else 128 if label_count <= 2**18 else 16


def for_each(source: Any, encoding: Encoding, use: Callable[[Batch], None], **reading: Any) -> bool:
    """Call `use` on all the rows in order, empty ones too. `reading` has options of `load`.

    Returns whether the batches' labels stand for the whole source, so that they can be measured.
    """
    options = Options(encoding=encoding, **reading)
    terms = tfidf.Transform(encoding["text"]["vocabulary"]) if "text" in encoding else None
    found = loading.locate(source)
    extremes, unlabelled, parts = [], False, 0
    with about(found.title), limits.within_memory(), closing(_tables(found, options)) as tables:
        for table in tables:
            table, separate = loading.with_labels_file(table, options)
            columns = assembly.read(
                table, options, sparse=True, separate=separate, fills_empty=True
            )
            for batch in _batches(columns, terms, options, keeps_empty=table.merged is None):
                use(batch)
            if (y := columns.y) is None:
                unlabelled = True
            else:  # Each label's least and greatest value. A lone row counts once.
                extremes += [y.sum(0) == y.shape[0], y.sum(0) > 0][: y.shape[0]]
            parts += 1
        if parts > 1:
            fold_notices()
        is_whole = not unlabelled or options.settled("missing_labels") == "mask"
        if extremes and not is_whole:
            notice("A long stretch of it has no labels that can be used, so none are.")
    if is_labelled := bool(extremes) and is_whole:
        loading.warn_if_constant(np.array(extremes), found.title, options)
    return is_labelled


def _tables(found: loading.Source, options: Options) -> Generator[Table, None, None]:
    """Lines that are matched by a key may be anywhere, so such a file is read whole."""
    if found.read_blocks and options.labels_file is None:
        with closing(found.read_blocks(options)) as blocks:
            if (first := next(blocks, None)) is not None and not merging.keys(first, options):
                yield from chain([first], blocks)
                return
    yield found.read(options)


def _batches(
    columns: assembly.Columns, terms: tfidf.Transform | None, options: Options, *, keeps_empty: bool
) -> Iterator[Batch]:
    table, encoding, y, known, x, gaps, places = columns
    means = np.array(encoding["fill"][: x.shape[1]])
    if gaps:
        x = missing.filled(x, means)
        notice(f"Filled {counted(gaps, 'missing value')} with the means of training rows.")
    # One more row, the last, stands for every empty one.
    order = table.with_empty_rows() if keeps_empty else np.arange(len(table))
    if len(order) > len(table):
        notice(
            f"It has {counted(len(table.empty), 'row')} of empty cells, first at {table.unit} "
            f"{table.empty[0]}. Each gets the prediction for a row of which nothing is known."
        )
    x = vstack([x, csr_array(means[None])], format="csr")
    documents = [*text.documents(table, places, options), ""]
    kept = {name: [*texts, ""] for name, texts in (text.kept(table, options) or {}).items()}
    height = most_rows(len(encoding["labels"]))
    count = max(len(order) / height, sum(map(len, documents)) / _MOST_CHARACTERS)
    is_blank = np.zeros(len(table) + 1, bool)
    for rows in np.array_split(order, min(math.ceil(count), len(order))):
        features = x[rows]
        if terms:
            found = terms([documents[row] for row in rows])
            features = shaped.beside(features, encoding["text"].get("ranges"), found)
            is_blank[rows] = np.diff(found.indptr) == 0
        yield Batch(
            features,
            {name: [texts[row] for row in rows] for name, texts in kept.items()},
            None if y is None else y[rows] if y.shape[1] > WIDE_LABELS else labels.dense(y[rows]),
            rows >= 0,
            None if known is None else known[rows],
        )
    text.notice_blank(table, places, is_blank[:-1])
