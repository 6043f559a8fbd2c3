"""From a data set to a Model: choose a setting on holdouts, and then fit on all rows."""

import warnings
from typing import Any, NamedTuple

import jax
import numpy as np

from mljax.checks import float32, group_numbers
from mljax.data import Dataset, missing, shaped
from mljax.evaluation import copies, pipeline, splitting
from mljax.evaluation import grid as grids
from mljax.evaluation.choice import required_best
from mljax.evaluation.engine import many_labels
from mljax.evaluation.engine.execution import Progress
from mljax.evaluation.sweep import sweep
from mljax.learners.contract import Learner, Setting
from mljax.metrics import registry
from mljax.models import convergence
from mljax.models.model import Model

HOLDOUTS = 5


class Choice(NamedTuple):
    """Each setting's mean over the holdouts, whether it always converged, and the best's index."""

    settings: list[Setting]
    validation: np.ndarray
    converged: np.ndarray
    best: int


def choose(
    learner: Learner,
    dataset: Dataset,
    grid: dict[str, list[Any]],
    *,
    by: str,
    scale: str | None,
    threshold: str | None,
    seed: int,
    progress: Progress | None = None,
) -> Choice:
    """Try `grid` on the random 80/20 splits of `mljax compare`."""
    criterion, key = registry.resolve(by), jax.random.key(seed)
    with float32.naming(dataset.feature_names):
        result = sweep(
            learner,
            dataset.x,
            dataset.y,
            splitting.holdout(
                key, dataset.y.shape[0], repeats=HOLDOUTS, groups=copies.units(dataset)
            ),
            grid=grid,
            key=key,
            metrics=[by],
            scale=scale,
            impute=missing.count(dataset.x) > 0,
            threshold=threshold,
            groups=dataset.groups,
            known=dataset.known,
            progress=progress,
        )
    values = result.metrics[criterion.name]
    best = required_best(values, criterion.name, criterion.direction())
    return Choice(result.settings, values.mean(0), np.asarray(result.converged.all(0)), best)


def fit(
    learner: Learner,
    dataset: Dataset,
    setting: Setting,
    *,
    scale: str | None,
    threshold: str | None,
    seed: int,
) -> Model:
    """Fit the pipeline on every row, and warn if it has not converged."""
    setting, threshold = grids.without_rule(learner, setting, threshold)
    steps = pipeline.checked(learner, scale, missing.count(dataset.x) > 0, threshold)
    pipeline.require_suited(learner, setting, *steps.rules)
    y = many_labels.labels(steps, dataset.y, known=dataset.known)
    key, where, inner = jax.random.key(seed), np.ones(dataset.y.shape[0], bool), None
    groups = group_numbers.numbered(dataset.groups, dataset.y.shape[0])
    same = copies.numbered(dataset.x, dataset.y)
    steps = pipeline.keeping_whole(steps, groups, same)
    if steps.needs_holdout:
        inner = splitting.threshold_holdout(key, where, copies.joined(groups, same))
    with float32.naming(dataset.feature_names):
        y, weighting = pipeline.checked_weighting(steps, y, where, None, dataset.known)
        x, y = pipeline.training_set(steps, dataset.x, y, where)
        fitted = pipeline.fit(
            steps,
            x,
            y,
            setting,
            where=where,
            key=key,
            inner=inner,
            weighting=weighting,
            groups=groups,
            label_names=dataset.label_names,
        )
    fitted = jax.device_get(fitted)
    if any(map(missing.count, map(np.asarray, jax.tree.leaves(fitted)))):
        raise ValueError(
            f"{learner.title} diverged: its params hold NaN. Scale the features, or change its "
            "hyperparameters."
        )
    if text := convergence.complaint(learner, fitted.converged, dataset.label_names):
        warnings.warn(text, stacklevel=2)

    # The encoding fills the gaps of new files, so it must hold the means that the fit used.
    assert dataset.encoding is not None
    encoding = dataset.encoding.copy()
    if steps.impute:
        means = missing.training_means(shaped.columns(dataset.x)).tolist()
        encoding["fill"] = means + encoding["fill"][len(means) :]
    scaling = fitted.scaling if scale else None
    rule = None if fitted.cut is None else str(threshold)
    return Model(learner.name, fitted.params, encoding, scaling, setting, rule, fitted.cut)
