"""A learner in a file of its own, whose predictions do not follow from its scores.

It predicts the label set of the nearest training row, and scores by a vote of the `k` nearest.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mljax import Learner


class Params(NamedTuple):
    rows: Float[Array, "n d"]
    y: Bool[Array, "n L"]
    where: Bool[Array, " n"]
    k: Int[Array, ""]


def fit(x, y, *, key=None, where=None, k=5):
    where = jnp.ones(len(x), bool) if where is None else jnp.asarray(where)
    return Params(jnp.asarray(x), jnp.asarray(y) > 0, where, jnp.asarray(k))


def _by_distance(params, x):
    squares = jnp.square(jnp.asarray(x)[:, None] - params.rows).sum(2)
    return params.y[jnp.argsort(jnp.where(params.where, squares, jnp.inf), axis=1)]


def scores(params, x):
    counted = jnp.arange(len(params.rows)) < params.k
    return (_by_distance(params, x) & counted[:, None]).sum(1) / params.k


def predict(params, x):
    return _by_distance(params, x)[:, 0]


LEARNER = Learner(
    name="nearest_set",
    title="Nearest set",
    fit=fit,
    scores=scores,
    predict=predict,
    traced=("k",),
    params=Params,
)
