"""Whether float32 gets the distances between near rows wrong, found by trying it on some rows.

Learners take ‖a‖² + ‖b‖² − 2a·b about the row nearest the mean, which for sparse rows is 0 outside
the full columns. That errs by a share of ‖a‖², however close b is.
"""

from typing import Any, NamedTuple

import numpy as np

_PROBES = 32  # Rows taken at random, and again as many from the farthest.
_NEIGHBOURS = 16
_BLOCK_ENTRIES = 2**20

# The limits, on squared distances:
_EXACT = 2**21  # Up to this length, rows of whole numbers such as word counts are not rounded.
_PLAINLY_SAFE = 300  # No row is further out than this many times the spacing of a sample.
_MISORDERED = 0.02  # The error, against the step from one neighbour to the next.
_MISMEASURED = 2e-3  # The error, against the distance itself.
_REMOTE = 1e9  # A row's distance, against the spacing. From there all other rows look alike.


class Fault(NamedTuple):
    column: int
    value: float  # In the row that fares worst.
    from_offset: bool  # Centring the features before rounding them would cure it.


def find(x: Any, rows: np.ndarray, sample: np.ndarray) -> Fault | None:
    """The column to blame, if any, for the distances among `rows` of an array or a CSR matrix."""
    longest = _lengths(x)[rows].max()
    if len(rows) < 3 or (longest < _EXACT and (sample == sample.round()).all()):
        return None
    spacings = _spacings(sample)
    if longest <= _PLAINLY_SAFE * np.quantile(spacings, 0.1):
        return None
    origin = _origin(x, rows)
    lengths = np.concatenate([_lengths(_less(x[block], origin)) for block in _blocks(x, rows)])
    drawn = np.random.default_rng(0).permutation(len(rows))[:_PROBES]
    probes = np.r_[drawn, np.argsort(lengths)[-_PROBES:]]
    near, exact = _nearest(x, rows, rows[probes], origin)

    noise = 1e-12 * lengths[probes] + np.finfo(float).tiny  # That of `exact` itself.
    steps = np.maximum(np.ptp(exact, axis=1) / exact.shape[1], 1e-3 * exact[:, -1]) + noise
    reaches = exact[: len(drawn), -1][exact[: len(drawn), -1] > noise[: len(drawn)]]
    spacing = np.median(reaches if len(reaches) else spacings)

    def worst_probe(stored_as: type) -> int | None:
        def rounded(numbers: np.ndarray) -> Any:
            return _less(x[numbers], origin, stored_as).astype(np.float32)

        pairs = zip(rows[probes, None], near, strict=True)
        errors = (
            np.vstack([_squares(rounded(row), rounded(others)) for row, others in pairs]) - exact
        )
        misordered = np.minimum(np.abs(np.diff(errors)).mean(1) / (2 * steps), 1)[: len(drawn)]
        if misordered.mean() > _MISORDERED:
            return probes[misordered.argmax()]
        mismeasured = (np.abs(errors) / np.maximum(exact, spacing)).max(1)
        if mismeasured.max() > _MISMEASURED:
            return probes[mismeasured.argmax()]
        return probes[-1] if lengths.max() > _REMOTE * spacing else None

    if (worst := worst_probe(np.float32)) is None:
        return None
    row, from_offset = _dense(x[rows[[worst]]])[0], worst_probe(np.float64) is None
    far = np.abs(row if from_offset else row - origin)
    return Fault(int(far.argmax()), row[far.argmax()], from_offset)


def _dense(x: Any) -> np.ndarray:
    return x if isinstance(x, np.ndarray) else x.toarray()


def _spacings(sample: np.ndarray) -> np.ndarray:
    """From each row to one that is near. In one dimension the very nearest is close by chance."""
    centred = sample - np.median(sample, 0)
    squares = np.sort(_squares(centred, centred), axis=1)
    equal = (squares <= 1e-13 * _lengths(centred)[:, None]).sum(1)
    found = squares[np.arange(len(squares)), np.minimum(equal + 4, len(squares) - 1)]
    return found[found > 0] if found.any() else np.ones(1)


def _origin(x: Any, rows: np.ndarray) -> np.ndarray:
    if not isinstance(x, np.ndarray):
        x, origin = x[rows], np.zeros(x.shape[1])
        full = np.flatnonzero(np.bincount(x.indices, minlength=len(origin)) == len(rows))
        origin[full] = _origin(x[:, full].toarray(), np.arange(len(rows)))
        return origin
    mean = sum(x[block].sum(0, np.float64) for block in _blocks(x, rows)) / len(rows)
    lengths = np.concatenate([_lengths(x[block] - mean) for block in _blocks(x, rows)])
    return x[rows[lengths.argmin()]].astype(np.float64)


def _nearest(
    x: Any, rows: np.ndarray, probes: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of each probe's nearest other rows, and their squared distances in float64."""
    points, count = _less(x[probes], origin), min(_NEIGHBOURS, len(rows) - 1)
    near, squares = np.empty((len(probes), 0), int), np.empty((len(probes), 0))
    for block in _blocks(x, rows):
        found = np.where(
            probes[:, None] == block, np.inf, _squares(points, _less(x[block], origin))
        )
        near, squares = (
            np.hstack([near, np.broadcast_to(block, found.shape)]),
            np.c_[squares, found],
        )
        order = np.argsort(squares)[:, :count]
        near, squares = np.take_along_axis(near, order, 1), np.take_along_axis(squares, order, 1)
    return near, np.maximum(squares, 0)


def _blocks(x: Any, rows: np.ndarray) -> list[np.ndarray]:
    entries = len(rows) * (2 * _PROBES + x.size / x.shape[0])
    return np.array_split(rows, min(1 + int(entries / _BLOCK_ENTRIES), len(rows)))


def _less(x: Any, origin: np.ndarray, dtype: type = np.float64) -> Any:
    if isinstance(x, np.ndarray):
        return x.astype(dtype) - origin.astype(dtype)
    x = x.astype(dtype)
    x.data -= origin[x.indices].astype(dtype)
    return x


def _squares(a: Any, b: Any) -> np.ndarray:
    return _lengths(a)[:, None] + _lengths(b) - 2 * _dense(a @ b.T)


def _lengths(x: Any) -> np.ndarray:
    """Each row's sum of squares."""
    if isinstance(x, np.ndarray):
        return np.einsum("ij,ij->i", x, x, dtype=np.result_type(x, np.float32))
    return np.asarray(x.astype(np.float64).power(2).sum(1)).ravel()
