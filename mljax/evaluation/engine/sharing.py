"""The work that a learner does once for all the splits of a sweep or a selection."""

import inspect
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from mljax.evaluation import pipeline
from mljax.evaluation.engine import sizes
from mljax.evaluation.engine.plan import Plan
from mljax.learners.contract import call_by_name
from mljax.runtime import budget, timing


@budget.applied()
def share(plan: Plan, *others: Plan) -> None:
    """Do that work for plans on the same rows, unless their features differ by split."""
    steps = plan.recipe.pipeline
    if not steps.learner.shares or steps.scale or steps.impute or plan.text is not None:
        return
    function: Any = steps.learner.share
    if plan.damage is not None and "y" in inspect.signature(function).parameters:
        return  # It would hand the whole labels to the fits.
    masks = np.concatenate([part for each in (plan, *others) for part in _fitted_on(each)])
    if len(masks) < 2:
        return
    padded = sizes.padded(plan)
    given = {
        "x": padded.x,
        "y": pipeline.labels_as_taken(steps.learner, padded.y),
        "sample_weight": padded.weighting.get("sample_weight"),
        "masks": np.pad(masks, ((0, 0), (0, len(padded.y) - len(plan.y)))),
        "settings": plan.settings,
    }

    def work() -> Iterator[Any]:
        yield jax.block_until_ready(call_by_name(function, given))

    try:
        with budget.recorded() as estimates:
            [plan.shared.work] = timing.running(work())
    except budget.OverBudget:
        return
    plan.shared.rows, plan.shared.estimate = len(padded.y), max(estimates, default=0)


def _fitted_on(plan: Plan) -> list[np.ndarray]:
    """The training masks, and those of a threshold rule's second fits."""
    inner = plan.holdouts()
    return [plan.train] if inner is None else [plan.train, inner]
