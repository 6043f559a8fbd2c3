"""Imputing and scaling features, fitted on training rows alone."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mljax.ops.rows import total_weight, weighted, with_weight
from mljax.ops.sparse import Rows
from mljax.runtime.stages import stage

KINDS = ("standard", "minmax", "maxabs")
SHIFTING_KINDS = ("standard", "minmax")  # These make sparse features dense.


class Scaling(NamedTuple):
    """Per feature: NaN becomes `fill`, and then x becomes (x − shift) / spread."""

    fill: Float[Array, " d"]
    shift: Float[Array, " d"]
    spread: Float[Array, " d"]


@partial(stage, static_argnames="kind")
def fit(x: Any, where: Array, kind: str | None, weight: Array | None = None) -> Scaling:
    """Means for the gaps, and the scaling of `kind`. A constant feature is not stretched."""
    where = with_weight(where, weight)
    if isinstance(x, Rows):
        return _fit_sparse(x, where, kind, weight)
    known = where[:, None] & ~jnp.isnan(x)
    low = jnp.where(known.any(0), jnp.min(x, 0, where=known, initial=jnp.inf), 0)
    high = jnp.where(known.any(0), jnp.max(x, 0, where=known, initial=-jnp.inf), 0)
    # Summing from the minimum makes a constant feature's mean exact, and so its spread zero.
    count = weighted(known.astype(x.dtype), weight).sum(0)
    total = weighted(jnp.where(known, x - low, 0), weight).sum(0)
    mean = low + total / jnp.where(count > 0, count, 1)
    shift, spread = jnp.zeros_like(mean), jnp.ones_like(mean)
    if kind == "standard":
        squares = weighted(jnp.square(jnp.where(known, x - mean, 0)), weight).sum(0)
        shift, spread = mean, jnp.sqrt(squares / total_weight(where, weight, x.dtype))
    elif kind == "minmax":
        shift, spread = low, high - low
    elif kind == "maxabs":
        spread = jnp.maximum(-low, high)
    return Scaling(mean, shift, jnp.where(spread > 0, spread, 1))


def _fit_sparse(x: Rows, where: Array, kind: str | None, weight: Array | None) -> Scaling:
    counted, gaps, zeros = where[x.owners], jnp.isnan(x.values), jnp.zeros(x.width, x.dtype)
    values = jnp.where(counted & ~gaps, x.values, 0)
    each = 1 if weight is None else jnp.where(counted, weight[x.owners], 0)
    absent = x.column_sums(each * (counted & gaps).astype(x.dtype))
    known = total_weight(where, weight, x.dtype) - absent
    mean = x.column_sums(each * values) / jnp.where(known > 0, known, 1)
    spread = zeros.at[x.columns].max(jnp.abs(values)) if kind else zeros
    return Scaling(mean, zeros, jnp.where(spread > 0, spread, 1))


@stage
def apply(scaling: Scaling, x: Any) -> Any:
    """Sparse rows need a scaling with no shift."""
    if isinstance(x, Rows):
        return x.with_values(_scaled(Scaling(*(part[x.columns] for part in scaling)), x.values))
    return _scaled(scaling, x)


def _scaled(scaling: Scaling, x: Array) -> Array:
    return (jnp.where(jnp.isnan(x), scaling.fill, x) - scaling.shift) / scaling.spread
