"""What the learners that are trained by gradient share: layers, the loss and the training loop."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float

from mljax import checks
from mljax.checks import row_weights
from mljax.learners.arguments import Checked
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric, resolve_loss

# A fit has settled when the second half of its steps made under this share of its progress.
SETTLED = 0.05


class Layer(NamedTuple):
    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]


class Trained(NamedTuple):
    layers: tuple[Layer, ...]
    history: Array  # The objective before each step.
    objective: Array
    settled: Array


def _optimizer(value: Any, name: str) -> Any:
    return value if callable(value) else checks.optimizer(value, name)


# The optimizer may also be a function, such as `optax.sgd`, that makes one from the learning rate.
Optimizer = Annotated[Any, Checked(_optimizer)]
Loss = Annotated[Any, Checked(lambda loss, _: resolve_loss(loss))]


def learning_rate(rate: Any, optimizer: Any, default: float) -> Any:
    """`rate`, if the optimiser can use one, or else the default."""
    if rate is not None and optimizer is not None and not callable(optimizer):
        raise ValueError(
            "learning_rate has no effect on a ready-made optimizer. Leave it out, or pass a "
            "function of it, as in optimizer=optax.sgd."
        )
    return default if rate is None else rate


def loss_of(loss: Metric, y: Array, logits: Array, counted: Counted) -> Array:
    """The number to minimise. A metric in which higher is better counts as 1 − metric."""
    weighting = row_weights.given(counted.weight, counted.known)
    loss.require(weighting, "loss")
    value = loss.function(y, logits, where=counted.where, **weighting)
    if jnp.shape(value) != ():
        raise ValueError(
            f"loss must give a scalar, but {loss.name} gives shape {jnp.shape(value)}. "
            "Average it over the rows in `where`."
        )
    return 1 - value if loss.higher_is_better else value


def random_layer(key: Any, number: int, shape: tuple[int, int], dtype: Any) -> Layer:
    # Drawn in float32, so that a float64 fit has the same start.
    draw = jax.nn.initializers.lecun_uniform(dtype=jnp.float32)
    weights = draw(jax.random.fold_in(key, number), shape).astype(dtype)
    return Layer(weights, jnp.zeros(shape[1], dtype))


def descend(
    objective_at: Callable, start: Any, optimizer: Any, rate: Array, steps: int
) -> tuple[Any, Array]:
    """Step down each `objective_at(step)`, by default by Adam with a cosine decay.

    It also gives the objective before each step.
    """
    if optimizer is None:
        # Without eps_root, a weight that never moves would make every hypergradient NaN.
        optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps), eps_root=1e-24)
    elif callable(optimizer):
        optimizer = checks.optimizer(optimizer(rate))
    optimizer = optax.with_extra_args_support(optimizer)

    def step(carry: tuple[Any, Any], number: Array) -> tuple[tuple[Any, Any], Array]:
        (weights, state), objective = carry, objective_at(number)
        value, grad = jax.value_and_grad(objective)(weights)
        # Line searches, as in L-BFGS, need the extra arguments.
        updates, state = optimizer.update(
            grad, state, weights, value=value, grad=grad, value_fn=objective
        )
        return (optax.apply_updates(weights, updates), state), value

    (weights, _), history = lax.scan(step, (start, optimizer.init(start)), jnp.arange(steps))
    return weights, history


def train(
    objective: Callable, layers: tuple[Layer, ...], optimizer: Any, rate: Array, steps: int
) -> Trained:
    """Take full-batch steps."""
    layers, history = descend(lambda _: objective, layers, optimizer, rate, steps)
    final = objective(layers)
    slack = SETTLED * (history[0] - final) + 1e-4 * jnp.abs(history[0])
    settled = jnp.isfinite(final) & (jnp.abs(history[steps // 2] - final) <= slack)
    return Trained(layers, history, final, settled)
