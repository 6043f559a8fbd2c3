"""Each row's best labels, found a block of rows at a time."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from mljax import checks
from mljax.learners.adapter import as_learner
from mljax.learners.contract import Learner
from mljax.metrics import TopK
from mljax.ops import sparse
from mljax.runtime import budget, row_blocks
from mljax.runtime.cache import jit
from mljax.runtime.padding import pad_rows

_FEWEST_ROWS = 128


@budget.applied()
def top_k(learner: Any, params: Any, x: ArrayLike, k: int = 5) -> TopK:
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
    learner, k, x = as_learner(learner), checks.size(k, "k"), checks.features(x)

    def of_block(block: Any) -> TopK:
        block = block if learner.sparse else sparse.dense(block)
        return _best(learner.scores(params, block), k)

    width = max(_label_count(learner, params, x), x.shape[1])
    if not checks.is_concrete(params, x):
        return row_blocks.map_rows(of_block, x, width, _FEWEST_ROWS)
    # Blocks of one shape share their compiled code, so the last one wraps round.
    rows, params = len(x), jax.tree.map(_uploaded, params) if learner.validates else params
    step, x = row_blocks.height(rows, width, _FEWEST_ROWS), _uploaded(x)
    starts = range(0, rows, step)
    numbers = [(first + np.arange(step)) % rows for first in starts] or [np.arange(0)]
    blocks = jax.device_get([of_block(_taken(x, index)) for index in numbers])
    return jax.tree.map(lambda *parts: jnp.asarray(np.concatenate(parts)[:rows]), *blocks)


def of_batch(scores: np.ndarray, k: int, most_rows: int) -> TopK:
    """Of a model's batch, in NumPy. All batches are padded to one shape, which compiles once."""
    with jax.enable_x64(scores.dtype == np.float64):
        found = jax.device_get(_best(pad_rows(scores, most_rows), k))
    return TopK(*(part[: len(scores)] for part in found))


@partial(jit, static_argnames="k")
def _best(scores: Array, k: int) -> TopK:
    if k > scores.shape[1]:
        raise ValueError(f"k must be at most the {scores.shape[1]} labels, but is {k}.")
    # Adding 0 makes −0 tie with 0, and a NaN is the largest only without a sign.
    values, labels = lax.top_k(jnp.where(jnp.isnan(scores), jnp.nan, scores + 0.0), k)
    return TopK(labels, values)


def _label_count(learner: Learner, params: Any, x: Any) -> int:
    row = np.zeros((1, x.shape[1]), x.dtype)
    if learner.validates:  # Its functions are known to be traceable.
        return jax.eval_shape(lambda: learner.scores(params, row)).shape[1]
    return np.shape(learner.scores(params, row))[1]


def _uploaded(value: Any) -> Any:
    return jax.device_put(value) if isinstance(value, np.ndarray | sparse.Rows) else value


@jit
def _taken(x: Any, index: Array) -> Any:
    return x[index]
