"""A learner over splits × a hyperparameter grid."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax.evaluation import execution
from mljax.evaluation import plan as plans
from mljax.evaluation.execution import Progress, counter
from mljax.learners.contract import Setting

if TYPE_CHECKING:
    import pandas as pd

Metrics = Iterable[str | Callable] | Mapping[str, str | Callable]


@dataclass(frozen=True)
class SweepResult:
    """`metrics[name]` and `converged` are (splits, settings); `scores` adds (rows, labels)."""

    metrics: dict[str, np.ndarray]
    settings: list[Setting]
    converged: np.ndarray
    scores: np.ndarray | None = None
    memory: int = 0
    """The peak memory in bytes that the sweep was estimated to need."""

    def to_frame(self) -> "pd.DataFrame":
        """One row per split, setting and metric, with a column per hyperparameter."""
        return tidy(
            (split, setting, name, values[split, column], self.converged[split, column])
            for split in range(len(self.converged))
            for column, setting in enumerate(self.settings)
            for name, values in self.metrics.items()
        )


def tidy(records: Iterable[tuple[int, Setting, str, Any, Any]]) -> "pd.DataFrame":
    import pandas as pd

    own = ("split", "metric", "value", "converged")
    return pd.DataFrame(
        {
            "split": split,
            **{f"param_{key}" if key in own else key: chosen for key, chosen in setting.items()},
            "metric": metric,
            "value": float(value),
            "converged": bool(converged),
        }
        for split, setting, metric, value, converged in records
    )


def sweep(
    learner: Any,
    x: ArrayLike,
    y: ArrayLike,
    splits: ArrayLike,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    key: Array | None = None,
    test: ArrayLike | None = None,
    metrics: Metrics | None = None,
    keep_scores: bool = False,
    scale: str | None = None,
    impute: bool = False,
    threshold: str | Callable | None = None,
    progress: Progress | None = None,
) -> SweepResult:
    """Fit and measure `learner` on every split with every setting, as batched compiled code.

    One setting on one split is a trial. A trial with NaN scores is NaN in every metric.

    Args:
        learner: A built-in learner or its name, a `Learner`, or any object with `fit`, `scores`
            and `predict`.
        x: Features, (n, d), dense or scipy.sparse.
        y: Labels, (n, L).
        splits: Boolean masks, (splits, n), in which True means train.
        grid: Lists of values by hyperparameter. Settings follow `itertools.product` order.
        key: Split i gets `fold_in(key, i)` for every setting, so settings do not differ by luck.
        test: Masks of the rows to measure on. By default, `~splits`.
        metrics: Names or functions, or a dict of them by name. By default, the standard eleven.
        keep_scores: Also return every row's scores in every trial.
        scale: "standard", "minmax" or "maxabs", fitted on each split's training rows.
        impute: Replace NaN features by the means of each split's training rows.
        threshold: A rule from `mljax.thresholds`, or its name, in place of the learner's `predict`.
            It is fitted on leave-one-out scores if the learner has them, and otherwise on a fifth
            of the training rows, held out of an extra fit.
        progress: Called with the number of finished trials and their total.
    """
    plan = plans.checked(
        learner,
        x,
        y,
        splits,
        grid=grid,
        key=key,
        test=test,
        metrics=metrics,
        keep_scores=keep_scores,
        scale=scale,
        impute=impute,
        threshold=threshold,
    )
    rows, columns = range(len(plan.train)), range(len(plan.settings))
    measured, memory = execution.run(
        plan, [(rows, columns)], counter(progress, len(rows) * len(columns))
    )
    plan.explain(measured.converged)
    values = {metric.name: measured.metrics[..., i] for i, metric in enumerate(plan.recipe.metrics)}
    return SweepResult(values, plan.settings, measured.converged, measured.scores, memory)
