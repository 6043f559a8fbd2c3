"""The check of `groups`, for splits and learners alike."""

from typing import Any

import numpy as np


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
