"""The conditions under which learners are trained. Reports use this too, so it has no JAX."""

import itertools
import numbers
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mljax.evaluation.axes import as_typed
from mljax.messages.names import unknown

Condition = dict[str, Any]
ConditionsLike = Mapping[str, Any] | Iterable[Mapping[str, Any]]

SEED = "seed"


class Rate(NamedTuple):
    title: str
    neutral: float  # It changes nothing.
    impossible: float | None  # The end of [0, 1] that would leave nothing to learn from.


RATES = {
    "train_fraction": Rate("Share of the training rows", 1.0, 0.0),
    "hidden_labels": Rate("Share of the training labels hidden", 0.0, 1.0),
    "dropped_labels": Rate("Share of the true training labels dropped", 0.0, None),
    "flipped_labels": Rate("Share of the training labels flipped", 0.0, None),
}


def expand(given: ConditionsLike | None) -> list[Condition]:
    """Each table's combinations, without repeats. All have the same keys, and come with each seed.

    The seeds vary fastest. With none given, there is one condition, and it is empty.
    """
    tables: Any = [given or {}] if given is None or isinstance(given, Mapping) else given
    tables = list(tables) if np.iterable(tables) else [tables]
    if not all(isinstance(table, Mapping) for table in tables):
        raise ValueError(
            "conditions must map names to values, as in {'hidden_labels': [0, 0.3]}, or list such "
            f"tables, but is {given!r}."
        )
    tables = [{name: _values(name, values) for name, values in table.items()} for table in tables]
    seeds = dict.fromkeys(seed for table in tables for seed in table.get(SEED, ()))
    tables = [table for table in tables if table.keys() != {SEED}] or [{}]
    neutral = {name: RATES[name].neutral for table in tables for name in table if name != SEED}
    found = distinct(
        neutral | dict(zip(table, values, strict=True))
        for table in tables
        for values in itertools.product(*table.values())
    )
    return [condition | {SEED: seed} for condition in found for seed in seeds] or found


def _values(name: str, given: Any) -> list[Any]:
    if name != SEED and name not in RATES:
        raise unknown("condition", name, [*RATES, SEED])
    given = given if np.iterable(given) and not isinstance(given, str) else [given]
    values = [checked(name, value) for value in given]
    if not values:
        raise ValueError(f"The condition {name} has no values.")
    return values


def checked(name: str, value: Any) -> Any:
    value = as_typed(value)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if name == SEED:
        if not is_number or not 0 <= value < 2**32 or value != int(value):
            raise ValueError(f"A seed must be a whole number below 2³², from 0, but is {value!r}.")
        return int(value)
    end = RATES[name].impossible
    if not is_number or not 0 <= value <= 1 or value == end:
        limit = "" if end is None else f" other than {end:g}"
        raise ValueError(
            f"{name} must be a share from 0 to 1{limit}, such as 0.3, but is {value!r}."
        )
    return float(f"{value:.12g}")  # 3 × 0.1 is 0.3.


def distinct(conditions: Iterable[Condition]) -> list[Condition]:
    """Without their seeds, each once."""
    rates = (tuple((k, v) for k, v in each.items() if k != SEED) for each in conditions)
    return list(map(dict, dict.fromkeys(rates)))


def mildest(conditions: list[Condition]) -> Condition:
    """The one that changes least, without a seed."""
    return min(distinct(conditions), key=_severity)


def _severity(condition: Condition) -> float:
    return sum(abs(value - RATES[name].neutral) for name, value in condition.items())


def in_force(condition: Condition) -> Condition:
    """Without the rates that change nothing."""
    return {k: v for k, v in condition.items() if k != SEED and v != RATES[k].neutral}


def curves(conditions: list[Condition]) -> list[tuple[str, list[Condition]]]:
    """Rates, each with conditions that differ in it alone, in rising order.

    Each rate that varies has its longest and mildest such line. More follow, to show all the rest.
    """
    rates, names = sorted(distinct(conditions), key=_severity), [*distinct(conditions)[0]]
    lines = [
        (name, [other for other in rates if other | {name: None} == one | {name: None}])
        for name in names
        for one in rates
    ]
    found: list[tuple[str, list[Condition]]] = []
    for name, line in sorted(lines, key=lambda pair: -len(pair[1])):
        shown = [condition for _, earlier in found for condition in earlier]
        is_new = name not in dict(found) or any(condition not in shown for condition in line)
        if len(line) > 1 and is_new:
            found.append((name, sorted(line, key=itemgetter(name))))
    return sorted(found, key=lambda pair: names.index(pair[0]))


def curve(conditions: list[Condition], name: str | None) -> tuple[str, list[Condition]]:
    """The first of those of `name`, or of the only rate that varies."""
    found = curves(conditions)
    names = list(dict(found))
    if not found:
        raise ValueError("There is nothing to plot against: no condition varies by itself.")
    if name is None and len(names) > 1:
        raise ValueError(f"A plot shows one of {', '.join(names)}. Name it after the metric.")
    if name is not None and name not in names:
        raise unknown("condition that varies", name, names)
    return next(pair for pair in found if name in (pair[0], None))


def held(condition: Condition, name: str) -> Condition:
    """The other rates that are in force along its curve of `name`."""
    return {other: value for other, value in in_force(condition).items() if other != name}


def matching(conditions: list[Condition], wanted: Condition) -> np.ndarray:
    """A mask of the conditions that have these values."""
    if others := wanted.keys() - conditions[0].keys():
        raise unknown("condition of these results", min(others), conditions[0])
    wanted = {name: checked(name, value) for name, value in wanted.items()}
    mask = np.array([wanted.items() <= condition.items() for condition in conditions])
    if not mask.any():
        have = {name: sorted({condition[name] for condition in conditions}) for name in wanted}
        raise ValueError(f"No condition has {wanted}. The values are {have}.")
    return mask
