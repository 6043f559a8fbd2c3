"""Whether a fit has converged, as its params tell."""

import operator
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp


def converged_of(params: Any) -> Any:
    """One flag, or one for each label. Params without their own go by their parts."""
    if isinstance(params, Mapping) and "converged" in params:
        return params["converged"]
    if hasattr(params, "converged"):
        return params.converged
    parts = jax.tree.leaves(params, is_leaf=lambda part: part is not params)
    if is_dataclass(params):  # It need not be a pytree.
        parts = [getattr(params, field.name, None) for field in fields(params)]
    flags = (converged_of(part) for part in parts if part is not params)
    return reduce(operator.and_, (jnp.all(jnp.asarray(f)) for f in flags if f is not True), True)
