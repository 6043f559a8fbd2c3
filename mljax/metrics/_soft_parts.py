"""The soft counts and ranks from which the soft metrics are made, for a user's own."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.messages.names import unknown
from mljax.metrics import _formulas, _inputs, _set_forms, _smooth
from mljax.metrics._formulas import Counted, Counts
from mljax.runtime import placement
from mljax.runtime.cache import jit


@placement.measuring
def counts(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    per: str = "label",
    temperature: ArrayLike = 1.0,
    threshold: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    straight_through: bool = False,
) -> Counts:
    """The named tuple of tp = Σyp, fp = Σ(1 − y)p, fn = Σy(1 − p) and tn = Σ(1 − y)(1 − p).

    Each has a sum `per` "label" or "example", or for "micro" one in all. A cell counts by its row's
    weight, and not at all if it is unknown or outside `where`.

    >>> print(counts([[1, 0], [1, 1]], [[0, 0], [0, -99]]).tp.round(2))
    [1. 0.]
    """
    if not isinstance(per, str) or per not in _COUNTS:
        raise unknown("value of per", per, _COUNTS)
    given = temperature, threshold, Counted(where, sample_weight, known)
    return _set_forms.soft(_COUNTS[per], y, scores, *given, per == "micro", straight_through)


def _counts(per: str, y: Array, predicted: Array, counted: Counted, _: bool) -> Counts:
    return _formulas.counts(y, predicted, counted, per)


_COUNTS = {per: partial(_counts, per) for per in _formulas.AXES}


@placement.measuring
def ranks(
    scores: ArrayLike, *, temperature: ArrayLike = 1.0, among: ArrayLike | None = None
) -> Array:
    """Each label's rank in its row, 1 + Σ_{k≠j} a_kj, in the shape of `scores`. 1 is the best.

    With `among`, which is like `y`, only those labels count as above another. So `among=y` gives
    the rank among the true labels, and `among=known` leaves out the unknown ones.

    >>> print(ranks([[0.0, 99.0, 0.0]]))
    [[2.5 1.  2.5]]
    """
    values, valid = _inputs.floats(checks.numeric(scores, "scores")), None
    if values.ndim == 0 or values.shape[-1] == 0:
        raise ValueError(f"scores must have shape (..., labels), but has {values.shape}.")
    if among is not None:
        among = checks.numeric_labels(among, "among")
        if among.shape[-2:] != values.shape[-2:] or among.ndim < 2:
            raise ValueError(
                f"among and scores must have the same rows and labels, but have shapes "
                f"{among.shape} and {values.shape}."
            )
        among, _, _, valid = _inputs.arrays(among, values, Counted(None), "scores", soft=True)
    found = _ranks(values, _smooth.common_temperature(temperature, values.shape[-1]), among)
    return _inputs.nan_unless(None if valid is None else valid[..., None], found, average=False)


@jit
def _ranks(scores: Array, temperature: Any, among: Any) -> Array:
    weights = jnp.ones_like(scores) if among is None else jnp.where(among < 0, 0, among)
    # A NaN would reach the gradient even from a row that the caller leaves out.
    is_nan = jnp.isnan(scores)
    clean, temperature = jnp.where(is_nan, 0, scores), _smooth.positive(temperature, scores)
    cells = jnp.atleast_2d(clean, weights.astype(scores.dtype))
    (above,) = _formulas.row_by_row(lambda s, w, t: _smooth.above(s, t, w), (*cells,), temperature)
    above = above if scores.ndim > 1 else above[0]
    return jnp.where(is_nan | (is_nan & (weights > 0)).any(-1, keepdims=True), jnp.nan, 1 + above)
