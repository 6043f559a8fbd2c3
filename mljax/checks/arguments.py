"""Checks of hyperparameters, keys and functions."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mljax.checks.arrays import is_concrete, numeric, row_count
from mljax.runtime import buffers, padding


def number(
    value: Any,
    name: str,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    whole: bool = False,
) -> Any:
    """A scalar hyperparameter as a Python number within its range, or as it is if traced."""
    array = numeric(value, name) if not isinstance(value, str | None) else None
    if array is None or array.shape != ():
        hint = "" if array is None else " To try several, use mljax.sweep."
        raise ValueError(f"{name} must be one number, but is {value!r}.{hint}")
    if not is_concrete(array):
        return array
    value = float(str(array) if array.dtype == np.float32 else array)  # float32(0.3) means 0.3.
    for holds, rule in (
        (np.isfinite(value), "finite"),
        (not whole or value.is_integer(), "a whole number"),
        (above is None or value > above, "positive" if above == 0 else f"above {above}"),
        (at_least is None or value >= at_least, f"at least {at_least}"),
        (at_most is None or value <= at_most, f"at most {at_most}"),
    ):
        if not holds:
            raise ValueError(f"{name} must be {rule}, but is {value:g}.")
    return int(value) if whole else value


def per_label(value: Any, name: str, labels: int, **bounds: Any) -> Any:
    """As `number`, or else an array with one such number for each label."""
    if isinstance(value, str | None) or (array := numeric(value, name)).shape == ():
        return number(value, name, **bounds)
    if array.shape != (labels,):
        raise ValueError(
            f"{name} must be one number, or one for each of the {labels} labels, but has shape "
            f"{array.shape}. To try several, use mljax.sweep."
        )
    if not is_concrete(array):
        return array
    for label in (array.argmin(), array.argmax()):
        number(array[label], f"{name}[{label}]", **bounds)
    return array.astype(int if bounds.get("whole") else float)


def require_static(value: Any, name: str) -> None:
    if not is_concrete(value):
        raise ValueError(
            f"{name} sets a shape and cannot be traced: name it in static_argnames. In a declared "
            "learner, annotate it as Size, and pass it on to the scores as the shape of an array."
        )


def size(value: Any, name: str, *, at_least: int = 1) -> int:
    """A whole number that sets a shape, and so cannot be traced."""
    require_static(value, name)
    return int(number(value, name, at_least=at_least, whole=True))


def switch(value: Any, name: str) -> bool:
    """A static on/off option."""
    if not is_concrete(value):
        raise ValueError(f"{name} cannot be traced: name it in static_argnames.")
    if np.ndim(value) or value not in (True, False):
        raise ValueError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)


def random_key(key: Any, who: str) -> jax.Array:
    """`key` as a typed JAX key. `who` is the randomised function that needs it."""
    dtype = getattr(key, "dtype", None)
    if dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key) and key.shape == ():
        return key
    if dtype == np.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(buffers.copied(key))
    raise ValueError(f"{who} is randomised and needs key=jax.random.key(seed), but key is {key!r}.")


def neighbourhood(k: Any, max_k: int | None, where: Any = None) -> int:
    """The capacity for `k` neighbours, if the training rows in any `where` have as many."""
    if not is_concrete(k):
        if max_k is None:
            raise ValueError("k is traced, so fit also needs max_k=, the largest k to allow.")
        return max_k
    if where is not None and k >= (rows := row_count(where)):
        raise ValueError(f"k must be below the number of training rows, {rows}, but is {k}.")
    if max_k is not None and k > max_k:
        raise ValueError(f"k must be at most max_k, {max_k}, but is {k}.")
    return max_k or padding.neighbour_capacity(k)


def optimizer(value: Any, name: str = "optimizer") -> Any:
    """An optax transformation, or None for the learner's own."""
    if value is not None and not (hasattr(value, "init") and hasattr(value, "update")):
        raise ValueError(
            f"{name} must be an optax transformation such as optax.adam(0.01), but is {value!r}."
        )
    return value


def function(value: Any, name: str) -> Any:
    if not callable(value):
        raise ValueError(f"{name} must be a function, but is {value!r}.")
    return value


def takes(function: Any, count: int, **keywords: Any) -> bool:
    """Whether it can be called with so many arguments, and these keywords."""
    try:
        inspect.signature(function).bind(*range(count), **keywords)
    except TypeError:
        return False
    return True


def bound(name: str, signature: inspect.Signature, args: Any, keywords: Any) -> dict[str, Any]:
    """All the arguments of a call by name, or a TypeError that calls the function `name`."""
    try:
        given = signature.bind(*args, **keywords)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    given.apply_defaults()
    return given.arguments
