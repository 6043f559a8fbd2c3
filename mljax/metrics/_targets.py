"""A precision or a recall to reach, and what to tell someone whose scores cannot reach it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mljax import checks

_MOST_LISTED = 6


class Target(NamedTuple):
    metric: str  # "precision" or "recall".
    value: Any
    per_label: bool


def checked(metric: str, value: Any, per_label: Any) -> Target:
    name = f"The target {metric}"
    value = checks.number(value, name, above=0)
    if checks.is_concrete(value) and value > 1:
        hint = f" For {value:g}%, write {value / 100:g}." if 2 <= value <= 100 else ""
        raise ValueError(f"{name} must be at most 1, but is {value:.10g}.{hint}")
    return Target(metric, value, checks.switch(per_label, "per_label"))


def complaint(
    target: Target,
    shortfall: Any,
    *,
    whose: str = "",
    label_names: Sequence[object] | None = None,
) -> str | None:
    """A warning's text, or None if the target was always met.

    `shortfall` is as `_cuts.reaching` gives it, with leading axes if there were several fits.
    """
    shortfall = np.asarray(shortfall, float)
    shortfall = shortfall.reshape(-1, shortfall.shape[-1] if target.per_label else 1)
    missed = shortfall > 0
    if not missed.any():
        return None
    text = f"The target {target.metric} of {target.value:g} cannot be met"
    text += f" by {whose}" if whose else ""
    text += " on the validation scores"
    if len(missed) > 1:
        text += f" in {missed.any(1).sum():,} of {len(missed):,} fits"
    if target.per_label:
        labels = np.flatnonzero(missed.any(0)).tolist()
        text += f", for {len(labels):,} of {missed.shape[1]:,} labels: "
        text += _listed(labels, label_names)
    best = np.maximum(target.value - shortfall[missed], 0)
    ends = dict.fromkeys(_below(end, target.value) for end in (best.min(), best.max()))
    text += f". The best that can be reached is {' to '.join(ends)}"
    if target.per_label and target.metric == "precision":
        return f"{text}. A label that misses the target is never predicted."
    is_hopeless = best < 1e-6 * target.value  # Zero, but for the rounding of the target.
    reason = "no true label is there to find"
    if is_hopeless.all():
        return f"{text}, since {reason}, so nothing is predicted there."
    text += ", so the threshold that reaches it is used instead."
    return text + (f" Where {reason}, nothing is predicted." if is_hopeless.any() else "")


def _listed(labels: list[int], names: Sequence[object] | None) -> str:
    first, more = labels[:_MOST_LISTED], len(labels) - _MOST_LISTED
    shown = [f"y[:, {j}]" if names is None else repr(str(names[j])) for j in first]
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def _below(value: float, target: float) -> str:
    """`value` with enough digits not to look like the target."""
    digits = next((digits for digits in range(3, 7) if round(value, digits) < target), 7)
    return f"{round(value, digits):g}"
