"""Backpropagation for multi-label learning (Zhang and Zhou, IEEE TKDE 18, 2006).

A network with one hidden layer, tanh on both layers and outputs o, trained to rank each row's true
labels above its false ones:

    minimise  Σ_i (mean over true labels of e^−o) (mean over false labels of e^o) + decay ‖θ‖²
"""

import math
from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners import _network, _ranking
from mljax.learners._network import Layer
from mljax.learners.arguments import Data, Key, Labels, NonNegative, Positive, Size
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import sparse
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, column_ranges, masked
from mljax.ops.sparse import Features
from mljax.runtime.row_blocks import map_rows

__all__ = ["fit", "predict", "scores", "threshold"]

LEARNING_RATE = 0.03
RANGE = 1.6  # Of each scaled feature.


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]
    # The features' scaling is folded into the first layer.
    layers: Annotated[tuple[Layer, ...], TiedAxes(inputs="d", outputs="ranked")]
    cut: Float[Array, " terms"]
    constant: Int[Array, " L"]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


@learner(
    "bpmll",
    title="BP-MLL",
    decide=above(0.0),
    nan_in="cut",
    compiled="loops",
    convergence_advice=f"Raise steps, or change learning_rate. {_ranking.ADVICE}",
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    hidden: Size | None = None,
    decay: NonNegative = 2.0,
    optimizer: _network.Optimizer = None,
    learning_rate: Positive | None = None,
    steps: Size = 200,
) -> Params:
    """Train on the rows in `where`. `optimizer` is as in `mlp.fit`.

    Args:
        x: Features, (n, d). They are centred, and scaled to a range of 1.6.
        key: Draws the first weights. Required.
        hidden: Number of hidden units. By default, ⌈0.2 d⌉.
        decay: Weight of the squared norm of the weights and biases.
        learning_rate: By default, 0.03. A ready-made optimizer has its own.
        steps: Number of full-batch steps.
    """
    hidden = hidden or math.ceil(x.shape[1] / 5)
    rate = _network.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    mean, ranges = column_means(x, where), column_ranges(x, where)
    scale = jnp.where(ranges > 0, RANGE / jnp.where(ranges > 0, ranges, 1), 0)
    x, (y, rows, constant) = sparse.two_way(masked(x, where)), _ranking.rankable(y, where)
    true, false = (side.astype(x.dtype) for side in (y, ~y))
    pairs = jnp.maximum(true.sum(1) * false.sum(1), 1)
    decay, rate = jnp.array([decay, rate], x.dtype)

    def scaled(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        return layers[0]._replace(weights=scale[:, None] * layers[0].weights), layers[1]

    def objective(layers: tuple[Layer, ...]) -> Array:
        o = _outputs(scaled(layers), mean, x)
        errors = (true * jnp.exp(-o)).sum(1) * (false * jnp.exp(o)).sum(1) / pairs
        return errors.sum() + decay * sum(jnp.square(a).sum() for a in jax.tree.leaves(layers))

    shapes = (x.shape[1], hidden), (hidden, y.shape[1])
    start = tuple(_network.random_layer(key, *layer, x.dtype) for layer in enumerate(shapes))
    trained = _network.train(objective, start, optimizer, rate, steps)
    layers = scaled(trained.layers)
    cut = _ranking.learn_threshold(_outputs(layers, mean, x), y, rows)
    converged = trained.settled & _ranking.can_learn(rows, constant)
    return Params(mean, layers, cut, constant, jnp.array(steps), trained.objective, converged)


def _outputs(layers: tuple[Layer, ...], mean: Array, x: Features) -> Array:
    first, second = layers
    hidden = jnp.tanh(shifted_product(x, mean, first.weights) + first.bias)
    return jnp.tanh(matmul(hidden, second.weights) + second.bias)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """The network's outputs, less the row's learned threshold."""
    width = max(len(layer.bias) for layer in params.layers)
    outputs = map_rows(partial(_outputs, params.layers, params.mean), x, width)
    return _ranking.scores(outputs, params.cut, params.constant)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
