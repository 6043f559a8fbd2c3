"""The members of `auto`. Each also scores the training rows out of sample, with no second fit."""

import math
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mljax.learners import forest
from mljax.learners._kernel_regression import SPARSE_DENSITY, Regression, regress
from mljax.learners.auto import _views
from mljax.learners.contract import TiedAxes
from mljax.metrics._formulas import Counted
from mljax.ops import copies, sparse
from mljax.ops.distances import centre
from mljax.ops.neighbours import largest_first
from mljax.ops.products import matmul
from mljax.ops.rows import density, masked, unit_rows, weighted
from mljax.ops.sparse import Features, Rows
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.sparsity import FULL_DENSITY
from mljax.runtime.stages import stage
from mljax.solvers.kernel import kernels

NEIGHBOURS = 15
TRIAL_ROWS = 500  # On which the two forms of the second view compete.
FOREST_COLUMNS = 1024
FOREST_ROWS = 2**15
FOREST_ENTRIES = 2**24
LABEL_GROUPS = 32
TREES = 100
# Beyond this many features, which mostly means text, trees grow deep and slow, and add little.
WIDE, WIDE_TREES, WIDE_LEAF = 500, 32, 3
CANDIDATE_SHARE, MOST_CANDIDATES = 0.3, 64

_TIE = 1e-4  # In a vote's weight, so that equally distant neighbours share it despite rounding.


class View(NamedTuple):
    """The second view: the features' quantile ranks, or else their IDF weights."""

    typical: Float[Array, " d"]
    idf: Float[Array, " d"]
    is_ranked: Bool[Array, ""]
    quantiles: Float[Array, "d quantiles"] | None = None


class Voters(NamedTuple):
    """The labels of a regression's rows, times the rows' weights."""

    used: Bool[Array, " r"]
    true: Float[Array, "r L"]
    counted: Float[Array, "r counted"]  # One column, unless some labels are unknown.


class ByDistance(NamedTuple):
    """Kernel ridge and a vote of neighbours, which share their distances."""

    regression: Annotated[Regression, TiedAxes(d="d", L="L", r="r")]
    voters: Annotated[Voters, TiedAxes(L="L", r="r")]


class Woods(NamedTuple):
    """A forest on some of the columns."""

    columns: Int[Array, " columns"]
    forest: Annotated[forest.Params, TiedAxes(d="columns", L="L")]


@stage
def fit_view(x: Features, y: Array, counted: Counted) -> tuple[View, Features]:
    """Ranks for dense features. For mostly empty ones, the form whose neighbours vote better."""
    where = counted.where
    counts, typical = _views.occurrences(x)
    view = View(typical, _views.idf(counts, where.sum(dtype=x.dtype)), jnp.array(False))
    if not isinstance(x, Rows):
        quantiles = _views.quantiles(x, where)
        picked, used = kernels.even_steps(where, min(len(x), TRIAL_ROWS))
        voters = _voters(y, counted, picked, used, x.dtype)

        def error(rows: Array) -> Array:
            rows = centre(rows, used)[1]
            squares = kernels.squares(rows, rows)
            votes = _votes(voters, squares, jnp.eye(len(rows), dtype=bool), 0)
            return jnp.square(voters.true - voters.counted * votes).sum()

        weighed = unit_rows(_views.by_rarity(x[picked], view.typical, view.idf))
        errors = lax.map(error, jnp.stack([_views.ranks(x[picked], quantiles), weighed]))
        filled = density(x, where, None)
        # Emptier features may come as sparse rows, and those are never ranked.
        is_better = (errors[0] < errors[1]) & (filled >= FULL_DENSITY)
        view = view._replace(is_ranked=(filled >= SPARSE_DENSITY) | is_better, quantiles=quantiles)
    return view, masked(seen(view, x), where)


def seen(view: View, x: Features) -> Features:
    if view.quantiles is None:
        return _views.by_rarity(x, view.typical, view.idf)
    x = sparse.dense(x)
    weighed = _views.by_rarity(x, view.typical, view.idf)
    return jnp.where(view.is_ranked, _views.ranks(x, view.quantiles), weighed)


@partial(stage, static_argnames="landmarks")
def fit_by_distance(
    x: Features, y: Array, counted: Counted, originals: Array | None, landmarks: int
) -> tuple[ByDistance, Array, Array]:
    """The two members, and the leave-one-out scores of each."""
    where, weight, known = counted
    weight = None if weight is None else jnp.where(where, weight, 0)
    originals = None if originals is None else copies.first_equal(originals, where)
    regression, loo, _ = regress(x, y, where, weight, (None,) * 3, landmarks, known, originals)
    number = jnp.arange(len(y))
    picked, used = number, where
    if landmarks < len(y):  # The regression's own, which are never copies.
        is_original = True if originals is None else originals == number
        picked, used = kernels.even_steps(where & is_original, landmarks)
    voters = _voters(y, counted, picked, used, x.dtype)

    own = number if originals is None else originals

    def votes(block: tuple[Features, Array]) -> Array:
        squares = jnp.exp(2 * regression.distances(block[0]))
        return _votes(voters, squares, block[1][:, None] == own[picked], regression.intercept)

    return ByDistance(regression, voters), loo, map_rows(votes, (x, own), regression.block_width)


@stage
def scores_by_distance(members: ByDistance, x: Features) -> tuple[Array, Array]:
    regression, voters = members

    def block(x: Features) -> tuple[Array, Array]:
        logs = regression.distances(x)
        votes = _votes(voters, jnp.exp(2 * logs), False, regression.intercept)
        return regression.scores(logs), votes

    return map_rows(block, x, regression.block_width)


def _voters(y: Array, counted: Counted, picked: Array, used: Array, dtype: Any) -> Voters:
    cells = jnp.ones((len(y), 1), bool) if counted.known is None else counted.known
    parts = (weighted(part.astype(dtype), counted.weight)[picked] for part in (y, cells))
    return Voters(used, *(masked(part, used) for part in parts))


def _votes(voters: Voters, squares: Array, is_own: Any, frequency: Any) -> Array:
    """The labels' shares among the nearest rows, other than a query's own and its copies.

    A row's say is by how much it is nearer than the first that has none. So the scores do not
    jump when two rows change places.
    """
    closeness = jnp.where(voters.used & jnp.logical_not(is_own), -squares, -jnp.inf)
    nearest = largest_first(closeness, min(NEIGHBOURS + 1, len(voters.used))).T
    edge = jnp.take_along_axis(closeness, nearest, 1)
    edge = jnp.min(edge, 1, keepdims=True, where=edge > -jnp.inf, initial=0)
    say = jnp.maximum(closeness - edge + _TIE, 0)
    prior = _TIE / 1000  # It decides only if no neighbour knows the label.
    true, total = matmul(say, voters.true), matmul(say, voters.counted)
    return (true + prior * frequency) / (total + prior)


def fit_woods(
    x: Features, y: Array, counted: Counted, key: Array, trees: int | None, hold_out_copies: bool
) -> tuple[Woods, Array]:
    """A forest on the fullest columns of an affordable number of rows, with out-of-bag scores."""
    width = min(x.shape[1], FOREST_COLUMNS)
    size = min(len(y), FOREST_ROWS, FOREST_ENTRIES // width)
    columns, picked, (table, labels, used, weight, known) = _for_forest(x, y, counted, size, width)
    grown = forest.fit(
        table,
        labels,
        key=key,
        where=used,
        sample_weight=weight,
        known=known,
        trees=trees or (WIDE_TREES if width > WIDE else TREES),
        min_leaf=WIDE_LEAF if width > WIDE else 1,
        candidates=min(math.ceil(CANDIDATE_SHARE * width), MOST_CANDIDATES),
        label_groups=LABEL_GROUPS,
        hold_out_copies=hold_out_copies,
    )
    woods = Woods(columns, grown)
    unseen = jnp.zeros(y.shape, x.dtype) if size == len(y) else scores_of_woods(woods, x)
    return woods, unseen.at[picked].set(grown.loo, unique_indices=True)


@partial(stage, static_argnames=("size", "width"))
def _for_forest(x: Features, y: Array, counted: Counted, size: int, width: int) -> tuple:
    columns = jnp.sort(lax.top_k(_views.occurrences(x)[0], width)[1])
    picked, counted = even_rows(counted, size)
    return columns, picked, (_views.dense_columns(x[picked], columns), y[picked], *counted)


def even_rows(counted: Counted, size: int) -> tuple[Array, Counted]:
    """The numbers of `size` rows at even steps, and what counts among them."""
    picked, used = kernels.even_steps(counted.where, size)
    weight, known = (None if part is None else part[picked] for part in counted[1:])
    return picked, Counted(used, weight, known)


@stage
def scores_of_woods(woods: Woods, x: Features) -> Array:
    def block(x: Features) -> Array:
        return forest.scores(woods.forest, _views.dense_columns(x, woods.columns))

    # Each block counts the leaves' labels again, so they are tall.
    return map_rows(block, x, len(woods.columns), fewest=FOREST_ENTRIES // FOREST_COLUMNS)
