"""Threshold rules by the names that sweeps, studies and the commands give them."""

import math
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from typing import Any

from mljax import checks
from mljax.messages.names import unknown
from mljax.metrics import _targets, registry
from mljax.metrics.threshold_rules import (
    best,
    expected_f1,
    fixed,
    pcut,
    precision,
    rcut,
    recall,
    scut,
    target_of,
)

NAMES = (
    *("pcut", "rcut", "rcut:K", "scut", "best", "best:METRIC", "fixed:VALUE", "expected_f1"),
    *("precision:TARGET", "precision:TARGET:per_label", "recall:TARGET", "recall:TARGET:per_label"),
)


def resolve(rule: str | float | Callable) -> Callable:
    """A rule's name, such as "pcut" or "best:label_f1", as a function `(y, scores, *, where)`.

    A number is a fixed threshold.
    """
    if callable(rule):
        target_of(rule)  # A bad target is refused before any fit.
        return rule
    if isinstance(rule, Real) and not isinstance(rule, bool):
        return _named(f"fixed:{rule}")
    if not isinstance(rule, str):
        raise unknown("threshold rule", rule, NAMES)
    return _named(rule)


def is_built_in(rule: Any) -> bool:
    """Whether it is one of mljax's rules, or starts with the name of one."""
    if isinstance(rule, str):
        return rule.partition(":")[0] in (name.partition(":")[0] for name in NAMES)
    return getattr(getattr(rule, "func", rule), "__module__", None) == best.__module__


@cache  # The same name gives the same object, so that a jitted caller does not retrace.
def _named(name: str) -> Callable:
    rules: list[Callable] = [pcut, rcut, scut, best, expected_f1]
    plain = {rule.__name__: rule for rule in rules}
    if name in plain:
        return plain[name]
    kind, _, argument = name.partition(":")
    if kind == "best":
        return partial(best, metric=registry.set_metric(argument, "metric").name)
    if kind in ("precision", "recall"):
        number = argument.removesuffix(":per_label")
        value = _number(number, name, f"'{kind}:0.9' or '{kind}:0.9:per_label'")
        target = _targets.checked(kind, value, number != argument)
        rule = precision if kind == "precision" else recall
        return partial(rule, target=target.value, per_label=target.per_label)
    if kind not in ("rcut", "fixed"):
        raise unknown("threshold rule", name, NAMES)
    value = _number(argument, name, "'rcut:2' or 'fixed:0.3'")
    if kind == "rcut":
        return partial(rcut, k=checks.size(value, "The k of rcut"))
    return partial(fixed, threshold=value)


def _number(text: str, rule: str, examples: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"The threshold rule {rule!r} needs a number, as in {examples}.")
    return value
