"""The solver of hinge-loss problems: minimise ½‖w‖² + Σ c_i max(0, 1 − margin_i).

The margins are linear in the weights w and in some free biases. It is the method of multipliers.
Each round takes a few optax steps on a smoothed hinge, and then moves each term's kink by its dual
variable α. The rounds converge to the exact hinge's solution while the smoothing stays wide, so the
inner problem never becomes stiff, and α gives a duality gap to stop on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from mljax.ops import histories
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.products import matmul

_ROUND_STEPS = 10
# About how much of the Gram matrix the rows on the margin add to the Hessian, per unit of dual.
_WHITENING = 0.1
_LINE_SEARCH_STEPS = 20
# Second opinions are rougher than the gap, and allow this many times `tol`.
_LENIENCE = 30
_LEAST_TOL = 1e-4  # For those.


class Problem(NamedTuple):
    """Its unknowns are one vector of weights and biases, whose inputs are about uncorrelated."""

    margins: Callable[[Array], Array]
    pull: Callable[[Array], Array]  # The transpose of `margins`.
    ceiling: Array  # Each term's c, which bounds its dual. 0 leaves the term out.
    c: Array  # One for all, or one for each term.
    smoothing: Array
    penalised: Array  # 1 for a weight and 0 for a bias.
    moments: Array  # The sum of each unknown's squared inputs...
    terms: Array  # ...over this many terms.
    likely_dual: Array

    def loss(self, margins: Array) -> Array:
        return loss(margins, self.ceiling, self.smoothing)

    @property
    def scale(self) -> Array:
        """In unknowns / scale, the Hessian is roughly the identity."""
        return jax.lax.rsqrt(self.penalised + _WHITENING * self.likely_dual * self.moments)

    @property
    def usable(self) -> Array:
        return jnp.isfinite(self.scale).all() & (self.c > 0).all() & (self.smoothing >= 0)


class Point(NamedTuple):
    unknowns: Array
    duals: Array
    stiffness: Array
    steps: Array
    objective: Array
    converged: Array


def loss(margins: Array, ceiling: Array, smoothing: Array) -> Array:
    """The hinge losses, with their corner rounded over `smoothing`, weighted by `ceiling`."""
    slack = jnp.maximum(1 - margins, 0)
    rounded = jnp.minimum(slack, smoothing)
    corner = rounded**2 / (2 * jnp.where(smoothing > 0, smoothing, 1))
    return matmul(slack - rounded + corner, ceiling)


def lenient(tol: Array) -> Array:
    return _LENIENCE * jnp.maximum(tol, _LEAST_TOL)


def start(problem: Problem, unknowns: Array, margins: Array, is_optimal: Array) -> Point:
    """A point without weights, to be kept unless a better one is found."""
    duals, steps = jnp.zeros_like(margins), jnp.zeros((), jnp.int32)
    objective, converged = problem.loss(margins), is_optimal & problem.usable
    return Point(unknowns, duals, 2 * problem.likely_dual, steps, objective, converged)


def minimise(
    problem: Problem,
    first: Point,
    tol: Array,
    max_steps: Array,
    optimizer: optax.GradientTransformation | None,
    second_opinion: Callable[[Point], tuple[Array, Array]],
    weights_like: Array,
    margin_tol: float | None = None,
    history: Array | None = None,
) -> tuple[Point, Array, Array | None]:
    """The best point, its weights, and any `history` filled in.

    `second_opinion(point)` gives those weights, and how far the objective could still fall. With
    `margin_tol`, each margin must also be that near to where its dual variable puts it.
    """
    ceiling, c, smoothing, hinge = problem.ceiling, problem.c, problem.smoothing, problem.loss
    scale, usable, lenient_tol, dtype = problem.scale, problem.usable, lenient(tol), ceiling.dtype
    ridge = problem.penalised * scale**2

    def margins_of(u: Array) -> Array:
        return problem.margins(scale * u)

    def gradient_of(u: Array, duals: Array) -> Array:
        return ridge * u - scale * problem.pull(duals)

    solver = optax.scale_by_lbfgs() if optimizer is None else optimizer
    solver = optax.with_extra_args_support(solver)

    def one_round(carry: _Round) -> _Round:
        # The smoothed hinge's slope at a row is its dual: clip(offset − stiffness·margin, 0, c).
        damping = 1 + carry.stiffness * smoothing / c
        stiffness, offset = carry.stiffness / damping, (carry.duals + carry.stiffness) / damping

        def duals_at(margins: Array) -> Array:
            return jnp.clip(offset - stiffness * margins, 0, ceiling)

        def smoothed(u: Array) -> Array:
            raw = offset - stiffness * margins_of(u)
            duals = jnp.clip(raw, 0, ceiling)
            return (ridge * u**2).sum() / 2 + (duals * (raw - duals / 2) / stiffness).sum()

        def step(number: Array, inner: tuple[Any, ...]) -> tuple[Any, ...]:
            u, state, margins, gradient, history = inner
            update, state = solver.update(
                gradient, state, u, value=smoothed(u), grad=gradient, value_fn=smoothed
            )
            if optimizer is None:
                # L-BFGS fails on vanishing curvature, until that pair leaves its memory.
                descent = (update * gradient).sum()
                update = -jnp.where(jnp.isfinite(descent) & (descent > 0), update, gradient)
            change = margins_of(update)
            if optimizer is None:
                slope, curvature = (ridge * u * update).sum(), (ridge * update**2).sum()
                raw = offset - stiffness * margins
                length = _line_search(slope, curvature, raw, change, stiffness, ceiling)
                update, change = length * update, length * change
            u, margins = u + update, margins + change
            if history is not None:
                reached = (ridge * u**2).sum() / 2 + hinge(margins)
                history = histories.with_step(history, carry.steps + number + 1, reached)
            return u, state, margins, gradient_of(u, duals_at(margins)), history

        def shifted(state: Any, shift: Array) -> Any:
            return state._replace(updates=state.updates + shift) if optimizer is None else state

        # Moving the kinks changes the gradient, and L-BFGS must not take that for curvature.
        margins = margins_of(carry.u)
        gradient = gradient_of(carry.u, duals_at(margins))
        count = jnp.minimum(_ROUND_STEPS, max_steps - carry.steps)
        inner = (carry.u, shifted(carry.state, gradient), margins, gradient, carry.history)
        u, state, margins, gradient, history = jax.lax.fori_loop(0, count, step, inner)
        duals, steps = duals_at(margins), carry.steps + count

        # On a separable label a row just inside the margin is costly, and stretching w is not.
        stretch = 1 + jnp.array([0, 1e-5, 1e-4, 3e-4, 1e-3], dtype)
        penalty = (ridge * u**2).sum() / 2
        objectives = stretch**2 * penalty + hinge(stretch[:, None] * margins)
        objective, best = objectives.min(), stretch[objectives.argmin()] * scale * u

        # The dual objective is the Lagrangian less what minimising it over u would gain. Rows on
        # the margin could absorb some of the gradient: one average row's worth is allowed for.
        lagrangian = penalty + (duals * (1 - margins - smoothing / c * duals / 2)).sum()
        curvatures = problem.penalised + stiffness.mean() * problem.moments / problem.terms
        gap = objective - lagrangian + ((gradient / scale) ** 2 / curvatures).sum() / 2

        # A sharper hinge moves the duals faster, but is harder to minimise: keep the two in step.
        moved = jnp.square(duals - carry.duals).sum()
        unsolved = stiffness.mean() * jnp.square(gradient).sum() / moved
        growth = jnp.where(unsolved < 0.2, 2, jnp.where(unsolved > 0.6, 0.7, 1))
        sharpness = jnp.clip(carry.sharpness * growth, 1, 128)
        # It is relative to the size of the duals, which on a separable label is far below c.
        typical = jnp.square(duals).sum() / duals.sum()
        stiffness = jnp.where(typical > 0, sharpness * typical, carry.stiffness / 4)

        # The gap assumes a nearby optimum. There, no earlier point is much better, and the duals
        # account for the length of w.
        is_near = (objective * (1 - lenient_tol) <= carry.best.objective) & (
            jnp.abs((u * gradient).sum()) <= jnp.sqrt(lenient_tol) * objective
        )
        converged = (gap <= tol * objective) & is_near & (steps >= carry.earliest)
        if margin_tol is not None:
            converged &= (jnp.abs(duals - carry.duals) <= margin_tol * stiffness).all()
        found = Point(best, duals, carry.stiffness, steps, objective, converged)
        better = found.converged | (objective <= carry.best.objective)
        found = keep_if(better, found, carry.best._replace(steps=steps))
        found = keep_if(carry.best.converged, carry.best, found)
        state = shifted(state, -gradient)
        return _Round(u, state, duals, sharpness, stiffness, steps, carry.earliest, found, history)

    def unfinished(carry: _Round) -> Array:
        return batch_max(~carry.best.converged & usable) & (carry.steps < max_steps)

    def attempt(outer: tuple[_Round, Array, Array]) -> tuple[_Round, Array, Array]:
        """Run until the gap is closed. If the second opinion disagrees, allow as long again."""
        carry = jax.lax.while_loop(unfinished, one_round, outer[0])
        best, (weights, gain) = carry.best, second_opinion(carry.best)
        early = best.converged & ~first.converged & ~(gain <= lenient_tol * best.objective)
        carry = carry._replace(
            best=best._replace(converged=best.converged & ~early),
            earliest=carry.steps + jnp.minimum(carry.steps, max_steps - carry.steps),
        )
        return carry, weights, unfinished(carry)

    u, sharpness, steps = jnp.zeros_like(scale), jnp.asarray(2, dtype), first.steps
    state = solver.init(u)
    carry = _Round(u, state, first.duals, sharpness, first.stiffness, steps, steps, first, history)
    outer = carry, jnp.zeros_like(weights_like), jnp.array(True)
    carry, weights, _ = jax.lax.while_loop(lambda outer: outer[2], attempt, outer)
    best = carry.best
    return best, weights, histories.with_step(carry.history, best.steps, best.objective)


class _Round(NamedTuple):
    u: Array
    state: Any
    duals: Array
    sharpness: Array  # One over the width of the smoothing, for a row with a typical dual.
    stiffness: Array
    steps: Array
    earliest: Array  # The first step at which a closed gap counts.
    best: Point
    history: Array | None


def _line_search(
    slope: Array, curvature: Array, raw: Array, change: Array, stiffness: Array, ceiling: Array
) -> Array:
    """The step length that minimises the smoothed objective along a direction.

    Its derivative is piecewise linear and needs only the cached margins, so this takes bracketed
    Newton steps and no matrix product. `slope` and `curvature` are those of ½‖w‖².
    """

    def newton(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        length, low, high, done, count = carry
        moved = raw - length * stiffness * change
        first = slope + length * curvature - (jnp.clip(moved, 0, ceiling) * change).sum()
        bending = (moved > 0) & (moved < ceiling)
        squares = jnp.where(bending, change**2, 0)
        second = curvature + (stiffness * (squares if stiffness.ndim else squares.sum())).sum()
        low, high = jnp.where(first <= 0, length, low), jnp.where(first >= 0, length, high)
        guess = length - first / second
        inside = (guess >= low) & (guess <= jnp.minimum(high, 10 * length))
        guess = jnp.where(inside, guess, jnp.where(jnp.isinf(high), 4 * length, (low + high) / 2))
        settled = ~(jnp.abs(guess - length) > 0.05 * length)
        return jnp.where(done, length, guess), low, high, done | settled, count + 1

    def searching(carry: tuple[Array, ...]) -> Array:
        return batch_max(~carry[3]) & (carry[4] < _LINE_SEARCH_STEPS)

    one = jnp.ones((), raw.dtype)
    hopeless = ~jnp.isfinite(curvature)
    start: tuple[Array, ...] = (one, 0 * one, jnp.inf * one, hopeless, jnp.zeros((), jnp.int32))
    return jax.lax.while_loop(searching, newton, start)[0]
