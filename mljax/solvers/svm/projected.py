"""A working set's dual by optax: FISTA (Beck and Teboulle 2009), with a projection at each step.

The step size follows the curvature that the steps meet, and the momentum is dropped when it leads
uphill (O'Donoghue and Candès 2015).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from mljax.ops.loops import keep_if
from mljax.ops.products import matmul
from mljax.solvers.svm.working_set import Limits, Point

_UPDATES_PER_STEP = 8
_PROJECTION_STEPS = 50
_TOO_CURVED = 2  # A step is taken back if it meets this many times the expected curvature.
_DECAY = 0.95  # Of the expected curvature, at each step.


class State(NamedTuple):
    """As in optax's line searches, it has the gradient at the params, which are the look-ahead.

    Both gradients include the multiplier, so that where it counts they are small and precise.
    """

    gradient: Array
    iterate: Array
    iterate_gradient: Array
    multiplier: Array  # Of the constraint on the sum.
    curvature: Array
    b: Array


def solve(kernel: Array, start: Point, limits: Limits) -> tuple[Point, Array]:
    """A `working_set.Method`."""
    diagonal = jnp.diag(kernel)
    diagonal = jnp.where(diagonal.any(), diagonal + 1e-3 * diagonal.mean(), 1)
    optimizer = projected_fista(start.low, start.high, start.beta.sum(), diagonal)

    def update_once(_: Array, carry: tuple[Any, State]) -> tuple[Any, State]:
        beta, state = carry
        update, new = optimizer.update(
            state.gradient, state, beta, hessian_fn=lambda v: matmul(kernel, v)
        )
        return optax.apply_updates(beta, update), State(*new)

    def reached(state: State) -> Point:
        slope = state.multiplier - state.iterate_gradient
        return start._replace(beta=state.iterate, slope=slope, bias=state.multiplier)

    def step(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        return jax.lax.fori_loop(0, _UPDATES_PER_STEP, update_once, carry[0]), carry[1] + 1

    def unfinished(carry: tuple[Any, Array]) -> Array:
        (_, state), steps = carry
        return (steps == 0) | limits.are_open(reached(state), steps)

    state: Any = optimizer.init(start.beta)
    slopes = dict.fromkeys(("gradient", "iterate_gradient"), start.bias - start.slope)
    first = start.beta, state._replace(multiplier=start.bias, **slopes)
    (_, state), steps = jax.lax.while_loop(unfinished, step, (first, jnp.int32(0)))
    return reached(state), steps


def projected_fista(
    low: Array, high: Array, total: Array, diagonal: Array
) -> optax.GradientTransformationExtraArgs:
    """For a quadratic of params between `low` and `high` that add up to `total`.

    Steps are scaled by the Hessian's `diagonal`, and `update` takes its product as `hessian_fn`.
    """

    def init(params: Any) -> State:
        zeros, one = jnp.zeros_like(params), jnp.ones((), params.dtype)
        return State(zeros, params, zeros, 0 * one, one, one)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, State]:
        rates = 1 / (state.curvature * diagonal)

        shift = _shift(params, updates, rates, low, high, total)
        iterate = jnp.clip(params - rates * (updates + shift), low, high)
        step = iterate - params
        change = extra["hessian_fn"](step)
        length = (diagonal * step**2).sum()
        curvature = (step * change).sum() / jnp.where(length > 0, length, 1)

        is_uphill = (diagonal * step * (iterate - state.iterate)).sum() < 0
        before = jnp.where(is_uphill, 1, state.b)
        b = (1 + jnp.sqrt(1 + 4 * before**2)) / 2
        momentum, gradient = (before - 1) / b, updates + change
        ahead = gradient + shift + momentum * (gradient - state.iterate_gradient)
        # Where nothing is curved, the steps need be no longer than this to reach the bounds.
        expected = jnp.maximum(jnp.maximum(_DECAY * state.curvature, curvature), 1e-3)
        taken = step + momentum * (iterate - state.iterate)
        return keep_if(
            curvature > _TOO_CURVED * state.curvature,
            (0 * step, state._replace(curvature=1.1 * curvature)),
            (taken, State(ahead, iterate, gradient + shift, state.multiplier + shift, expected, b)),
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _shift(
    params: Array, gradient: Array, rates: Array, low: Array, high: Array, total: Array
) -> Array:
    """What to add to the gradient so that the clipped step keeps the `total`.

    The sum is piecewise linear in it, so this takes a few bracketed Newton steps.
    """
    eps = jnp.finfo(rates.dtype).eps

    def newton(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        shift, least, most, count, _ = carry
        values = params - rates * (gradient + shift)
        clipped = jnp.clip(values, low, high)
        excess, slope = clipped.sum() - total, jnp.where(values == clipped, rates, 0).sum()
        least, most = jnp.where(excess > 0, shift, least), jnp.where(excess > 0, most, shift)
        further = jnp.sign(excess) * (jnp.abs(shift) + 0.01)
        new = shift + jnp.where(slope > 0, excess / slope, further)
        done = ~(jnp.abs(excess) > eps * jnp.abs(clipped).sum()) | (new == shift)
        new = jnp.where((new > least) & (new < most), new, (least + most) / 2)
        done |= (new == least) | (new == most) | (count == _PROJECTION_STEPS)
        return jnp.where(done, shift, new), least, most, count + 1, done

    zero = jnp.zeros_like(total)
    start: tuple[Array, ...] = zero, zero - jnp.inf, zero + jnp.inf, jnp.int32(0), jnp.array(False)
    return jax.lax.while_loop(lambda carry: ~carry[-1], newton, start)[0]
