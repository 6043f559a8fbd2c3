"""The objective after each step of a solver that stops when it is done. None records nothing."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def empty(steps: int, dtype: Any) -> Array | None:
    return jnp.zeros(steps, dtype) if steps else None


def with_step(history: Array | None, step: Array, objective: Array) -> Array | None:
    """`objective` stands from that step on, counted from 1, until a later one is recorded."""
    if history is None:
        return None
    return jnp.where(jnp.arange(len(history)) >= step - 1, objective, history)
