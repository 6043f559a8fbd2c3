"""Choosing hyperparameters on training rows alone."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax import _checks
from mljax.evaluation import execution, trial
from mljax.evaluation import plan as plans
from mljax.evaluation.choice import required_best
from mljax.evaluation.execution import Progress, counter
from mljax.evaluation.splits import validation_holdouts
from mljax.evaluation.sweep import Metrics, tidy
from mljax.learners.contract import Setting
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
    outer = plans.checked(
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

    inner = _inner_plan(outer, criterion, fraction, repeats)
    tried, _ = execution.run(inner, [(range(total * repeats), range(settings))], advance)
    validation = tried.metrics.reshape(total, repeats, settings)
    chosen = np.array(
        [
            required_best(values, criterion.name, criterion.higher_is_better, f" in split {split}")
            for split, values in enumerate(validation)
        ]
    )

    refits = [(np.flatnonzero(chosen == column).tolist(), [column]) for column in np.unique(chosen)]
    measured, _ = execution.run(outer, refits, advance)
    trials = np.arange(total), chosen
    outer.explain(measured.converged[trials])
    values = {m.name: measured.metrics[trials][:, i] for i, m in enumerate(outer.recipe.metrics)}
    return Selection(values, outer.settings, chosen, validation.mean(1), measured.converged[trials])


def _inner_plan(
    outer: plans.Plan, criterion: registry.Metric, fraction: float, repeats: int
) -> plans.Plan:
    """The same settings on `repeats` holdouts of each split's training rows."""
    pairs = zip(outer.keys, outer.train, strict=True)
    train = np.concatenate([validation_holdouts(*pair, fraction, repeats) for pair in pairs])
    parent = np.repeat(np.arange(len(outer.train)), repeats)
    return replace(
        outer,
        recipe=outer.recipe._replace(metrics=(criterion,)),
        train=train,
        test=outer.train[parent] & ~train,
        keys=trial.take(outer.keys, parent),
    )
