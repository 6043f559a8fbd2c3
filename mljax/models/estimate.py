"""How well a model will do on new rows, from fits that have not seen the rows they are tried on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mljax.checks import float32, row_weights
from mljax.data import Dataset, missing
from mljax.evaluation import copies, splitting
from mljax.evaluation.engine.execution import Progress
from mljax.evaluation.sweep import sweep
from mljax.learners import BASELINE
from mljax.learners.contract import Learner, Setting
from mljax.metrics import registry

FOLDS = 5
ENOUGH_ROWS = 500  # No more folds are run once this many rows have been held out.
JACKKNIFE_PARTS = 20


class Estimate(NamedTuple):
    rows: int
    values: dict[str, tuple[float, float]]  # Each metric, and its standard error.
    prior: dict[str, float]  # Each metric of the baseline, on the same rows.
    has_learned: bool  # Whether its scores rank a label's rows clearly better than chance does.


def held_out(
    learner: Learner,
    dataset: Dataset,
    setting: Setting,
    metrics: Sequence[str],
    *,
    scale: str | None,
    threshold: str | None,
    seed: int,
    progress: Progress | None = None,
) -> Estimate:
    """The set `metrics` of the whole pipeline, on folds that keep groups and copies whole."""
    key, n = jax.random.key(seed), dataset.y.shape[0]
    units = copies.units(dataset)
    units = np.arange(n) if units is None else units
    if (count := len(np.unique(units))) < FOLDS:
        what = "different rows" if dataset.groups is None else "groups"
        raise ValueError(f"That needs at least {FOLDS} {what}, and there are {count}.")
    train = np.asarray(splitting.kfold(key, n, folds=FOLDS, groups=units if count < n else None))
    train = train[: math.ceil(ENOUGH_ROWS * FOLDS / n)]
    with float32.naming(dataset.feature_names):
        result = sweep(
            learner,
            dataset.x,
            dataset.y,
            train,
            grid=[setting],
            key=key,
            metrics=metrics[:1],
            keep_scores=True,
            scale=scale,
            impute=missing.count(dataset.x) > 0,
            threshold=threshold,
            groups=dataset.groups,
            known=dataset.known,
            progress=progress,
        )
    options: dict[str, Any] = {"metrics": metrics[:1], "known": dataset.known, "keep_scores": True}
    baseline = sweep(BASELINE, np.zeros((n, 1)), dataset.y, train, **options)
    fold, rows = np.nonzero(~train)
    weighting = row_weights.given(None, None if dataset.known is None else dataset.known[rows])
    part = np.unique(units[rows], return_inverse=True)[1] % JACKKNIFE_PARTS
    parts = part.max() + 1

    def value(name: str, outputs: Any, left_out: int = -1) -> float:
        metric, tested = registry.resolve(name).function, outputs[fold, 0, rows]
        return float(metric(dataset.y[rows], tested, where=part != left_out, **weighting))

    def measured(name: str, outputs: Any) -> tuple[float, float]:
        """With the jackknife's error: how much the value moves when some rows are left out."""
        without = [value(name, outputs, left_out) for left_out in range(parts if parts > 1 else 0)]
        error = math.sqrt(parts - 1) * float(np.std(without)) if without else math.nan
        return value(name, outputs), error

    area, error = measured("macro_auc", result.scores)
    return Estimate(
        len(rows),
        {name: measured(name, result.predicted) for name in metrics},
        {name: value(name, baseline.predicted) for name in metrics},
        has_learned=area - 2 * error > 0.5,
    )
