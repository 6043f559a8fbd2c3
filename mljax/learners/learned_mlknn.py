"""ML-KNN under a learned distance, after neighbourhood components analysis.

1. Scale rows to unit length if the features are sparse, and standardise the features if not.
2. Learn a linear map z = Ax by descending a loss of the leave-one-out soft votes in z.
3. Fit the exact ML-KNN on z.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _network, mlknn
from mljax.learners._decisions import at_least
from mljax.learners.contract import Learner, Setting, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric, resolve_loss
from mljax.ops import draws, sparse, subspace, votes
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import (
    column_means,
    column_variances,
    density,
    label_frequencies,
    masked,
    row_squares,
    unit_rows,
    weighted,
    with_weight,
)
from mljax.ops.sparse import Features, Rows
from mljax.runtime import budget
from mljax.runtime.stages import made_of_stages, stage

__all__ = ["fit", "predict", "scores", "threshold", "transform"]

K = 10
DIMENSIONS = 32
STEPS = 100
BATCH_SIZE = 512
DROPOUT = 0.35
WEIGHT_DECAY = 0.0003
LEARNING_RATE = 0.03
SPARSE_DENSITY = 0.3
START_LENGTH = 2.0  # The root mean square length of z, against a temperature of 1.
PRIOR_SHARE = 0.02  # Of the label frequencies in each vote, so that no logit is infinite.


class Embedding(NamedTuple):
    normalize: Bool[Array, ""]
    mean: Float[Array, " d"]
    weights: Float[Array, "d dimensions"]  # With any standardising folded in.


@shown_by_shape
class Params(NamedTuple):
    embedding: Annotated[Embedding, TiedAxes(d="d", dimensions="dimensions")]
    neighbours: Annotated[mlknn.Params, TiedAxes(d="dimensions", L="L")]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]

    @property
    def mean(self) -> Array:
        return self.embedding.mean


class _Training(NamedTuple):
    learning_rate: Any
    weight_decay: Any
    dropout: Any
    temperature: Any


class _Plan(NamedTuple):
    """What is static about the training."""

    loss: Metric
    dimensions: int
    batch_size: int
    optimizer: Any
    steps: int


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    k: ArrayLike = K,
    smoothing: ArrayLike = 1.0,
    dimensions: int = DIMENSIONS,
    loss: str | Callable = "cross_entropy",
    optimizer: optax.GradientTransformation | Callable | None = None,
    learning_rate: ArrayLike | None = None,
    weight_decay: ArrayLike = WEIGHT_DECAY,
    dropout: ArrayLike = DROPOUT,
    temperature: ArrayLike = 1.0,
    steps: int = STEPS,
    batch_size: int = BATCH_SIZE,
    max_k: int | None = None,
) -> Params:
    """Learn the map, and fit ML-KNN. `k`, `smoothing` and `max_k` are those of `mlknn.fit`.

    Args:
        x: Features, (n, d), dense or `scipy.sparse`.
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the start, the batches and the inputs to drop. Required.
        where: Boolean mask of the training rows. By default, all.
        sample_weight: Multiplies each row's loss, its vote, and its counts in ML-KNN.
        known: Boolean mask, (n, L), that is False where a label is unknown.
        dimensions: Of the embedding. There are never more than features.
        loss: A loss or soft metric, as in `mlp.fit`. It gets the logits of the votes.
        optimizer: As in `mlp.fit`. By default, Adam with a cosine decay.
        learning_rate: By default, 0.03. A ready-made transformation has its own.
        weight_decay: Weight of the map's squared norm.
        dropout: The share of the inputs that each step sets to 0, or to their mean if dense.
        temperature: Divides the logits before the loss, which is a soft metric's temperature.
        steps: Number of optimiser steps.
        batch_size: Each step draws this many training rows, which vote on each other.
    """
    x, y, *counted = row_weights.training_set(x, y, where, sample_weight, known)
    where, weight, known = counted
    key = checks.random_key(key, "learned_mlknn")
    k, max_k = checks.neighbourhood(k, max_k, where)
    smoothing = checks.number(smoothing, "smoothing", above=0)
    training = _Training(
        _network.learning_rate(learning_rate, optimizer, LEARNING_RATE),
        checks.number(weight_decay, "weight_decay", at_least=0),
        checks.number(dropout, "dropout", at_least=0, at_most=0.95),
        checks.number(temperature, "temperature", above=0),
    )
    plan = _Plan(
        resolve_loss(loss),
        min(checks.size(dimensions, "dimensions"), x.shape[1]),
        min(checks.size(batch_size, "batch_size", at_least=2), len(y)),
        optimizer,
        checks.size(steps, "steps"),
    )
    plan.loss.require(row_weights.given(weight, known), "loss")
    arguments = x, y, Counted(where, weight, known), key, training, k, smoothing
    return budget.call(_fit, *arguments, plan=plan, max_k=max_k)


@partial(made_of_stages, static_argnames=("plan", "max_k"))
def _fit(
    x: Features,
    y: Array,
    counted: Counted,
    key: Array,
    training: _Training,
    k: Array,
    smoothing: Array,
    plan: _Plan,
    max_k: int,
) -> Params:
    # The map does not depend on k, so a sweep over k learns it once.
    embedding, z, *diagnostics = _learn(x, y, counted, key, training, plan)
    return Params(
        embedding, mlknn.fit_checked(z, y, *counted, k, smoothing, max_k=max_k), *diagnostics
    )


@partial(stage, static_argnames="plan", elementwise=True)
def _learn(
    x: Features, y: Array, counted: Counted, key: Array, training: _Training, plan: _Plan
) -> tuple[Any, ...]:
    """The map, the rows under it, and its steps, objective and convergence."""
    x, y, seed = masked(x, counted.where), masked(y, counted.where), draws.seed_of(key)
    rate, decay, dropout, temperature = jnp.array(training, x.dtype)
    where, weight, known = with_weight(counted.where, counted.weight), counted.weight, counted.known
    # Random draws go by a row's rank among the training rows, so that masked rows change none.
    ranks = jnp.cumsum(where)

    normalize = density(x, where, weight) < SPARSE_DENSITY
    rows = unit_rows(x, normalize)
    mean, variances = column_means(rows, where, weight), column_variances(rows, where, weight)
    # Either way, a row then has a length of about 1.
    scales = lax.rsqrt(jnp.where(normalize | (variances == 0), 1, variances * len(variances)))
    inputs = _standardised(rows, jnp.where(normalize, 0, mean), scales)
    centre = column_means(inputs, where, weight)
    start = _start(inputs, centre, where, weight, seed, plan.dimensions)

    frequency = label_frequencies(y, where, weight, known, x.dtype)
    prior = PRIOR_SHARE * jnp.clip(frequency, 1e-3, 1 - 1e-3)

    def objective_at(step: Any) -> Callable[[Array], Array]:
        picked = _batch(where, ranks, draws.bits(seed, 1, step), plan.batch_size)
        batch = jax.tree.map(lambda array: array[picked], Counted(where, weight, known))
        lots = draws.bits(seed, 2, step, ranks[picked])
        kept = sparse.two_way(_dropped(inputs[picked], lots, dropout))

        def objective(weights: Array) -> Array:
            shares = votes.soft_votes(matmul(kept, weights), y[picked], *batch, 1.0)
            logits = jax.scipy.special.logit((1 - PRIOR_SHARE) * shares + prior)
            value = _network.loss_of(
                plan.loss, y[picked].astype(x.dtype), logits / temperature, batch
            )
            return value + decay / 2 * jnp.square(weights).sum()

        return objective

    weights, history = _network.descend(objective_at, start, plan.optimizer, rate, plan.steps)
    valid = (rate > 0) & (decay >= 0) & (dropout >= 0) & (dropout < 1) & (temperature > 0)
    embedding = Embedding(normalize, mean, jnp.where(valid, scales[:, None] * weights, jnp.nan))
    # Batches differ by more than late steps gain, so the first one judges both ends.
    final = objective_at(0)(weights)
    converged = (
        valid & jnp.isfinite(weights).all() & ~(final > history[0] + jnp.abs(history[0]) / 2)
    )
    return embedding, _embedded(embedding, x), jnp.array(plan.steps), final, converged


def _standardised(x: Features, shift: Array, scales: Array) -> Features:
    if isinstance(x, Rows):
        # Distances ignore a shift. Only dropout sees it, and a nearly empty matrix has none.
        return x.with_values(x.values * scales[x.columns])
    return (x - shift) * scales


def _start(x: Features, mean: Array, where: Array, weight: Any, seed: Array, size: int) -> Array:
    """The top principal axes, scaled to give z its `START_LENGTH`."""
    x, mean, weight = lax.stop_gradient((sparse.two_way(masked(x, where)), mean, weight))
    shares = weighted(where[:, None].astype(x.dtype), weight)[:, 0]
    shares /= shares.sum()
    noise = draws.uniform(seed, 0, jnp.arange(x.shape[1])[:, None], jnp.arange(size)) - 0.5
    axes = subspace.leading_axes(x, mean, shares, noise.astype(x.dtype))
    square = matmul(shares, row_squares(shifted_product(x, mean, axes)))
    return axes * START_LENGTH * lax.rsqrt(jnp.where(square > 0, square, 1))


def _batch(where: Array, ranks: Array, seed: Array, size: int) -> Array:
    """Different row numbers, those of training rows first."""
    if size == len(where):
        return jnp.arange(size)
    return lax.top_k(jnp.where(where, draws.uniform(seed, ranks), -1), size)[1]


def _dropped(x: Features, lots: Array, dropout: Array) -> Features:
    """`x` with a random share of each row's entries set to 0, and the others grown to make up."""
    if isinstance(x, Rows):
        is_kept = draws.uniform(lots[x.owners], x.columns) >= dropout
        return x.with_values(jnp.where(is_kept, x.values, 0) / (1 - dropout))
    is_kept = draws.uniform(lots[:, None], jnp.arange(x.shape[1])) >= dropout
    return jnp.where(is_kept, x, 0) / (1 - dropout)


@budget.applied()
def transform(params: Params, x: ArrayLike) -> Float[Array, "m dimensions"]:
    """The rows in the learned space, in which ML-KNN takes Euclidean distances."""
    x = checks.queries(x, params, Params, "mean")
    return _embedded(params.embedding, x)


@stage
def _embedded(embedding: Embedding, x: Features) -> Array:
    return shifted_product(unit_rows(x, embedding.normalize), embedding.mean, embedding.weights)


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's posterior probability."""
    z = transform(params, x)
    return mlknn.scores_checked(params.neighbours, z)


def threshold(params: Params) -> float:
    """The score from which a label is predicted: 0.5."""
    return 0.5


def predict_from_scores(params: Params, scores: Array) -> Array:
    return at_least(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels whose posterior is at least 0.5."""
    return predict_from_scores(params, scores(params, x))


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The static arguments that let one compilation serve all `settings`."""
    return mlknn.capacity(x, y, masks, [{"k": K, **setting} for setting in settings])


LEARNER = Learner(
    name="learned_mlknn",
    title="Learned ML-KNN",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("k", "smoothing", *_Training._fields),
    sequential=_Training._fields,
    capacity=capacity,
    convergence_advice="Its loss has risen. Lower learning_rate.",
    validates=True,
    sparse=True,
)
