"""A linear model or a multi-layer perceptron, trained on any loss or soft metric.

    minimise  loss(y, logits / temperature) + (weight_decay / 2) Σ ‖W‖²

Every step sees all training rows, because metrics such as F1 do not split into a sum over rows.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import _budget, _checks
from mljax._reprs import shown_by_shape
from mljax.learners import _network
from mljax.learners._decisions import above
from mljax.learners._network import Layer
from mljax.learners.contract import Learner, TiedAxes
from mljax.metrics.registry import Metric, resolve_loss
from mljax.ops import sparse
from mljax.ops.blocks import map_rows
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features
from mljax.ops.stages import stage

__all__ = ["fit", "predict", "scores", "threshold"]

LEARNING_RATE = 0.01
_LARGE_FEATURE = 1e3


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    layers: Annotated[tuple[Layer, ...], TiedAxes(inputs="d", outputs="L")]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    loss: str | Callable = "cross_entropy",
    hidden: int | Sequence[int] = (128,),
    optimizer: optax.GradientTransformation | Callable | None = None,
    learning_rate: ArrayLike | None = None,
    weight_decay: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
    steps: int = 300,
) -> Params:
    """Train on the rows in `where`.

    Args:
        x: Features, (n, d). They are centred, but not scaled.
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the first weights. A linear model starts from zero and needs none.
        where: Boolean mask of the training rows. By default, all.
        loss: A function `loss(y, logits, *, where)` that gives one number to minimise, or a name
            such as "zlpr" or "soft_micro_f1". A metric from `mljax.metrics.soft` in which higher
            is better counts as 1 − metric.
        hidden: Sizes of the hidden layers; `()` gives a linear model.
        optimizer: An optax transformation, or a function such as `optax.sgd` that makes one from
            the learning rate. By default, Adam with a cosine decay.
        learning_rate: By default, 0.01. A ready-made transformation has its own.
        weight_decay: Weight of the squared norm of the weights. Biases are free. By default,
            0.001, or 0.0001 for a soft metric, whose gradients are smaller.
        temperature: Divides the logits before the loss, which is a soft metric's temperature.
        steps: Number of optimiser steps.
    """
    x, y, where = _checks.training_set(x, y, where)
    sizes: Any = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    hidden = tuple(_checks.size(size, "hidden") for size in sizes)
    key = _checks.random_key(key, "mlp with a hidden layer") if hidden else None
    learning_rate = _network.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    resolved = resolve_loss(loss)
    if weight_decay is None:
        weight_decay = 1e-4 if resolved.name.startswith(("soft_", "sigmoid_f1")) else 1e-3
    params = _budget.call(
        _fit,
        x,
        y,
        where,
        key,
        learning_rate,
        _checks.number(weight_decay, "weight_decay", at_least=0),
        _checks.number(temperature, "temperature", above=0),
        loss=resolved,
        hidden=hidden,
        optimizer=optimizer,
        steps=_checks.size(steps, "steps"),
    )
    _checks.explain(params.converged, x, where, "MLP")
    return params


@partial(stage, static_argnames=("loss", "hidden", "optimizer", "steps"))
def _fit(
    x: Array,
    y: Array,
    where: Array,
    key: Array | None,
    learning_rate: Array,
    weight_decay: Array,
    temperature: Array,
    *,
    loss: Metric,
    hidden: tuple[int, ...],
    optimizer: Any,
    steps: int,
) -> Params:
    count = where.sum(dtype=x.dtype)
    origin = column_means(x, where)
    x, y = sparse.two_way(masked(x, where)), masked(y, where).astype(x.dtype)
    learning_rate, weight_decay, temperature = jnp.array(
        [learning_rate, weight_decay, temperature], x.dtype
    )

    def forward(layers: tuple[Layer, ...]) -> tuple[Array, Array]:
        """The logits, and the output bias that gives them.

        While training, the output layer sees centred inputs. Otherwise all hidden units shift a
        label's logits together, and saturate a soft metric before anything is learnt.
        """
        products, bias = _output_products(layers, x, origin), layers[-1].bias
        if hidden:
            bias = bias - column_means(products, where)
        return products + bias, bias

    def objective(layers: tuple[Layer, ...]) -> Array:
        value = loss.function(y, forward(layers)[0] / temperature, where=where)
        if jnp.shape(value) != ():
            raise ValueError(
                f"loss must give a scalar, but {loss.name} gives shape {jnp.shape(value)}. "
                "Average it over the rows in `where`."
            )
        penalty = sum(jnp.square(layer.weights).sum() for layer in layers)
        return (1 - value if loss.higher_is_better else value) + weight_decay / 2 * penalty

    log_odds = jnp.log((y.sum(0) + 1) / (count - y.sum(0) + 1))
    layers = _start(key, (x.shape[1], *hidden), temperature * log_odds)
    layers, history, final, settled = _network.train(
        objective, layers, optimizer, learning_rate, steps
    )
    layers = (*layers[:-1], layers[-1]._replace(bias=forward(layers)[1]))
    valid = (learning_rate > 0) & (weight_decay >= 0) & (temperature > 0)
    converged = valid & settled
    if hidden:  # Large features throw the first steps so far that rounding decides where they end.
        sizes = x.values if isinstance(x, sparse.Rows) else masked(x - origin, where)
        overshot = history.max() - history[0] > jnp.abs(history[0]) / 2
        converged &= ~(overshot & (jnp.abs(sizes).max() > _LARGE_FEATURE))
    return Params(jnp.where(valid, origin, jnp.nan), layers, jnp.array(steps), final, converged)


def _start(key: Any, sizes: tuple[int, ...], bias: Array) -> tuple[Layer, ...]:
    """Random hidden layers, under an output layer that gives every row the scores `bias`."""
    shapes = enumerate(pairwise(sizes))
    hidden = (_network.random_layer(key, number, shape, bias.dtype) for number, shape in shapes)
    return (*hidden, Layer(jnp.zeros((sizes[-1], len(bias)), bias.dtype), bias))


def _output_products(layers: tuple[Layer, ...], x: Features, origin: Array) -> Array:
    """The logits, less the last layer's bias."""
    products = shifted_product(x, origin, layers[0].weights)
    for lower, upper in pairwise(layers):
        products = matmul(jax.nn.gelu(products + lower.bias), upper.weights)
    return products


@_budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """The logits."""
    return _scores(params, _checks.queries(x, params, Params, "origin"))


@stage
def _scores(params: Params, x: Array) -> Array:
    width = max(len(layer.bias) for layer in params.layers)
    products = map_rows(lambda x: _output_products(params.layers, x, params.origin), x, width)
    return products + params.layers[-1].bias


def threshold(params: Params) -> float:
    """The score above which a label is predicted: 0."""
    return 0.0


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels with a positive logit."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="mlp",
    title="MLP",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("learning_rate", "weight_decay", "temperature"),
    convergence_advice=(
        "Its loss has not settled. Scale the features, raise steps, or change learning_rate."
    ),
    needs_tuning=True,
    validates=True,
    sparse=True,
)
