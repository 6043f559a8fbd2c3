"""FISTA (Beck and Teboulle 2009) for an L1 penalty, as an optax transformation."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array


class FistaState(NamedTuple):
    iterate: Array
    b: Array


def fista(step_size: Array, l1: Array) -> optax.GradientTransformation:
    """Accelerated proximal gradient steps on a smooth loss plus `l1`·‖params‖₁.

    Give `update` the gradient of the smooth loss alone. The params are the look-ahead point, at
    which FISTA takes its gradients; the sparse solution is the state's `iterate`.
    """

    def init(params: Any) -> FistaState:
        return FistaState(params, jnp.ones((), params.dtype))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Array, FistaState]:
        moved = params - step_size * updates
        iterate = moved - jnp.clip(moved, -step_size * l1, step_size * l1)
        b = (1 + jnp.sqrt(1 + 4 * state.b**2)) / 2
        look_ahead = iterate + (state.b - 1) / b * (iterate - state.iterate)
        return look_ahead - params, FistaState(iterate, b)

    return optax.GradientTransformation(init, update)
