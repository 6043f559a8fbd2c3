"""Checks of `sample_weight` and `known`, and the refusal of those who cannot take them."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mljax.checks import arrays
from mljax.runtime import placement

KEYWORDS = ("sample_weight", "known")
MEANINGS = {"sample_weight": "row weights", "known": "unknown labels"}

Weighting = dict[str, Any]  # Those of the keywords that were given.


def given(sample_weight: Any, known: Any) -> Weighting:
    pairs = zip(KEYWORDS, (sample_weight, known), strict=True)
    return {name: value for name, value in pairs if value is not None}


def takes(function: Callable, keyword: str) -> bool:
    """Whether it names the keyword. One that only has `**options` might drop it unnoticed."""
    return keyword in inspect.signature(function).parameters


def require(function: Callable, weighting: Weighting, who: str) -> None:
    """Refuse a user's metric, loss or rule that would overlook some of the `weighting`."""
    for keyword in weighting:
        if not takes(function, keyword):
            raise ValueError(
                f"The {who} cannot take {MEANINGS[keyword]}: it has no argument {keyword}=."
            )


def weights(sample_weight: Any, where: Any) -> Any:
    """Floats of shape (..., rows), or None. Rows outside `where` may hold anything."""
    if sample_weight is None:
        return None
    weight, rows = arrays.numeric(sample_weight, "sample_weight"), where.shape[-1]
    if weight.shape[-1:] != (rows,):
        raise ValueError(
            f"sample_weight must have one number for each of the {rows} rows, "
            f"but has shape {weight.shape}."
        )
    with np.errstate(over="ignore"):
        weight = weight.astype(jax.dtypes.canonicalize_dtype(float))
    if not arrays.is_concrete(weight):
        return weight
    counted = where if arrays.is_concrete(where) else np.ones(rows, bool)
    try:
        counted, seen = np.broadcast_arrays(counted, weight)
    except ValueError:
        raise ValueError(
            f"The leading axes of sample_weight {weight.shape} and where {where.shape} must "
            "broadcast."
        ) from None
    if len(bad := np.argwhere(counted & ~(np.isfinite(seen) & (seen >= 0)))):
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {seen[tuple(bad[0])]:g} in "
            f"row {bad[0, -1]} ({len(bad)} such in all)."
        )
    if (counted.any(-1) & ~(counted & (seen > 0)).any(-1)).any():
        raise ValueError(
            "sample_weight is zero in all the rows that count. At least one must be positive."
        )
    return weight


def validity(weight: Any, where: Any) -> Any:
    """Whether traced weights are finite and not negative, or None if nothing is in doubt."""
    if weight is None or arrays.is_concrete(weight):
        return None
    return (jnp.isfinite(weight) & (weight >= 0) | ~where).all(-1)


def known_cells(known: Any, shape: tuple[int, ...]) -> Any:
    """Booleans of shape (..., rows, labels), or None."""
    if known is None:
        return None
    known = arrays.numeric_labels(known, "known")
    if known.shape[-2:] != shape[-2:]:
        raise ValueError(f"known must have the shape of y, {shape}, but has {known.shape}.")
    if known.dtype == bool:
        return known
    known = placement.on_host(known)
    if arrays.is_concrete(known) and np.isin(known, (0, 1)).all():
        return known != 0
    raise ValueError(
        "known must be a boolean mask that is False where a label is unknown, as in "
        f"~np.isnan(y), but has dtype {known.dtype}. 0/1 will do, unless it is traced."
    )


def filled(y: Any, known: Any) -> Any:
    """`y` with 1, which every spelling of labels allows, in the unknown cells."""
    if known is None or y.dtype == bool:
        return y
    return (np if arrays.is_concrete(y, known) else jnp).where(known, y, 1)


def training_set(
    x: Any, y: Any, where: Any, sample_weight: Any, known: Any, *, distances: bool = False
) -> tuple[Any, Any, Any, Any, Any]:
    """As `arrays.training_set`, and then the weights and the known cells, or None for either.

    The labels are False where they are unknown. Traced weights that are bad make `x` NaN.
    """
    y = arrays.numeric_labels(y)
    known = known_cells(known, y.shape) if y.ndim == 2 else None
    _require_axes("known", known, y.shape)
    x, y, where = arrays.training_set(x, filled(y, known), where, distances=distances)
    weight, known = of_one_set(y, where, sample_weight, known)
    if weight is not None:
        weight = weight.astype(x.dtype)
        if not arrays.is_concrete(weight):
            x = arrays.void_unless(validity(weight, where) & (weight > 0).any(), x)
    return x, y if known is None else y & known, where, weight, known


def of_one_set(y: Any, where: Any, sample_weight: Any, known: Any) -> tuple[Any, Any]:
    """The weights, which are 0 outside `where`, and the known cells, with no leading axes."""
    weight, known = weights(sample_weight, where), known_cells(known, y.shape)
    _require_axes("sample_weight", weight, where.shape)
    _require_axes("known", known, y.shape)
    if known is not None and arrays.is_concrete(known, where) and not known[where].any():
        raise ValueError("No label is known: `known` is False in all the rows that count.")
    if known is not None and arrays.is_concrete(y, known, where):
        cells = known[where]
        if not cells.all() and (y[where][cells] > 0).all():
            raise ValueError(
                "No label is known to be false, so a model that predicts every label would look "
                "perfect. If the other labels do not apply, make them 0 and leave out `known`."
            )
    if weight is not None:
        weight = (np if arrays.is_concrete(weight, where) else jnp).where(where, weight, 0)
    return weight, known


def _require_axes(name: str, value: Any, shape: tuple[int, ...]) -> None:
    if value is not None and value.ndim != len(shape):
        raise ValueError(f"{name} must have shape {shape}, but has {value.shape}.")


def class_weight(value: Any, name: str) -> str | None:
    if value is None or (isinstance(value, str) and value == "balanced"):
        return value
    raise ValueError(f"{name} must be None or 'balanced', but is {value!r}.")
