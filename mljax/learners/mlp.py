"""A linear model or a multi-layer perceptron, trained on any loss or soft metric.

    minimise  loss(y, logits / temperature) + (weight_decay / 2) Σ ‖W‖²

Every step sees all training rows, because metrics such as F1 do not split into a sum over rows.
"""

from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _network
from mljax.learners._network import Layer
from mljax.learners.arguments import Checked, ClassWeight, Data, Labels, NonNegative, Positive, Size
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.metrics import losses
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric
from mljax.ops import sparse
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import balanced, column_means, masked, total_weight
from mljax.ops.sparse import Features
from mljax.runtime.row_blocks import map_rows

__all__ = ["fit", "predict", "scores", "threshold"]

LEARNING_RATE = 0.01
_UNSEEN_LOGIT = -100.0
_LARGE_FEATURE = 1e3
_BY_CELL = (losses.cross_entropy, losses.hinge, losses.asymmetric)


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    layers: Annotated[tuple[Layer, ...], TiedAxes(inputs="d", outputs="L")]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


def _sizes(hidden: Any, name: str) -> tuple[int, ...]:
    sizes: Any = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    return tuple(checks.size(size, name) for size in sizes)


def _prepare(key: Any, hidden: tuple[int, ...]) -> Setting:
    return {"key": checks.random_key(key, "mlp with a hidden layer") if hidden else None}


@learner(
    "mlp",
    title="MLP",
    decide=above(0.0),
    prepare=_prepare,
    nan_in="origin",
    sequential=("learning_rate", "weight_decay", "temperature"),
    compiled="loops",
    convergence_advice=(
        "Its loss has not settled. Scale the features, raise steps, or change learning_rate."
    ),
    needs_tuning=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Array | None = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    loss: _network.Loss = "cross_entropy",
    class_weight: ClassWeight = None,
    hidden: Annotated[Any, Checked(_sizes)] = (128,),
    optimizer: _network.Optimizer = None,
    learning_rate: Positive | None = None,
    weight_decay: NonNegative | None = None,
    temperature: Positive = 1.0,
    steps: Size = 300,
) -> Params:
    """Train on the rows in `where`.

    Args:
        x: Features, (n, d). They are centred, but not scaled.
        key: Draws the first weights. A linear model starts from zero and needs none.
        sample_weight: Multiplies each row's terms. The loss gets it, and `known`, if given.
        loss: A function `loss(y, logits, *, where)` that gives one number to minimise, or a name
            such as "zlpr" or "soft_micro_f1". A metric in which higher is better counts as
            1 − metric. Your own function says so by the attribute `higher_is_better = True`.
        class_weight: "balanced" gives a label's true and false rows the same total weight. It needs
            a loss that is a sum over cells: "cross_entropy", "hinge" or "asymmetric".
        hidden: Sizes of the hidden layers; `()` gives a linear model.
        optimizer: An optax transformation, or a function such as `optax.sgd` that makes one from
            the learning rate. By default, Adam with a cosine decay.
        learning_rate: By default, 0.01. A ready-made transformation has its own.
        weight_decay: Weight of the squared norm of the weights. Biases are free. By default,
            0.001, or 0.0001 for a soft metric, whose gradients are smaller.
        temperature: Divides the logits before the loss, which is a soft metric's temperature.
        steps: Number of optimiser steps.
    """
    is_balanced = class_weight == "balanced"
    if is_balanced and getattr(loss.function, "func", loss.function) not in _BY_CELL:
        raise ValueError(
            f"class_weight needs a loss that is a sum over cells, and {loss.name} is not. "
            "Choose cross_entropy, hinge or asymmetric."
        )
    if weight_decay is None:
        weight_decay = 1e-4 if loss.name.startswith(("soft_", "sigmoid_f1")) else 1e-3
    rate = _network.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    rate, weight_decay, temperature = jnp.array([rate, weight_decay, temperature], x.dtype)

    counted, origin = Counted(where, sample_weight, known), column_means(x, where, sample_weight)
    x, y = sparse.two_way(masked(x, where)), masked(y, where).astype(x.dtype)

    def forward(layers: tuple[Layer, ...]) -> tuple[Array, Array]:
        """The logits, and the output bias that gives them.

        While training, the output layer sees centred inputs. Otherwise all hidden units shift a
        label's logits together, and saturate a soft metric before anything is learnt.
        """
        products, bias = _output_products(layers, x, origin), layers[-1].bias
        if hidden:
            bias = bias - column_means(products, where, sample_weight)
        return products + bias, bias

    def objective(layers: tuple[Layer, ...]) -> Array:
        measure = _balanced_loss if is_balanced else _network.loss_of
        value = measure(loss, y, forward(layers)[0] / temperature, counted)
        penalty = sum(jnp.square(layer.weights).sum() for layer in layers)
        return value + weight_decay / 2 * penalty

    cells = _cell_weights(y, counted, is_balanced)
    log_odds = jnp.log(((cells * y).sum(0) + 1) / ((cells * (1 - y)).sum(0) + 1))
    layers = _start(key, (x.shape[1], *hidden), temperature * log_odds)
    layers, history, final, converged = _network.train(objective, layers, optimizer, rate, steps)
    # A label that no row knows has learnt nothing, and its logit of 0 would outrank most others.
    bias = jnp.where((cells > 0).any(0), forward(layers)[1], _UNSEEN_LOGIT)
    layers = (*layers[:-1], layers[-1]._replace(bias=bias))
    if hidden:  # Large features throw the first steps so far that rounding decides where they end.
        sizes = x.values if isinstance(x, sparse.Rows) else masked(x - origin, where)
        overshot = history.max() - history[0] > jnp.abs(history[0]) / 2
        converged &= ~(overshot & (jnp.abs(sizes).max() > _LARGE_FEATURE))
    return Params(origin, layers, jnp.array(steps), final, converged)


def _cell_weights(y: Array, counted: Counted, is_balanced: bool) -> Array:
    cells = counted.weighted(jnp.ones_like(y))
    return balanced(y > 0, y == 0, cells) if is_balanced else cells


def _balanced_loss(loss: Metric, y: Array, logits: Array, counted: Counted) -> Array:
    # Taken as a row with one label, each cell gets its own loss.
    each = loss.function(y[..., None], logits[..., None], average=False)
    rows = total_weight(counted.rows, counted.weight, y.dtype)
    return (_cell_weights(y, counted, True) * each).sum() / rows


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


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """The logits."""
    width = max(len(layer.bias) for layer in params.layers)
    products = map_rows(lambda x: _output_products(params.layers, x, params.origin), x, width)
    return products + params.layers[-1].bias


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
