"""Hyperparameter grids and lists of settings."""

import itertools
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from mljax.evaluation.axes import as_typed
from mljax.learners.contract import Learner, Setting
from mljax.metrics import threshold_names

GridLike = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

RULE = "threshold"  # The key of a threshold rule, unless the learner has one of that name itself.
_LONGEST_NAME = 60


class Grid(NamedTuple):
    settings: list[Setting]
    named: list[Setting]  # The same, with a name in place of each value that was given one.


def expand(learner: Learner, grid: GridLike | None) -> Grid:
    """The settings as listed, or each combination of the values, in `itertools.product` order."""
    if grid is None:
        return Grid([{}], [{}])
    if isinstance(grid, Grid):
        settings, named = _listed(learner, grid.settings), grid.named
    elif isinstance(grid, Mapping):
        axes = [_axis(learner, name, values) for name, values in grid.items()]
        values, names = [axis[0] for axis in axes], [axis[1] for axis in axes]
        settings, named = _combinations(grid, values), _combinations(grid, names)
    else:
        settings = named = _listed(learner, grid)
    copies: dict[int, Any] = {}  # Settings that share an array share its copy, and so a program.
    return Grid(_with_own_arrays(settings, copies), _with_own_arrays(named, copies))


def _require_key(learner: Learner, name: str) -> None:
    if name != RULE:
        learner.require_hyperparameter(name, "grid key")


def without_rule(learner: Learner, setting: Setting, default: Any) -> tuple[Setting, Any]:
    """The keywords of `fit`, and the threshold rule that the setting names, or else `default`."""
    if not has_rules(learner, [setting]):
        return setting, default
    return {k: v for k, v in setting.items() if k != RULE}, setting[RULE]


def has_rules(learner: Learner, settings: list[Setting]) -> bool:
    """Whether each names a threshold rule. A fit with `**options` gets any other value itself."""
    if learner.takes(RULE) or not all(RULE in setting for setting in settings):
        return False
    values = (setting[RULE] for setting in settings)
    return not learner.accepts(RULE) or all(map(threshold_names.is_built_in, values))


def is_listed(grid: Any) -> bool:
    """Whether the caller lists its settings, as a search does that sends batch after batch."""
    return not isinstance(grid, Mapping | Grid | None)


def _with_own_arrays(settings: list[Setting], copies: dict[int, Any]) -> list[Setting]:
    """A result keeps its settings, and the caller may change its arrays afterwards."""
    return [
        {key: deepcopy(v, copies) if _holds_an_array(v) else v for key, v in setting.items()}
        for setting in settings
    ]


def _holds_an_array(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_an_array, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray) or hasattr(value, "to_numpy")  # The second is pandas.


def _combinations(keys: Iterable[str], axes: list[list[Any]]) -> list[Setting]:
    return [dict(zip(keys, values, strict=True)) for values in itertools.product(*axes)]


def _axis(learner: Learner, name: str, given: Any) -> tuple[list[Any], list[Any]]:
    """The values of one hyperparameter, and what to call them."""
    _require_key(learner, name)
    if hasattr(given, "rvs"):
        raise ValueError(
            f"grid[{name!r}] is a distribution. To draw from it, pass "
            "grid=sklearn.model_selection.ParameterSampler(grid, n_iter=50, random_state=0)."
        )
    # An optax transformation is a named tuple, and so looks like a list of values.
    if isinstance(given, str) or hasattr(given, "_fields") or not np.iterable(given):
        raise ValueError(f"grid[{name!r}] must be a list of values: write [{given!r}].")
    values = [_plain(value) for value in (given.values() if isinstance(given, Mapping) else given)]
    if not values:
        raise ValueError(f"grid[{name!r}] has no values.")
    return values, list(map(str, given)) if isinstance(given, Mapping) else values


def _listed(learner: Learner, grid: Any) -> list[Setting]:
    settings = list(grid) if np.iterable(grid) else [grid]
    if not settings:
        raise ValueError("grid has no settings. An iterator gives its settings only once.")
    for setting in settings:
        if not isinstance(setting, Mapping):
            raise ValueError(
                "grid must map names to lists, as in {'k': [5, 10]}, or list settings, as in "
                f"[{{'k': 5}}, {{'k': 10}}], but has {setting!r}."
            )
        for name, value in setting.items():
            _require_key(learner, name)
            if isinstance(value, list | range) and learner.takes_number(name):
                raise ValueError(
                    f"A listed setting has one value for each key, but {name} is {value}. For "
                    "several grids, pass sklearn.model_selection.ParameterGrid of them. For a "
                    "value for each label, pass an array."
                )
    return [{name: _plain(value) for name, value in setting.items()} for setting in settings]


def _plain(value: Any) -> Any:
    """Array scalars as Python's, and lists as tuples, so that a value prints well and hashes."""
    return tuple(value) if isinstance(value, list) else as_typed(value)


def is_literal(value: Any) -> bool:
    """Whether `value` could be typed into a file: a number, a word, None or a tuple of those."""
    if type(value) is tuple:
        return all(map(is_literal, value))
    return isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value))


def readable(settings: list[Setting]) -> list[Setting]:
    """`settings` with a short text for each value that is no literal. Namesakes are numbered."""
    namesakes: dict[tuple[str, str], list[int]] = {}

    def text(key: str, value: Any) -> str:
        name = repr(value)
        if " at 0x" not in name and len(name) <= _LONGEST_NAME and "\n" not in name:
            return name
        name = getattr(value, "__name__", type(value).__name__)
        seen = namesakes.setdefault((key, name), [])
        if id(value) not in seen:
            seen.append(id(value))
        return name if id(value) == seen[0] else f"{name} {seen.index(id(value)) + 1}"

    return [
        {key: value if is_literal(value) else text(key, value) for key, value in setting.items()}
        for setting in settings
    ]
