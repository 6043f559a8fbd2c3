"""Imputing and scaling features, fitted on training rows alone."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from mljax._names import unknown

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


def fit(x: Array, where: Array, kind: str | None) -> Scaling:
    """Means for the gaps, and the scaling of `kind`. A constant feature is not stretched."""
    check(kind)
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


def apply(scaling: Scaling, x: Array) -> Array:
    return (jnp.where(jnp.isnan(x), scaling.fill, x) - scaling.shift) / scaling.spread
