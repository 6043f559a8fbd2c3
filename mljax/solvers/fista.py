"""FISTA (Beck and Teboulle 2009) for an L1 penalty, as an optax transformation."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from mljax.runtime import buffers
from mljax.runtime.cache import jit


class FistaState(NamedTuple):
    iterate: Any
    b: Array


def fista(step_size: Array, l1: Any) -> optax.GradientTransformation:
    """Accelerated proximal gradient steps on a smooth loss plus `l1`·‖params‖₁.

    Give `update` the gradient of the smooth loss alone. The params are the look-ahead point, at
    which FISTA takes its gradients; the sparse solution is the state's `iterate`.
    """

    def init(params: Any) -> FistaState:
        dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(params))
        return FistaState(jax.tree.map(jnp.asarray, buffers.copied(params)), jnp.ones((), dtype))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, FistaState]:
        if params is None:
            raise ValueError("FISTA needs the params: call update(gradient, state, params).")
        return _step(updates, state, params, step_size, l1)

    return optax.GradientTransformation(init, update)


@jit
def _step(
    gradient: Any, state: FistaState, params: Any, step_size: Array, l1: Any
) -> tuple[Any, FistaState]:
    b = (1 + jnp.sqrt(1 + 4 * state.b**2)) / 2
    momentum = (state.b - 1) / b

    def to_look_ahead(point: Array, new: Array, old: Array) -> Array:
        return new + momentum.astype(point.dtype) * (new - old) - point

    penalties = _for_each_leaf(l1, params)
    iterate = jax.tree.map(partial(_proximal_step, step_size), params, gradient, penalties)
    return jax.tree.map(to_look_ahead, params, iterate, state.iterate), FistaState(iterate, b)


def _proximal_step(step_size: Array, point: Array, gradient: Array, l1: Array) -> Array:
    """A gradient step, and then soft thresholding. It is NaN if an argument is out of range."""
    width = jnp.where((step_size > 0) & (l1 >= 0), step_size * l1, jnp.nan)
    try:
        width = jnp.broadcast_to(width, point.shape)
    except ValueError:
        raise ValueError(f"l1 has shape {l1.shape}, but its params have {point.shape}.") from None
    moved = point - step_size * gradient
    return (moved - jnp.clip(moved, -width, width)).astype(point.dtype)


def _for_each_leaf(l1: Any, params: Any) -> Any:
    try:
        return jax.tree.broadcast(l1, params)
    except ValueError:
        raise ValueError(
            "l1 must be a number, an array, or a pytree of those like the params, "
            f"{jax.tree.structure(params)}, but is {jax.tree.structure(l1)}."
        ) from None
