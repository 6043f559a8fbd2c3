"""The one rule for the best setting. Reports use it too, so it imports no JAX."""

from collections.abc import Mapping

import numpy as np

_TIE = 1e-6  # Metrics are float32, so means this close differ only by rounding.


def headline(directions: Mapping[str, bool | None], preferred: str = "micro_f1") -> str:
    """The metric that stands for the others. It has a direction, if any of them does."""
    names = [name for name, higher in directions.items() if higher is not None] or [*directions]
    return preferred if preferred in names else names[0]


def best_setting(values: np.ndarray, higher_is_better: bool | None) -> int | None:
    """The column of splits × settings with the best mean: the first of equals, and never a NaN."""
    with np.errstate(invalid="ignore"):
        means = values.mean(axis=0, dtype=float)
    if higher_is_better is None or np.isnan(means).all():
        return None
    best = np.nanmax(means) if higher_is_better else np.nanmin(means)
    return int(np.isclose(means, best, rtol=_TIE, atol=0).argmax())


def required_best(values: np.ndarray, metric: str, higher_is_better: bool, place: str = "") -> int:
    """As `best_setting`, for a caller that cannot go on without one."""
    best = best_setting(values, higher_is_better)
    if best is None:
        raise ValueError(
            f"No setting can be chosen{place}: {metric} is NaN on the validation rows for all of "
            "them. The fits gave NaN scores, or no row counts."
        )
    return best
