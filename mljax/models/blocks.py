"""Scoring any number of rows with bounded memory and at most three compilations."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import _budget, _checks
from mljax.evaluation.scaling import Scaling, apply

scaled = jax.jit(apply)

HEIGHTS = (16, 128, 1024)
_MOST_SHORT_BLOCKS = 4  # A batch that needs more takes the next height.
_MOST_CELLS = 2**24  # Of one dense block of features.
_WIDEST_DENSE = 2**14


def precision(params: Any) -> np.dtype:
    """The float type that `params` were fitted in."""
    return next(leaf.dtype for leaf in jax.tree.leaves(params) if leaf.dtype.kind == "f")


def evaluate(
    learner: Any, params: Any, x: Any, scaling: Scaling | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and predictions for a dense or sparse matrix, in the precision of `params`.

    `scaling` is applied to each block of features first.
    """
    x, dtype = x.tocsr() if sparse.issparse(x) else x, precision(params)
    shifts = scaling is not None and np.any(scaling.shift)
    rows, stays_sparse = (
        x.shape[0],
        sparse.issparse(x) and x.shape[1] > _WIDEST_DENSE and not shifts,
    )
    height = _height(rows, 1 if stays_sparse else x.shape[1])
    _budget.require(_budget.holding(params), "This model")
    scores, predicted = [], []
    with jax.enable_x64(dtype == np.float64):
        params = jax.device_put(params)
        # An empty batch takes one block too, which gives the results their width.
        for start in range(0, max(rows, 1), height):
            block = (_sparse_block if stays_sparse else _block)(x, start, height, dtype)
            values = learner.scores(params, block if scaling is None else scaled(scaling, block))
            # Slicing a JAX array would compile once for each length.
            scores.append(np.asarray(values)[: rows - start])
            predicted.append(np.asarray(learner.decide(params, values))[: rows - start])
    return _finite(np.concatenate(scores)), np.concatenate(predicted)


def _height(rows: int, features: int) -> int:
    height = next((h for h in HEIGHTS if rows <= _MOST_SHORT_BLOCKS * h), HEIGHTS[-1])
    return min(height, max(_MOST_CELLS // max(features, 1), 1))


def _block(x: Any, start: int, height: int, dtype: np.dtype) -> np.ndarray:
    """`height` rows from `start`, dense, with zeros past the end of `x`."""
    rows = _checks.numeric(x[start : start + height], "x")
    block = np.zeros((height, x.shape[1]), dtype)
    with np.errstate(over="ignore"):
        block[: len(rows)] = rows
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
    block.resize(height, x.shape[1])
    return _checks.features(block)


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
