"""Multi-label decision tree (Clare and King, PKDD 2001), as in Zhang and Zhou's review of 2014.

Each node takes the split with the most gain in the labels' summed binary entropy. There is no
pruning.
"""

from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from mljax import checks
from mljax.learners._decisions import above, share
from mljax.learners._refusal import refusing
from mljax.learners.contract import Learner, TiedAxes
from mljax.messages.reprs import shown_by_shape
from mljax.ops.rows import finite_rows, masked
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.stages import stage
from mljax.solvers.trees import decision_tree, entropy_tree

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    tree: Annotated[decision_tree.Trees, TiedAxes(nodes="leaves")]
    shares: Float[Array, "leaves L"]
    used: Bool[Array, " d"]  # The features on which any node splits.


@refusing
def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    key: Array | None = None,
    where: ArrayLike | None = None,
    min_leaf: ArrayLike = 5,
) -> Params:
    """Grow the tree on the rows in `where`. Of equally good splits, the first feature's is taken.

    Args:
        x: Features, (n, d).
        y: Labels, (n, L), as 0/1, ±1 or booleans.
        key: Unused.
        where: Boolean mask of the training rows. By default, all.
        min_leaf: The fewest rows that a leaf may have.
    """
    min_leaf = checks.number(min_leaf, "min_leaf", at_least=1, at_most=2**30 - 1, whole=True)
    return budget.call(_fit, *checks.training_set(x, y, where), min_leaf)


@stage
def _fit(x: Features, y: Array, where: Array, min_leaf: Any) -> Params:
    x, min_leaf = jax.lax.stop_gradient((masked(x, where), min_leaf))
    valid = finite_rows(x).all() & (min_leaf >= 1) & where.any()
    tree, counts = entropy_tree.grow(x, masked(y, where) & valid, where, jnp.maximum(min_leaf, 1))
    grown = jax.tree.map(itemgetter(None), tree)
    counts = counts.astype(x.dtype)
    shares = jnp.where(valid, share(counts[:, :-1], jnp.maximum(counts[:, -1:], 1)), jnp.nan)
    return Params(grown, shares, decision_tree.features_used(grown, x.shape[1]))


@budget.applied()
def scores(params: Params, x: ArrayLike) -> Float[Array, "m L"]:
    """Each label's share of the training rows in the row's leaf."""
    return _scores(params, checks.queries(x, params, Params, "used"))


@stage
def _scores(params: Params, x: Features) -> Array:
    leaves = decision_tree.leaves(
        jax.tree.map(itemgetter(0), params.tree), decision_tree.for_lookup(x)
    )
    return jnp.where(finite_rows(x)[:, None], params.shares[leaves], jnp.nan)


def threshold(params: Params) -> float:
    """The score above which a label is predicted: 0.5."""
    return 0.5


def predict_from_scores(params: Params, scores: Array) -> Array:
    return above(scores, threshold(params))


def predict(params: Params, x: ArrayLike) -> Bool[Array, "m L"]:
    """The labels that most of the leaf's rows have."""
    return predict_from_scores(params, scores(params, x))


LEARNER = Learner(
    name="mldt",
    title="ML-DT",
    fit=fit,
    scores=scores,
    predict=predict,
    predict_from_scores=predict_from_scores,
    threshold=threshold,
    params=Params,
    traced=("min_leaf",),
    sequential=("min_leaf",),
    validates=True,
    sparse=True,
)
