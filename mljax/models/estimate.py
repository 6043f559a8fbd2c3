"""How well a model will do on new rows, from fits that have not seen the rows they are tried on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from mljax.checks import float32, group_numbers, row_weights
from mljax.data import Dataset, missing
from mljax.evaluation import splitting
from mljax.evaluation.engine.execution import Progress
from mljax.evaluation.sweep import sweep
from mljax.learners.contract import Learner, Setting
from mljax.metrics import registry
from mljax.ops import copies, sparse

FOLDS = 5
ENOUGH_ROWS = 500  # No more folds are run once this many rows have been held out.
JACKKNIFE_PARTS = 20


class Estimate(NamedTuple):
    rows: int
    values: dict[str, tuple[float, float]]  # Each metric, and its standard error.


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
    key, n = jax.random.key(seed), len(dataset.y)
    # A copy of a row in the training part would give its labels away.
    groups = group_numbers.numbered(dataset.groups, n)
    units = _originals(dataset) if groups is None else groups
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
    assert result.predicted is not None
    fold, rows = np.nonzero(~train)
    y, predicted = dataset.y[rows], result.predicted[fold, 0, rows]
    weighting = row_weights.given(None, None if dataset.known is None else dataset.known[rows])

    # The jackknife: how much the value moves when a part of the rows is left out.
    part = np.unique(units[rows], return_inverse=True)[1] % JACKKNIFE_PARTS
    parts = part.max() + 1
    values = {}
    for metric in map(registry.resolve, metrics):
        whole, *without = (
            float(metric.function(y, predicted, where=part != left_out, **weighting))
            for left_out in range(-1, parts if parts > 1 else 0)
        )
        error = math.sqrt(parts - 1) * float(np.std(without)) if without else math.nan
        values[metric.name] = whole, error
    return Estimate(len(rows), values)


def _originals(dataset: Dataset) -> np.ndarray:
    x = sparse.from_scipy(csr_array(dataset.x, dtype=np.float32))
    return np.asarray(jax.jit(copies.originals)(x, dataset.y, np.ones(len(x), bool)))
