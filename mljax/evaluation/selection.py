"""Choosing hyperparameters on training rows alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.evaluation import per_label as each_label
from mljax.evaluation.choice import required_best
from mljax.evaluation.conditions import ConditionsLike
from mljax.evaluation.engine import execution, planning, sharing, trial
from mljax.evaluation.engine.execution import Progress, counter
from mljax.evaluation.engine.plan import Plan
from mljax.evaluation.engine.trial import Measurements
from mljax.evaluation.grid import GridLike
from mljax.evaluation.results import Selection
from mljax.evaluation.splitting import validation_holdouts
from mljax.evaluation.sweep import Metrics
from mljax.learners.adapter import as_learner
from mljax.metrics import registry


def select(
    learner: Any,
    x: ArrayLike,
    y: ArrayLike,
    splits: ArrayLike,
    *,
    grid: GridLike | None = None,
    conditions: ConditionsLike | None = None,
    by: str | Callable = "micro_f1",
    per_label: bool = False,
    inner_splits: int = 1,
    validation_fraction: float = 0.2,
    key: Array | None = None,
    test: ArrayLike | None = None,
    metrics: Metrics | None = None,
    keep_scores: bool = False,
    keep_params: bool = False,
    scale: str | None = None,
    impute: bool = False,
    threshold: str | Callable | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    progress: Progress | None = None,
) -> Selection:
    """In each split, choose a setting on the training rows, refit it, and measure on the test rows.

    Of equally good settings the first wins, and one that gives NaN never does. The arguments that
    are not listed here are those of `sweep`.

    Args:
        conditions: Each split chooses anew under each, and its validation rows are damaged too.
        by: The metric to choose by, or its key in `metrics`.
        per_label: Choose a setting for each label, by that metric of the label alone. Of equals,
            it takes the one that is best for all labels. The learner must fit its labels apart.
        inner_splits: How many random holdouts of the training rows to average it over.
        validation_fraction: The share of the training rows that each one holds out.
        key: Also draws the inner splits. Without a key they are drawn from seed 0.
        keep_scores: Also return every row's scores and predictions from each split's refit.
        keep_params: Also return each refit's params, with its scaling and threshold if it has any,
            and on text its vocabulary.
        groups: Each row's group, which the inner splits then keep whole.
    """
    criterion = _criterion(by, metrics)
    criterion.direction()
    keep_params = checks.switch(keep_params, "keep_params")
    repeats = checks.size(inner_splits, "inner_splits")
    fraction = checks.number(validation_fraction, "validation_fraction", above=0)
    if fraction >= 1:
        raise ValueError(f"validation_fraction must be below 1, but is {fraction:g}.")
    learner, per_label = as_learner(learner), checks.switch(per_label, "per_label")
    with planning.context_of(learner, x):
        outer = planning.checked(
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
            scale=scale,
            impute=impute,
            threshold=threshold,
            groups=groups,
            sample_weight=sample_weight,
            known=known,
            by=criterion,
            per_label=per_label,
        )
        criterion.require(outer.weighting)
        if per_label:
            each_label.require_possible(outer, criterion)
        total, settings = len(outer.train), len(outer.settings)
        advance = counter(progress, total * (repeats * settings + 1))
        inner_of = partial(inner_plan, criterion, fraction, repeats)
        execution.require_enough_rows(outer, inner_of)
        inner = replace(inner_of(outer), by_label=per_label)
        with outer.never_stale(criterion):
            sharing.share(outer, inner)
            tried, _ = execution.run(inner, [(range(total * repeats), range(settings))], advance)
            validation = tried.metrics.reshape(total, repeats, settings, -1)
            validation = validation if per_label else validation[..., 0]
            choose = each_label.chosen if per_label else _chosen
            chosen = np.array(
                [choose(v, criterion, f" in {outer.run_name(i)}") for i, v in enumerate(validation)]
            )
            outer = replace(outer, keep_params=keep_params)
            refitted = (each_label.refit if per_label else _refit)(outer, chosen, advance)
    outer.explain(refitted, chosen.reshape(total, -1)[:, 0])
    kept: dict[str, Any] = {"scores": refitted.scores, "predicted": refitted.predicted}
    if refitted.fitted is not None:
        for name, field in (("params", "params"), ("scalings", "scaling"), ("cuts", "cut")):
            kept[name] = np.frompyfunc(attrgetter(field), 1, 1)(refitted.fitted).tolist()
        if outer.text is not None:
            kept["vocabularies"] = [outer.text.for_split(train)[0] for train in outer.train]
    return Selection(
        {metric.name: refitted.metrics[:, i] for i, metric in enumerate(outer.recipe.metrics)},
        outer.grid.settings,
        chosen,
        validation.mean(1),
        refitted.converged,
        named_settings=outer.grid.named,
        conditions=outer.conditions,
        shortfall=refitted.shortfall,
        **kept,
    )


def _criterion(by: Any, metrics: Any) -> registry.Metric:
    is_key = isinstance(metrics, Mapping) and isinstance(by, str) and by in metrics
    return registry.for_test_rows(metrics[by], by) if is_key else registry.for_test_rows(by)


def _chosen(validation: np.ndarray, criterion: registry.Metric, place: str) -> Any:
    return required_best(validation, criterion.name, criterion.direction(), place)


def _refit(outer: Plan, chosen: np.ndarray, advance: Callable[[int], None]) -> Measurements:
    """Each split's measurements with its chosen setting."""
    parts = [(np.flatnonzero(chosen == column).tolist(), [column]) for column in np.unique(chosen)]
    measured, _ = execution.run(outer, parts, advance)
    return Measurements._make(None if part is None else part[:, 0] for part in measured)


def inner_plan(criterion: registry.Metric, fraction: float, repeats: int, outer: Plan) -> Plan:
    """The same settings on `repeats` holdouts of each split's training rows."""
    outer.require_known_in(criterion.as_given, f"metric {criterion.name}, which chooses,")
    pairs = zip(outer.keys, outer.train, strict=True)
    train = np.concatenate(
        [
            validation_holdouts(key, rows, fraction, repeats, outer.units(rows))
            for key, rows in pairs
        ]
    )
    parent = np.repeat(np.arange(len(outer.train)), repeats)
    return replace(
        outer,
        recipe=outer.recipe._replace(
            metrics=(criterion,), keep_scores=False, keep_boundary=criterion.takes_margins
        ),
        train=train,
        test=outer.train[parent] & ~train,
        keys=trial.take(outer.keys, parent),
        damage=trial.take(outer.damage, parent),
        tests_on_damage=True,
    )
