"""`mljax.explain`: which features each of a model's labels depends on."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import checks
from mljax.checks import row_weights
from mljax.data import Dataset, batches
from mljax.data.columns.encoding import column_widths
from mljax.evaluation import pipeline
from mljax.learners.contract import Learner
from mljax.models import importance, scoring, storage
from mljax.models.explanation import Explanation
from mljax.models.model import Model, matrix

Names = tuple[tuple[str, ...], tuple[str, ...]]  # Of the features, and of the labels.


def explain(
    model: Any,
    data: Any = None,
    *,
    names: Any = None,
    learner: Any = None,
    repeats: int = 5,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    **reading: Any,
) -> Explanation:
    """A linear model's weights or the LIFT family's label weights, or with `data`, importances.

    A feature's importance for a label is how far the label's AUC falls when the feature is
    shuffled among the rows. It takes at most 2,000 rows and features. A `Model` has the indicators
    of one category, or the numbers of one vector, shuffled together.

    Args:
        model: A `Model`, or the params that a `fit` gave.
        data: Labelled rows, best ones that the model has not seen: a `Dataset`, a pair `(x, y)`,
            or for a `Model` also a path or a DataFrame, with any options of `data.load`.
        names: For params: a `Dataset`, or a pair of lists, with the names of the features and of
            the labels. By default those of `data`, or else numbers.
        learner: Needed for the params of your own learner.
        repeats: How many shuffles to average.
        seed: Decides the shuffles.
        progress: Called with the number of finished features and their total.
    """
    repeats, seed = checks.size(repeats, "repeats"), checks.size(seed, "seed", at_least=0)
    owner, is_model = storage.owner_of(model, learner), isinstance(model, Model)
    is_file = is_model and (isinstance(data, str | os.PathLike) or hasattr(data, "columns"))
    if reading and not is_file:
        raise ValueError(f"{min(reading)} is no option of explain, or is one for reading a file.")
    if names is None:
        names = model if is_model else data if isinstance(data, Dataset) else None
    fitted = pipeline.Fitted(model.params, model.scaling) if is_model else pipeline.Fitted(model)
    if data is None:
        with jax.enable_x64(scoring.precision(fitted.params) == np.float64):
            return _own_weights(owner, fitted, names, is_lift=is_model and owner.name == "lift")

    rows = _read(model, data, reading) if is_file else _in_memory(model, data)
    features, labels = _names(names, rows.x.shape[1], rows.y.shape[1])
    runs = column_widths(model.encoding) if is_model else []
    taken = sum(width for _, width in runs)
    runs += [(name, 1) for name in features[taken:]]
    starts = np.cumsum([0, *(width for _, width in runs)])
    features = tuple(n if w > 1 else features[i] for (n, w), i in zip(runs, starts, strict=False))
    scores = _scorer(owner, fitted, len(labels))
    values, how = importance.of(scores, rows, np.diff(starts), repeats, seed, progress)
    text = f"How far each label's AUC falls when a feature is shuffled. {how}"
    return Explanation("importance", values, features, labels, text)


def _own_weights(owner: Learner, fitted: pipeline.Fitted, names: Any, is_lift: bool) -> Explanation:
    if (weights := owner.feature_weights and owner.feature_weights(fitted.params)) is not None:
        values, units = np.asarray(weights), "each scaled feature."
        if fitted.scaling is None:
            units = "each feature in its own units, so compare only those of like scale."
        text = f"{owner.title}'s weight of {units}"
        return Explanation("weight", values, *_names(names, *values.shape), text)
    v = getattr(fitted.params, "label_weights", None)
    text = "The label weights v: how much each label's clustering listens to that of each other."
    if is_lift:
        v = np.eye(len(fitted.params.used))
        text += " In plain LIFT it listens to none. Give labelled rows, for importances."
    if v is None:
        raise ValueError(
            f"This model of {owner.title} has no weights to show. Give it labelled rows too, for "
            "each feature's permutation importance."
        )
    labels = _names(names, None, len(v))[1]
    return Explanation("label_weight", np.asarray(v).T, labels, labels, text)


def _names(given: Any, features: int | None, labels: int) -> Names:
    if given is None:
        given = (f"x{i}" for i in range(features or 0)), (f"y{i}" for i in range(labels))
    elif isinstance(given, Dataset | Model):
        given = given.feature_names, given.label_names
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError("names must be a Dataset, or a pair (feature names, label names).")
    found: Any = tuple(tuple(map(str, part)) for part in given)
    if len(found[1]) != labels or features not in (None, len(found[0])):
        raise ValueError(
            f"There are names for {len(found[0])} features and {len(found[1])} labels, but "
            f"{features or len(found[0])} and {labels} are needed."
        )
    return found


def _read(model: Model, source: Any, reading: dict[str, Any]) -> importance.Rows:
    parts: list[Any] = []
    if not batches.for_each(source, model.encoding, parts.append, **reading):
        raise ValueError(
            "Importance needs each row's true labels, but the data does not have the model's. Say "
            "where they are with --labels or --tags."
        )
    labelled = []
    for batch in (batch for batch in parts if batch.y is not None):
        known = np.ones(batch.y.shape, bool) if batch.known is None else batch.known
        labelled.append([part[batch.is_measured] for part in (batch.x, batch.y > 0, known)])
    x, y, known = zip(*labelled, strict=True)
    return importance.Rows(sparse.vstack(x, format="csr"), np.vstack(y), np.vstack(known))


def _in_memory(model: Any, data: Any) -> importance.Rows:
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if not is_pair and getattr(data, "y", None) is None:
        raise ValueError("data must be a labelled Dataset, or a pair (x, y).")
    x, y, known = (*data, None) if is_pair else (data.x, data.y, data.known)
    if isinstance(model, Model):
        x = matrix(model, x if is_pair else data)
        if not is_pair and data.label_names != model.label_names:
            raise ValueError("The data has other labels. Load it with encoding=model.encoding.")
    x, y = checks.matrix(x), checks.numeric_labels(y)
    if x.ndim != 2 or y.ndim != 2 or x.shape[0] != len(y):
        raise ValueError(
            f"x and y must be matrices of the same rows, but are {x.shape} and {y.shape}."
        )
    known = np.ones(y.shape, bool) if known is None else known
    return importance.Rows(sparse.csr_array(x), checks.labels(row_weights.filled(y, known)), known)


def _scorer(owner: Learner, fitted: pipeline.Fitted, labels: int) -> Callable[[Any], np.ndarray]:
    fitted = scoring.uploaded(fitted)

    def scores(x: Any) -> np.ndarray:
        values = scoring.evaluate(owner, fitted, x)[0]
        if values.shape[1] != labels:
            raise ValueError(f"The model has {values.shape[1]} labels, and the data {labels}.")
        return values

    return scores
