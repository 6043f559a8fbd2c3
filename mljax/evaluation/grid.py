"""Hyperparameter grids."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mljax.learners.contract import Learner, Setting


def expand(learner: Learner, grid: Mapping[str, Iterable[Any]] | None) -> list[Setting]:
    """Every combination of the grid's values, in `itertools.product` order."""
    if grid is None:
        return [{}]
    if not isinstance(grid, Mapping):
        raise ValueError(f"grid must map names to lists, as in {{'k': [5, 10]}}, but is {grid!r}.")
    axes = []
    for name, values in grid.items():
        learner.require_hyperparameter(name, "grid key")
        # An optax transformation is a named tuple, and so looks like a list of values.
        single = isinstance(values, str) or hasattr(values, "_fields") or not np.iterable(values)
        if single:
            raise ValueError(f"grid[{name!r}] must be a list of values: write [{values!r}].")
        axes.append([_plain(value) for value in values])
        if not axes[-1]:
            raise ValueError(f"grid[{name!r}] has no values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]


def _plain(value: Any) -> Any:
    """Array scalars as Python's, and lists as tuples, so that a value prints well and hashes."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value)
        return float(str(value)) if value.dtype == np.float32 else value.item()
    return tuple(value) if isinstance(value, list) else value
