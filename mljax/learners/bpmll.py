"""Backpropagation for multi-label learning (Zhang and Zhou, IEEE TKDE 18, 2006).

A network with one hidden layer, tanh on both layers and outputs o, trained to rank each row's true
labels above its false ones:

    minimise  Σ_i (mean over true labels of e^−o) (mean over false labels of e^o) + decay ‖θ‖²
"""

import math
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners import _network, _ranking, _training
from mljax.learners._network import Layer
from mljax.learners.arguments import Count, Data, Key, Labels, NonNegative, Size
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import Rate, Start, Validation
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._formulas import Counted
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
    history: Float[Array, " steps"] | None = None
    validation_history: Float[Array, " steps"] | None = None


@learner(
    "bpmll",
    title="BP-MLL",
    decide=above(0.0),
    nan_in="cut",
    compiled="loops",
    convergence_advice=f"Raise steps, or change learning_rate. {_ranking.ADVICE}",
    probabilities=False,
    uses_groups=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    groups: Data = None,
    hidden: Size | None = None,
    decay: NonNegative = 2.0,
    optimizer: _training.Optimizer = None,
    learning_rate: Rate = None,
    steps: Size = 200,
    init: Start = None,
    validation: Validation = None,
    patience: Count = _training.PATIENCE,
    history: bool = False,
) -> Params:
    """Train on the rows in `where`. The arguments that are not listed are those of `mlp.fit`.

    Args:
        x: Features, (n, d). They are centred, and scaled to a range of 1.6.
        key: Draws the first weights. Required.
        hidden: Number of hidden units. By default, ⌈0.2 d⌉.
        decay: Weight of the squared norm of the weights and biases.
        learning_rate: As in `mlp.fit`, but by default 0.03.
        steps: Number of full-batch steps.
    """
    hidden = hidden or math.ceil(x.shape[1] / 5)
    rate = _training.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    decay, rate = jnp.asarray(decay, x.dtype), jnp.asarray(rate, x.dtype)
    x, labels = sparse.two_way(masked(x, where)), _ranking.rankable(y, where)[0]
    where, held_out = _training.rows_apart(x, Counted(where), groups, validation, key)
    mean, ranges = column_means(x, where), column_ranges(x, where)
    scale = jnp.where(ranges > 0, RANGE / jnp.where(ranges > 0, ranges, 1), 0)
    y, rows, constant = _ranking.rankable(y, where)
    true, false = (side.astype(x.dtype) for side in (labels, ~labels))
    pairs = jnp.maximum(true.sum(1) * false.sum(1), 1)

    def scaled(layers: tuple[Layer, ...], scale: Array) -> tuple[Layer, ...]:
        return layers[0]._replace(weights=scale[:, None] * layers[0].weights), layers[1]

    def objective(layers: tuple[Layer, ...]) -> tuple[Array, Any]:
        o = _outputs(scaled(layers, scale), mean, x)
        errors = (true * jnp.exp(-o)).sum(1) * (false * jnp.exp(o)).sum(1) / pairs
        penalty = sum(jnp.square(a).sum() for a in jax.tree.leaves(layers))
        value = errors.sum(where=where) + decay * penalty
        return value, None if held_out is None else errors.mean(where=held_out)

    sizes = x.shape[1], hidden, y.shape[1]
    if init is None:
        shapes = enumerate(pairwise(sizes))
        start = tuple(_network.random_layer(key, *layer, x.dtype) for layer in shapes)
    else:
        _network.require_start(init, Params)
        start = scaled(_network.warm_layers(init.layers, sizes, (init.mean, mean)), ranges / RANGE)
    solver = _training.solver(optimizer, rate, steps)
    trained = _training.descend(lambda _: objective, start, solver, steps, patience)
    layers = scaled(trained.weights, scale)
    cut = _ranking.learn_threshold(_outputs(layers, mean, x), y, rows)
    # With no weights, each row that has a ranking adds 1 to the objective.
    converged = trained.has_settled(trained.first if init is None else rows.sum(dtype=x.dtype))
    converged &= _ranking.can_learn(rows, constant)
    diagnostics = trained.steps, trained.objective, converged, *trained.histories(history)
    return Params(mean, layers, cut, constant, *diagnostics)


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
