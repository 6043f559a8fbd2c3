"""From whatever is passed as a learner to its record. Nothing else looks at what an object has."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeVar

import jax

from mljax import learners
from mljax.learners.contract import Learner, Setting, is_declared

Result = TypeVar("Result")

_CANNOT_TRACE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


class Undeclared(Learner):
    """A plain object's record. What it can trace is found only by trying."""


def as_learner(learner: Any) -> Learner:
    """The record of a name, a module, an estimator, or an object with a learner's functions."""
    if isinstance(learner, str):
        learner = learners.get(learner)
    if isinstance(learner, ModuleType) and isinstance(getattr(learner, "LEARNER", None), Learner):
        return learner.LEARNER
    if is_declared(learner):
        # A wrapper may have copied the record, which would then run the function that it wraps.
        record: Any = vars(learner).get("learner")
        if record is None or record.fit is not learner:
            raise ValueError(
                f"{learner.__name__} is no whole learner. Decorate its scores with @fit.scores, "
                "and put no other decorator around @learner."
            )
        return record
    if isinstance(learner, Learner):
        return learner
    if is_estimator(learner):
        from mljax.learners import scikit_learn  # It is slow to import.

        return scikit_learn.wrap(learner)
    missing = [name for name in ("fit", "scores", "predict") if not hasattr(learner, name)]
    if missing:
        hint = " An estimator must inherit from scikit-learn's BaseEstimator."
        raise ValueError(
            f"A learner needs fit, scores and predict, but {learner!r} lacks {', '.join(missing)}."
            + (hint if missing == ["scores"] else "")
        )
    if "self" in inspect.signature(learner.fit).parameters and inspect.isclass(learner):
        raise ValueError(f"{learner.__name__} is a class. Give an instance of it.")
    return Undeclared(
        name=getattr(learner, "__name__", type(learner).__name__),
        fit=learner.fit,
        scores=learner.scores,
        predict=learner.predict,
        loo_scores=getattr(learner, "loo_scores", None),
        all_rows=True,
    )


def is_estimator(learner: Any) -> bool:
    """Whether it is a scikit-learn estimator or class, and not also a learner in its own right."""
    return hasattr(learner, "__sklearn_tags__") and not hasattr(learner, "scores")


def built_in() -> list[Learner]:
    return [as_learner(name) for name in learners.NAMES]


def with_tracing(learner: Learner, setting: Setting, use: Callable[[Learner], Result]) -> Result:
    """`use(learner)`, which traces it. A declared learner's errors are its own.

    An undeclared one is tried with the floats of `setting` traced, then with no hyperparameter
    traced, and at last without `jit`.
    """
    if not isinstance(learner, Undeclared):
        try:
            return use(learner)
        except _CANNOT_TRACE as error:
            error.add_note(
                f"mljax traced {learner!r} and the metrics. Shapes cannot depend on `where` or on "
                "a hyperparameter in traced=, so mask in place of slicing. For NumPy code, declare "
                "jit=False."
            )
            raise
    if floats := [name for name, value in setting.items() if isinstance(value, float)]:
        # A fit may refuse a tracer in its own words. A real error comes again further down.
        with suppress(*_CANNOT_TRACE, ValueError):
            return use(replace(learner, traced=floats))
    with suppress(*_CANNOT_TRACE):
        return use(learner)
    return use(replace(learner, jit=False))
