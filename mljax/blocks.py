"""Parts from which to build a learner. The built-in learners run the same code.

All work under `jit` and `vmap`, and `x` may be sparse. Rows outside the boolean mask `where` have
no effect on the others, and may hold anything. A traced value that is out of range cannot raise an
error, so it gives NaN, or −1 in place of a row's or a group's number.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.messages.names import unknown
from mljax.messages.reprs import shown_by_shape
from mljax.ops.distances import centre, column_correlations, column_cosines
from mljax.ops.neighbours import Queries, nearest
from mljax.ops.rows import finite_rows, masked, row_squares
from mljax.ops.sparse import Features, two_way
from mljax.runtime import budget, buffers, placement
from mljax.runtime.cache import jit
from mljax.runtime.stages import made_of_stages, stage
from mljax.solvers import fista as proximal
from mljax.solvers.clustering.kmeans import cluster, draws, means

__all__ = ["Clustering", "fista", "kmeans", "label_correlations", "neighbours"]

_KINDS = ("cosine", "pearson")


@placement.gathering
def neighbours(
    x: ArrayLike, k: int, *, queries: ArrayLike | None = None, where: ArrayLike | None = None
) -> Int[Array, "m k"]:
    """The numbers of each query's `k` nearest rows of `x` by Euclidean distance, the nearest first.

    The search is exact, and its memory does not grow with queries × rows. Of equally distant rows
    the lower number wins. For a smaller `k`, take the first columns.

    >>> neighbours([[0.0], [1.0], [3.0]], 2).tolist()
    [[1, 2], [0, 2], [1, 0]]

    Args:
        x: Features, (n, d).
        k: Number of neighbours. It sets a shape, and so cannot be traced.
        queries: (m, d). By default every row of `x`, in `where` or not, is a query and is left out
            of its own neighbours. Its duplicates still count. A row that is not finite gets −1.
        where: Boolean mask of the rows that can be neighbours. By default, all.
    """
    x, where = checks.training_rows(x, where, distances=True)
    k = checks.size(k, "k")
    if queries is None:
        checks.neighbourhood(k, None, where)
    else:
        queries = checks.features(queries, width=x.shape[1], name="queries")
        _require_rows(k, "k", where)
    return budget.call(_neighbours, x, where, queries, k=k)


@partial(made_of_stages, static_argnames="k")
def _neighbours(x: Features, where: Array, queries: Features | None, k: int) -> Array:
    origin, rows = centre(x, where)
    leave_one_out, queries = queries is None, x if queries is None else queries
    found = nearest(rows, where, k, Queries(queries, origin), leave_one_out)
    valid = (k + leave_one_out <= where.sum()) & finite_rows(rows).all()
    return jnp.where(valid & jnp.isfinite(row_squares(queries))[:, None], found, -1)


def _require_rows(count: int, name: str, where: Any) -> None:
    if count > (rows := checks.row_count(where)):
        raise ValueError(f"{name} must be at most the number of rows, {rows}, but is {count}.")


@shown_by_shape
class Clustering(NamedTuple):
    """What `kmeans` finds.

    Attributes:
        centres: (clusters, d), each the mean of its rows.
        groups: (n,), the number of each row's nearest centre, and −1 outside `where`.
    """

    centres: Float[Array, "clusters d"]
    groups: Int[Array, " n"]


@placement.gathering
def kmeans(
    x: ArrayLike, clusters: int, *, key: Array, where: ArrayLike | None = None
) -> Clustering:
    """k-means as in LIFT: one greedy k-means++ start, and then at most 300 of Lloyd's steps.

    Clusters that end empty, as they must with too few distinct rows, come last and repeat the first
    centre. A gradient by `x` moves the centres, and keeps each row in its cluster.

    >>> found = kmeans([[0.0], [1.0], [8.0], [9.0]], 2, key=jax.random.key(0))
    >>> sorted(found.centres[:, 0].tolist())
    [0.5, 8.5]

    Args:
        x: Features, (n, d).
        clusters: Number of centres. It sets a shape, and so cannot be traced.
        key: Seeds the start.
        where: Boolean mask of the rows to cluster. By default, all.
    """
    x, where = checks.training_rows(x, where, distances=True)
    clusters = checks.size(clusters, "clusters")
    _require_rows(clusters, "clusters", where)
    return budget.call(_kmeans, x, where, checks.random_key(key, "k-means"), clusters=clusters)


@partial(stage, static_argnames="clusters", elementwise=True)
def _kmeans(x: Features, where: Array, key: Array, clusters: int) -> Clustering:
    origin, rows = centre(x, where)
    points, side = two_way(jax.lax.stop_gradient(rows)), where.astype(jnp.int32) - 1
    groups = cluster(points, side, jnp.int32(clusters), draws(key, clusters, sides=1))
    centres, sizes = means(rows, groups, clusters)

    is_empty = sizes == 0
    order = jnp.argsort(is_empty, stable=True)
    centres = origin + centres[jnp.where(is_empty[order], order[0], order)]
    groups = jnp.cumsum(~is_empty, dtype=jnp.int32)[groups] - 1

    valid = (clusters <= where.sum()) & finite_rows(rows).all()
    return Clustering(jnp.where(valid, centres, jnp.nan), jnp.where(valid & where, groups, -1))


@placement.gathering
def label_correlations(
    y: ArrayLike,
    *,
    kind: str = "cosine",
    where: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Float[Array, "L L"]:
    """How alike each pair of labels is. Where that is undefined it is 0, on the diagonal too.

    >>> label_correlations([[1, 0], [0, 1]], kind="pearson").round(2).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]

    Args:
        y: Labels, (n, L), as 0/1, ±1 or booleans. Soft labels in [0, 1] also have a gradient.
        kind: "cosine" for that of the 0/1 columns, as in LLSF, which is undefined for a label with
            no positive row. Or "pearson", as in LIFTPNL, which is undefined for a constant label.
        where: Boolean mask of the rows that count. By default, all.
        known: Boolean mask, (n, L). A pair is then compared on the rows in which both are known.
    """
    if not isinstance(kind, str) or kind not in _KINDS:
        raise unknown("kind", kind, _KINDS)
    y = checks.label_matrix(y)
    known = row_weights.known_cells(known, y.shape)
    y = row_weights.filled(y, known)
    where, valid_mask = checks.row_mask(where, len(y))
    validities = valid_mask, checks.validity(y, where, soft=True)
    return _label_correlations(checks.soft_labels(y, where), where, known, validities, kind)


@partial(jit, static_argnames="kind")
def _label_correlations(y: Array, where: Array, known: Any, validities: Any, kind: str) -> Array:
    y = masked(jnp.where(y < 0, 0, y), where).astype(
        jnp.float32 if y.dtype == jnp.float32 else float
    )
    alike = column_cosines(y, known) if kind == "cosine" else column_correlations(y, where, known)
    valid = jnp.array([where.any(), *jax.tree.leaves(validities)]).all()
    return jnp.where(valid, alike, jnp.nan)


def fista(step_size: ArrayLike, l1: Any) -> optax.GradientTransformation:
    """FISTA (Beck and Teboulle 2009), as in LLSF, for a smooth loss plus `l1` · ‖params‖₁.

    The params may be any pytree. Call `update(gradient, state, params)` with the gradient of the
    smooth loss alone. The params are then FISTA's look-ahead point, and `state.iterate` is its
    last proximal step. Both converge to the solution, with exact zeros. After a fixed number of
    steps, the iterate is the one to keep.

    Args:
        step_size: At most 1 / the Lipschitz constant of the gradient.
        l1: The weight of the penalty. It may be an array that broadcasts to the params, or a
            pytree like them, such as `{"weights": 0.1, "bias": 0}`.
    """
    step_size = checks.number(step_size, "step_size", above=0)
    return proximal.fista(step_size, jax.tree.map(_penalty, l1, is_leaf=lambda part: part is None))


def _penalty(l1: Any) -> Any:
    values = checks.numeric(l1, "l1")
    if checks.is_concrete(values) and not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"l1 must be finite and at least 0, but has {l1!r}.")
    return buffers.copied(values)
