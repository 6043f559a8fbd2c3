"""Each row's best labels, found a block of rows at a time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mljax import checks
from mljax.learners.adapter import as_learner
from mljax.learners.contract import Learner, is_declared
from mljax.metrics import TopK
from mljax.ops import sparse
from mljax.runtime import budget, placement, row_blocks, shards
from mljax.runtime.cache import jit
from mljax.runtime.padding import pad_rows

_FEWEST_ROWS = 128


def top_k(learner: Any, params: Any, x: Any, k: int = 5) -> TopK:
    """The `labels` and `scores` of each row's `k` best labels, best first. Both are (rows, k).

    No rows × labels array is made. Labels that tie keep their order, and a NaN score comes first.

    >>> import mljax
    >>> params = mljax.prior.fit([[0], [1]], [[0, 1, 1], [0, 0, 1]])
    >>> print(*top_k("prior", params, [[2]], k=2))
    [[2 1]] [[1.  0.5]]

    Args:
        learner: A built-in learner or its name, or one of your own.
        params: What its `fit` gave.
        x: Features, (rows, d), dense or `scipy.sparse`.
        k: How many labels to give. It sets a shape, so it cannot be traced.
    """
    return placement.following(partial(_top_k, as_learner(learner), checks.size(k, "k")), x, params)


@budget.applied()
def _top_k(learner: Learner, k: int, x: Any, params: Any) -> TopK:
    x = checks.features(x)
    if not len(x):
        return TopK(jnp.zeros((0, k), jnp.int32), jnp.zeros((0, k), x.dtype))

    if is_declared(learner.fit) and learner.jit:
        return _traced(params, x, learner, k)
    # Any other learner is called as it is. Blocks of one shape share its compiled code.
    x, rows = jax.device_put(x), len(x)
    labels = np.shape(_scores(learner, params, x[np.arange(1)]))[1]
    step = row_blocks.height(rows, max(labels, x.shape[1]), _FEWEST_ROWS)
    numbers = (np.arange(first, first + step) % rows for first in range(0, rows, step))
    blocks = [_best(_scores(learner, params, x[index]), k) for index in numbers]
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:rows], *blocks)


@partial(jit, static_argnames=("learner", "k"))
def _traced(params: Any, x: Any, learner: Learner, k: int) -> TopK:
    scores = partial(_scores, learner, params)
    width = max(jax.eval_shape(scores, x[jnp.arange(1)]).shape[1], x.shape[1])
    return row_blocks.map_rows(
        lambda block: shards.by_shard(partial(_best, k=k), scores(block)), x, width, _FEWEST_ROWS
    )


def _scores(learner: Learner, params: Any, x: Any) -> Any:
    scores = learner.scores(params, x if learner.sparse else sparse.dense(x))
    if np.ndim(scores) != 2 or len(scores) != len(x):
        raise ValueError(
            f"The learner's scores must give rows × labels, but gives {np.shape(scores)} for x of "
            f"shape {x.shape}."
        )
    return scores


def of_batch(scores: np.ndarray, k: int, most_rows: int) -> TopK:
    """Of a model's batch, in NumPy. All batches are padded to one shape, which compiles once."""
    with jax.enable_x64(scores.dtype == np.float64):
        found = jax.device_get(_best(pad_rows(scores, most_rows), k))
    return TopK(*(part[: len(scores)] for part in found))


@partial(jit, static_argnames="k")
def _best(scores: Array, k: int) -> TopK:
    if k > scores.shape[1]:
        raise ValueError(f"k must be at most the {scores.shape[1]} labels, but is {k}.")
    # `top_k` goes by the sign of a zero, and of a NaN.
    scores = jnp.where(jnp.isnan(scores), jnp.nan, jnp.where(scores == 0, 0, scores))
    values, labels = lax.top_k(scores, k)
    return TopK(labels, values)
