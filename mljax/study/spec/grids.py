"""A study's grids: lists of values, lists of settings, and ranges to draw from."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mljax.evaluation import axes
from mljax.evaluation import grid as grids
from mljax.evaluation.grid import Grid
from mljax.learners.contract import Learner, Setting
from mljax.messages.names import unknown

RANGES = ("log_uniform", "uniform", "integers")
SAMPLES = 20


def checked(grid: Any, samples: int | None, seed: int, *, names: bool) -> Any:
    """A dict of lists with its keys in order, or a list of settings with any ranges drawn.

    `names` allows a dict that names its values. In a file, it would be a mistyped range.
    """
    if not isinstance(grid, Mapping):
        if samples is not None:
            raise ValueError("samples draws from ranges, but this grid lists its settings.")
        if isinstance(grid, str) or not np.iterable(grid):
            raise ValueError(f"grid must be a table, or a list of tables, but is {grid!r}.")
        return list(grid)
    lists = {key: _axis(key, grid[key], names) for key in sorted(grid)}
    if samples is None and not any(hasattr(values, "rvs") for values in lists.values()):
        return lists
    if any(isinstance(values, Mapping) for values in lists.values()):
        raise ValueError("A random search cannot draw from named values. Give a list.")
    from sklearn.model_selection import ParameterSampler

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The total space of parameters")  # Then all are tried.
        return list(ParameterSampler(lists, samples or SAMPLES, random_state=seed))


def _axis(key: str, given: Any, names: bool) -> Any:
    if isinstance(given, Mapping):
        is_range = not names or any(name in RANGES for name in given)
        return _range(key, given) if is_range else given
    if hasattr(given, "rvs"):
        return given
    # An optax transformation is a tuple, and an ensemble can be iterated over.
    is_one = isinstance(given, str) or hasattr(given, "_fields") or hasattr(given, "fit")
    values = [given] if is_one or not np.iterable(given) else list(given)
    if not values or not (names or all(map(_is_usable, values))):
        raise ValueError(f"The grid's {key} must be a list of finite values, but is {values}.")
    plain = [(type(v), v) for v in values if isinstance(v, str | int | float | list)]
    for kind, value in plain:  # To scikit-learn, 1 is a count and 1.0 a share.
        if plain.count((kind, value)) > 1:
            raise ValueError(f"The grid's {key} has {value!r} twice.")
    return values


def _is_usable(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_usable, value))
    return grids.is_literal(value)


def _range(key: str, table: Mapping[str, Any]) -> Any:
    from scipy import stats

    example = f"as in {key} = {{ log_uniform = [0.001, 10] }}"
    if len(table) != 1:
        raise ValueError(f"The grid's {key} must be a list of finite values or a range, {example}.")
    [(kind, ends)] = table.items()
    if kind not in RANGES:
        raise unknown(f"range for {key}:", kind, RANGES)
    types = (int,) if kind == "integers" else (int, float)
    is_pair = isinstance(ends, list | tuple) and len(ends) == 2
    if not is_pair or not all(isinstance(end, types) and math.isfinite(end) for end in ends):
        numbers = "whole numbers" if kind == "integers" else "numbers"
        raise ValueError(f"The range of {key} must be two {numbers}, but is {ends!r}.")
    low, high = ends
    if not low < high:
        raise ValueError(f"The range of {key} must go from low to high, but is {ends}.")
    if kind == "log_uniform":
        if low <= 0:
            raise ValueError(f"{key} needs its ends themselves, not their logarithms, {example}.")
        return stats.loguniform(low, high)
    return stats.randint(low, high + 1) if kind == "integers" else stats.uniform(low, high - low)


def expanded(learner: Learner, grid: Any) -> Grid:
    """The settings of a `checked` grid, without repeats, and under the names that cells store."""
    settings, named = grids.expand(learner, grid)
    first: dict[str, tuple[Setting, Setting]] = {}
    for setting, shown in zip(settings, grids.readable(named), strict=True):
        shown = dict(sorted(shown.items()))
        first.setdefault(repr(shown), (setting, shown))
    return Grid(*map(list, zip(*first.values(), strict=True)))


def stored(grid: Any, settings: Grid) -> Any:
    """The grid as a cell's inputs hold it."""
    return axes.values_by_key(settings.named) if isinstance(grid, Mapping) else settings.named
