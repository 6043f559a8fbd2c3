"""The boundary that every metric, loss and threshold rule shares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mljax import checks
from mljax.checks import row_weights
from mljax.metrics._formulas import Counted


class TopK(NamedTuple):
    """Each row's best labels, as `mljax.top_k` gives them. Both arrays are (rows, k), best first.

    One-error and the metrics at k take it in place of the scores, in the order that it has.
    """

    labels: Any
    scores: Any


def arrays(
    y: Any, other: Any, counted: Counted, name: str, *, soft: bool = False
) -> tuple[Any, Any, Counted, Any]:
    """Labels and `other`, (..., n, L), what is `counted` of them, and their `checks.validity`.

    The leading axes broadcast. The labels are booleans, or if `soft` they may be floats.
    """
    if isinstance(other, TopK):
        raise ValueError(f"{name} is a top k, which only one_error and hard metrics at k take.")
    read = checks.numeric_labels if name == "predicted" else checks.numeric
    y, other = checks.numeric_labels(y), read(other, name)
    if y.ndim < 2 or y.shape[-1] == 0:
        raise ValueError(
            f"y must have shape (..., rows, labels), but has {y.shape}. "
            "Pass y[None] for one row, or y[:, None] for one label."
        )
    if other.shape[-2:] != y.shape[-2:]:
        raise ValueError(
            f"y and {name} must have the same rows and labels, "
            f"but have shapes {y.shape} and {other.shape}."
        )
    rows = y.shape[-2]
    given = np.ones(rows, bool) if counted.where is None else checks.numeric(counted.where, "where")
    where = checks.mask(given)
    if where.shape[-1:] != (rows,):
        raise ValueError(
            f"where must have shape (..., {rows}), one per row, but has {where.shape}."
        )
    counted = Counted(
        where,
        row_weights.weights(counted.weight, where),
        row_weights.known_cells(counted.known, y.shape),
    )
    try:
        batch_shape(y, other, counted)
    except ValueError:
        shapes = {"y": y, name: other, **row_weights.given(counted.weight, counted.known)}
        listed = ", ".join(f"{key} {array.shape}" for key, array in shapes.items())
        raise ValueError(
            f"The leading axes of {listed} and where {where.shape} must broadcast. "
            "Insert axes with [:, None]."
        ) from None
    y = row_weights.filled(y, counted.known)
    if name == "predicted":
        other = row_weights.filled(other, counted.known)
    valid = _both(checks.validity(y, given, soft=soft), row_weights.validity(counted.weight, where))
    return (checks.soft_labels if soft else checks.counted_labels)(y, where), other, counted, valid


def predictions(y: Any, predicted: Any, counted: Counted) -> tuple[Any, Any, Counted, Any]:
    """As `arrays`, for a set metric."""
    y, predicted, counted, valid = arrays(y, predicted, counted, "predicted")
    # Traced values cannot be refused, so scores passed by mistake show up as NaN.
    valid = _both(valid, checks.validity(predicted, counted.where))
    if checks.is_concrete(predicted):
        try:
            predicted = checks.counted_labels(predicted, counted.where, "predicted")
        except ValueError as error:
            raise ValueError(
                f"{error} A set metric takes predictions, not scores: "
                "pass learner.predict(params, x) or scores > threshold."
            ) from None
    return y, predicted, counted, valid


def _both(first: Any, second: Any) -> Any:
    """Two validities as one. None says that nothing is in doubt."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def batch_shape(y: Any, other: Any, counted: Counted) -> tuple[int, ...]:
    """The leading axes of all together."""
    by_cell = (array.shape[:-2] for array in (y, other, counted.known) if array is not None)
    by_row = (array.shape[:-1] for array in (counted.where, counted.weight) if array is not None)
    return np.broadcast_shapes(*by_cell, *by_row)


def top_k(k: Any, label_count: int) -> int:
    if (k := checks.size(k, "k")) > label_count:
        raise ValueError(f"The metric's k must be at most the {label_count} labels, but is {k}.")
    return k


def nan_unless(valid: Any, values: Any, average: bool = True) -> Any:
    """`values`, which have a last axis unless averaged, or NaN for input that is not `valid`."""
    if valid is None:
        return values
    # As a factor, the NaN reaches the gradient too.
    factor = jnp.where(valid, 1, jnp.nan).astype(values.dtype)
    return values * (factor if average else factor[..., None])


def floats(scores: Any) -> Any:
    """`scores` as float32, or as float64 when x64 is on and they are not narrower already."""
    wide = scores.dtype.itemsize > 4 or scores.dtype.kind in "iu"
    dtype = jax.dtypes.canonicalize_dtype(float) if wide else np.float32
    with np.errstate(over="ignore"):
        return scores if scores.dtype == dtype else scores.astype(dtype)


def ordered(scores: Any, *, within_rows: bool = True) -> Any:
    """`scores` as floats in the same order, even where float32 would merge some of them."""
    cast = floats(scores)
    if cast is scores or not checks.is_concrete(scores) or (cast == scores).all():
        return cast
    exact = np.sort(scores, axis=-1 if within_rows else None)
    rounded = floats(exact)
    if not ((rounded[..., 1:] == rounded[..., :-1]) & (exact[..., 1:] != exact[..., :-1])).any():
        return cast
    # Consecutive bit patterns, from the smallest normal number on, are increasing floats.
    position = np.unique(scores, return_inverse=True)[1].reshape(scores.shape)
    recoded = (position + 2**23).astype(np.int32).view(np.float32)
    return np.where(np.isnan(cast), cast, recoded)


def threshold(value: Any, label_count: int) -> Any:
    """One threshold or one per label, with shape (..., 1) or (..., L)."""
    array = floats(checks.numeric(value, "threshold"))
    array = array[None] if array.ndim == 0 else array
    if array.shape[-1] not in (1, label_count):
        raise ValueError(
            f"threshold must be one number or one per label ({label_count}), "
            f"but has shape {array.shape}."
        )
    if checks.is_concrete(array) and np.isnan(array).any():
        raise ValueError(f"threshold must not be NaN, but is {value!r}.")
    return array


def is_by_row(threshold: Any, batch: tuple[int, ...], rows: int) -> bool:
    """Whether the last but one axis of `threshold` is the rows', and not one of the `batch`."""
    leading = threshold.shape[:-1]
    is_batched = 0 < len(leading) <= len(batch) and batch[-1] in (1, leading[-1])
    return leading[-1:] == (rows,) and not is_batched
