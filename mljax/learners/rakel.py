"""Random k-labelsets (Tsoumakas, Katakis and Vlahavas, IEEE TKDE 23, 2011).

Label powerset on each of many small random subsets of the labels. The members vote.
"""

import math
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners import _powerset
from mljax.learners.arguments import Data, Key, Labels, NonNegative, Positive, Size, StepLimit
from mljax.learners.decisions import above, share
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages.reprs import shown_by_shape
from mljax.ops import draws, histories, label_sets
from mljax.ops.sparse import Features
from mljax.runtime.row_blocks import map_rows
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
    history: Float[Array, "subsets steps"] | None = None


@learner(
    "rakel",
    title="RAkEL",
    decide=above(0.5),
    nan_in="bias",
    sequential=("c", "tol", "max_steps"),
    compiled="loops",
    convergence_advice="Scale the features, raise max_steps, or lower c.",
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    subsets: Size | None = None,
    size: Size = 3,
    c: Positive = 1.0,
    tol: NonNegative = _powerset.TOL,
    max_steps: StepLimit = _powerset.MAX_STEPS,
    history: History = False,
) -> Params:
    """Fit on the rows in `where`. `c`, `tol`, `max_steps` and `history` are as in `lp.fit`.

    Args:
        key: Draws the subsets. Required.
        subsets: How many different subsets to draw, or all if there are fewer. By default, 2L.
        size: The number of labels in a subset, or L if that is less.
    """
    labels, size = y.shape[1], min(size, y.shape[1])
    count = subsets or 2 * labels
    if count * size < labels:
        raise ValueError(
            f"subsets is {count}, but it takes {math.ceil(labels / size)} of size {size} to hold "
            f"all {labels} labels. Raise subsets or size."
        )
    drawn = draw_subsets(key, labels, min(count, math.comb(labels, size)), size)
    data = softmax.design(x, where, c)
    limits = softmax.Limits(tol, max_steps, histories.empty(history, x.dtype))
    capacity = min(2**size, len(y))

    def member(subset: Array) -> tuple[Any, ...]:
        classes = label_sets.distinct(y[:, subset], where, capacity)
        model, *diagnostics = softmax.fit(data, classes, limits, False)
        return classes.sets, classes.counts > 0, model.weights, model.bias, *diagnostics

    width = capacity * softmax.width(data)
    members = map_rows(jax.vmap(member), drawn, width, _FEWEST_MEMBERS)
    voters = jnp.zeros(labels, jnp.int32).at[drawn].add(1)
    params = Params(data.mean, drawn, voters, *members)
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


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Of the members whose subset holds a label, the share that predict it."""

    def block(x: Features) -> Array:
        def member(weights: Array, bias: Array, sets: Array, seen: Array) -> tuple[Array, Array]:
            logits = softmax.logits(softmax.Model(weights, bias, None), params.mean, sets, seen, x)
            return sets[logits.argmax(0)].T, logits.max(0)

        chosen, tops = jax.vmap(member)(params.weights, params.bias, params.sets, params.seen)
        votes = jnp.zeros((len(params.voters), len(x)), jnp.int32)
        votes = votes.at[params.subsets].add(chosen.astype(jnp.int32)).T.astype(tops.dtype)
        return jnp.where(jnp.isnan(tops).any(0)[:, None], jnp.nan, share(votes, params.voters))

    return map_rows(block, x, params.bias.size)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
