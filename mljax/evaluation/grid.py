"""Hyperparameter grids."""

import inspect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mljax._names import unknown

Setting = dict[str, Any]


def hyperparameters(learner: Any) -> list[str]:
    """The keywords of `learner.fit` that a grid may set."""
    parameters = list(inspect.signature(learner.fit).parameters.values())[2:]
    return [
        parameter.name
        for parameter in parameters
        if parameter.name not in ("key", "where")
        and parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]


def accepts(learner: Any, keyword: str) -> bool:
    """Whether `learner.fit` takes `keyword`, by name or through `**`."""
    parameters = inspect.signature(learner.fit).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def expand(learner: Any, grid: Mapping[str, Iterable[Any]] | None) -> list[Setting]:
    """Every combination of the grid's values, in `itertools.product` order."""
    if grid is None:
        return [{}]
    if not isinstance(grid, Mapping):
        raise ValueError(f"grid must map names to lists, as in {{'k': [5, 10]}}, but is {grid!r}.")
    axes = []
    for name, values in grid.items():
        if name in ("key", "where") or not accepts(learner, name):
            raise unknown("grid key", name, hyperparameters(learner))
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
