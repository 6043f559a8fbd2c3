"""The training loop of the learners that take a fixed number of optimiser steps."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from mljax import checks
from mljax.learners.arguments import Checked
from mljax.metrics._formulas import Counted
from mljax.ops import copies, draws
from mljax.ops.loops import batch_max, keep_if
from mljax.ops.rows import with_weight
from mljax.ops.sparse import Features

PATIENCE = 20
# A fit has settled when the second half of its steps made under this share of its progress.
SETTLED = 0.05

# From a step's number to a function of the weights. That gives the objective, and the loss on the
# validation rows, or None if there are none.
Objective = Callable[[Any], Callable[[Any], tuple[Array, Array | None]]]


class Trained(NamedTuple):
    weights: Any
    steps: Array  # That led to the weights.
    objective: Array
    first: Array  # The objective at the start.
    history: Array  # The objective after each step. Once stopped, it stays at its last value.
    validation_history: Array | None
    has_stopped: Array

    def has_settled(self, untrained: Array) -> Array:
        """`untrained` is the objective of a model that has learnt nothing."""
        slack = SETTLED * (untrained - self.objective) + 1e-4 * jnp.abs(untrained)
        middle = jnp.append(self.first, self.history)[len(self.history) // 2]
        is_level = jnp.abs(middle - self.history[-1]) <= slack
        has_learnt = (self.steps > 0) | (self.objective < untrained)
        return jnp.isfinite(self.objective) & jnp.where(self.has_stopped, has_learnt, is_level)

    def histories(self, are_wanted: bool) -> tuple[Array | None, Array | None]:
        return (self.history, self.validation_history) if are_wanted else (None, None)


class _Best(NamedTuple):
    weights: Any
    step: Array
    loss: Array


def _optimizer(value: Any, name: str) -> Any:
    return value if callable(value) else checks.optimizer(value, name)


# The optimizer may also be a function, such as `optax.sgd`, that makes one from the learning rate.
Optimizer = Annotated[Any, Checked(_optimizer)]


def at_step(value: Any, step: Any) -> Array:
    """A schedule's value, which after its end is its last. A constant is itself."""
    if jnp.ndim(value) < 2:
        return value
    row = value[jnp.minimum(step, len(value) - 1)]
    return row[0] if len(row) == 1 else row


def learning_rate(rate: Any, optimizer: Any, default: float) -> Any:
    """`rate`, if the optimiser can use one, or else the default."""
    if rate is not None and optimizer is not None and not callable(optimizer):
        raise ValueError(
            "learning_rate has no effect on a ready-made optimizer. Leave it out, or pass a "
            "function of it, as in optimizer=optax.sgd."
        )
    return default if rate is None else rate


def solver(optimizer: Any, rate: Any, steps: int) -> optax.GradientTransformation:
    """By default it is Adam, with a cosine decay unless the `rate` has a schedule."""
    schedule: Any = (lambda step: at_step(rate, step)) if rate.ndim else rate
    if optimizer is not None:
        return checks.optimizer(optimizer(schedule)) if callable(optimizer) else optimizer
    schedule = schedule if rate.ndim else optax.cosine_decay_schedule(rate, steps)
    # Without eps_root, a weight that never moves would make every hypergradient NaN.
    return optax.adam(schedule, eps_root=1e-24)


def rows_apart(
    x: Features, counted: Counted, groups: Any, validation: Any, key: Any
) -> tuple[Array, Array | None]:
    """The rows to train on, and those to validate on: a mask, or a share that is drawn."""
    if validation is None:
        return counted.where, None
    if not jnp.ndim(validation):
        # A row's lot goes by its rank among those that count, and its group and copies share it.
        rows = with_weight(counted.rows, counted.weight)
        ranks = jnp.cumsum(rows)
        ranks = ranks if groups is None else ranks[copies.first_equal(groups, rows)]
        lots = draws.uniform(draws.seed_of(key), 3, ranks[copies.originals(x, rows)])
        lots = jnp.where(rows, lots, 1)
        count = jnp.maximum(jnp.round(jnp.float32(validation) * rows.sum()), 1)
        last = jnp.sort(lots)[count.astype(int) - 1]
        # The rows with the highest lot are left to train on.
        is_drawn = (lots <= last) & (lots < lots.max(where=rows, initial=0))
        validation = is_drawn & (validation > 0) & (validation < 1)
    return counted.where & ~validation, validation


def descend(
    objective_at: Objective, start: Any, optimizer: Any, steps: int, patience: Any
) -> Trained:
    """Take the steps. With validation rows, keep the weights that did best on those.

    It then stops once `patience` steps have not bettered them.
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def update(number: Array, weights: Any, state: Any) -> tuple[Any, Any, Any]:
        objective = objective_at(number)
        (value, loss), grad = jax.value_and_grad(objective, has_aux=True)(weights)
        # Line searches, as in L-BFGS, need the extra arguments.
        updates, state = optimizer.update(
            grad, state, weights, value=value, grad=grad, value_fn=lambda w: objective(w)[0]
        )
        return optax.apply_updates(weights, updates), state, (value, loss)

    def is_running(best: _Best, number: Any) -> Array:
        return number - best.step <= patience

    def better(best: _Best, weights: Any, number: Any, loss: Array) -> _Best:
        is_better = is_running(best, number) & (loss < best.loss)
        return keep_if(is_better, _Best(weights, number, loss), best)

    def step(carry: tuple[Any, Any, Any], number: Array) -> tuple[tuple[Any, Any, Any], Any]:
        weights, state, best = carry
        if best is None:
            weights, state, values = update(number, weights, state)
            return (weights, state, None), values
        # The loop keeps its length, and so its reverse derivative, but its steps are then free.
        rest = lambda *_: (weights, state, (best.loss, best.loss))  # noqa: E731
        is_wanted = batch_max(is_running(best, number))
        moved, state, values = lax.cond(is_wanted, update, rest, number, weights, state)
        return (moved, state, better(best, weights, number, values[1])), values

    last = jax.jit(objective_at(steps))  # Traced once, for its shapes and its value.
    shape = last.eval_shape(start)[1]
    best = None if shape is None else _Best(start, jnp.int32(0), jnp.full_like(shape, jnp.inf))
    numbers = jnp.arange(steps, dtype=jnp.int32)
    (weights, _, best), before = lax.scan(step, (start, optimizer.init(start), best), numbers)
    values, losses = jax.tree.map(jnp.append, before, last(weights))
    if best is None:
        ends = jnp.int32(steps), values[-1], values[0]
        return Trained(weights, *ends, values[1:], None, jnp.array(False))

    best = better(best, weights, jnp.int32(steps), losses[-1])
    ran = jnp.minimum(numbers + 1, best.step + patience).astype(int)
    # With no loss to go by, as when a traced mask is empty, no weights are the best.
    weights, objective = jax.tree.map(
        lambda part: jnp.where(best.loss < jnp.inf, part, jnp.nan),
        (best.weights, values[best.step]),
    )
    has_stopped = steps - best.step >= patience
    return Trained(weights, best.step, objective, values[0], values[ran], losses[ran], has_stopped)
