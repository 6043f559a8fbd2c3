"""The figures that describe a multi-label data set, and what in it deserves a warning."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mljax.data import shaped
from mljax.data.columns.labels import patterns
from mljax.data.dataset import Dataset
from mljax.data.errors import counted, listed, shown
from mljax.data.missing import training_means

UNEVEN_SCALES = 100
"""The ratio of two features' standard deviations from which one drowns the other in a distance."""


def summarise(data: Dataset) -> dict[str, Any]:
    """JSON data. An unlabelled set has no label figures."""
    x = csr_array(data.x)
    summary: dict[str, Any] = {
        "name": data.name,
        "rows": x.shape[0],
        "features": x.shape[1],
        "labels": len(data.label_names),
        "training_rows": None if data.train is None else int(data.train.sum()),
        "nonzero_features": float(np.count_nonzero(x.data) / x.shape[0] / x.shape[1]),
    }
    # Terms are rare and small by nature, so only the other features can be faulty.
    others = shaped.columns(data.x).shape[1]
    if others < x.shape[1]:
        summary["text_terms"] = x.shape[1] - others
    warnings = list(_row_warnings(x, data.y))
    if others:
        warnings += _feature_warnings(x[:, :others], data.feature_names)
    if data.y is not None:
        summary |= _label_figures(data.y, data.known, data.label_names)
        if data.known is not None:
            summary["known"] = dict(zip(data.label_names, data.known.sum(0).tolist(), strict=True))
        warnings = [*_label_warnings(data.y, data.known, data.label_names), *warnings]
    return summary | {"warnings": warnings}


def label_shares(y: Any, known: np.ndarray | None) -> np.ndarray:
    """Each label's share of the rows that know it."""
    return y.sum(0) / (y.shape[0] if known is None else np.maximum(known.sum(0), 1))


def label_correlation(y: Any, known: np.ndarray | None = None) -> np.ndarray:
    """Pearson's, between two labels over the rows that know both. NaN if either is constant."""
    counts = csr_array(y).astype(float)
    if known is None:
        rows, share = y.shape[0], label_shares(y, None)[:, None]
    else:
        rows = np.maximum(known.T.astype(float) @ known, 1)
        share = counts.T @ known / rows
    together = (counts.T @ counts).toarray() / rows
    spread = np.where((share > 0) & (share < 1), np.sqrt(share * (1 - share)), np.nan)
    return np.clip((together - share * share.T) / (spread * spread.T), -1, 1)


def _label_figures(y: Any, known: Any, names: Sequence[str]) -> dict[str, Any]:
    positives = y.sum(0)
    # With gaps, the counts that the labels would have at their shares of the known cells.
    counts = positives if known is None else y.shape[0] * label_shares(y, known)
    # A label's imbalance ratio is the commonest label's count over its own.
    ratios = counts.max() / counts[counts > 0]
    return {
        "cardinality": float(counts.sum() / y.shape[0]),
        "density": float(counts.sum() / y.shape[0] / y.shape[1]),
        "distinct_label_sets": len(set(patterns(y if known is None else y[known.all(1)]))),
        "mean_imbalance": float(ratios.mean()) if len(ratios) else None,
        "max_imbalance": float(ratios.max()) if len(ratios) else None,
        "positives": dict(zip(names, positives.tolist(), strict=True)),
    }


def _which(mask: np.ndarray, names: Sequence[str], noun: str, what: str) -> Iterator[str]:
    if mask.any():
        found = [names[j] for j in np.flatnonzero(mask).tolist()]
        yield f"{counted(len(found), noun)} {what}: {listed(found)}."


def _label_warnings(y: Any, known: Any, names: Sequence[str]) -> Iterator[str]:
    positives, rows = y.sum(0), np.array([y.shape[0]]) if known is None else known.sum(0)
    varies = (positives > 0) & (positives < rows)
    yield from _which(rows == 0, names, "label", "that no row knows")
    yield from _which((positives == 0) & (rows > 0), names, "constant label", "on no row")
    yield from _which((positives == rows) & (rows > 0), names, "constant label", "on every row")
    yield from _which(varies & (positives == 1), names, "label", "on only one row")
    first: dict[bytes, int] = {}
    repeats = np.array([first.setdefault(p, k) != k for k, p in enumerate(patterns(y.T))])
    yield from _which(varies & repeats, names, "duplicate label", "equal to an earlier one")
    if empty := int((y.sum(1) == 0).sum()):
        what = "label" if known is None else "label that is known to be true"
        yield f"{counted(empty, 'empty row')}, with no {what}."


def _row_warnings(x: Any, y: Any) -> Iterator[str]:
    if empty := int((np.diff(x.indptr) == 0).sum()):
        yield f"{counted(empty, 'row')} whose features are all zero."
    rows = [
        blake2b(x.indices[a:b].tobytes() + x.data[a:b].tobytes(), digest_size=16).digest()
        for a, b in zip(x.indptr[:-1], x.indptr[1:], strict=True)
    ]
    if repeats := len(rows) - len(set(rows)):
        differing = 0 if y is None else len(set(zip(rows, patterns(y), strict=True)))
        differing = max(0, differing - len(set(rows)))
        labels = f", {differing:,} of them with other labels" if differing else ""
        yield (
            f"{counted(repeats, 'duplicate row')}, with the features of an earlier row{labels}. "
            "A random split may put copies on both sides."
        )


def _feature_warnings(x: Any, names: Sequence[str]) -> Iterator[str]:
    rows, width = x.shape
    absent = np.isnan(x.data)
    gaps = np.bincount(x.indices[absent], minlength=width)
    yield from _which(gaps > 0, names, "feature", "with missing values, for --missing impute")
    columns, values = x.indices[~absent], x.data[~absent]
    zeros = rows - gaps - np.bincount(columns, minlength=width)
    low, high = np.where(zeros > 0, 0, np.inf), np.where(zeros > 0, 0, -np.inf)
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    yield from _which(high <= low, names, "constant feature", "of no use to a learner")
    means = training_means(x)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.bincount(columns, (values - means[columns]) ** 2, width) + zeros * means**2
        spread = np.sqrt(squares / np.maximum(rows - gaps, 1))
    # A rare word or a pixel at the border varies little, but is on the scale of the rest.
    varying = np.flatnonzero((high > low) & (zeros < 0.95 * rows))
    if not len(varying):
        return
    least, most = varying[spread[varying].argmin()], spread.argmax()
    if spread[most] >= UNEVEN_SCALES * spread[least]:
        yield (
            f"Very uneven feature scales: the standard deviation is {spread[most]:.3g} for "
            f"{shown(names[most])} but {spread[least]:.3g} for {shown(names[least])}. Distances "
            "follow the large ones, so consider scaling."
        )
