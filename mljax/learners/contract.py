"""What a learner is. Built-in learners and users' fill in the same record."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mljax.messages.names import unknown

Setting = dict[str, Any]

_SHARE_ARGUMENTS = ("x", "y", "sample_weight", "masks", "settings")


class TiedAxes:
    """In `Annotated[Machines, TiedAxes(inputs="d")]`, the field's axis `inputs` is its owner's `d`.

    Storage checks shapes by it. A nested record's other axes are its own. On a tuple of layers,
    `inputs` is the first one's and `outputs` the last one's, and each feeds the next.
    """

    def __init__(self, **axes: str) -> None:
        self.axes = axes


def is_declared(fit: Any) -> bool:
    """Whether `fit` comes from `declaration.learner`."""
    return inspect.isfunction(fit) and hasattr(fit, "scores")


def call_by_name(function: Callable, given: dict[str, Any]) -> Any:
    """Call a learner's hook with those of the `given` arguments that it names."""
    return function(**{name: given[name] for name in inspect.signature(function).parameters})


@dataclass(frozen=True, kw_only=True, repr=False)
class Learner:
    """A multi-label method, as `sweep`, `select`, `save` and `load` take it.

    Args:
        name: Identifies it in saved files.
        fit: `fit(x, y, *, key=None, where=None, **hyperparameters)` gives the params, a pytree of
            arrays. `y` holds integers 0 and 1. Rows outside the mask `where` must have no effect.
            `key` may be left out. Results report the params' field or key `converged`, or if
            there is none, those of the params nested in them.
            A `fit` that names `sample_weight` or `known` gets row weights, or a mask of the known
            cells, when the caller gives them. Otherwise they are refused.
        scores: `scores(params, x)` gives rows × labels floats. Higher means more relevant.
        predict: `predict(params, x)` gives rows × labels booleans, which need not follow from the
            scores. A sweep refuses probabilities in their place.
        title: The name in tables and messages. By default, `name`.
        description: What a report should record of it beside its grid, such as fixed options.
        traced: The hyperparameters that `fit` can take as traced values, whether floats, integers
            or tuples of them, which arrive as arrays. Whole numbers arrive as integers, unless
            the default is a float. Settings that differ only in these share one compilation, and
            each value of any other costs its own.
        sequential: Those of `traced` whose values share no matrix product, or need unequal numbers
            of steps. A CPU then runs their values one by one, and not under `vmap`.
        capacity: `capacity(x, y, masks, settings)` gives static keywords of `fit` that are large
            enough for all the training masks and settings of a sweep, such as `{"max_k": 21}`.
        share: Does, once for all of a sweep's splits, the work that depends on the rows alone. It
            gets those that it names of `x`, `y`, `sample_weight`, the training `masks` and the
            `settings`, and gives a pytree of arrays, or None to share nothing. `fit`, and `scores`
            if it names it, then get a `Shared` as `shared=`. They must give the same results
            without it, and use no row in it that is outside `where`.
        validates: Whether `fit` checks its own arguments. It cannot raise for a traced value, so a
            sweep first traces it with each value as given. It gets `y` as booleans, which need no
            check.
        jit: False if the functions cannot be traced, as with NumPy. They are then called as they
            are, on concrete JAX arrays, for one split and setting at a time.
        float64: True makes a sweep of it run in float64, whatever JAX's setting.
        sparse: Whether the functions take sparse rows, which have `shape`, `x @ matrix`, `x.T`,
            `x[row_numbers]` and `x.dense()`. Otherwise they always get an array.
        all_rows: True if `fit` must be given every row of the data set. Otherwise a sweep leaves
            out the test rows, which is quicker, and adds a few rows outside `where`, so that
            nearby sizes share compiled code.
        uses_groups: Whether `fit` takes `groups=`, a whole number for each row, when the caller
            gives groups. Its `loo_scores` must then leave out the row's whole group.
        uses_distances: Whether it takes Euclidean distances between rows. A sweep then warns of
            features for which float32 would get them wrong.
        probabilities: Whether the scores are probabilities, or None if that is not known. If not,
            the rule `expected_f1` is refused, except with a hyperparameter `probability=True`.
        labels_apart: Whether a label's scores and predictions depend on no other label. `select`
            can then choose a setting for each.
        needs_tuning: True says that its defaults are only a start. `mljax learners` tells so.
        threshold: `threshold(params)` gives the score that an estimator's `decision_function`
            subtracts. It changes no prediction.
        predict_from_scores: `predict_from_scores(params, scores)` gives what `predict` would,
            where that is possible, and saves scoring twice.
        loo_scores: `loo_scores(params)` gives each training row's scores from a model that has
            not seen it. A threshold rule then needs no second fit.
        feature_weights: `feature_weights(params)` gives a linear model's (d, L) weights, for
            `explain`, or None if these params are not linear.
        convergence_advice: What to do when the fit has not converged, as a sentence or two.
        holds: What the params hold of single training rows, such as "the training rows", or a
            function of the params that gives such words. `mljax fit` prints them.
        params: The class of the params, if it is a named tuple or a dataclass. `load` finds it
            without this if the learner's functions can see it by name.
        version: A whole number to raise whenever its definition changes. A study then recomputes
            the results of other versions, and keeps them in `former/`.
    """

    name: str
    fit: Callable[..., Any]
    scores: Callable[[Any, Any], Any]
    predict: Callable[[Any, Any], Any]
    title: str = ""
    description: str = ""
    traced: Sequence[str] = ()
    sequential: Sequence[str] = ()
    capacity: Callable[[Any, Any, Any, list[Setting]], Setting] | None = None
    share: Callable[..., Any] | None = None
    validates: bool = False
    jit: bool = True
    float64: bool = False
    sparse: bool = False
    all_rows: bool = False
    uses_groups: bool = False
    uses_distances: bool = False
    probabilities: bool | None = None
    labels_apart: bool = False
    needs_tuning: bool = False
    threshold: Callable[[Any], Any] | None = None
    predict_from_scores: Callable[[Any, Any], Any] | None = None
    loo_scores: Callable[[Any], Any] | None = None
    feature_weights: Callable[[Any], Any] | None = None
    convergence_advice: str = ""
    holds: str | Callable[[Any], str] = ""
    params: type | None = None
    version: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"A learner's name must be text, but is {self.name!r}.")
        if type(self.version) is not int or self.version < 0:
            raise ValueError(f"A learner's version must be 0, 1, 2, …, but is {self.version!r}.")
        required = ("fit", "scores", "predict")
        optional = ("capacity", "share", "threshold", "predict_from_scores", "loo_scores")
        for field in (*required, *optional, "feature_weights"):
            value = getattr(self, field)
            if not callable(value) and (value is not None or field in required):
                raise ValueError(f"The learner's {field} must be a function, but is {value!r}.")
        if not self.accepts("where"):
            raise ValueError("The learner's fit must take where=, the mask of its training rows.")
        if self.uses_groups and not self.accepts("groups"):
            raise ValueError("With uses_groups=True, the learner's fit must take groups=.")
        for wanted in inspect.signature(self.share).parameters if self.share else ():
            if wanted not in _SHARE_ARGUMENTS:
                raise unknown("argument of share", wanted, _SHARE_ARGUMENTS)

        object.__setattr__(self, "title", self.title or self.name)
        for field in ("traced", "sequential"):
            names = getattr(self, field)
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(names))
        for name in self.traced:
            self.require_hyperparameter(name, "traced hyperparameter")
        for name in self.sequential:
            if name not in self.traced:
                raise ValueError(f"sequential lists {name!r}, so traced must list it too.")

    def __repr__(self) -> str:
        return f"Learner({self.name!r})"

    @cached_property
    def _signature(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.fit).parameters.values())

    @property
    def hyperparameters(self) -> list[str]:
        """The keywords of `fit` that a grid may set."""
        return [
            parameter.name
            for parameter in self._signature[2:]
            if parameter.name not in self._data_keywords
            and parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]

    @property
    def _data_keywords(self) -> tuple[str, ...]:
        """A user's plain `fit` may have its own hyperparameters by the names of the weighting."""
        is_built_in = str(getattr(self.fit, "__module__", "")).startswith("mljax.")
        weighting = ("sample_weight", "known") if is_built_in or is_declared(self.fit) else ()
        groups = ("groups",) if self.uses_groups else ()
        shared = ("shared",) if is_built_in or self.share else ()
        return "key", "where", *weighting, *groups, *shared

    @property
    def _is_as_declared(self) -> bool:
        """False for a wrapper that has copied a declared `fit`'s attributes and signature."""
        return getattr(self.fit, "learner", self).fit is self.fit

    @property
    def shares(self) -> bool:
        """Whether `fit` can use what `share` gives. A wrapper around it may change the rows."""
        return self.share is not None and self.takes("shared") and self._is_as_declared

    @property
    def check(self) -> Callable[..., Any]:
        """`fit`, or as much of it as checks its arguments."""
        return getattr(self.fit, "_prepared", self.fit) if self._is_as_declared else self.fit

    @property
    def kinds(self) -> dict[str, Any]:
        """What the annotations of a declared `fit` say of each hyperparameter."""
        return getattr(self.fit, "_kinds", {}) if self._is_as_declared else {}

    @property
    def sparse_labels(self) -> bool:
        """Whether `fit` was declared to take them. A copy of a record may have another `fit`."""
        return self._is_as_declared and getattr(self.fit, "_sparse_labels", False)

    @property
    def sharded_rows(self) -> bool:
        """Whether `fit` was declared to keep them spread over their devices."""
        return self._is_as_declared and getattr(self.fit, "_sharded_rows", False)

    def default(self, keyword: str) -> Any:
        return next(p.default for p in self._signature if p.name == keyword)

    def takes(self, keyword: str) -> bool:
        """Whether `fit` names it. One that only has `**options` might drop it unnoticed."""
        return any(p.name == keyword for p in self._signature)

    def accepts(self, keyword: str) -> bool:
        return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in self._signature)

    def takes_float(self, keyword: str) -> bool:
        return any(p.name == keyword and isinstance(p.default, float) for p in self._signature)

    def leaves_open(self, keyword: str) -> bool:
        """Whether `fit` names it, with the default None."""
        return any(p.name == keyword and p.default is None for p in self._signature)

    def takes_number(self, keyword: str) -> bool:
        return any(p.name == keyword and type(p.default) in (int, float) for p in self._signature)

    def for_groups(self) -> "Learner":
        """Without `loo_scores`, since leaving out one row leaves the rest of its group in."""
        return self if self.uses_groups else replace(self, loo_scores=None)

    def require_hyperparameter(self, name: str, role: str) -> None:
        if name in self._data_keywords or not self.accepts(name):
            raise unknown(role, name, self.hyperparameters)
