"""The padding rule. Code is compiled for one shape, so nearby sizes are rounded up to share it."""

from typing import Any

import numpy as np


def padded_size(size: int, *, least_step: int, per_doubling: int = 4) -> int:
    """`size`, rounded up to one of `per_doubling` sizes between two powers of 2."""
    step = max(2 ** int(size).bit_length() // (2 * per_doubling), least_step)
    return step * max(-(-size // step), 1)


def shared_rows(rows: int) -> int:
    """Rounded up in steps of 3% to 6%, or of 16 rows."""
    return padded_size(rows, least_step=16, per_doubling=16)


def neighbour_capacity(k: int) -> int:
    """The capacity for `k` neighbours. Each costs a pass, so the usual 10 get no more."""
    return 10 if k <= 10 else padded_size(k, least_step=8)


def pad_rows(array: Any, rows: int) -> Any:
    """A NumPy array or SciPy CSR matrix, with zeros added to make `rows` rows."""
    if isinstance(array, np.ndarray):
        return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))
    array = array.copy()
    array.resize(rows, array.shape[1])
    return array


def row_numbers(masks: np.ndarray, length: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's row numbers in order, and its new mask.

    They are padded to `length`, or else to the longest, with other rows from the end.
    """
    length = length or masks.sum(1).max()
    rows = [np.append(np.flatnonzero(mask), np.flatnonzero(~mask)[::-1])[:length] for mask in masks]
    return np.array(rows, np.int32), np.arange(len(rows[0])) < masks.sum(1, keepdims=True)
