"""From a data set to a Model: choose a setting on holdouts, and then fit on all rows."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from mljax import _checks, learners
from mljax.data import Dataset, missing
from mljax.evaluation import scaling, selection, splits
from mljax.evaluation.grid import Setting
from mljax.evaluation.plan import Progress
from mljax.evaluation.sweep import sweep
from mljax.metrics import registry
from mljax.models.blocks import scaled
from mljax.models.model import Model

HOLDOUTS = 5

_fit_scaling = jax.jit(scaling.fit, static_argnames="kind")


class Choice(NamedTuple):
    """Each setting's mean over the holdouts, whether it always converged, and the best's index."""

    settings: list[Setting]
    validation: np.ndarray
    converged: np.ndarray
    best: int


def choose(
    learner: str,
    dataset: Dataset,
    grid: dict[str, list[Any]],
    *,
    by: str,
    scale: str | None,
    seed: int,
    progress: Progress | None = None,
) -> Choice:
    """Try `grid` on random 80/20 splits. Each fills the gaps and scales from its training rows."""
    criterion, key = registry.resolve(by), jax.random.key(seed)
    result = sweep(
        learner,
        dataset.x,
        dataset.y,
        splits.holdout(key, len(dataset.y), repeats=HOLDOUTS),
        grid=grid,
        key=key,
        metrics=[by],
        scale=scale,
        impute=bool(np.isnan(dataset.x.data if sparse.issparse(dataset.x) else dataset.x).any()),
        progress=progress,
    )
    validation = result.metrics[criterion.name].mean(0)
    if np.isnan(validation).all():
        raise ValueError(
            f"No setting can be chosen: {criterion.name} is NaN on held-out rows for all of them. "
            "The fits gave NaN scores, or no row counts."
        )
    best = int(selection.best(validation[None], criterion)[0])
    return Choice(result.settings, validation, np.asarray(result.converged.all(0)), best)


def fit(learner: str, dataset: Dataset, setting: Setting, *, scale: str | None, seed: int) -> Model:
    """Fit on every row. Gaps get the encoding's means, as they will when predicting."""
    assert dataset.encoding is not None
    filled = scaling.suited(missing.filled(dataset.x, dataset.encoding["fill"]), scale)
    x, scaler = _checks.training_set(filled, dataset.y, None)[0], None
    if scale is not None:
        scaler = jax.device_get(_fit_scaling(x, np.ones(len(x), bool), scale))
        x = scaled(scaler, x)
    params = learners.get(learner).fit(x, dataset.y, key=jax.random.key(seed), **setting)
    params = jax.device_get(params)
    if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(params)):
        raise ValueError(
            f"{learners.NAMES[learner]} diverged: its params hold NaN. Scale the features, or "
            "change its hyperparameters."
        )
    return Model(learner, params, dataset.encoding, scaler, setting)
