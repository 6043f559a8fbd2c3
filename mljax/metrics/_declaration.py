"""A metric is declared once, by its formula. Its family makes the public functions of that."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Generic, ParamSpec, Protocol

import jax.numpy as jnp
from jax import Array

from mljax import checks
from mljax.metrics._inputs import TopK
from mljax.runtime import placement
from mljax.runtime.cache import jit

Hard = ParamSpec("Hard")
Soft = ParamSpec("Soft")

DECLARED: dict[str, Any] = {}  # The hard metrics by name.


@dataclass(frozen=True)
class Definition:
    family: str  # "overlap", "set", "ranking" or "area".
    formula: Callable
    per: str  # What is averaged: "example", "cell", "label", by "support", or "micro" for nothing.
    hard: Any = None  # Of a soft metric, the public function that it tends to.
    soft_labels: bool = True


class Declared(Protocol[Hard, Soft]):
    definition: Definition

    def __call__(self, *args: Hard.args, **keywords: Hard.kwargs) -> Array: ...

    def soft(self, form: Callable | str, *, soft_labels: bool = True) -> Callable[Soft, Array]:
        """The soft twin, from a formula of its own, or just a docstring if it has the same one."""


@dataclass(frozen=True)
class Family(Generic[Hard, Soft]):
    """Metrics with one signature. `hard` and `soft` check the arguments, and apply a formula."""

    name: str
    hard: Callable[Concatenate[Definition, Hard], Array]
    soft: Callable[Concatenate[Definition, Soft], Array]

    def __call__(self, per: str = "example") -> Callable[[Callable], Declared[Hard, Soft]]:
        def declare(formula: Callable) -> Any:
            name, definition = formula.__name__, Definition(self.name, formula, per)
            hard = _public(self.hard, definition, formula.__module__, name, formula.__doc__)

            def soft(form: Callable | str, *, soft_labels: bool = True) -> Callable:
                own, doc = (formula, form) if isinstance(form, str) else (form, form.__doc__)
                twin = replace(definition, formula=own, hard=hard, soft_labels=soft_labels)
                return _public(self.soft, twin, "mljax.metrics.soft", name, doc)

            hard.soft, DECLARED[name] = soft, hard
            return hard

        return declare


def _needs_host(value: Any) -> bool:
    """Whether it is a top k, is sparse, or has whole numbers that float32 would merge."""
    if placement.is_sharded(value) and jnp.issubdtype(value.dtype, jnp.integer):
        return bool(_largest(value) >= 2**24)
    return isinstance(value, TopK) or hasattr(value, "toarray")


@jit
def _largest(values: Array) -> Array:
    return jnp.abs(values.astype(jnp.float32)).max()


def _public(measure: Callable, definition: Definition, module: str, name: str, doc: Any) -> Any:
    """`measure` with the definition filled in, as if it were written under that name."""
    signature, placed = inspect.signature(measure), placement.measuring(measure, _needs_host)
    signature = signature.replace(parameters=list(signature.parameters.values())[1:])

    def metric(*args: Any, **keywords: Any) -> Array:
        try:
            return placed(definition, *args, **keywords)
        except TypeError:  # Python's own error would name the family's function.
            checks.bound(name, signature, args, keywords)
            raise

    metric.__module__, metric.__name__, metric.__qualname__ = module, name, name
    metric.__doc__ = doc
    vars(metric).update(__signature__=signature, definition=definition)
    return metric
