"""Ensemble of classifier chains (Read, Pfahringer, Holmes and Frank, ECML PKDD 2009).

Each chain has a random order of the labels, and a random share of the rows. They vote.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax.learners import _chains, _svm_parts
from mljax.learners.arguments import (
    ClassWeight,
    Data,
    Key,
    Labels,
    NonNegative,
    Optimizer,
    PositiveByLabel,
    Share,
    Size,
    StepLimit,
)
from mljax.learners.decisions import at_least, share
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws
from mljax.ops.sparse import Features

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]
    frequency: Float[Array, " L"]
    orders: Int[Array, "chains L"]
    weights: Float[Array, "chains L inputs"]  # On the features, and then the labels.
    bias: Float[Array, "chains L"]
    steps: Int[Array, "chains L"]
    objective: Float[Array, "chains L"]
    converged: Bool[Array, " L"]  # In every chain.
    history: Float[Array, "chains L steps"] | None = None


@learner(
    "ecc",
    title="ECC",
    decide=at_least(0.5),
    nan_in="bias",
    sequential=("fraction", *_svm_parts.SEQUENTIAL),
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    chains: Size = 10,
    fraction: Share = 0.67,
    c: PositiveByLabel = 1.0,
    class_weight: ClassWeight = None,
    hinge_smoothing: NonNegative = 0.0,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    optimizer: Optimizer = None,
    history: History = False,
    solver: _svm_parts.SolverName = "optax",
) -> Params:
    """Fit the chains on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        key: Draws the orders and the rows. Required.
        chains: Number of chains.
        fraction: The share of the training rows that each chain draws, without replacement.
    """
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history, solver
    )
    orders, samples = draw(key, where, y.shape[1], chains, fraction)
    mean, frequency, machines = _chains.fit(x, y, where, orders, samples, options)
    weights, bias, _, _, steps, objective, converged, recorded = jax.tree.map(
        lambda leaf: leaf.reshape(*orders.shape, *leaf.shape[1:]), machines
    )
    return Params(
        mean, frequency, orders, weights, bias, steps, objective, converged.all(0), recorded
    )


def draw(
    key: Array, where: Array, labels: int, chains: int, fraction: ArrayLike
) -> tuple[Array, Array]:
    """Each chain's order, and the mask of its rows."""
    seed, chain = draws.seed_of(key), jnp.arange(chains)
    lots = jnp.where(where, draws.uniform(seed, 1, chain[:, None], jnp.cumsum(where)), 1)
    size = jnp.maximum(jnp.round(jnp.float32(fraction) * where.sum()), 1)
    return draws.permutation(labels, seed, 0, chain), jnp.argsort(jnp.argsort(lots)) < size


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """The share of the chains that predict each label."""

    def vote(votes: Array, chain: tuple[Array, Array, Array]) -> tuple[Array, None]:
        margins = _chains.margins(x, params.mean, params.frequency, *chain)
        return votes + jnp.where(jnp.isnan(margins), jnp.nan, margins > 0), None

    none = jnp.zeros((len(x), len(params.frequency)), jnp.result_type(x.dtype, params.bias))
    votes, _ = jax.lax.scan(vote, none, (params.orders, params.weights, params.bias))
    return share(votes, len(params.orders))


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
