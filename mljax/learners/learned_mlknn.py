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
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _neighbourhood, _network, _training, mlknn
from mljax.learners.arguments import (
    Capacity,
    Count,
    Data,
    Key,
    Labels,
    NonNegative,
    Number,
    Positive,
    Size,
)
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import at_least
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import Rate, Start, Temperature, Validation
from mljax.messages.reprs import shown_by_shape
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric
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
from mljax.runtime import budget, placement
from mljax.runtime.stages import stage

__all__ = ["fit", "predict", "scores", "threshold", "transform"]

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
    history: Float[Array, " steps"] | None = None
    validation_history: Float[Array, " steps"] | None = None


class _Training(NamedTuple):
    learning_rate: Any
    weight_decay: Any
    dropout: Any
    temperature: Any
    patience: Any


class _Plan(NamedTuple):
    """What is static about the training."""

    loss: Metric
    dimensions: int
    batch_size: int
    optimizer: Any
    steps: int
    history: bool


@learner(
    "learned_mlknn",
    title="Learned ML-KNN",
    decide=at_least(0.5),
    prepare=_neighbourhood.prepare,
    capacity=partial(_neighbourhood.capacity, mlknn.K),
    nan_in="neighbours.posterior",
    sequential=(*_Training._fields, "validation"),
    convergence_advice="Its loss has risen. Lower learning_rate.",
    holds="the embedded training rows",
    probabilities=True,
    uses_groups=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    groups: Data = None,
    k: Count = mlknn.K,
    smoothing: Positive = 1.0,
    dimensions: Size = 32,
    loss: _network.Loss = "cross_entropy",
    optimizer: _training.Optimizer = None,
    learning_rate: Rate = None,
    weight_decay: NonNegative = 0.0003,
    dropout: Annotated[ArrayLike, Number(at_least=0, at_most=0.95)] = 0.35,
    temperature: Temperature = 1.0,
    steps: Size = 100,
    batch_size: Annotated[int, Number(at_least=2, whole=True, static=True)] = 512,
    init: Start = None,
    validation: Validation = None,
    patience: Count = _training.PATIENCE,
    history: bool = False,
    max_k: Capacity = None,
) -> Params:
    """Learn the map, and fit ML-KNN. `k`, `smoothing` and `max_k` are those of `mlknn.fit`.

    Args:
        key: Draws the start, the batches and the inputs to drop. Required.
        sample_weight: Multiplies each row's loss, its vote, and its counts in ML-KNN.
        dimensions: Of the embedding. There are never more than features.
        loss: A loss or soft metric, as in `mlp.fit`. It gets the logits of the votes.
        optimizer: As in `mlp.fit`. By default, Adam with a cosine decay.
        learning_rate: As in `mlp.fit`, but by default 0.03.
        weight_decay: Weight of the map's squared norm.
        dropout: The share of the inputs that each step sets to 0, or to their mean if dense.
        temperature: Divides the logits before the loss, which is a soft metric's temperature.
            It may be one for each label, or a schedule.
        steps: Number of optimiser steps.
        batch_size: Each step draws this many training rows, which vote on each other.
        init: Params whose map to start from, with the same features and `dimensions`.
        validation: As in `mlp.fit`, with `patience` and `groups`. A batch of these rows is voted
            on by training rows. They are not among ML-KNN's neighbours either.
        history: As in `mlp.fit`. Each objective is that of another batch.
    """
    rate = _training.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    training = _Training(rate, weight_decay, dropout, temperature, patience)
    sizes = min(dimensions, x.shape[1]), min(batch_size, len(y))
    plan, start = _Plan(loss, *sizes, optimizer, steps, history), None
    if init is not None:
        _network.require_start(init, Params)
        start = init.embedding.weights
        _network.require_sizes(start.shape, (x.shape[1], sizes[0]), "features and dimensions")
    where, held_out = _training.rows_apart(
        x, Counted(where, sample_weight, known), groups, validation, key
    )
    # The map does not depend on k, so a sweep over k learns it once.
    counted = Counted(where, sample_weight, known)
    embedding, z, *diagnostics = _learn(x, y, counted, held_out, key, start, training, plan)
    rows = {"where": where, "sample_weight": sample_weight, "known": known}
    neighbours = mlknn.fit(z, y, k=k, smoothing=smoothing, max_k=max_k, **rows)
    return Params(embedding, neighbours, *diagnostics)


@partial(stage, static_argnames="plan", elementwise=True)
def _learn(
    x: Features,
    y: Array,
    counted: Counted,
    held_out: Array | None,
    key: Array,
    start: Array | None,
    training: _Training,
    plan: _Plan,
) -> tuple[Any, ...]:
    """The map, the rows under it, and the diagnostics of its params."""
    used = counted.where if held_out is None else counted.where | held_out
    x, y, seed = masked(x, used), masked(y, used), draws.seed_of(key)
    rate, decay, dropout, temperature, patience = (jnp.asarray(v, x.dtype) for v in training)
    where, weight, known = with_weight(counted.where, counted.weight), counted.weight, counted.known
    # Random draws go by a row's rank among the training rows, so that masked rows change none.
    ranks = jnp.cumsum(where)

    normalize = density(x, where, weight) < SPARSE_DENSITY
    rows = unit_rows(x, normalize)
    mean, variances = column_means(rows, where, weight), column_variances(rows, where, weight)
    # Either way, a row then has a length of about 1.
    scales = lax.rsqrt(jnp.where(normalize | (variances == 0), 1, variances * len(variances)))
    inputs = _standardised(rows, jnp.where(normalize, 0, mean), scales)
    if start is None:
        centre = column_means(inputs, where, weight)
        start = _start(inputs, centre, where, weight, seed, plan.dimensions)
    else:
        start = start.astype(x.dtype) / scales[:, None]

    frequency = label_frequencies(y, where, weight, known, x.dtype)
    prior = PRIOR_SHARE * jnp.clip(frequency, 1e-3, 1 - 1e-3)

    def batch_of(rows: Array, step: Any) -> tuple[Array, Counted]:
        picked = _batch(rows, jnp.cumsum(rows), draws.bits(seed, 1, step), plan.batch_size)
        return picked, jax.tree.map(lambda array: array[picked], Counted(rows, weight, known))

    def loss_of(shares: Array, picked: Array, batch: Counted, step: Any) -> Array:
        logits = jax.scipy.special.logit((1 - PRIOR_SHARE) * shares + prior)
        logits /= _training.at_step(temperature, step)
        return _network.loss_of(plan.loss, y[picked].astype(x.dtype), logits, batch)

    def validation_loss(weights: Array, held_out: Array) -> Array:
        """On the same rows and at the same temperature each time, so that steps can be compared."""
        (voters, batch), (asked, validation) = batch_of(where, 0), batch_of(held_out, 0)
        z, queries = (matmul(inputs[picked], weights) for picked in (voters, asked))
        shares = votes.soft_votes(z, y[voters], *batch, 1.0, queries)
        return loss_of(shares, asked, validation, plan.steps)

    def objective_at(step: Any) -> Callable[[Array], tuple[Array, Any]]:
        # Batches differ by more than late steps gain, so the first one judges both ends.
        picked, batch = batch_of(where, step % plan.steps)
        lots = draws.bits(seed, 2, step % plan.steps, ranks[picked])
        kept = sparse.two_way(_dropped(inputs[picked], lots, dropout))

        def objective(weights: Array) -> tuple[Array, Any]:
            shares = votes.soft_votes(matmul(kept, weights), y[picked], *batch, 1.0)
            value = loss_of(shares, picked, batch, step) + decay / 2 * jnp.square(weights).sum()
            return value, None if held_out is None else validation_loss(weights, held_out)

        return objective

    solver = _training.solver(plan.optimizer, rate, plan.steps)
    trained = _training.descend(objective_at, start, solver, plan.steps, patience)
    # The map is marked here, since through `nan_in` it would depend on k.
    valid = (rate >= 0).all() & rate.any() & (temperature > 0).all()
    valid &= (decay >= 0) & (dropout >= 0) & (dropout < 1)
    weights = jnp.where(valid, scales[:, None] * trained.weights, jnp.nan)
    embedding, rise = Embedding(normalize, mean, weights), trained.objective - trained.first
    # The two ends are not alike if they have other temperatures, or if it stops at another batch.
    has_risen = (temperature.ndim < 2 and held_out is None) & (rise > jnp.abs(trained.first) / 2)
    converged = jnp.isfinite(weights).all() & ~has_risen
    diagnostics = trained.steps, trained.objective, converged, *trained.histories(plan.history)
    return embedding, _embedded(embedding, x), *diagnostics


def _standardised(x: Features, shift: Array, scales: Array) -> Features:
    if isinstance(x, Rows):
        # Distances ignore a shift. Only dropout sees it, and a nearly empty matrix has none.
        return x.with_values(x.values * scales[x.columns])
    return (x - shift) * scales


def _start(x: Features, mean: Array, where: Array, weight: Any, seed: Array, size: int) -> Array:
    """The top principal axes, scaled to give z its `START_LENGTH`."""
    x = sparse.two_way(masked(x, where))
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


@placement.gathering
@budget.applied()
def transform(params: Params, x: ArrayLike) -> Float[Array, "m dimensions"]:
    """The rows in the learned space, in which ML-KNN takes Euclidean distances."""
    x = checks.queries(x, params, Params, "embedding.mean")
    return _embedded(params.embedding, x)


@stage
def _embedded(embedding: Embedding, x: Features) -> Array:
    return shifted_product(unit_rows(x, embedding.normalize), embedding.mean, embedding.weights)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's posterior probability."""
    return mlknn.scores(params.neighbours, _embedded(params.embedding, x))


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
