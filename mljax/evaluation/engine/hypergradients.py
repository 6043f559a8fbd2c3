"""A soft metric's mean over a plan's splits, and its gradient in some hyperparameters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.evaluation import pipeline
from mljax.evaluation.engine import execution, trial
from mljax.evaluation.engine.plan import Plan
from mljax.evaluation.engine.trial import Data, Recipe, Split
from mljax.learners.contract import Setting
from mljax.metrics.registry import Metric
from mljax.runtime import budget, cache


class Objective(NamedTuple):
    metric: Metric
    temperature: float | None  # Of the margins, if not the usual one.


class Measured(NamedTuple):
    point: Setting
    value: Any
    slopes: Setting  # Each is a mean over the splits in which it is finite.
    converged: Any


def no_gradient(name: str, reason: str) -> ValueError:
    return ValueError(
        f"{name} has no gradient, since {reason}. Put it in fixed=, or choose it with mljax.select."
    )


def require_slopes(first: Measured) -> None:
    if not np.isfinite(first.value):
        raise ValueError("The metric is NaN at the start: a fit gave NaN scores, or no row counts.")
    for name, slope in first.slopes.items():
        if not np.nan_to_num(slope).any():
            raise ValueError(
                f"{name} has no gradient at its start, where the metric's slope in it is 0 or NaN. "
                "Try another start, put it in fixed=, or choose it with mljax.select."
            )


@budget.applied()
def of(plan: Plan, objective: Objective, names: list[str]) -> Callable[[Setting], Measured]:
    """A function of those hyperparameters of the plan's one setting. It is compiled once."""
    parts = [*map(plan.of_splits, plan.apart())] or [plan]
    [setting], capacity = plan.settings, execution.capacity_of(plan)
    work = [(part.data, execution.splits_of(part)) for part in parts]
    if plan.recipe.pipeline.learner.validates:
        execution.validate(parts[0], work[0][1], capacity)
    dtype, kinds = jax.dtypes.canonicalize_dtype(float), plan.recipe.pipeline.learner.kinds
    # An SVM's slope can be NaN for one rare label, which must not spoil that of the others. So one
    # number for all labels is differentiated as one for each.
    spread = [
        n for n in names if getattr(kinds.get(n), "per_label", False) and np.ndim(setting[n]) == 0
    ]

    def differentiating(names: list[str]) -> tuple[Any, dict[str, Any]]:
        held = {name: value for name, value in (capacity | setting).items() if name not in names}
        recipe = plan.recipe._replace(
            metrics=(),
            keep_tested=True,
            keep_boundary=objective.metric.takes_margins,
            static=tuple(held.items()),
        )
        static: dict[str, Any] = {"recipe": recipe, "objective": objective}
        return (
            (_kept, static)
            if trial.is_hashable(recipe)
            else (jax.jit(partial(_mean, **static)), {})
        )

    def arrays(point: Setting, names: list[str]) -> Setting:
        each = {name: np.full(plan.y.shape[1], point[name]) for name in spread}
        return {name: np.asarray((point | each)[name], dtype) for name in names}

    def trace(names: list[str]) -> None:
        jitted, static = differentiating(names)
        jitted.trace(arrays(setting, names), work, **static)

    try:
        trace(names)
    except Exception:
        trace([])  # A fault that has nothing to do with gradients is raised as it is.
        for name in names:
            try:
                trace([name])
            except Exception as error:
                reason = str(error).partition("\n")[0].rstrip(".")
                raise no_gradient(name, f"tracing it fails ({reason})") from error
        raise
    (jitted, static), work = differentiating(names), jax.device_put(work)

    def measure(point: Setting) -> Measured:
        found = budget.call(jitted, arrays(point, names), work, **static)
        value, slopes, converged = jax.device_get(found)
        return Measured(point, value, slopes | {n: np.nansum(slopes[n]) for n in spread}, converged)

    return measure


def _mean(
    point: Setting, work: list[tuple[Data, Split]], *, recipe: Recipe, objective: Objective
) -> tuple[Array, Setting, Array]:
    def of_splits(data: Data, splits: Split) -> Any:
        # One at a time, since a backward pass holds far more than a fit.
        slope = jax.value_and_grad(partial(_of_split, recipe, objective, data), 1, has_aux=True)
        return jax.lax.map(lambda split: slope(split, point), splits)

    each = [of_splits(*part) for part in work]
    (values, converged), slopes = jax.tree.map(lambda *parts: jnp.concatenate(parts), *each)
    slopes = jax.tree.map(lambda slope: slope.mean(0, where=jnp.isfinite(slope)), slopes)
    return values.mean(), slopes, converged.all()


_kept = cache.jit(_mean, static_argnames=("recipe", "objective"))


def _of_split(
    recipe: Recipe, objective: Objective, data: Data, split: Split, point: Setting
) -> tuple[Array, Array]:
    [measured] = trial.run(recipe, data, split, point)
    (y, weighting), boundary = data.labels_of(split.test_rows), measured.boundary
    if objective.temperature is not None:
        boundary = jnp.asarray(boundary).at[1].set(objective.temperature)
    outputs = *measured.tested, boundary
    if objective.metric.needs_propensity:
        weighting |= data.of(split.train_rows).propensities([objective.metric], split.train)
    value = pipeline.one_number(objective.metric, y, outputs, split.test, **weighting)
    return value, measured.converged
