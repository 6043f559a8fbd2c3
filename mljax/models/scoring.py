"""Scoring any number of rows with bounded memory and at most three compilations."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import checks
from mljax.evaluation import pipeline
from mljax.learners.contract import Learner
from mljax.runtime import budget
from mljax.runtime.padding import pad_rows

HEIGHTS = (16, 128, 1024)
_MOST_SHORT_BLOCKS = 4  # A batch that needs more takes the next height.
_MOST_ENTRIES = 2**24  # Of one dense block of features.


def evaluate(
    learner: Learner, fitted: pipeline.Fitted, x: Any, first_row: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and predictions for a dense or sparse matrix, in the precision of the params.

    Messages count its rows from `first_row`.
    """
    x, (rows, features) = x.tocsr() if sparse.issparse(x) else x, x.shape
    shifts = fitted.scaling is not None and np.any(fitted.scaling.shift)
    is_wide = _height(rows, features) < _height(rows, 1)
    stays_sparse = sparse.issparse(x) and is_wide and learner.sparse and not shifts
    height = _height(rows, 1 if stays_sparse else features)
    fitted, dtype, blocks = uploaded(fitted), precision(fitted.params), []
    with jax.enable_x64(dtype == np.float64):
        # An empty batch takes one block too, which gives the results their width.
        for start in range(0, max(rows, 1), height):
            block = (_sparse_block if stays_sparse else _block)(x, start, height, dtype, first_row)
            blocks.append(jax.device_get(pipeline.infer(learner, fitted, block)))
    scores, predicted = (np.concatenate(parts)[:rows] for parts in zip(*blocks, strict=True))
    return _finite(scores, first_row), predicted


def uploaded(fitted: pipeline.Fitted) -> pipeline.Fitted:
    """For many calls of `evaluate`, which would each copy the params to the device."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(fitted.params))
    budget.require(budget.baseline(size), "This model")
    with jax.enable_x64(precision(fitted.params) == np.float64):
        return jax.device_put(fitted)


def precision(params: Any) -> np.dtype:
    """The float type that `params` were fitted in."""
    floats = (leaf.dtype for leaf in jax.tree.leaves(params) if leaf.dtype.kind == "f")
    return next(floats, np.dtype(np.float32))


def _height(rows: int, features: int) -> int:
    height = next((h for h in HEIGHTS if rows <= _MOST_SHORT_BLOCKS * h), HEIGHTS[-1])
    return min(height, max(_MOST_ENTRIES // max(features, 1), 1))


def _block(x: Any, start: int, height: int, dtype: np.dtype, first_row: int) -> np.ndarray:
    """`height` rows from `start`, dense, with zeros past the end of `x`."""
    rows = checks.numeric(x[start : start + height], "x")
    with np.errstate(over="ignore"):
        block = pad_rows(rows.astype(dtype), height)
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise ValueError(
            f"x[{first_row + start + row}, {column}] is {rows[row, column]}, which is not finite "
            f"in {dtype.name}. Impute, rescale or drop it."
        )
    return block


def _sparse_block(x: Any, start: int, height: int, dtype: np.dtype, first_row: int) -> Any:
    """As `_block`. Each doubling of the entries that a block holds may cost four compilations."""
    with np.errstate(over="ignore"):
        block = x[start : start + height].astype(dtype)
    for row in block.tocoo().row[~np.isfinite(block.data)][:1]:
        _block(x, start + row, 1, dtype, first_row)  # Raises the error.
    return checks.features(pad_rows(block, height))


def _finite(scores: np.ndarray, first_row: int) -> np.ndarray:
    """A NaN is below no threshold and above none, so it would pass for a row without labels."""
    failed = np.flatnonzero(~np.isfinite(scores).all(1))
    if len(failed):
        raise ValueError(
            f"The scores of {len(failed):,} of {len(scores):,} rows are not finite, first of "
            f"x[{first_row + failed[0]}]. Either the fit diverged, or the features are too large "
            f"for {scores.dtype.name}. Scale them."
        )
    return scores
