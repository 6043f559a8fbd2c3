"""Ridge regression for very many labels, solved for each query and never for the labels.

Ridge scores are Yᵀa, where a = (XXᵀ + λI)⁻¹Xq is a weight for each training row. So there is no
d × L matrix, and the labels enter through one sparse product.

1. Weight counts by IDF, and scale the rows to unit length.
2. Find a by conjugate gradients: among all the rows, or among the query's neighbours.
3. Let v be the squared cosines of its k neighbours, scaled to sum to 1. With ȳ the labels' means,
   the scores are ȳ + (Y − ȳ)ᵀa + Yᵀv/2.
4. Take the threshold with the best micro F1 on training rows, each scored without itself.
"""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from mljax import checks
from mljax.checks import float32
from mljax.learners import _neighbourhood
from mljax.learners.arguments import Capacity, Copies, Count, Data, Labels, Positive, Unused
from mljax.learners.contract import Setting
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.ops import copies, counts, sparse
from mljax.ops.neighbours import largest_first
from mljax.ops.products import gram_of_some, matmul
from mljax.ops.rows import finite_rows, masked, unit_rows
from mljax.ops.sparse import Features, Rows
from mljax.runtime.row_blocks import map_rows
from mljax.solvers import lanczos
from mljax.solvers.kernel.kernels import even_steps

__all__ = ["fit", "predict", "scores", "threshold"]

K, STEPS = 64, 8
# Up to so many training rows and non-zero features, a query is solved among all the rows.
MOST_ROWS, MOST_ENTRIES = 2**16, 2**22
# The threshold is one of these, as judged on some rows and each one's best labels.
THRESHOLDS, HELD_OUT_ROWS, BEST_LABELS = np.arange(1, 100) / 100, 512, 256

_FEWEST_QUERIES = 64  # In a block, for the sparse products to run at full speed.


@shown_by_shape
class Params(NamedTuple):
    idf: Float[Array, " d"]
    are_counts: Bool[Array, ""]
    where: Bool[Array, " n"]
    rows: Float[Array, "n d"] | Rows
    columns: Float[Array, "d n"] | Rows | None  # The transpose, to solve among all the rows.
    labels: Bool[Array, "L n"] | Rows
    is_near: Bool[Array, " max_k"]  # True for the first k.
    ridge: Float[Array, ""]
    threshold: Float[Array, ""]


def threshold(params: Params) -> Array:
    """The score above which a label is predicted."""
    return params.threshold


def _among(x: Any, masks: Any) -> str:
    """What is traced counts by its size."""
    if not checks.is_concrete(x, masks):
        rows, entries = len(x), (x.values if isinstance(x, Rows) else x).size
    else:
        filled = ((sparse.to_scipy(x) if isinstance(x, Rows) else x) != 0).sum(1)
        rows, entries = masks.sum(1).max(), max(filled[mask].sum() for mask in masks)
    return "all" if rows <= MOST_ROWS and entries <= MOST_ENTRIES else "neighbours"


def _prepare(x: Any, where: Any, k: Any, max_k: int | None, among: str | None) -> Setting:
    return {"max_k": checks.neighbourhood(k, max_k), "among": among or _among(x, where[None])}


def _capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    return _neighbourhood.capacity(K, x, y, masks, settings) | {"among": _among(x, masks)}


def _verify(params: Params) -> None:
    rows = (
        sparse.to_scipy(params.rows) if isinstance(params.rows, Rows) else np.asarray(params.rows)
    )
    float32.warn_of_parallel_rows(rows, np.asarray(params.where), "lazy ridge")


@learner(
    "lazy_ridge",
    title="Lazy ridge",
    decide=above(threshold),
    prepare=_prepare,
    capacity=_capacity,
    verify=_verify,
    nan_in="ridge",
    compiled="loops",
    holds="the training rows",
    probabilities=False,
    uses_groups=True,
    sparse=True,
    sparse_labels=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    groups: Data = None,
    ridge: Positive = 1.0,
    k: Count = K,
    idf: bool | None = None,
    among: Literal["all", "neighbours"] | None = None,
    max_k: Capacity = None,
    hold_out_copies: Copies = None,
) -> Params:
    """Keep the rows in `where`, and choose the threshold on them.

    Args:
        groups: Each row's group. For the threshold, a row is scored without its whole group.
        ridge: λ in (XXᵀ + λI)⁻¹.
        k: Number of neighbours that vote, or all the training rows if there are fewer.
        idf: Whether to weight the features as counts of words. By default they are if the
            training rows hold only whole numbers, and none below 0.
        among: The rows among which a query is solved. By default "all", up to 65,536 training rows
            and 2²² non-zero features. If `x` or `where` is traced, its whole size counts.
        max_k: The largest `k` to allow. Needed when `k` is traced.
    """
    x, y = masked(x, where), masked(y, where)
    are_counts = counts.are_counts(x) if idf is None else jnp.asarray(idf)
    rarity = counts.idf(x, where)
    rows = unit_rows(counts.weighted(x, rarity, are_counts))
    valid = finite_rows(x).all() & where.any() & (k <= max_k)
    params = Params(
        rarity,
        are_counts,
        where,
        rows,
        sparse.transposed(rows) if among == "all" else None,
        sparse.transposed(y),
        jnp.arange(max_k) < k,
        jnp.where(valid, ridge, jnp.nan).astype(x.dtype),
        jnp.zeros((), x.dtype),
    )
    units = [copies.originals(x, where) if hold_out_copies else jnp.arange(len(x))]
    units += [] if groups is None else [groups]
    return params._replace(threshold=_best_threshold(params, y, jnp.stack(units)))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Ridge's estimate of each label plus half of its vote, so from about 0 to 1.5."""

    def of_block(block: Features) -> Array:
        queries = unit_rows(counts.weighted(block, params.idf, params.are_counts))
        found = _scores(params, sparse.dense(queries))
        return jnp.where(finite_rows(block)[:, None], found, jnp.nan)

    return map_rows(of_block, x, _block_width(params), _FEWEST_QUERIES)


def _scores(params: Params, queries: Array, may_use: Array | None = None) -> Array:
    """Of unit rows. `may_use` is training rows × queries, as are all the weights here."""

    def allowed(weights: Array) -> Array:
        return weights if may_use is None else weights * may_use

    rows, each = params.rows, jnp.arange(len(queries))
    cosines = allowed(matmul(rows, queries.T))
    near = largest_first(lax.stop_gradient(cosines.T), min(len(params.is_near), len(rows)))
    is_near = params.is_near[: len(near), None] & (cosines[near, each] > 0)
    nearness = jnp.where(is_near, cosines[near, each], 0)
    if (columns := params.columns) is not None:
        a = lanczos.solve(
            lambda v: allowed(matmul(rows, matmul(columns, v))), cosines, params.ridge, STEPS
        )
    else:
        times = partial(jax.vmap(matmul, (0, 1), 1), gram_of_some(rows, near.T))
        of_near = lanczos.solve(lambda v: is_near * times(v), nearness, params.ridge, STEPS)
        a = jnp.zeros_like(cosines).at[near, each].set(of_near, unique_indices=True)
    # What a leaves of 1 goes to all the rows alike, and so to the labels' means.
    everyone = allowed(params.where.astype(a.dtype)[:, None])
    weights = a + everyone * (1 - a.sum(0)) / jnp.maximum(everyone.sum(0), 1)
    total = jnp.square(nearness).sum(0)
    v = jnp.square(nearness) / jnp.where(total > 0, total, 1)
    weights = weights.at[near, each].add(v / 2, unique_indices=True)
    return matmul(params.labels, weights).T + 0 * params.ridge  # A sparse product would drop NaN.


def _best_threshold(params: Params, y: Any, units: Array) -> Array:
    """A row is held out with all that share one of its `units`: its copies, and its group."""
    sample, is_row = even_steps(params.where, min(HELD_OUT_ROWS, len(y)))
    params = lax.stop_gradient(params)

    def judged(index: Array) -> tuple[Array, Array, Array]:
        may_use = (units[:, :, None] != units[:, None, index]).all(0)
        found = _scores(params, sparse.dense_rows(params.rows, index), may_use)
        best, labels = lax.top_k(found, min(BEST_LABELS, y.shape[1]))
        true = sparse.dense_rows(y, index) > 0
        return best, jnp.take_along_axis(true, labels, 1), true.sum(1)

    best, is_true, sizes = map_rows(judged, sample, _block_width(params), _FEWEST_QUERIES)
    candidates = jnp.asarray(THRESHOLDS, best.dtype)

    def micro_f1(candidate: Array) -> Array:
        predicted = masked(best > candidate, is_row)
        return 2 * (predicted & is_true).sum() / jnp.maximum(predicted.sum() + sizes.sum(), 1)

    values = lax.map(micro_f1, candidates)
    # Of equally good thresholds the middle one has a margin on both sides.
    good = jnp.cumsum(values == values.max())
    return candidates[(2 * good < good[-1]).sum()]


def _block_width(params: Params) -> int:
    """What one query takes."""
    return max(2 * len(params.rows), len(params.idf), len(params.labels))


LEARNER, predict = fit.learner, fit.predict
