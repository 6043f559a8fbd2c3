"""Warnings about features that float32 would silently get wrong. They look at a sample of rows."""

import warnings
from typing import Any

import numpy as np

_SAMPLE_ROWS = 128
_EPS = float(np.finfo(np.float32).eps)
_FLOAT64 = "or turn on float64 with JAX_ENABLE_X64=1"


def warn_of_rounded_columns(x: Any, where: np.ndarray) -> None:
    """For features about to be cast to float32: a column whose spread its offset would swamp."""
    sample, columns = _sample(x, where)
    error, spread = np.abs(sample - sample.astype(np.float32)).max(0), np.ptp(sample, axis=0)
    # Below 1e-12 of its size, a column's spread is float64's own rounding.
    lost = (error > 0.01 * spread) & (spread > 1e-12 * np.abs(sample[0]))
    if lost.any():
        column = lost.argmax()
        warnings.warn(
            f"Feature {columns[column]} lies near {np.median(sample[:, column]):.2g} and varies "
            f"too little for float32 to keep it. Subtract its offset first, {_FLOAT64}.",
            stacklevel=4,
        )


def warn_of_distant_groups(x: Any, where: np.ndarray, dtype: np.dtype) -> None:
    """For learners that take distances: rows so far out that rounding rivals their spacing."""
    if dtype != np.float32:
        return
    sample, columns = _sample(x, where)
    if isinstance(x, np.ndarray):  # Learners do not centre sparse rows.
        sample -= sample[np.square(sample - sample.mean(0)).sum(1).argmin()]
    norms = np.square(sample).sum(1)
    if norms.max() < 2**22 and (sample == sample.round()).all():
        return  # Small whole numbers are exact.
    squares = norms[:, None] + norms - 2 * sample @ sample.T
    squares = np.where(squares > 1e-13 * norms[:, None], squares, np.inf)  # Not duplicates.
    # In one dimension the very nearest row is close by chance, so look a few rows further.
    spacing = np.sort(squares, axis=1)[:, min(4, len(sample) - 1)]
    if (_EPS * norms > 0.01 * spacing).mean() > 0.1:
        column = columns[np.square(sample).sum(0).argmax()]
        warnings.warn(
            f"Feature {column} puts groups of rows too far apart for float32 to "
            "measure the distances within them, as a missing-value code such as -999 does. "
            f"Replace such codes, scale the features, {_FLOAT64}.",
            stacklevel=4,
        )


def _sample(x: Any, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and the numbers of their columns: of sparse rows, only those in use."""
    rows = np.flatnonzero(where)
    if len(rows) > _SAMPLE_ROWS:
        rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
    if isinstance(x, np.ndarray):
        return x[rows].astype(np.float64), np.arange(x.shape[1])
    columns = np.union1d(x[rows].indices, [0])
    return x[rows][:, columns].toarray().astype(np.float64), columns
