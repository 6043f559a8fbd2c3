"""What the learners that train layers share: the layers, the loss and a warm start."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from mljax.checks import row_weights
from mljax.learners.arguments import Checked
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric, training_loss
from mljax.ops.products import matmul
from mljax.runtime import placement


class Layer(NamedTuple):
    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]


Loss = Annotated[Any, Checked(training_loss)]


def loss_of(loss: Metric, y: Array, logits: Array, counted: Counted) -> Array:
    """The number to minimise. A metric in which higher is better counts as 1 − metric."""
    weighting = row_weights.given(counted.weight, counted.known)
    loss.require(weighting, "loss")
    value = placement.call_own(loss.function, y, logits, where=counted.where, **weighting)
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


def require_start(init: Any, kind: type) -> None:
    if not isinstance(init, kind):
        raise ValueError(
            f"init must be the params that this learner's fit gave, but is a "
            f"{type(init).__module__}.{type(init).__name__}."
        )


def require_sizes(found: tuple[int, ...], needed: tuple[int, ...], what: str) -> None:
    if found != needed:
        raise ValueError(
            f"init has the sizes {found}, of its {what}, but this fit has {needed}. Give it data "
            "and sizes like those that init was fitted with."
        )


def warm_layers(
    layers: tuple[Layer, ...], sizes: tuple[int, ...], shift: tuple[Array, Array]
) -> tuple[Layer, ...]:
    """The same network, for inputs that are centred on the second of `shift`, and not the first."""
    found = *layers[0].weights.shape[:-1], *(layer.bias.shape[-1] for layer in layers)
    require_sizes(found, sizes, "features, hidden layers and labels")
    old, new = shift
    first, *others = jax.tree.map(lambda leaf: leaf.astype(new.dtype), layers)
    bias = first.bias + matmul(new - old.astype(new.dtype), first.weights)
    return first._replace(bias=bias), *others
