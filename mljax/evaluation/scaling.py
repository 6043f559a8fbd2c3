"""Imputing and scaling features, fitted on training rows alone."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from mljax import _budget
from mljax._names import unknown
from mljax.ops.sparse import Rows

KINDS = ("standard", "minmax", "maxabs")


class Scaling(NamedTuple):
    """Per feature: NaN becomes `fill`, and then x becomes (x − shift) / spread."""

    fill: Array
    shift: Array
    spread: Array


def check(kind: str | None) -> str | None:
    if kind is not None and kind not in KINDS:
        raise unknown("scale", kind, KINDS)
    return kind


def suited(x: Any, kind: str | None) -> Any:
    """A user's `x`, made dense if `kind` shifts its zeros."""
    if kind in ("standard", "minmax") and hasattr(x, "toarray"):
        size = x.dtype.itemsize * x.shape[0] * x.shape[1]
        _budget.require(size, f"scale={kind!r}, which unlike 'maxabs' makes sparse features dense,")
        return x.toarray()
    return x


def fit(x: Any, where: Array, kind: str | None) -> Scaling:
    """Means for the gaps, and the scaling of `kind`. A constant feature is not stretched."""
    check(kind)
    if isinstance(x, Rows):
        return _fit_sparse(x, where, kind)
    known = where[:, None] & ~jnp.isnan(x)
    low = jnp.where(known.any(0), jnp.min(x, 0, where=known, initial=jnp.inf), 0)
    high = jnp.where(known.any(0), jnp.max(x, 0, where=known, initial=-jnp.inf), 0)
    # Summing from the minimum makes a constant feature's mean exact, and so its spread zero.
    mean = low + jnp.where(known, x - low, 0).sum(0) / jnp.maximum(known.sum(0), 1).astype(x.dtype)
    shift, spread = jnp.zeros_like(mean), jnp.ones_like(mean)
    if kind == "standard":
        squares = jnp.square(jnp.where(known, x - mean, 0)).sum(0)
        shift, spread = mean, jnp.sqrt(squares / where.sum().astype(x.dtype))
    elif kind == "minmax":
        shift, spread = low, high - low
    elif kind == "maxabs":
        spread = jnp.maximum(-low, high)
    return Scaling(mean, shift, jnp.where(spread > 0, spread, 1))


def _fit_sparse(x: Rows, where: Array, kind: str | None) -> Scaling:
    counted, gaps, zeros = where[x.owners], jnp.isnan(x.values), jnp.zeros(x.width, x.dtype)
    values = jnp.where(counted & ~gaps, x.values, 0)
    known = where.sum() - zeros.at[x.columns].add((counted & gaps).astype(x.dtype))
    mean = zeros.at[x.columns].add(values) / jnp.maximum(known, 1)
    spread = zeros.at[x.columns].max(jnp.abs(values)) if kind else zeros
    return Scaling(mean, zeros, jnp.where(spread > 0, spread, 1))


def apply(scaling: Scaling, x: Any) -> Any:
    """Sparse rows need a scaling with no shift."""
    if isinstance(x, Rows):
        return x.with_values(apply(Scaling(*(part[x.columns] for part in scaling)), x.values))
    return (jnp.where(jnp.isnan(x), scaling.fill, x) - scaling.shift) / scaling.spread
