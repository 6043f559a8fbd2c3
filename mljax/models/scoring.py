"""Scoring any number of rows with bounded memory and at most three compilations."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import checks
from mljax.evaluation import pipeline
from mljax.learners.contract import Learner
from mljax.metrics import _formulas, registry
from mljax.runtime import budget
from mljax.runtime.padding import pad_rows, padded_size

HEIGHTS = (16, 128, 1024)
_MOST_SHORT_BLOCKS = 4  # A batch that needs more takes the next height.
_MOST_ENTRIES = 2**24  # Of one dense block of features.
_WIDEST_DENSE = 2**14


def evaluate(learner: Learner, fitted: pipeline.Fitted, x: Any) -> tuple[np.ndarray, np.ndarray]:
    """The scores and predictions for a dense or sparse matrix, in the precision of the params."""
    x, (rows, features) = x.tocsr() if sparse.issparse(x) else x, x.shape
    shifts = fitted.scaling is not None and np.any(fitted.scaling.shift)
    stays_sparse = sparse.issparse(x) and features > _WIDEST_DENSE and learner.sparse and not shifts
    height = _height(rows, 1 if stays_sparse else features)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(fitted.params))
    budget.require(budget.baseline(size), "This model")

    dtype, blocks = _precision(fitted.params), []
    with jax.enable_x64(dtype == np.float64):
        fitted = jax.device_put(fitted)
        # An empty batch takes one block too, which gives the results their width.
        for start in range(0, max(rows, 1), height):
            block = (_sparse_block if stays_sparse else _block)(x, start, height, dtype)
            blocks.append(jax.device_get(pipeline.infer(learner, fitted, block)))
    scores, predicted = (np.concatenate(parts)[:rows] for parts in zip(*blocks, strict=True))
    return _finite(scores), predicted


def standard_metrics(
    y: np.ndarray, scores: np.ndarray, predicted: np.ndarray, known: np.ndarray | None = None
) -> dict[str, float]:
    """Most metrics do not add up over blocks, so all the rows are padded and measured at once."""
    rows = padded_size(len(y), least_step=HEIGHTS[-1], per_doubling=1)
    arrays = (pad_rows(array, rows) for array in (y > 0, scores, predicted, np.ones(len(y), bool)))
    weighting = {} if known is None else {"known": pad_rows(known, rows)}
    metrics = tuple(map(registry.resolve, registry.STANDARD))
    with jax.enable_x64(scores.dtype == np.float64):
        values, _ = pipeline.compiled_measure(metrics, *arrays, True, weighting)
    return dict(zip(registry.STANDARD, np.asarray(values).tolist(), strict=True))


def label_metrics(
    y: np.ndarray, predicted: np.ndarray, known: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each label's precision, recall, F1 and support. 0/0 is 0, or NaN if no cell is `known`."""
    known = np.ones(y.shape, bool) if known is None else known
    y, predicted = (y > 0) & known, (predicted > 0) & known
    counts = _formulas.Counts(*(cells.sum(0) for cells in (y & predicted, y, predicted)))
    values = {}
    for fraction in (_formulas.precision, _formulas.recall, _formulas.f1):
        part, whole = fraction(counts)
        values[fraction.__name__] = np.where(known.any(0), part / np.maximum(whole, 1), np.nan)
    return values | {"support": np.asarray(counts.true)}


def _precision(params: Any) -> np.dtype:
    """The float type that `params` were fitted in."""
    floats = (leaf.dtype for leaf in jax.tree.leaves(params) if leaf.dtype.kind == "f")
    return next(floats, np.dtype(np.float32))


def _height(rows: int, features: int) -> int:
    height = next((h for h in HEIGHTS if rows <= _MOST_SHORT_BLOCKS * h), HEIGHTS[-1])
    return min(height, max(_MOST_ENTRIES // max(features, 1), 1))


def _block(x: Any, start: int, height: int, dtype: np.dtype) -> np.ndarray:
    """`height` rows from `start`, dense, with zeros past the end of `x`."""
    rows = checks.numeric(x[start : start + height], "x")
    with np.errstate(over="ignore"):
        block = pad_rows(rows.astype(dtype), height)
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise ValueError(
            f"x[{start + row}, {column}] is {rows[row, column]}, which is not finite in "
            f"{dtype.name}. Impute, rescale or drop it."
        )
    return block


def _sparse_block(x: Any, start: int, height: int, dtype: np.dtype) -> Any:
    """As `_block`. Each doubling of the entries that a block holds may cost four compilations."""
    with np.errstate(over="ignore"):
        block = x[start : start + height].astype(dtype)
    for row in block.tocoo().row[~np.isfinite(block.data)][:1]:
        _block(x, start + row, 1, dtype)  # Raises the error.
    return checks.features(pad_rows(block, height))


def _finite(scores: np.ndarray) -> np.ndarray:
    """A NaN is below no threshold and above none, so it would pass for a row without labels."""
    failed = np.flatnonzero(~np.isfinite(scores).all(1))
    if len(failed):
        raise ValueError(
            f"The scores of {len(failed):,} of {len(scores):,} rows are not finite, first of "
            f"x[{failed[0]}]. Either the fit diverged, or the features are too large for "
            f"{scores.dtype.name}. Scale them."
        )
    return scores
