"""A metric's arguments when they are no rows × labels arrays: a `TopK`, or sparse predictions."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax import checks
from mljax.checks import sparse_labels
from mljax.metrics import _inputs, _tally
from mljax.metrics._declaration import Definition
from mljax.metrics._formulas import Counted
from mljax.metrics._inputs import TopK
from mljax.metrics._tally import Tally
from mljax.ops.sparse import Rows


def are_sparse_sets(y: Any, predicted: Any, counted: Counted) -> bool:
    if not (hasattr(predicted, "tocsr") and sparse_labels.stay_sparse(y) and _is_plain(counted)):
        return False
    return sparse_labels.is_binary(predicted) or sparse_labels.stay_sparse(predicted)


def of_sets(
    metric: Definition, y: Any, predicted: Any, counted: Counted, average: bool, **options: Any
) -> Array:
    counted = _checked(counted, y.shape, predicted.shape, "predicted")
    y, predicted = sparse_labels.as_rows(y), sparse_labels.ones(predicted, "predicted")
    weight = np.where(counted.where, 1.0 if counted.weight is None else counted.weight, 0)
    tally = Tally(None, predicted[_owners(y), y.columns], predicted.sum(1), predicted.T @ weight)
    return _tally.value(metric, y, tally, counted, average, **options)


def of_top(
    metric: Definition, y: Any, top: TopK, counted: Counted, average: bool, **options: Any
) -> Array:
    """A label that is not listed ranks below all that are."""
    from scipy.sparse import issparse

    name, k = metric.formula.__name__, options.get("k", 1)
    if "k" not in options and name != "one_error":
        raise ValueError(f"{name} needs the scores of all the labels, and not only the top k.")
    if not checks.is_concrete(y, top) or not _is_plain(counted):
        raise ValueError("A top k is measured outside jit, with one row mask and without known=.")
    labels, scores = map(np.asarray, top)
    y = y if issparse(y) else checks.labels(checks.label_matrix(y))
    counted = _checked(counted, y.shape, (len(labels), y.shape[1]), "the top k")
    if labels.ndim != 2 or labels.shape[1] < k:
        raise ValueError(f"k is {k}, but the top k has shape {labels.shape}. Ask top_k for more.")
    if not len(labels):
        return jnp.array(np.nan if average else [])
    if not 0 <= labels.min() <= labels.max() < y.shape[1]:
        found = f"{labels.min()} to {labels.max()}"
        raise ValueError(f"The top k has the labels {found}, but y has 0 to {y.shape[1] - 1}.")
    y = sparse_labels.as_rows(y)
    is_here = labels[_owners(y)] == y.columns[:, None]
    tally = Tally(np.where(is_here.any(1), is_here.argmax(1) + 1, y.width))
    values = _tally.value(metric, y, tally, counted, average, **options)
    failed = np.isnan(scores).any(1) & counted.where
    return values * np.where(failed.any() if average else failed, np.nan, 1).astype(values.dtype)


def _is_plain(counted: Counted) -> bool:
    return (
        counted.known is None
        and checks.is_concrete(counted)
        and max(np.ndim(counted.where), np.ndim(counted.weight)) <= 1
    )


def _checked(counted: Counted, shape: tuple, other: tuple, name: str) -> Counted:
    if shape != other:
        raise ValueError(
            f"y and {name} must have the same rows and labels, but have shapes {shape} and {other}."
        )
    rows = np.ones((shape[0], 1), bool)
    return _inputs.arrays(rows, rows, counted, name)[2]


def _owners(y: Rows) -> np.ndarray:
    """The row of each entry, and 0 for the padding."""
    owners = np.repeat(np.arange(len(y)), np.diff(y.starts))
    return np.pad(owners, (0, len(y.values) - len(owners)))
