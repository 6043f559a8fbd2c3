"""Metrics by name, with what each one takes and which way is better."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from mljax import checks
from mljax.checks import row_weights
from mljax.messages.names import no_direction, unknown
from mljax.metrics import losses, propensity, soft
from mljax.metrics._declaration import DECLARED, Definition


class Metric(NamedTuple):
    """`function(y, scores if takes_scores else predicted, *, where)`, and its name in tables."""

    name: str
    function: Callable
    takes_scores: bool
    higher_is_better: bool | None  # None if nothing says which way is better.
    takes_margins: bool = False  # In a trial: the scores less the threshold, over a temperature.

    @property
    def definition(self) -> Any:
        """That of a built-in hard or soft metric, or else None."""
        base = getattr(self.function, "func", self.function)
        return getattr(base, "definition", None) if self.is_built_in else None

    @property
    def is_built_in(self) -> bool:
        base = self.function.func if isinstance(self.function, partial) else self.function
        return inspect.isfunction(base) and str(base.__module__).startswith("mljax.")

    @property
    def is_named(self) -> bool:
        """Whether it is just what its name stands for."""
        return _function(self.name) is self.function

    @property
    def needs_propensity(self) -> bool:
        """Whether its caller must give it `propensity=`, from the training rows."""
        return self.is_built_in and _lacks_propensity(self.function)

    def direction(self) -> bool:
        """`higher_is_better`, for a caller that is to choose by it."""
        if self.higher_is_better is None:
            raise no_direction(self.name)
        return self.higher_is_better

    def require(self, weighting: row_weights.Weighting, role: str = "metric") -> None:
        """Refuse row weights or unknown labels, if it would overlook them."""
        row_weights.require(self.as_given, weighting, f"{role} {self.name}")

    @property
    def as_given(self) -> Callable:
        """The function whose signature says what it takes."""
        inner = inspect.unwrap(self.function)
        return inner.function if isinstance(inner, _WithoutWhere) else self.function


STANDARD = (
    "example_accuracy",
    "example_f1",
    "label_accuracy",
    "label_f1",
    "subset_accuracy",
    "micro_f1",
    "hamming_loss",
    "one_error",
    "coverage",
    "ranking_loss",
    "average_precision",
)

_FUNCTIONS = {name: DECLARED[name] for name in (*STANDARD, *DECLARED)}
# Most papers call the mean over labels "macro".
_FUNCTIONS |= {
    name.replace("label_", "macro_"): function
    for name, function in _FUNCTIONS.items()
    if name.startswith("label_")
}

HARD = tuple(name.replace("_at_k", "@K") for name in _FUNCTIONS)
SOFT = tuple(f"soft_{name}" for name in HARD)
LOSSES = (*losses.__all__, *SOFT)


def resolve(metric: str | Callable | Metric) -> Metric:
    """The metric with this name, or the description of a function `f(y, second, *, where)`.

    A function gets scores if its second parameter has `score`, `logit` or `prob` in its name,
    and predictions otherwise. Lower is better if its name ends in `loss` or `error`, and higher if
    it is one of scikit-learn's `…_score` functions. Otherwise its direction is unknown. The
    attributes `takes_scores` and `higher_is_better` overrule all this.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return _named(metric)
    if not callable(metric):
        raise unknown("metric", metric, HARD)
    return _described(metric)


def definition(name: str) -> Definition:
    return _named(name).definition


def options(name: str) -> dict[str, Any]:
    """The further arguments of its formula."""
    parameters = inspect.signature(_named(name).function).parameters
    return {"beta": parameters["beta"].default} if "beta" in parameters else {}


def set_metric(metric: str | Callable | Metric, argument: str) -> Metric:
    """As `resolve`, for a metric that thresholds are to aim at."""
    resolved = resolve(metric)
    if resolved.takes_scores:
        raise ValueError(
            f"{argument} is {resolved.name}, which takes scores, so no threshold changes it. "
            "Choose a set metric, such as micro_f1."
        )
    resolved.direction()
    return resolved


def for_test_rows(metric: str | Callable | Metric, name: str | None = None) -> Metric:
    """As `resolve`, for a caller that can leave out the other rows, so that `where` is optional.

    A function of unknown direction is to be minimised if its `name` ends in `loss` or `error`.
    """
    if callable(metric) and not checks.takes(metric, 2, where=None) and checks.takes(metric, 2):
        found = _described(metric, needs_where=False)._replace(function=_WithoutWhere(metric))
    else:
        found = resolve(metric)
    if name is None:
        return found
    if found.higher_is_better is None and _names_a_loss(name):
        found = found._replace(higher_is_better=False)
    return found._replace(name=name)


@dataclass(frozen=True)
class _WithoutWhere:
    function: Callable

    def __call__(self, y: Any, second: Any, *, where: Any, **weighting: Any) -> Any:
        return self.function(y, second, **weighting)


def _lacks_propensity(function: Callable) -> bool:
    is_psp = getattr(function, "func", function) in (propensity.psp_at_k, soft.psp_at_k)
    return is_psp and propensity.KEYWORD not in getattr(function, "keywords", {})


def _names_a_loss(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)(?!neg(ative)?[_ ]).*(loss|error)", str(name)))


def _direction(name: str, module: str) -> bool | None:
    """Whether higher is better, for a function that does not declare it."""
    if module == losses.__name__ or _names_a_loss(name):
        return False
    if module.startswith("mljax.metrics."):
        return name != "coverage"
    return True if module.startswith("sklearn.") and name.endswith("_score") else None


@cache  # The same name gives the same object, so that a jitted caller does not retrace.
def _function(name: str) -> Callable | None:
    """What a name such as "micro_f1", "ndcg@3" or "soft_label_f0.5" stands for, if anything."""
    plain, bound = name.removeprefix("soft_"), dict[str, Any]()
    if match := re.fullmatch(r"(\w+)@([1-9]\d*)", plain):
        plain, bound = f"{match[1]}_at_k", {"k": int(match[2])}
    elif plain.endswith("_at_k"):
        return None
    elif plain not in _FUNCTIONS and (match := re.fullmatch(r"(\w+_f)(\d+(\.\d+)?)", plain)):
        plain, bound = f"{match[1]}beta", {"beta": float(match[2])}
    if plain not in _FUNCTIONS or 0 in bound.values():
        return None
    function = getattr(soft, plain) if name.startswith("soft_") else _FUNCTIONS[plain]
    return partial(function, **bound) if bound else function


@cache
def _named(name: str) -> Metric:
    if (function := _function(name)) is None:
        raise unknown("metric", name, SOFT if name.startswith("soft") else HARD)
    # Results go by the name that was asked for.
    return _described(function)._replace(name=name, takes_margins=name.startswith("soft_"))


def _described(function: Callable, role: str = "metric", needs_where: bool = True) -> Metric:
    base = function.func if isinstance(function, partial) else function
    bound = dict(function.keywords) if isinstance(function, partial) else {}
    name = getattr(function, "__name__", None) or getattr(base, "__name__", type(base).__name__)
    signature = inspect.signature(function)
    given = ["where"] * needs_where + [propensity.KEYWORD] * _lacks_propensity(function)
    try:
        signature.bind("y", "second", **dict.fromkeys(given))
    except TypeError as error:
        raise ValueError(
            f"The {role} {name} must be callable as f(y, scores or predicted, where=mask): "
            f"{error}. Fix other arguments with functools.partial."
        ) from None
    second = "".join(list(signature.parameters)[1:2])
    takes_scores = any(word in second for word in ("score", "logit", "prob"))
    module = str(getattr(base, "__module__", None))
    higher = getattr(base, "higher_is_better", _direction(name, module))
    higher = getattr(function, "higher_is_better", higher)
    if module == soft.__name__:
        name = f"soft_{name}"
    if module.startswith("mljax.metrics.") and name.endswith("_at_k"):
        name = f"{name.removesuffix('_at_k')}@{bound.pop('k')}"
        bound.pop(propensity.KEYWORD, None)
    if bound and not hasattr(function, "__name__"):
        name += f"({', '.join(f'{key}={value}' for key, value in bound.items())})"
    return Metric(
        name,
        function,
        bool(getattr(function, "takes_scores", getattr(base, "takes_scores", takes_scores))),
        None if higher is None else bool(higher),
    )


def _named_loss(name: str) -> Callable:
    if name in losses.__all__:
        return getattr(losses, name)
    soft_name = f"soft_{name.removeprefix('soft_')}"
    if (function := _function(soft_name)) is not None:
        return function
    if soft_name in SOFT:
        raise ValueError(f"The loss {name!r} needs a number for K, as in '{name[:-1]}3'.")
    raise unknown("loss", name, LOSSES)


def training_loss(loss: str | Callable, argument: str = "loss") -> Metric:
    """As `resolve_loss`, for a learner, which passes on nothing but its rows."""
    if (found := resolve_loss(loss, argument)).needs_propensity:
        raise ValueError(
            f"As a loss, {found.name} needs the labels' propensities. Pass functools.partial("
            "metrics.soft.psp_at_k, k=..., propensity=metrics.propensities(y, where=train))."
        )
    return found


def resolve_loss(loss: str | Callable, argument: str = "loss") -> Metric:
    """A training objective `f(y, scores, *, where)`, from a name in `LOSSES` or a function.

    A metric's plain name also means its soft version. A function is to be minimised, unless it is
    known or declared that higher is better.
    """
    if isinstance(loss, str):
        loss = _named_loss(loss)
    if not callable(loss):
        raise unknown("loss", loss, LOSSES)
    described = _described(loss, "loss")
    base = getattr(loss, "func", loss)
    if base in DECLARED.values():
        raise ValueError(
            f"{argument} is the hard metric {described.name}, which has no gradient. "
            "Pass one from mljax.metrics.soft or mljax.metrics.losses."
        )
    return described._replace(takes_scores=True, higher_is_better=bool(described.higher_is_better))
