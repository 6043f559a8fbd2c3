"""The check of `groups`, for splits and learners alike."""

from typing import Any

import numpy as np

from mljax.checks.arrays import is_concrete


def numbered(groups: Any, n: int) -> np.ndarray | None:
    """Each row's group as a number from 0, in order of first appearance."""
    if groups is None:
        return None
    import pandas as pd

    values = np.asarray(groups, object)
    if values.shape != (n,):
        raise ValueError(f"groups must name a group for each of {n} rows, but has {values.shape}.")
    numbers, _ = pd.factorize(values)
    if (numbers < 0).any():
        raise ValueError(f"groups[{numbers.argmin()}] is missing. Every row needs a group.")
    return numbers


def of_rows(groups: Any, rows: int) -> Any:
    """As `numbered`, for a `fit`, whose groups may be traced."""
    if np.shape(groups) != (rows,):
        raise ValueError(f"groups must have shape {(rows,)}, but has {np.shape(groups)}.")
    return numbered(groups, rows) if is_concrete(groups) else groups
