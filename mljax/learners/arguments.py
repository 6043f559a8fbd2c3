"""Annotations for the arguments of a learner's `fit`: what each may be, and if it is traced."""

import inspect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import annotations
from mljax.messages.names import unknown


@dataclass(frozen=True, kw_only=True)
class Number:
    """A hyperparameter's range, as in `Annotated[float, Number(above=0, at_most=1)]`.

    Args:
        above: A lower bound that is not allowed itself.
        at_least: A lower bound that is.
        at_most: The upper bound.
        whole: Whether it must be a whole number.
        static: True if it sets a shape. It then cannot be traced, and each value is compiled.
        per_label: Whether it may also be an array, with one such number for each label.
    """

    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    whole: bool = False
    static: bool = False
    per_label: bool = False

    def __post_init__(self) -> None:
        if self.static and self.per_label:
            raise ValueError("A number for each label is an array, and so cannot be static.")

    def check(self, value: Any, name: str, given: dict[str, Any]) -> Any:
        if self.static:
            checks.require_static(value, name)
        bounds = {"above": self.above, "at_least": self.at_least, "at_most": self.at_most}
        if self.per_label:
            labels = np.shape(given["y"])[-1]
            return checks.per_label(value, name, labels, whole=self.whole, **bounds)
        return checks.number(value, name, whole=self.whole, **bounds)

    def holds(self, value: Array) -> Array:
        value = value * 1.0  # A bound may not fit in a narrow integer.
        valid = jnp.isfinite(value) & (not self.whole or value == jnp.round(value))
        valid &= self.above is None or value > self.above
        valid &= self.at_least is None or value >= self.at_least
        return jnp.all(valid & (self.at_most is None or value <= self.at_most))


@dataclass(frozen=True)
class Checked:
    """Any other kind of hyperparameter. The formulas get what `check(value, name)` gives."""

    check: Callable[[Any, str], Any]
    static: bool = True


@dataclass(frozen=True)
class Dependent:
    """As `Checked`, but its `check` gets all of the fit's arguments too, some not checked yet."""

    check: Callable[[Any, str, dict[str, Any]], Any]
    static: bool = True


Kind = Number | Checked | Dependent

Data = Any  # An array, a list, a data frame or a sparse matrix. The formulas get a JAX array.
Labels = Annotated[Any, "boolean"]  # The formula gets booleans, and not the integers 0 and 1.
Key = Annotated[Any, "required"]
Unused = Annotated[Any, "unused"]

if TYPE_CHECKING:
    Scalar = ArrayLike
else:  # `jax.Array` has no pickle, and a learner's annotations travel with it to the workers.
    Scalar = Any

Positive = Annotated[Scalar, Number(above=0)]
NonNegative = Annotated[Scalar, Number(at_least=0)]
PositiveByLabel = Annotated[Scalar, Number(above=0, per_label=True)]
NonNegativeByLabel = Annotated[Scalar, Number(at_least=0, per_label=True)]
Share = Annotated[Scalar, Number(above=0, at_most=1)]
Count = Annotated[Scalar, Number(at_least=1, whole=True)]
StepLimit = Annotated[Scalar, Number(at_least=0, at_most=2**31 - 1, whole=True)]
LeafSize = Annotated[Scalar, Number(at_least=1, at_most=2**30 - 1, whole=True)]
Size = Annotated[int, Number(at_least=1, whole=True, static=True)]
SizeOrZero = Annotated[int, Number(at_least=0, whole=True, static=True)]
# A size that the learner's `prepare` fills in, if the caller leaves it None.
Capacity = Annotated[Any, Number(at_least=1, whole=True, static=True)]
# Whether rows that a `fit` holds out take their copies along. None becomes whether there are any.
Copies = Annotated[Any, Checked(checks.switch)]
Optimizer = Annotated[Any, Checked(checks.optimizer)]
ClassWeight = Annotated[str | None, Checked(row_weights.class_weight)]


def kind_of(annotation: Any, default: Any) -> Kind:
    """A hyperparameter with no annotation goes by the type of its default."""
    if annotation is inspect.Parameter.empty:
        # A default of 1 may well be that of a float.
        annotation = Any if type(default) is int else type(default)
    if isinstance(annotation, Number):
        return annotation
    origin, members = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and len(others := set(members) - {NoneType}) == 1:
        return kind_of(others.pop(), default)
    if origin is Annotated:
        kinds = (note for note in members[1:] if isinstance(note, Kind))
        return next(kinds, None) or kind_of(members[0], default)
    if origin is Literal:
        return Checked(partial(_one_of, members))
    if annotation in (Array, ArrayLike, ArrayLike | None) or annotations.is_array(annotation):
        return Checked(checks.numeric, static=False)
    if annotation is int:
        return Number(whole=True, static=True)
    if annotation is float:
        return Checked(_any_float, static=False)
    return Checked(checks.switch if annotation is bool else _hashable)


def _one_of(choices: tuple[Any, ...], value: Any, name: str) -> Any:
    if not isinstance(value, Hashable) or value not in choices:
        raise unknown(name, value, map(str, choices))
    return choices[choices.index(value)]


def _any_float(value: Any, name: str) -> Any:
    """An infinite one often stands for no limit."""
    return value if isinstance(value, float) and math.isinf(value) else checks.number(value, name)


def _hashable(value: Any, name: str) -> Any:
    """Compiled code is looked up by its static values."""
    value = tuple(value) if isinstance(value, list) else value
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"{name} is static, so it cannot be an array, be traced or be mutable, but is "
            f"{value!r}. To trace it, annotate it as float or jax.Array."
        ) from None
    return value
