"""A scikit-learn estimator as a learner."""

import inspect
import keyword
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from joblib import parallel_config
from scipy.sparse import issparse
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from mljax.learners.contract import Learner
from mljax.ops import sparse
from mljax.runtime import origins

_ONE_FOR_EACH = OneVsRestClassifier, MultiOutputClassifier
_PER_LABEL = (
    "It got one label at a time. An estimator that takes them all must say so: inherit from "
    "sklearn.base.MultiOutputMixin."
)


class Wrapped(Learner):
    """The record of an estimator, which has no name but its class's."""


class Params(NamedTuple):
    estimators: list[Any]  # One for all the labels in `modelled`, or one for each of them.
    modelled: np.ndarray  # A mask over the labels. The others were constant in training.
    varying: np.ndarray  # Those of `modelled` that were not.
    always: np.ndarray  # The labels that every training row had.
    converged: bool

    @property
    def is_one_for_each(self) -> bool:
        return len(self.estimators) == self.modelled.sum()


def wrap(estimator: Any) -> Learner:
    """The record of an estimator, or of a class with its defaults."""
    if isinstance(estimator, type):
        estimator = _with_defaults(estimator)
    name = type(estimator).__name__
    if not hasattr(estimator, "predict"):
        raise ValueError(f"{name} has no predict, so it is no classifier or regressor.")

    def fit(
        x: Any,
        y: Any,
        *,
        key: Any = None,
        where: Any = None,
        sample_weight: Any = None,
        known: Any = None,
        **setting: Any,
    ) -> Params:
        rows = np.arange(len(y)) if where is None else np.flatnonzero(where)
        configured = clone(clone(estimator).set_params(**setting))
        weight, known = (a if a is None else np.asarray(a)[rows] for a in (sample_weight, known))
        x, y = _on_host(x)[rows], np.asarray(y)[rows] > 0
        return _fit(_seeded(configured, key), x, y, weight, known)

    # With unknown labels, each label has other training rows, and so needs a copy of its own.
    able = {
        "sample_weight": has_fit_parameter(estimator, "sample_weight"),
        "known": _takes(estimator)[0],
    }
    _list_parameters(fit, estimator.get_params(deep=True), able)
    copies = "" if _takes(estimator)[1] else ", one copy for each label"
    gives_margins = _method(estimator) != "predict_proba"
    return Wrapped(
        name=name,
        description=re.sub(" at 0x[0-9a-f]+", "", repr(estimator)) + copies,
        fit=fit,
        scores=scores,
        predict=predict,
        jit=False,
        labels_apart=not _takes(estimator)[1] or isinstance(estimator, _ONE_FOR_EACH),
        float64=True,
        sparse=get_tags(estimator).input_tags.sparse,
        # Version 0 left the rank of a constant label to an estimator that takes all labels.
        version=int(all(_takes(estimator)) and (_wraps_another(estimator) or gives_margins)),
    )


def _with_defaults(kind: type) -> Any:
    try:
        return kind()
    except TypeError as error:
        raise ValueError(
            f"{kind.__name__} cannot be made without arguments ({error}). Give an instance of it."
        ) from None


def _list_parameters(fit: Callable, defaults: dict[str, Any], able: dict[str, bool]) -> None:
    """Put the estimator's parameters in place of `**setting`, so that a grid's typo is refused."""
    *own, _ = inspect.signature(fit).parameters.values()
    names = defaults.keys() - {parameter.name for parameter in own}
    own = [parameter for parameter in own if able.get(parameter.name, True)]
    listed = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name])
        for name in sorted(names)
        if name.isidentifier() and not keyword.iskeyword(name)
    ]
    fit.__signature__ = inspect.Signature([*own, *listed])  # type: ignore[attr-defined]


def _seeded(estimator: Any, key: Any) -> Any:
    """Each `random_state` that is None follows from the key, so that a run can be repeated."""
    words = [0] if key is None else np.asarray(jax.random.key_data(key)).tolist()
    unset = [
        name
        for name, value in estimator.get_params(deep=True).items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    seeds = np.random.default_rng(words).integers(2**31, size=len(unset)).tolist()
    return estimator.set_params(**dict(zip(unset, seeds, strict=True)))


def _on_host(x: Any) -> Any:
    if isinstance(x, sparse.Rows):
        return sparse.to_scipy(x)
    return x.tocsr() if issparse(x) else np.array(x)


def _innermost(estimator: Any) -> Any:
    """The last step of a pipeline, or what a search searches over."""
    if isinstance(estimator, Pipeline):
        return _innermost(estimator[-1])
    is_search = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return _innermost(estimator.estimator) if is_search else estimator


def _wraps_another(estimator: Any) -> bool:
    return _innermost(estimator).get_params(deep=False).get("estimator") is not None


def _takes(estimator: Any) -> tuple[bool, bool]:
    """Whether it can be fitted to one label, and whether to several at once."""
    tags = get_tags(_innermost(estimator))
    is_multi_label = getattr(tags.classifier_tags, "multi_label", False)
    return tags.target_tags.single_output, tags.target_tags.multi_output or is_multi_label


def _workers(estimator: Any) -> AbstractContextManager[Any]:
    """joblib's processes could not import a user's own classes, so `n_jobs` then means threads."""
    homes = {getattr(part, "__module__", "builtins") for part in estimator.get_params().values()}
    is_own = any(origins.is_own_module(sys.modules.get(home)) for home in homes)
    return parallel_config(backend="threading") if is_own else nullcontext()


def _fit(estimator: Any, x: Any, y: Any, weight: Any, known: Any) -> Params:
    takes_one, takes_many = _takes(estimator)
    cells = np.ones(y.shape, bool) if known is None else known
    counted = cells if weight is None else cells & (weight > 0)[:, None]
    has_true, has_false = (counted & y).any(0), (counted & ~y).any(0)
    # Most classifiers refuse a single class. So do chains and the like, which are made of them.
    varying, takes_constant = has_true & has_false, takes_one and not _wraps_another(estimator)
    takes_all = takes_many and known is None
    modelled = varying | (takes_all and takes_constant and y.shape[1] > 1)
    together = not takes_one or (takes_all and modelled.sum() > 1)
    targets = y[:, modelled].astype(int)

    def fitted(target: np.ndarray, rows: np.ndarray) -> Any:
        options = {} if weight is None else {"sample_weight": weight[rows]}
        return clone(estimator).fit(x if rows.all() else x[rows], target[rows], **options)

    with warnings.catch_warnings(record=True) as caught, _workers(estimator):
        warnings.simplefilter("always", ConvergenceWarning)
        columns = [targets] if together and modelled.any() else targets.T
        try:
            estimators = list(map(fitted, columns, cells.T[modelled]))
        except Exception as error:
            if not together and isinstance(error, IndexError | AttributeError):
                error.add_note(_PER_LABEL)
            elif together and not modelled.all():
                error.add_note(
                    f"It got the {modelled.sum()} labels that vary in the training rows."
                )
            raise
    others = [found for found in caught if not issubclass(found.category, ConvergenceWarning)]
    for found in others:
        warnings.warn_explicit(found.message, found.category, found.filename, found.lineno)
    return Params(estimators, modelled, varying, has_true & ~has_false, len(others) == len(caught))


def scores(params: Params, x: Any) -> np.ndarray:
    """Probabilities if the estimator has them, or else margins, or else its predictions."""
    x = _on_host(x)
    values = _side_by_side(params, x, partial(_scores, of_one_label=params.is_one_for_each))
    if params.estimators and _method(params.estimators[0]) != "predict_proba":
        # Margins have no bounds, so a constant label goes beyond all the others of its row.
        reach = 1 + np.abs(values).max(1, keepdims=True)
        return np.where(params.varying, values, np.where(params.always, reach, -reach))
    return values


def predict(params: Params, x: Any) -> np.ndarray:
    """A classifier's own predictions, or a regressor's above 0.5."""
    return _side_by_side(params, _on_host(x), lambda estimator, x: estimator.predict(x)) > 0.5


def _side_by_side(params: Params, x: Any, output: Callable[[Any, Any], Any]) -> np.ndarray:
    values = np.tile(params.always.astype(float), (x.shape[0], 1))
    if params.estimators:
        columns = [output(estimator, x) for estimator in params.estimators]
        columns = [part.toarray() if issparse(part) else part for part in columns]
        values[:, params.varying] = np.column_stack(columns)[:, params.varying[params.modelled]]
    return values


def _method(estimator: Any) -> str:
    methods = () if is_regressor(estimator) else ("predict_proba", "decision_function")
    return next((name for name in methods if hasattr(estimator, name)), "predict")


def _scores(estimator: Any, x: Any, of_one_label: bool) -> np.ndarray:
    method = _method(estimator)
    values = getattr(estimator, method)(x)
    if isinstance(values, list):  # Rows × classes for each label. A constant label has one class.
        pairs = zip(
            values, getattr(estimator, "classes_", [np.arange(2)] * len(values)), strict=True
        )
        return np.column_stack([part[:, classes == 1].sum(1) for part, classes in pairs])
    return values[:, -1] if of_one_label and values.ndim == 2 else values
