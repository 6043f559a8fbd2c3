"""What all the estimators share: scikit-learn's conventions around a learner's functions."""

import inspect
import numbers
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mljax import checks, metrics
from mljax.checks import float32, row_weights
from mljax.evaluation import pipeline
from mljax.learners._refusal import labels_for, refuse_among
from mljax.learners.adapter import as_learner
from mljax.learners.contract import Learner
from mljax.messages import warning
from mljax.models import convergence, scoring
from mljax.ops.sparse import Rows
from mljax.runtime.padding import pad_rows, padded_size

Kind = TypeVar("Kind", bound=type)

_FEWEST_PADDED_ROWS = 64
_FEATURES = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def _refusing(fit: Callable) -> Callable:
    """scikit-learn reads from the signature what `fit` takes, so the rest is refused outside it."""

    @wraps(fit)
    def checked(self: "Classifier", *args: Any, **keywords: Any) -> Any:
        refuse_among(keywords, inspect.signature(fit), type(self).__name__)
        return fit(self, *args, **keywords)

    return checked


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass is marked `@estimator(learner)`, and lists its hyperparameters as fields."""

    _learner: ClassVar[str]
    _pads_rows: ClassVar[bool] = True

    @_refusing
    def fit(self, X: Any, y: Any) -> Self:
        """Fit to a rows × labels matrix of 0/1, ±1 or booleans, or to a vector of classes."""
        return self._fit(X, y, None, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any, known: Any) -> Self:
        checks.require_unseen_test_rows(X, None)
        names = getattr(y, "columns", None)
        if known is not None:
            y = checks.numeric_labels(y)
            if y.ndim != 2:
                raise ValueError(f"known needs y as rows × labels, but y has shape {y.shape}.")
            y = row_weights.filled(y, row_weights.known_cells(known, y.shape))
        self.__dict__.pop("params_", None)  # A failed refit must not leave half of each model.
        X, y = validate_data(self, X, y, multi_output=True, ensure_min_samples=2, **_FEATURES)
        learner, setting, where = (
            as_learner(self._learner),
            self._keywords(),
            np.ones(y.shape[0], bool),
        )
        self.classes_, labels = _targets(y, learner)
        key, steps = setting.pop("key", None), pipeline.Pipeline(learner)
        if isinstance(sample_weight, numbers.Real):
            sample_weight = np.full(len(where), sample_weight)
        _, weighting = pipeline.checked_weighting(steps, labels, where, sample_weight, known)
        # Masked rows let folds share a compilation. A user's own function might overlook the mask.
        needs_own_rows = any(map(callable, setting.values())) or np.ndim(
            setting.get("validation", 0)
        )
        if self._pads_rows and not (needs_own_rows or isinstance(labels, Rows)):
            rows = padded_size(len(where), least_step=_FEWEST_PADDED_ROWS)
            X, labels, where = (pad_rows(array, rows) for array in (X, labels, where))
            weighting = {name: pad_rows(array, rows) for name, array in weighting.items()}
        X = pipeline.features(steps, X)
        with float32.naming(getattr(self, "feature_names_in_", None)):
            fitted = pipeline.fit(
                steps, X, labels, setting, where=where, key=key, weighting=weighting
            )
        # NumPy arrays keep their precision through pickle, whatever JAX's settings are then.
        self.params_ = jax.device_get(fitted.params)
        if self.classes_.ndim == 1:
            names = self.classes_
        names = range(labels.shape[1]) if names is None else names
        if text := convergence.complaint(learner, fitted.converged, names):
            warning.warn(text, ConvergenceWarning)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's labels, or its class, written as `y` was."""
        scores, predicted = self._evaluate(X)
        if self.classes_.ndim == 1:
            return self.classes_[scores.argmax(1)]
        return self.classes_[0][predicted.astype(int)]

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores less the learner's threshold: positive exactly for the predicted labels."""
        scores, predicted = self._evaluate(X)
        if self.classes_.ndim == 1:
            return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores
        threshold = as_learner(self._learner).threshold
        margins = scores if threshold is None else scores - threshold(self.params_)
        # Predictions need not follow from the scores, and some are made at the threshold.
        least = np.finfo(margins.dtype).tiny
        return np.where(predicted, np.maximum(margins, least), np.minimum(margins, 0))

    def _gives_probabilities(self) -> bool:
        return bool(as_learner(self._learner).probabilities)

    @available_if(lambda self: self._gives_probabilities())
    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability per row and label. For a vector of classes, each row sums to 1."""
        return self._evaluate(X)[0]

    def _evaluate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "params_")
        X = validate_data(self, X, reset=False, **_FEATURES)
        scores, predicted = scoring.evaluate(
            as_learner(self._learner), pipeline.Fitted(self.params_), X
        )
        if self.classes_.ndim == 1 and self._gives_probabilities():
            scores = scores / scores.sum(1, keepdims=True)
        return scores, predicted

    def _keywords(self) -> dict[str, Any]:
        """The hyperparameters as keywords of the learner's `fit`."""
        keywords = self.get_params(deep=False)
        if "random_state" in keywords:
            keywords["key"] = _key(keywords.pop("random_state"))
        if "weights" in keywords and keywords["weights"] is None:
            del keywords["weights"]
        return keywords

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags


AS_IN_FIT: Any = object()  # Stands for the default that the learner's `fit` has.


def default_of(learner: str, name: str) -> Any:
    return inspect.signature(as_learner(learner).fit).parameters[name].default


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(learner: str | None = None, *, kw_only: bool = True) -> Callable[[Kind], Kind]:
    """Write a classifier's `__init__` from its fields. One with no `learner` only passes them on.

    scikit-learn supplies the repr, and compares by identity.
    """

    def declare(kind: Any) -> Any:
        if learner is not None:
            inherited = {f.name: f.type for f in fields(kind)} if is_dataclass(kind) else {}
            kind._learner, kind.__annotations__ = learner, inherited | inspect.get_annotations(kind)
            for name in kind.__annotations__:
                if getattr(kind, name) is AS_IN_FIT:
                    setattr(kind, name, default_of(learner, name))
        return dataclass(kind, repr=False, eq=False, kw_only=kw_only)

    return declare


class WithWeights(Classifier):
    """For a learner that takes row weights."""

    @_refusing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a label matrix or a vector of classes, with any weights for the rows."""
        return self._fit(X, y, sample_weight, None)


class WithGaps(Classifier):
    """For a learner that takes unknown labels."""

    @_refusing
    def fit(self, X: Any, y: Any, *, known: Any = None) -> Self:
        """Fit to a label matrix or a vector of classes.

        `known` is a boolean mask that is False where a label of the matrix is unknown.
        """
        return self._fit(X, y, None, known)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, known: Any = None) -> float:
        """Subset accuracy, on the `known` cells if those are given."""
        if known is None:
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        return float(
            metrics.subset_accuracy(y, predicted, sample_weight=sample_weight, known=known)
        )


class WithWeightsAndGaps(WithGaps):
    """For a learner that takes row weights and unknown labels."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, known: Any = None) -> Self:
        """Fit to a label matrix or a vector of classes, with any weights for the rows.

        `known` is a boolean mask that is False where a label of the matrix is unknown.
        """
        return self._fit(X, y, sample_weight, known)


def _targets(y: Any, learner: Learner) -> tuple[np.ndarray, Any]:
    """`classes_` and the boolean label matrix. A vector of classes gives one label per class."""
    if sparse.issparse(y) and y.shape[1:] <= (1,):
        y = y.toarray()
    if y.ndim == 2 and (y.shape[1] > 1 or _is_one_label(y)):
        y = y if sparse.issparse(y) else checks.numeric(y, "y")
        labels = labels_for(learner.title, y, None, takes_sparse=learner.sparse_labels)
        labels = labels if isinstance(labels, Rows) else checks.labels(labels)
        if y.shape[1] > 1 and y.min() < 0:
            warning.warn(
                "y holds ±1. The fit is right, but scikit-learn's multi-label scorers count −1 as "
                "true, and can report a perfect F1. Pass y > 0."
            )
        # One row per label. With 0 … L−1 here, scorers would take two labels for two classes.
        return np.tile(np.array([min(y.min(), 0), 1], y.dtype), (y.shape[1], 1)), labels
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, index = np.unique(y, return_inverse=True)
    return classes, index[:, None] == np.arange(len(classes))


def _is_one_label(column: np.ndarray) -> bool:
    values = set(column.ravel().tolist())
    return values <= {0, 1} or values <= {-1, 1}


def _key(random_state: Any) -> jax.Array:
    generator = check_random_state(random_state)
    is_seed = isinstance(random_state, numbers.Integral)
    return jax.random.key(int(random_state if is_seed else generator.randint(2**31 - 1)))
