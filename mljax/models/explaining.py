"""`mljax.explain`: which features each of a model's labels depends on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import checks
from mljax.checks import row_weights, sparse_labels
from mljax.data import Dataset, batches
from mljax.data.columns.encoding import Encoding, column_widths
from mljax.evaluation import pipeline
from mljax.learners.contract import Learner
from mljax.messages.names import unknown
from mljax.models import importance, scoring, storage
from mljax.models.explanation import Explanation
from mljax.models.model import Model, has_named_columns, matrix

Names = tuple[tuple[str, ...], tuple[str, ...]]  # Of the features, and of the labels.


def explain(
    model: Any,
    data: Any = None,
    *,
    only: str | Sequence[str] | None = None,
    names: Any = None,
    learner: Any = None,
    repeats: int = 5,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    **reading: Any,
) -> Explanation:
    """A linear model's weights or the LIFT family's label weights, or with `data`, importances.

    A feature's importance for a label is how far the correlation between the label and its score
    falls when the feature is shuffled among the rows. It takes at most 2,000 rows and features. A
    `Model` has the indicators of one category, or the numbers of one vector, shuffled together.

    Args:
        model: A `Model`, or the params that a `fit` gave.
        data: Labelled rows, best ones that the model has not seen: a `Dataset`, a pair `(x, y)`,
            or for a `Model` also a path or a DataFrame, with any options of `data.load`.
        only: The names of the labels to explain. By default, all.
        names: For params: a `Dataset`, or a pair of lists, with the names of the features and of
            the labels. By default those of `data`, or else numbers.
        learner: Needed for the params of your own learner.
        repeats: How many shuffles to average.
        seed: Decides the shuffles.
        progress: Called with the number of finished features and their total.
    """
    repeats, seed = checks.size(repeats, "repeats"), checks.size(seed, "seed", at_least=0)
    owner, is_model = _owner(model, learner), isinstance(model, Model)
    is_file = is_model and has_named_columns(data)
    if reading and not is_file:
        raise ValueError(f"{min(reading)} is an option for reading a file, but none is given.")
    if names is None:
        names = model if is_model else data if isinstance(data, Dataset) else None
    fitted = pipeline.Fitted(model.params, model.scaling) if is_model else pipeline.Fitted(model)
    if data is None:
        with jax.enable_x64(scoring.precision(fitted.params) == np.float64):
            found = _feature_weights(owner, model, names) or _label_weights(owner, model, names)
        wanted = _numbers(only, found.label_names)
        labels = tuple(found.label_names[label] for label in wanted)
        return replace(found, values=found.values[:, wanted], label_names=labels)

    rows = _read(model, data, reading) if is_file else _in_memory(model, data)
    features, labels = _names(names, rows.x.shape[1], rows.y.shape[1])
    features, widths = _shuffled_together(features, model.encoding if is_model else None)
    wanted = _numbers(only, labels)
    scores = _scorer(owner, fitted, len(labels), wanted)
    values, how = importance.of(scores, rows, widths, wanted, repeats, seed, progress)
    text = f"How far a label's correlation with its score falls as a feature is shuffled. {how}"
    return Explanation("importance", values, features, tuple(labels[i] for i in wanted), text)


def _owner(model: Any, learner: Any) -> Learner:
    try:
        return storage.owner_of(model, learner)
    except ValueError:
        if learner is not None:
            raise
        raise ValueError(
            f"explain takes a Model or a fit's params, but got a {type(model).__name__}. Open a "
            "file with mljax.load, take an estimator's .params_, or for your own learner pass "
            "learner=."
        ) from None


def _feature_weights(owner: Learner, model: Any, names: Any) -> Explanation | None:
    params = model.params if isinstance(model, Model) else model
    if (weights := owner.feature_weights and owner.feature_weights(params)) is None:
        return None
    text = f"The weights of {owner.title}, for the features as it takes them."
    if not isinstance(model, Model) or (model.scaling is None and "text" not in model.encoding):
        text += " Compare only those of features that are of like scale."
    values = _matrix_of_one_model(weights)
    return Explanation("weight", values, *_names(names, *values.shape), text)


def _label_weights(owner: Learner, model: Any, names: Any) -> Explanation:
    v = getattr(model.params if isinstance(model, Model) else model, "label_weights", None)
    text = "The label weights v: how much each label's clustering listens to that of each other."
    if isinstance(model, Model) and owner.name == "lift":
        v = np.eye(len(model.label_names))
        text += " In plain LIFT it listens to none. Give labelled rows, for importances."
    if v is None:
        why = f"This model of {owner.title} has no weights to show"
        if owner.name.startswith("lift"):  # Its params do not tell which of the three it is.
            why = "This model has no label weights: it is plain LIFT, or was saved without them"
        raise ValueError(f"{why}. Give it labelled rows too, for permutation importance.")
    values = _matrix_of_one_model(v).T
    labels = _names(names, None, len(values))[1]
    return Explanation("label_weight", values, labels, labels, text)


def _matrix_of_one_model(weights: Any) -> np.ndarray:
    if np.ndim(weights) != 2:
        raise ValueError(
            f"The weights have shape {np.shape(weights)}. Of a batch of models, explain one."
        )
    return np.asarray(weights)


def _shuffled_together(
    features: tuple[str, ...], encoding: Encoding | None
) -> tuple[tuple[str, ...], list[int]]:
    """A name and a width for each run of features: those of one column, or else one alone."""
    names, widths, start = [], [], 0
    for column, width in column_widths(encoding) if encoding else ():
        names.append(column if width > 1 else features[start])
        widths.append(width)
        start += width
    return (*names, *features[start:]), widths + [1] * len(features[start:])


def _numbers(only: str | Sequence[str] | None, labels: tuple[str, ...]) -> list[int]:
    wanted = [only] if isinstance(only, str) else list(dict.fromkeys(only or ()))
    if others := set(wanted) - set(labels):
        raise unknown("label", min(others), labels)
    return list(map(labels.index, wanted)) or list(range(len(labels)))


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
    parts = [batch for batch in parts if batch.y is not None]
    x = sparse.vstack([batch.x[batch.is_measured] for batch in parts], format="csr")
    y = sparse.vstack([sparse.csr_array(b.y > 0)[b.is_measured] for b in parts], format="csr")
    if all(batch.known is None for batch in parts):
        return importance.Rows(x, y, None)
    known = [
        (np.ones(b.y.shape, bool) if b.known is None else b.known)[b.is_measured] for b in parts
    ]
    return importance.Rows(x, y, np.vstack(known))


def _in_memory(model: Any, data: Any) -> importance.Rows:
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if not is_pair and getattr(data, "y", None) is None:
        raise ValueError("data must be a labelled Dataset, or a pair (x, y).")
    x, y, known = (*data, None) if is_pair else (data.x, data.y, data.known)
    if isinstance(model, Model):
        x = matrix(model, x if is_pair else data)
        if not is_pair and data.label_names != model.label_names:
            raise ValueError("The data has other labels. Load it with encoding=model.encoding.")
    x, is_sparse = checks.matrix(x), known is None and sparse_labels.stay_sparse(y)
    y = sparse_labels.ones(y) if is_sparse else checks.numeric_labels(y)
    if x.ndim != 2 or y.ndim != 2 or x.shape[0] != y.shape[0]:
        raise ValueError(
            f"x and y must be matrices of the same rows, but are {x.shape} and {y.shape}."
        )
    y = y if is_sparse else checks.labels(row_weights.filled(y, known))
    return importance.Rows(sparse.csr_array(x), sparse.csr_array(y), known)


def _scorer(
    owner: Learner, fitted: pipeline.Fitted, labels: int, wanted: list[int]
) -> Callable[[Any], np.ndarray]:
    fitted, step = scoring.uploaded(fitted), 4 * batches.most_rows(labels)

    def of_batch(x: Any, first: int) -> np.ndarray:
        values = scoring.evaluate(owner, fitted, x[first : first + step], first)[0]
        if values.shape[1] != labels:
            raise ValueError(f"The model has {values.shape[1]} labels, and the data {labels}.")
        return values[:, wanted]

    return lambda x: np.vstack([of_batch(x, first) for first in range(0, x.shape[0] or 1, step)])
