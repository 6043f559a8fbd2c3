"""Random k-labelsets (Tsoumakas, Katakis and Vlahavas, IEEE TKDE 23, 2011).

Label powerset on each of many small random subsets of the labels. The members vote.
"""

import math
from functools import partial
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _powerset
from mljax.learners._decisions import above, share
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws, label_sets
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage
from mljax.solvers import softmax

__all__ = ["fit", "predict", "scores", "threshold"]

_FEWEST_MEMBERS = 8  # That keep a matrix product at full speed.


@shown_by_shape
class Params(NamedTuple):
    mean: Float[Array, " d"]
    subsets: Int[Array, "members size"]
    voters: Int[Array, " L"]  # The number of subsets that hold each label.
    sets: Bool[Array, "members sets size"]
    seen: Bool[Array, "members sets"]
    weights: Float[Array, "members sets d"]
    bias: Float[Array, "members sets"]
    steps: Int[Array, " members"]
    objective: Float[Array, " members"]
    converged: Bool[Array, ""]


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    subsets: int | None = None,
    size: int = 3,
    c: ArrayLike = 1.0,
    tol: ArrayLike = _powerset.TOL,
    max_steps: int = _powerset.MAX_STEPS,
) -> Params:
    """Fit on the rows in `where`. `c`, `tol` and `max_steps` are as in `lp.fit`.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Draws the subsets. Required.
        where: Boolean mask of the training rows. By default, all.
        subsets: How many different subsets to draw, or all if there are fewer. By default, 2L.
        size: The number of labels in a subset, or L if that is less.
    """
    x, y, where = checks.training_set(x, y, where)
    labels, key = y.shape[1], checks.random_key(key, "RAkEL")
    size = min(checks.size(size, "size"), labels)
    subsets = 2 * labels if subsets is None else checks.size(subsets, "subsets")
    if subsets * size < labels:
        raise ValueError(
            f"subsets is {subsets}, but it takes {math.ceil(labels / size)} of size {size} to hold "
            f"all {labels} labels. Raise subsets or size."
        )
    subsets = min(subsets, math.comb(labels, size))
    c, limits = checks.number(c, "c", above=0), _powerset.limits(tol, max_steps)
    params = budget.call(_fit, x, y, where, key, c, limits, count=subsets, size=size)
    checks.explain(params.converged, x, where, "RAkEL")
    return params


@partial(stage, static_argnames=("count", "size"), elementwise=True)
def _fit(
    x: Features,
    y: Array,
    where: Array,
    key: Array,
    c: Array,
    limits: softmax.Limits,
    count: int,
    size: int,
) -> Params:
    data, subsets = softmax.design(x, where, c), draw_subsets(key, y.shape[1], count, size)
    capacity = min(2**size, len(y))

    def member(subset: Array) -> tuple[Array, ...]:
        classes = label_sets.distinct(y[:, subset], where, capacity)
        model, *diagnostics = softmax.fit(data, classes, limits, False)
        return classes.sets, classes.counts > 0, model.weights, model.bias, *diagnostics

    width = capacity * softmax.width(data)
    members = map_rows(jax.vmap(member), subsets, width, _FEWEST_MEMBERS)
    voters = jnp.zeros(y.shape[1], jnp.int32).at[subsets].add(1)
    params = Params(data.mean, subsets, voters, *members)
    return params._replace(converged=params.converged.all())


def draw_subsets(key: Array, labels: int, count: int, size: int) -> Array:
    """Different subsets, of which the first few cut up a random order of all the labels."""
    seed, covering = draws.seed_of(key), math.ceil(labels / size)
    cover = jnp.resize(draws.permutation(labels, seed, 0), (covering, size))
    if math.comb(labels, size) <= 8 * count + 32:
        every = np.array(list(combinations(range(labels), size)), np.int32)
        others = jnp.asarray(every)[draws.permutation(len(every), seed, 1)]
    else:  # Under an eighth of these can be repeats.
        others = draws.permutation(labels, seed, 1, jnp.arange(2 * count + 32))[:, :size]
    drawn = jnp.sort(jnp.vstack([cover, others]))
    holds = (drawn[:, :, None] == jnp.arange(labels)).any(1)
    _, first = label_sets.numbered(holds, jnp.ones(len(drawn), bool))
    return drawn[jnp.argsort(first != jnp.arange(len(drawn)), stable=True)[:count]]


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Of the members whose subset holds a label, the share that predict it."""
    return _scores(params, checks.queries(x, params, Params, "mean"))


@stage
def _scores(params: Params, x: Features) -> Array:
    def block(x: Features) -> Array:
        def member(weights: Array, bias: Array, sets: Array, seen: Array) -> tuple[Array, Array]:
            logits = softmax.logits(softmax.Model(weights, bias, None), params.mean, sets, seen, x)
            return sets[logits.argmax(0)].T, logits.max(0)

        chosen, tops = jax.vmap(member)(params.weights, params.bias, params.sets, params.seen)
        votes = jnp.zeros((len(params.voters), len(x)), jnp.int32)
        votes = votes.at[params.subsets].add(chosen.astype(jnp.int32)).T.astype(tops.dtype)
        return jnp.where(jnp.isnan(tops).any(0)[:, None], jnp.nan, share(votes, params.voters))

    return map_rows(block, x, params.bias.size)


def threshold(params: Params) -> float:
    """The score above which a label is predicted: 0.5."""
    return 0.5


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels with more than half of their votes."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="rakel",
    title="RAkEL",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("c", "tol", "max_steps"),
    convergence_advice="Scale the features, raise max_steps, or lower c.",
    validates=True,
    sparse=True,
)
