"""Ensemble of classifier chains (Read, Pfahringer, Holmes and Frank, ECML PKDD 2009).

Each chain has a random order of the labels, and a random share of the rows. They vote.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _chains, _svm_parts
from mljax.learners._decisions import at_least, share
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.stages import stage
from mljax.solvers import svm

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


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    chains: int = 10,
    fraction: ArrayLike = 0.67,
    c: ArrayLike = 1.0,
    class_weight: str | None = None,
    hinge_smoothing: ArrayLike = 0.0,
    tol: ArrayLike = _svm_parts.TOL,
    max_steps: int = _svm_parts.MAX_STEPS,
    optimizer: optax.GradientTransformation | None = None,
) -> Params:
    """Fit the chains on the rows in `where`. The SVM's arguments are those of `br.fit`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the orders and the rows. Required.
        where: Boolean mask of the training rows. By default, all.
        chains: Number of chains.
        fraction: The share of the training rows that each chain draws, without replacement.
    """
    options = _svm_parts.options(c, hinge_smoothing, tol, max_steps, False, optimizer, class_weight)
    x, y, where = checks.training_set(x, y, where)
    key, chains = checks.random_key(key, "ECC"), checks.size(chains, "chains")
    fraction = checks.number(fraction, "fraction", above=0, at_most=1)
    params = budget.call(_fit, x, y, where, key, fraction, options, chains=chains)
    checks.explain(params.converged, x, where, "ECC")
    return params


@partial(stage, static_argnames="chains", elementwise=True)
def _fit(
    x: Features,
    y: Array,
    where: Array,
    key: Array,
    fraction: Array,
    options: svm.Options,
    chains: int,
) -> Params:
    orders, samples = draw(key, where, y.shape[1], chains, fraction)
    mean, frequency, machines = _chains.fit(x, y, where, orders, samples, options)
    machines = _svm_parts.void_unless((fraction > 0) & (fraction <= 1), machines)
    weights, bias, _, _, steps, objective, converged = jax.tree.map(
        lambda leaf: leaf.reshape(*orders.shape, *leaf.shape[1:]), machines
    )
    return Params(mean, frequency, orders, weights, bias, steps, objective, converged.all(0))


def draw(
    key: Array, where: Array, labels: int, chains: int, fraction: Array
) -> tuple[Array, Array]:
    """Each chain's order, and the mask of its rows."""
    seed, chain = draws.seed_of(key), jnp.arange(chains)
    lots = jnp.where(where, draws.uniform(seed, 1, chain[:, None], jnp.cumsum(where)), 1)
    size = jnp.maximum(jnp.round(jnp.float32(fraction) * where.sum()), 1)
    return draws.permutation(labels, seed, 0, chain), jnp.argsort(jnp.argsort(lots)) < size


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """The share of the chains that predict each label."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Features) -> Array:
    def vote(votes: Array, chain: tuple[Array, Array, Array]) -> tuple[Array, None]:
        margins = _chains.margins(x, params.mean, params.frequency, *chain)
        return votes + jnp.where(jnp.isnan(margins), jnp.nan, margins > 0), None

    none = jnp.zeros((len(x), len(params.frequency)), jnp.result_type(x.dtype, params.bias))
    votes, _ = jax.lax.scan(vote, none, (params.orders, params.weights, params.bias))
    return share(votes, len(params.orders))


def threshold(params: Params) -> float:
    """The score from which a label is predicted: 0.5."""
    return 0.5


def predict_from_scores(params: Params, scores: Array) -> Array:
    return at_least(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels that at least half of the chains predict."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="ecc",
    title="ECC",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("fraction", *_svm_parts.TRACED),
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    validates=True,
    sparse=True,
)
