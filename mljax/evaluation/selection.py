"""Choosing hyperparameters on training rows alone."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax import _checks
from mljax.evaluation.grid import Setting
from mljax.evaluation.plan import Plan, Progress, counter
from mljax.evaluation.sweep import Metrics, tidy
from mljax.metrics import registry

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Selection:
    """Per split: the index of the `chosen` setting, and the refit's `metrics` and `converged`.

    `validation` is (splits, settings): the mean over the inner splits of the metric that chose.
    """

    metrics: dict[str, np.ndarray]
    settings: list[Setting]
    chosen: np.ndarray
    validation: np.ndarray
    converged: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        """One row per split and metric, with a column per chosen hyperparameter."""
        return tidy(
            (split, self.settings[column], name, values[split], self.converged[split])
            for split, column in enumerate(self.chosen)
            for name, values in self.metrics.items()
        )


def select(
    learner: Any,
    x: ArrayLike,
    y: ArrayLike,
    splits: ArrayLike,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    by: str | Callable = "micro_f1",
    inner_splits: int = 1,
    validation_fraction: float = 0.2,
    key: Array | None = None,
    test: ArrayLike | None = None,
    metrics: Metrics | None = None,
    scale: str | None = None,
    impute: bool = False,
    threshold: str | Callable | None = None,
    progress: Progress | None = None,
) -> Selection:
    """In each split, choose a setting on the training rows, refit it, and measure on the test rows.

    Of equally good settings the first wins, and one that gives NaN never does. The arguments that
    are not listed here are those of `sweep`.

    Args:
        by: The metric to choose by.
        inner_splits: How many random holdouts of the training rows to average it over.
        validation_fraction: The share of the training rows that each one holds out.
        key: Also draws the inner splits. Without a key they are drawn from seed 0.
    """
    criterion = registry.resolve(by)
    repeats = _checks.size(inner_splits, "inner_splits")
    fraction = _checks.number(validation_fraction, "validation_fraction", above=0)
    if fraction >= 1:
        raise ValueError(f"validation_fraction must be below 1, but is {fraction:g}.")
    outer = Plan(
        learner,
        x,
        y,
        splits,
        grid=grid,
        key=key,
        test=test,
        metrics=metrics,
        keep_scores=False,
        scale=scale,
        impute=impute,
        threshold=threshold,
    )
    total, settings = len(outer.train), len(outer.settings)
    advance = counter(progress, total * (repeats * settings + 1))

    inner, parent = copy.copy(outer), np.repeat(np.arange(total), repeats)
    inner.train = outer.inner_splits(fraction, repeats, purpose=0).reshape(len(parent), -1)
    inner.test, inner.keys = outer.train[parent] & ~inner.train, outer.keys[parent]
    inner.recipe = outer.recipe._replace(metrics=(criterion,))
    tried = inner.run([(range(len(parent)), range(settings))], advance)
    validation = tried.metrics.reshape(total, repeats, settings).mean(1)
    chosen = best(validation, criterion)

    refits = [(np.flatnonzero(chosen == column).tolist(), [column]) for column in np.unique(chosen)]
    outcome, cells = outer.run(refits, advance), (np.arange(total), chosen)
    values = {m.name: outcome.metrics[cells][:, i] for i, m in enumerate(outer.recipe.metrics)}
    return Selection(values, outer.settings, chosen, validation, outcome.converged[cells])


def best(validation: np.ndarray, criterion: registry.Metric) -> np.ndarray:
    """The best column of each row, never one that is NaN."""
    hopeless = np.isnan(validation).all(1)
    if hopeless.any():
        raise ValueError(
            f"No setting can be chosen in split {hopeless.argmax()}: {criterion.name} is NaN on "
            "the validation rows for all of them. The fits gave NaN scores, or no row counts."
        )
    # Sorting puts NaN after everything, even after an infinitely bad value.
    return np.argsort(-validation if criterion.higher_is_better else validation, kind="stable")[
        :, 0
    ]
