"""A learner over splits × a hyperparameter grid."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax.evaluation.conditions import ConditionsLike
from mljax.evaluation.engine import execution, planning, sharing
from mljax.evaluation.engine.execution import Progress, counter
from mljax.evaluation.grid import GridLike
from mljax.evaluation.results import SweepResult
from mljax.learners.adapter import as_learner

Metrics = Iterable[str | Callable] | Mapping[str, str | Callable]


def sweep(
    learner: Any,
    x: ArrayLike,
    y: ArrayLike,
    splits: ArrayLike,
    *,
    grid: GridLike | None = None,
    conditions: ConditionsLike | None = None,
    key: Array | None = None,
    test: ArrayLike | None = None,
    metrics: Metrics | None = None,
    keep_scores: bool = False,
    history: bool = False,
    scale: str | None = None,
    impute: bool = False,
    threshold: str | Callable | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    progress: Progress | None = None,
) -> SweepResult:
    """Fit and measure `learner` on every split with every setting, as batched compiled code.

    One setting on one split is a trial. A trial with NaN scores is NaN in every metric.

    Args:
        learner: A built-in learner or its name, a `Learner`, a scikit-learn estimator, or any
            object with `fit`, `scores` and `predict`.
        x: Features, (n, d), dense or scipy.sparse. If they were loaded with `text=` or
            `missing="impute"`, each split takes its vocabulary or means from its training rows.
        y: Labels, (n, L), dense or scipy.sparse.
        splits: Boolean masks, (splits, n), in which True means train. They are used as they are,
            with a warning if they part copies of a row.
        grid: Lists of values by hyperparameter, which combine in `itertools.product` order, or any
            iterable of settings. A dict in place of a list gives its values names. The key
            "threshold" takes threshold rules, which then share each fit.
        conditions: Lists of values of `hidden_labels`, `dropped_labels`, `flipped_labels`,
            `train_fraction` and `seed`. Each split runs under each combination, which changes what
            it is trained on, and never a test row. Those of a list of such dicts are joined.
        key: Split i gets `fold_in(key, i)` for every setting, so settings do not differ by luck.
        test: Masks of the rows to measure on. By default, `~splits`.
        metrics: Names or functions, or a dict of them by name. By default, the standard eleven.
        keep_scores: Also return every row's scores and predictions in every trial.
        history: Also return each trial's objective after each step, if the learner can keep it.
        scale: "standard", "minmax" or "maxabs", fitted on each split's training rows.
        impute: Replace NaN features by the means of each split's training rows.
        threshold: A rule from `mljax.thresholds`, or its name, in place of the learner's `predict`.
            It is fitted on leave-one-out scores if the learner has them, and otherwise on a fifth
            of the training rows, held out of an extra fit. If trials miss the target of a rule such
            as "precision:0.9", one warning counts them.
        groups: Each row's group, which the holdout for a threshold rule then keeps whole.
        sample_weight: Each row's weight, in the scaling, the fit, the threshold and the metrics.
        known: Boolean mask, (n, L). Cells where it is False are neither trained nor measured on.
            To hide only training labels, use `conditions`.
        progress: Called with the number of finished trials and their total.
    """
    learner = as_learner(learner)
    with planning.context_of(learner, x):
        plan = planning.checked(
            learner,
            x,
            y,
            splits,
            grid=grid,
            conditions=conditions,
            key=key,
            test=test,
            metrics=metrics,
            keep_scores=keep_scores,
            history=history,
            scale=scale,
            impute=impute,
            threshold=threshold,
            groups=groups,
            sample_weight=sample_weight,
            known=known,
        )
        execution.require_enough_rows(plan)
        rows, columns = range(len(plan.train)), range(len(plan.settings))
        advance = counter(progress, len(rows) * len(columns))
        with plan.never_stale():
            sharing.share(plan)
            measured, memory = execution.run(plan, [(rows, columns)], advance)
    plan.explain(measured, np.broadcast_to(columns, measured.converged.shape))
    return SweepResult(
        {metric.name: measured.metrics[..., i] for i, metric in enumerate(plan.recipe.metrics)},
        plan.grid.settings,
        measured.converged,
        measured.scores,
        memory,
        predicted=measured.predicted,
        shortfall=measured.shortfall,
        named_settings=plan.grid.named,
        conditions=plan.conditions,
        history=_curves(measured.history, 0),
        validation_history=_curves(measured.history, 1),
        higher_is_better={metric.name: metric.higher_is_better for metric in plan.recipe.metrics},
    )


def _curves(histories: np.ndarray | None, number: int) -> np.ndarray | None:
    """That curve of each trial, with its last value repeated up to the longest one's length."""
    if histories is None or all(len(curves) <= number for curves in histories.flat):
        return None
    steps = max(curves.shape[1] for curves in histories.flat)
    stacked = np.full((*histories.shape, steps), np.nan, histories[0, 0].dtype)
    for index, curves in np.ndenumerate(histories):
        if number < len(curves):
            stacked[index] = np.pad(curves[number], (0, steps - curves.shape[1]), "edge")
    return stacked
