"""The padding rule. Code is compiled for one shape, so nearby sizes are rounded up to share it."""

from typing import Any

import numpy as np


def padded_size(size: int, *, least_step: int, per_doubling: int = 4) -> int:
    """`size`, rounded up to one of `per_doubling` sizes between two powers of 2."""
    step = max(2 ** int(size).bit_length() // (2 * per_doubling), least_step)
    return step * max(-(-size // step), 1)


def pad_rows(array: Any, rows: int) -> Any:
    """A NumPy array or SciPy CSR matrix, with zeros added to make `rows` rows."""
    if isinstance(array, np.ndarray):
        return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))
    array = array.copy()
    array.resize(rows, array.shape[1])
    return array


def row_numbers(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's row numbers in order, padded with other rows to the longest, and its new mask."""
    rows = np.argsort(~masks, axis=1, kind="stable")[:, : masks.sum(1).max()]
    return rows, np.take_along_axis(masks, rows, 1)
