"""Backpropagation for multi-label learning (Zhang and Zhou, IEEE TKDE 18, 2006).

A network with one hidden layer, tanh on both layers and outputs o, trained to rank each row's true
labels above its false ones:

    minimise  Σ_i (mean over true labels of e^−o) (mean over false labels of e^o) + decay ‖θ‖²
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _network, _ranking
from mljax.learners._decisions import above
from mljax.learners._network import Layer
from mljax.learners._ranking import threshold
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.ops import sparse
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, column_ranges, masked
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage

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


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    hidden: int | None = None,
    decay: ArrayLike = 2.0,
    optimizer: optax.GradientTransformation | Callable | None = None,
    learning_rate: ArrayLike | None = None,
    steps: int = 200,
) -> Params:
    """Train on the rows in `where`. `optimizer` is as in `mlp.fit`.

    Args:
        x: Features, (n, d). They are centred, and scaled to a range of 1.6.
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the first weights. Required.
        where: Boolean mask of the training rows. By default, all.
        hidden: Number of hidden units. By default, ⌈0.2 d⌉.
        decay: Weight of the squared norm of the weights and biases.
        learning_rate: By default, 0.03. A ready-made optimizer has its own.
        steps: Number of full-batch steps.
    """
    x, y, where = checks.training_set(x, y, where)
    params = budget.call(
        _fit,
        x,
        y,
        where,
        checks.random_key(key, "BP-MLL"),
        checks.number(decay, "decay", at_least=0),
        _network.learning_rate(learning_rate, optimizer, LEARNING_RATE),
        hidden=math.ceil(x.shape[1] / 5) if hidden is None else checks.size(hidden, "hidden"),
        optimizer=optimizer,
        steps=checks.size(steps, "steps"),
    )
    checks.explain(params.converged, x, where, "BP-MLL")
    return params


@partial(stage, static_argnames=("hidden", "optimizer", "steps"), elementwise=True)
def _fit(
    x: Features,
    y: Array,
    where: Array,
    key: Array,
    decay: Array,
    learning_rate: Array,
    *,
    hidden: int,
    optimizer: Any,
    steps: int,
) -> Params:
    mean, ranges = column_means(x, where), column_ranges(x, where)
    scale = jnp.where(ranges > 0, RANGE / jnp.where(ranges > 0, ranges, 1), 0)
    x, (y, rows, constant) = sparse.two_way(masked(x, where)), _ranking.rankable(y, where)
    true, false = (side.astype(x.dtype) for side in (y, ~y))
    pairs = jnp.maximum(true.sum(1) * false.sum(1), 1)
    decay, learning_rate = jnp.array([decay, learning_rate], x.dtype)

    def scaled(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        return layers[0]._replace(weights=scale[:, None] * layers[0].weights), layers[1]

    def objective(layers: tuple[Layer, ...]) -> Array:
        o = _outputs(scaled(layers), mean, x)
        errors = (true * jnp.exp(-o)).sum(1) * (false * jnp.exp(o)).sum(1) / pairs
        return errors.sum() + decay * sum(jnp.square(a).sum() for a in jax.tree.leaves(layers))

    shapes = (x.shape[1], hidden), (hidden, y.shape[1])
    start = tuple(_network.random_layer(key, *layer, x.dtype) for layer in enumerate(shapes))
    trained = _network.train(objective, start, optimizer, learning_rate, steps)
    layers, valid = scaled(trained.layers), (learning_rate > 0) & (decay >= 0)
    cut = jnp.where(valid, _ranking.learn_threshold(_outputs(layers, mean, x), y, rows), jnp.nan)
    converged = valid & trained.settled & _ranking.can_learn(rows, constant)
    return Params(mean, layers, cut, constant, jnp.array(steps), trained.objective, converged)


def _outputs(layers: tuple[Layer, ...], mean: Array, x: Features) -> Array:
    first, second = layers
    hidden = jnp.tanh(shifted_product(x, mean, first.weights) + first.bias)
    return jnp.tanh(matmul(hidden, second.weights) + second.bias)


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """The network's outputs, less the row's learned threshold."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Features) -> Array:
    width = max(len(layer.bias) for layer in params.layers)
    outputs = map_rows(partial(_outputs, params.layers, params.mean), x, width)
    return _ranking.scores(outputs, params.cut, params.constant)


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels above the row's learned threshold."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="bpmll",
    title="BP-MLL",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("decay", "learning_rate"),
    convergence_advice=f"Raise steps, or change learning_rate. {_ranking.ADVICE}",
    validates=True,
    sparse=True,
)
