"""Choosing a setting for each label, where no label's fit depends on another's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mljax.evaluation.choice import best_setting, required_best
from mljax.evaluation.engine import execution, host_metrics
from mljax.evaluation.engine.plan import Plan
from mljax.evaluation.engine.trial import Measurements
from mljax.learners import adapter
from mljax.metrics.registry import Metric
from mljax.metrics.threshold_rules import expected_f1, rcut


def require_possible(plan: Plan, criterion: Metric) -> None:
    learner = plan.recipe.pipeline.learner
    if not learner.labels_apart:
        able = ", ".join(other.name for other in adapter.built_in() if other.labels_apart)
        raise ValueError(
            f"per_label=True needs a learner that fits its labels apart, and {learner.name} does "
            f"not. These do: {able}, and one of your own that declares labels_apart=True."
        )
    if getattr(criterion.definition, "per", None) == "example":
        raise ValueError(
            f"per_label=True cannot choose by {criterion.name}, which judges a row's labels "
            "together. Choose by one such as label_f1, hamming_loss or macro_auc."
        )
    for rule in (getattr(rule, "func", rule) for rule in plan.rules):
        if rule in (rcut, expected_f1):
            raise ValueError(
                f"per_label=True cannot be used with the rule {rule.__name__}, which decides a "
                "row's labels together."
            )
    if len({bool(setting.get("probability")) for setting in plan.settings}) > 1:
        raise ValueError(
            "per_label=True cannot choose among values of probability, since a row would then mix "
            "margins with probabilities."
        )


def chosen(validation: np.ndarray, criterion: Metric, place: str) -> np.ndarray:
    """Each label's setting, from inner splits × settings × labels.

    Of equals, as for a label that is too rare to tell, it is the one that is best for all labels.
    """
    higher = criterion.direction()
    is_defined = ~np.isnan(validation).all(1, keepdims=True)  # A rare label may have no AUC.
    values = np.where(is_defined, validation, 0)
    overall = values.mean(2) if is_defined.any() else validation[..., 0]
    required_best(overall, criterion.name, higher, place)
    order = np.argsort(overall.mean(0) * (-1 if higher else 1), kind="stable")
    return order[[best_setting(own, higher) or 0 for own in np.moveaxis(values[:, order], 2, 0)]]


def refit(outer: Plan, chosen: np.ndarray, advance: Callable[[int], None]) -> Measurements:
    """Fit each setting that a label chose, and give that label its part of the results."""
    shape, constant = (len(chosen), *outer.y.shape), _constants(outer)
    scores, predicted = np.full(shape, np.nan, outer.x.dtype), np.zeros(shape, bool)
    converged, fitted = np.ones(len(chosen), bool), np.empty(chosen.shape, object)
    shortfall, boundary = np.zeros(chosen.shape), np.ones((len(chosen), 2, shape[2]))
    for split, labels, own in _fits(outer, chosen):
        # A constant label ranks beyond the others, from whichever fit they come.
        is_further = ~(constant[split] * (scores[split] - own.scores) >= 0)
        np.copyto(scores[split], own.scores, where=np.where(constant[split], is_further, labels))
        np.copyto(predicted[split], own.predicted, where=labels)
        np.copyto(shortfall[split], 0 if own.shortfall is None else own.shortfall, where=labels)
        np.copyto(boundary[split], 1 if own.boundary is None else own.boundary, where=labels)
        converged[split] &= own.converged
        for label in np.flatnonzero(labels):
            fitted[split, label] = own.fitted
    advance(len(chosen))

    def measure(split: int) -> Any:
        metrics, test = outer.recipe.metrics, outer.test[split]
        outputs = scores[split, test], predicted[split, test], boundary[split]
        propensities = outer.trained_on(split).propensities(metrics, outer.train[split])
        return host_metrics.of_trial(metrics, outer.data, test, outputs, **propensities)

    values = list(map(measure, range(len(chosen))))
    return Measurements(
        np.array(values, scores.dtype),
        converged,
        scores if outer.recipe.keep_scores else None,
        predicted if outer.recipe.keep_scores else None,
        fitted=fitted if outer.keep_params else None,
        shortfall=shortfall if outer.recipe.pipeline.targets else None,
    )


def _fits(outer: Plan, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray, Any]]:
    """A split, the labels that chose one setting there, and that trial's measurements."""
    plan = replace(outer, recipe=outer.recipe._replace(metrics=(), keep_scores=True))
    for column in np.unique(chosen):
        splits = np.flatnonzero((chosen == column).any(1)).tolist()
        measured, _ = execution.run(plan, [(splits, [column])], lambda _: None)
        for split in splits:
            own = Measurements._make(part if part is None else part[split, 0] for part in measured)
            yield split, chosen[split] == column, own


def _constants(plan: Plan) -> np.ndarray:
    """For each split and label, ±1 if it is always or never true in training, and otherwise 0."""
    constants = []
    for split, train in enumerate(plan.train):
        y, weighting = plan.trained_on(split).labels_of(train)
        true, false = ((side & weighting.get("known", True)).any(0) for side in (y, ~y))
        constants.append(np.where(true, ~false, -1))
    return np.array(constants)
