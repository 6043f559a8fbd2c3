"""A linear model or a multi-layer perceptron, trained on any loss or soft metric.

    minimise  loss(y, logits / temperature) + (weight_decay / 2) Σ ‖W‖²

Every step sees all training rows, because metrics such as F1 do not split into a sum over rows.
The scores are the logits as the loss last saw them: divided by the temperature.
"""

from functools import partial
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _network, _training
from mljax.learners._network import Layer
from mljax.learners.arguments import Checked, ClassWeight, Count, Data, Labels, NonNegative, Size
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import Rate, Start, Temperature, Validation
from mljax.messages.reprs import shown_by_shape
from mljax.metrics import losses
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric
from mljax.ops import sparse
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import balanced, column_means, column_variances, masked, total_weight
from mljax.ops.sparse import Features
from mljax.runtime.row_blocks import map_rows

__all__ = ["fit", "predict", "scores", "threshold"]

LEARNING_RATE = 0.025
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
    history: Float[Array, " steps"] | None = None
    validation_history: Float[Array, " steps"] | None = None
    probability: Bool[Array, ""] | None = None  # None for logits.


def _sizes(hidden: Any, name: str) -> tuple[int, ...]:
    sizes: Any = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    return tuple(checks.size(size, name) for size in sizes)


def _prepare(key: Any, hidden: tuple[int, ...], init: Any, validation: Any) -> Setting:
    if init is not None:
        _network.require_start(init, Params)
    if hidden and init is None:
        return {"key": checks.random_key(key, "mlp with a hidden layer")}
    return {"key": None if validation is None else key}


def _threshold(params: Params) -> float:
    """The score above which a label is predicted: 0 for logits, 0.5 for probabilities."""
    return 0.0 if params.probability is None else 0.5


@learner(
    "mlp",
    title="MLP",
    version=1,
    decide=above(_threshold),
    prepare=_prepare,
    nan_in="origin",
    sequential=("learning_rate", "weight_decay", "temperature", "validation", "patience"),
    compiled="loops",
    convergence_advice=(
        "Its loss has not settled. Scale the features, raise steps, or change learning_rate."
    ),
    needs_tuning=True,
    probabilities=False,
    uses_groups=True,
    feature_weights=lambda params: params.layers[0].weights if len(params.layers) == 1 else None,
    sparse=True,
    sharded_rows=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Array | None = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    groups: Data = None,
    loss: _network.Loss = "cross_entropy",
    class_weight: ClassWeight = None,
    hidden: Annotated[Any, Checked(_sizes)] = (128,),
    optimizer: _training.Optimizer = None,
    learning_rate: Rate = None,
    weight_decay: NonNegative | None = None,
    temperature: Temperature = 1.0,
    steps: Size = 300,
    init: Start = None,
    validation: Validation = None,
    patience: Count = _training.PATIENCE,
    history: bool = False,
    probability: bool = False,
) -> Params:
    """Train on the rows in `where`.

    Args:
        x: Features, (n, d). They are centred, but not scaled.
        key: Draws the first weights. A linear model starts from zero and needs none.
        sample_weight: Multiplies each row's terms. The loss gets it, and `known`, if given.
        groups: Each row's group, which a share that is drawn as `validation` keeps whole.
        loss: A function `loss(y, logits, *, where)` that gives one number to minimise, or a name
            such as "zlpr" or "soft_micro_f1". A metric in which higher is better counts as
            1 − metric. Your own function says so by the attribute `higher_is_better = True`.
        class_weight: "balanced" gives a label's true and false rows the same total weight. It needs
            a loss that is a sum over cells: "cross_entropy", "hinge" or "asymmetric".
        hidden: Sizes of the hidden layers; `()` gives a linear model.
        optimizer: An optax transformation, or a function such as `optax.sgd` that makes one from
            the learning rate. By default, Adam with a cosine decay, whose steps are divided by a
            feature's standard deviation where that is above 1.
        learning_rate: A number, by default 0.025, or an optax schedule, which replaces the cosine
            decay. A ready-made transformation has its own.
        weight_decay: Weight of the squared norm of the weights. Biases are free. By default,
            0.001, or 0.0001 for a metric, whose gradients are smaller.
        temperature: Divides the logits: a number, one for each label, or an optax schedule of
            either. A schedule that falls sharpens a soft metric as training goes on. A constant
            only rescales the output layer's steps and its decay.
        steps: Number of optimiser steps.
        init: Params to start from, with the same features, hidden sizes and labels. The first step
            sees their logits, whatever its temperature.
        validation: A mask of rows, in `where` or not, or the share of `where` to draw with `key`.
            They are not trained on, and the fit keeps the step at which their loss was lowest.
        patience: With `validation`, stop after so many steps without a lower loss.
        history: Keep the objective after each step, as the params' `history`, and any loss on the
            validation rows as `validation_history`. Once stopped, the last value repeats.
        probability: Give the sigmoids of the logits as scores.
    """
    is_balanced = class_weight == "balanced"
    if is_balanced and getattr(loss.function, "func", loss.function) not in _BY_CELL:
        raise ValueError(
            f"class_weight needs a loss that is a sum over cells, and {loss.name} is not. "
            "Choose cross_entropy, hinge or asymmetric."
        )
    if weight_decay is None:
        is_metric = loss.higher_is_better or loss.name.startswith(("soft_", "sigmoid_f1"))
        weight_decay = 1e-4 if is_metric else 1e-3
    rate = _training.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    rate, weight_decay, temperature = (
        jnp.asarray(value, x.dtype) for value in (rate, weight_decay, temperature)
    )
    temperature_at = partial(_training.at_step, temperature)

    x, y = sparse.two_way(masked(x, where)), masked(y, where).astype(x.dtype)
    where, held_out = _training.rows_apart(
        x, Counted(where, sample_weight, known), groups, validation, key
    )
    counted, origin = Counted(where, sample_weight, known), column_means(x, where, sample_weight)
    measure = partial(_balanced_loss if is_balanced else _network.loss_of, loss, y)

    def forward(layers: tuple[Layer, ...]) -> tuple[Array, Any]:
        """The products of the output layer, and their mean.

        While training, the output layer sees centred inputs. Otherwise all hidden units shift a
        label's logits together, and saturate a soft metric before anything is learnt.
        """
        products = _output_products(layers, x, origin)
        return products, column_means(products, where, sample_weight) if hidden else 0

    def objective(step: Any, layers: tuple[Layer, ...]) -> tuple[Array, Array | None]:
        products, mean = forward(layers)
        logits = (products + (layers[-1].bias - mean)) / temperature_at(step)
        penalty = sum(jnp.square(layer.weights).sum() for layer in layers)
        value = measure(logits, counted) + weight_decay / 2 * penalty
        if held_out is None:
            return value, None
        return value, measure(logits, counted._replace(where=held_out))

    cells = _cell_weights(y, counted, is_balanced)
    log_odds = jnp.log(((cells * y).sum(0) + 1) / ((cells * (1 - y)).sum(0) + 1))
    # A feature that spreads by more than 1 gets smaller first weights and steps, to make up for it.
    scales = lax.rsqrt(jnp.maximum(column_variances(x, where, sample_weight), 1))
    if init is None:
        *lower, top = _by_feature(scales, _start(key, (x.shape[1], *hidden), log_odds))
    else:
        sizes = x.shape[1], *hidden, y.shape[1]
        *lower, top = _network.warm_layers(init.layers, sizes, (init.origin, origin))
        is_new = init.layers[-1].bias == _UNSEEN_LOGIT
        top = top._replace(bias=jnp.where(is_new, log_odds, top.bias + forward((*lower, top))[1]))
    start = *lower, Layer(*(part * temperature_at(0) for part in top))

    solver = _training.solver(optimizer, rate, steps)
    if optimizer is None:
        solver = optax.chain(solver, optax.stateless(lambda step, _: _by_feature(scales, step)))
    trained = _training.descend(
        lambda step: partial(objective, step), start, solver, steps, patience
    )
    *lower, top = trained.weights
    top = top._replace(bias=top.bias - forward(trained.weights)[1])
    weights, bias = (part / temperature_at(trained.steps) for part in top)
    # A label that no row knows has learnt nothing, and its logit of 0 would outrank most others.
    layers = *lower, Layer(weights, jnp.where((cells > 0).any(0), bias, _UNSEEN_LOGIT))

    untrained = measure(jnp.broadcast_to(log_odds, y.shape), counted)
    converged = trained.has_settled(trained.first if init is None else untrained)
    if temperature.ndim == 2:  # An objective that changes from step to step need not level off.
        is_moving = (temperature[steps // 2 :] != temperature[-1]).any()
        converged |= is_moving & (trained.steps > 0) & (trained.objective < untrained)
    if hidden and optimizer is not None:
        # Large features throw its first steps so far that rounding decides where they end.
        sizes = x.values if isinstance(x, sparse.Rows) else masked(x - origin, where)
        overshot = trained.history.max() - trained.first > jnp.abs(trained.first) / 2
        converged &= ~(overshot & (jnp.abs(sizes).max() > _LARGE_FEATURE))
    diagnostics = trained.steps, trained.objective, converged, *trained.histories(history)
    return Params(origin, layers, *diagnostics, jnp.array(True) if probability else None)


def _cell_weights(y: Array, counted: Counted, is_balanced: bool) -> Array:
    cells = counted.weighted(jnp.ones_like(y))
    return balanced(y > 0, y == 0, cells) if is_balanced else cells


def _balanced_loss(loss: Metric, y: Array, logits: Array, counted: Counted) -> Array:
    # Taken as a row with one label, each cell gets its own loss.
    each = loss.function(y[..., None], logits[..., None], average=False)
    rows = total_weight(counted.rows, counted.weight, y.dtype)
    return (_cell_weights(y, counted, True) * each).sum() / rows


def _by_feature(scales: Array, layers: Any) -> Any:
    first, *others = layers
    return first._replace(weights=scales[:, None] * first.weights), *others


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
    """The logits, or their sigmoids if fitted with `probability=True`."""
    width = max(len(layer.bias) for layer in params.layers)
    products = map_rows(lambda x: _output_products(params.layers, x, params.origin), x, width)
    logits = products + params.layers[-1].bias
    return logits if params.probability is None else jax.nn.sigmoid(logits)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
