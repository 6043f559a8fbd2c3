"""Filling missing features with means that only the training rows have shaped."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


def count(x: Any) -> int:
    """How many entries of `x`, dense or CSR, are NaN."""
    return int(np.isnan(x if isinstance(x, np.ndarray) else x.data).sum())


def gaps(x: Any) -> Any:
    """A sparse mask of the entries of `x` that are NaN."""
    if isinstance(x, np.ndarray):
        return csr_array(np.isnan(x))
    mask = csr_array((np.isnan(x.data), x.indices, x.indptr), x.shape, copy=True)
    mask.eliminate_zeros()
    return mask


def training_means(x: Any, train: np.ndarray | None = None) -> np.ndarray:
    """Each column's mean over the `train` rows, skipping NaN; 0 where those have no value."""
    rows = np.ones(x.shape[0], bool) if train is None else np.asarray(train, bool)
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(x, np.ndarray):
            counted = ~np.isnan(x) & rows[:, None]
            totals, counts = x.sum(0, where=counted), counted.sum(0)
        else:
            part = x[rows]
            absent, width = np.isnan(part.data), x.shape[1]
            totals = np.bincount(part.indices[~absent], part.data[~absent], width)
            counts = rows.sum() - np.bincount(part.indices[absent], minlength=width)
    return np.nan_to_num(totals / np.maximum(counts, 1))


def filled(x: Any, means: Any) -> Any:
    """A copy of `x`, dense or CSR, with each NaN replaced by its column's entry in `means`."""
    means = np.asarray(means, x.dtype)
    if isinstance(x, np.ndarray):
        return np.where(np.isnan(x), means, x)
    x = x.copy()
    absent = np.isnan(x.data)
    x.data[absent] = means[x.indices[absent]]
    return x
