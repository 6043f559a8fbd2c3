"""Warnings about features that float32 would silently get wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from mljax.checks import distance_errors
from mljax.messages import warning

_SAMPLE_ROWS = 128
_FLOAT64 = "or turn on float64 with JAX_ENABLE_X64=1"
_DWARFS = 1e3  # A column with values this many times the usual size.
_PARALLEL = 1e-4  # Among cosines this near to 1, rounding decides who is whose neighbour.

_names: ContextVar[Sequence[Any] | None] = ContextVar("feature_names", default=None)


@contextmanager
def naming(features: Sequence[Any] | None) -> Iterator[None]:
    """Have the warnings within call the features by these names, and not by their numbers."""
    token = _names.set(features)
    try:
        yield
    finally:
        _names.reset(token)


def warn_of_rounding(x: Any, where: np.ndarray, *, distances: bool) -> None:
    """For features about to be used in float32. `distances` says that those between rows count."""
    if x.dtype == np.float32 and not distances:
        return
    rows = np.flatnonzero(where)
    sample, columns = _sample(x, rows)
    text = None if x.dtype == np.float32 else _rounded_column(sample, columns)
    if text is None and distances:
        text = _wrong_distances(x, rows, sample)
    if text is not None:
        warning.warn(text)


def warn_of_dwarfing_column(x: Any, where: np.ndarray, title: str) -> None:
    """For a fit in float32 that has not converged: the column that is likely to be the cause."""
    rows = np.flatnonzero(where)
    sample, columns = _sample(x, rows)
    middle = np.zeros(x.shape[1])
    middle[columns] = np.ma.median(np.ma.masked_invalid(sample), 0).filled(0)
    sample = np.where(np.isnan(sample), middle[columns], sample)  # Gaps that a sweep imputes.
    extremes = np.where(np.isnan(extremes := _extremes(x[rows])), middle, extremes)
    spreads = _spreads(sample)
    usual = min(np.median(spreads[spreads > 0]), 1) if spreads.any() else 1
    # The spread of values matters most, but a learner that does not centre also feels an offset.
    for sizes in (np.abs(extremes - middle), np.abs(extremes)):
        end, column = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[end, column] > _DWARFS * usual:
            warning.warn(
                f"{title} did not converge. {_feature(column)} is the likely cause: it reaches "
                f"{extremes[end, column]:.3g}, from a median of {middle[column]:.3g}. Replace any "
                f"missing-value codes and wild values, scale the features, {_FLOAT64}."
            )
            return


def warn_of_parallel_rows(unit_rows: Any, where: np.ndarray, title: str) -> None:
    """For a learner that goes by cosines, which one huge column makes all but equal."""
    sample, columns = _sample(unit_rows, np.flatnonzero(where))
    cosines = np.abs(sample @ sample.T)[np.triu_indices(len(sample), 1)]
    if len(columns) > 1 and len(cosines) and np.median(cosines) > 1 - _PARALLEL:
        warning.warn(
            f"{_feature(columns[np.abs(sample).sum(0).argmax()])} is so large that the rows all "
            f"point one way, and {title} can hardly tell them apart. Scale the features."
        )


def _rounded_column(sample: np.ndarray, columns: np.ndarray) -> str | None:
    """Of a column whose spread its offset would swamp."""
    errors = np.abs(sample - sample.astype(np.float32))
    error, spread = errors.max(0), np.ptp(sample, axis=0)
    # Below 1e-12 of its size, a column's spread is float64's own rounding.
    lost = (error > 0.01 * spread) & (spread > 1e-12 * np.abs(sample[0]))
    # A few other values, such as 0 for an unknown time, widen the spread and mend nothing.
    if (large := np.flatnonzero(error > 1e-3)).size:
        lost[large] |= np.median(errors[:, large], 0) > 0.005 * _spreads(sample[:, large])
        lost &= spread > 0
    if not lost.any():
        return None
    return _offset_message(columns[lost.argmax()], np.median(sample[:, lost.argmax()]))


def _wrong_distances(x: Any, rows: np.ndarray, sample: np.ndarray) -> str | None:
    fault = distance_errors.find(x, rows, sample)
    if fault is None:
        return None
    if fault.from_offset:
        return _offset_message(fault.column, fault.value)
    return (
        f"{_feature(fault.column)} puts groups of rows too far apart for float32 to measure the "
        "distances within them, as a timestamp or a missing-value code such as -999 does. "
        f"Replace such codes, scale the features, {_FLOAT64}."
    )


def _offset_message(column: int, value: float) -> str:
    return (
        f"{_feature(column)} lies near {value:.2g} and varies too little for float32 to keep it. "
        f"Subtract its offset first, {_FLOAT64}."
    )


def _feature(column: Any) -> str:
    names = _names.get()
    return f"Feature {column}" if names is None else f"Feature {str(names[column])!r}"


def _extremes(x: Any) -> np.ndarray:
    """Each column's least and greatest value, gaps aside."""
    if isinstance(x, np.ndarray):
        return np.stack([np.fmin.reduce(x), np.fmax.reduce(x)])
    return np.stack([end(axis=0).toarray().ravel() for end in (x.nanmin, x.nanmax)])


def _spreads(sample: np.ndarray) -> np.ndarray:
    """Each column's interquartile range, or its whole range if that is 0."""
    low, high = np.quantile(sample, [0.25, 0.75], axis=0)
    return np.where(high > low, high - low, np.ptp(sample, axis=0))


def _sample(x: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of `rows`, and the numbers of their columns: of sparse rows, only those in use."""
    if len(rows) > _SAMPLE_ROWS:
        rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
    if isinstance(x, np.ndarray):
        return x[rows].astype(np.float64), np.arange(x.shape[1])
    columns = np.union1d(x[rows].indices, [0])
    return x[rows][:, columns].toarray().astype(np.float64), columns
