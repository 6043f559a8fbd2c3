"""Multi-label decision tree (Clare and King, PKDD 2001), as in Zhang and Zhou's review of 2014.

Each node takes the split with the most gain in the labels' summed binary entropy. There is no
pruning.
"""

from operator import itemgetter
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mljax.learners.arguments import Data, Labels, LeafSize, Unused
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import above, share
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops.rows import finite_rows, masked
from mljax.ops.sparse import Features
from mljax.solvers.trees import decision_tree, entropy_tree

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    tree: Annotated[decision_tree.Trees, TiedAxes(nodes="leaves")]
    shares: Float[Array, "leaves L"]
    used: Bool[Array, " d"]  # The features on which any node splits.


@learner(
    "mldt",
    title="ML-DT",
    decide=above(0.5),
    nan_in="shares",
    compiled="whole",
    sequential="min_leaf",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data, y: Labels, *, key: Unused = None, where: Data = None, min_leaf: LeafSize = 5
) -> Params:
    """Grow the tree on the rows in `where`. Of equally good splits, the first feature's is taken.

    Args:
        min_leaf: The fewest rows that a leaf may have.
    """
    x, min_leaf = jax.lax.stop_gradient((masked(x, where), min_leaf))
    valid = finite_rows(x).all() & where.any()
    tree, counts = entropy_tree.grow(x, masked(y, where) & valid, where, jnp.maximum(min_leaf, 1))
    grown = jax.tree.map(itemgetter(None), tree)
    counts = counts.astype(x.dtype)
    shares = jnp.where(valid, share(counts[:, :-1], jnp.maximum(counts[:, -1:], 1)), jnp.nan)
    return Params(grown, shares, decision_tree.features_used(grown, x.shape[1]))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's share of the training rows in the row's leaf."""
    leaves = decision_tree.leaves(
        jax.tree.map(itemgetter(0), params.tree), decision_tree.for_lookup(x)
    )
    return jnp.where(finite_rows(x)[:, None], params.shares[leaves], jnp.nan)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
