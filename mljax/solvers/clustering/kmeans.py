"""k-means on both sides of a label at once, or on one set of rows.

A row belongs to group 2·j + side: cluster j of the negative (0) or positive (1) rows. With one
side, its group is j. That number does not depend on the capacity that the clusters were given.
Rows to ignore have side and group −1.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import batch_max
from mljax.ops.products import inner, matmul, tall_inner
from mljax.ops.rows import row_squares
from mljax.ops.sparse import Features, Rows, dense_rows, two_way
from mljax.runtime import device, row_blocks
from mljax.runtime.stages import stage

LLOYD_STEPS = 300
_MOST_CANDIDATES = 16
# Past these sizes, one pass over a Gram matrix costs more than the passes over the rows it saves.
_GRAM_ROWS = 2**14
_GRAM_ROWS_PER_FEATURE = 32
_MOVES_AT_ONCE = 64
_FEW_GROUPS = 256


class Gram(NamedTuple):
    """Points known by their inner products. A step then costs little beyond the rows that move."""

    products: Array


def for_many_labels(rows: Features) -> Features | Gram:
    """`rows` in the form that is fastest to cluster again and again."""
    n, d = rows.shape
    if not device.strategy().fast_scatter:
        return two_way(rows)
    pays = n <= min(_GRAM_ROWS, _GRAM_ROWS_PER_FEATURE * d)
    fits = n * n * rows.dtype.itemsize <= row_blocks.byte_limit.value / 4
    return _gram(rows) if pays and fits else rows


@stage
def _gram(rows: Features) -> Gram:
    rows = jax.lax.stop_gradient(rows)
    return Gram(inner(rows, rows))


def draws(key: Array, capacity: int, sides: int = 2) -> Array:
    """(capacity, side, candidate) uniform numbers, of which none depends on `capacity`."""

    def for_centre(centre: Array) -> Array:
        shape = (sides, _MOST_CANDIDATES)
        return jax.random.uniform(jax.random.fold_in(key, centre), shape, jnp.float32)

    return jax.vmap(for_centre)(jnp.arange(capacity))


def cluster(points: Features | Gram, side: Array, count: Array, uniforms: Array) -> Array:
    """Each row's group, with `count` centres a side: greedy k-means++, and then Lloyd's steps."""
    return lloyd(points, side, count, seed(points, side, count, uniforms))


def seed(points: Features | Gram, side: Array, count: Array, uniforms: Array) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), as (capacity, side) row numbers."""
    (capacity, sides, _), rows = uniforms.shape, len(side)
    tries = 2 + int(math.log(capacity))
    allowed = jnp.arange(tries) < 2 + jnp.floor(jnp.log(jnp.maximum(count, 1)))
    member, index = side == jnp.arange(sides)[:, None], jnp.arange(rows, dtype=jnp.int32)
    squares = jnp.diagonal(points.products) if isinstance(points, Gram) else row_squares(points)

    def add_centre(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        chosen, nearest = carry
        # A side whose rows all sit on centres repeats one, and that group ends empty.
        uniform = (j == 0) | ~(nearest > 0).any(1, keepdims=True)
        weights = jnp.where(uniform, member, nearest)
        # Drawing from the running total makes a draw independent of rows that have no weight.
        totals = jnp.where(weights > 0, jnp.cumsum(weights, 1), -1)
        targets = uniforms[j, :, :tries] * totals.max(1, keepdims=True)
        candidates = jnp.where(totals[:, None] >= targets[..., None], index, rows - 1).min(2)

        products = _products(points, candidates.ravel()).reshape(sides, tries, rows)
        distances = jnp.maximum(squares[candidates][..., None] + squares - 2 * products, 0)
        distances = jnp.minimum(distances, nearest[:, None])
        counted = jnp.where(j == 0, jnp.arange(tries) == 0, allowed)
        best = jnp.argmin(jnp.where(counted, distances.sum(2), jnp.inf), 1)
        each = jnp.arange(sides)
        return chosen.at[j].set(candidates[each, best]), distances[each, best]

    unreached = jnp.where(member, jnp.inf, 0).astype(squares.dtype)
    start = jnp.zeros((capacity, sides), jnp.int32), unreached
    return jax.lax.fori_loop(0, jnp.minimum(batch_max(count), capacity), add_centre, start)[0]


def _products(points: Features | Gram, index: Array) -> Array:
    if isinstance(points, Gram):
        return points.products[index]
    return tall_inner(dense_rows(points, index), points)


def lloyd(points: Features | Gram, side: Array, count: Array, seeds: Array) -> Array:
    """Each row's group when Lloyd's steps from the rows `seeds` move no row.

    A tie goes to the lower cluster, and an empty group keeps its centre.
    """
    number, sides = jnp.arange(len(seeds), dtype=jnp.int32)[:, None], seeds.shape[1]
    first, costs_of, move = (_by_gram if isinstance(points, Gram) else _by_centres)(
        points, side, seeds.ravel(), sides
    )

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, before, _, steps = carry
        costs = jnp.where(number < count, costs_of(state), jnp.inf)
        # Two minima are far quicker than one argmin on a CPU.
        nearest = jnp.where(costs == costs.min(0), number, len(number) - 1).min(0)
        groups = jnp.where(side < 0, -1, sides * nearest + side)
        return move(state, groups), groups, (groups != before).any(), steps + 1

    def moving(carry: tuple[Any, ...]) -> Array:
        return batch_max(carry[2]) & (carry[3] <= LLOYD_STEPS)

    # With one centre a side there is nothing to move.
    return jax.lax.while_loop(moving, step, (first, side, count > 1, jnp.zeros((), jnp.int32)))[1]


# A state, its (capacity, n) costs ½‖centre‖² − centre·row, and the state after a regrouping.
_Steps = tuple[Any, Callable[[Any], Array], Callable[[Any, Array], Any]]


def _by_centres(points: Features, side: Array, seeds: Array, sides: int) -> _Steps:
    def costs_of(centres: Array) -> Array:
        halves = jnp.square(centres).sum(1, keepdims=True) / 2
        return _on_own_side(side, sides, halves - tall_inner(centres, points))

    def move(centres: Array, groups: Array) -> Array:
        moved, sizes = means(points, groups, len(seeds), in_loop=True)
        return jnp.where(sizes[:, None] > 0, moved, centres)

    return dense_rows(points, seeds), costs_of, move


def _by_gram(points: Any, side: Array, seeds: Array, sides: int) -> _Steps:
    """sums[j, i] is the sum of row i's products with cluster j of its side."""
    gram, n, capacity = points.products, len(side), len(seeds) // sides
    index, on_own_side = jnp.arange(n, dtype=jnp.int32), partial(_on_own_side, side, sides)

    def move(state: tuple[Array, ...], groups: Array) -> tuple[Array, ...]:
        costs, sums, before = state
        moved = groups != before
        queue = jnp.full(n + _MOVES_AT_ONCE, n, jnp.int32)
        queue = queue.at[jnp.where(moved, jnp.cumsum(moved) - 1, len(queue))].set(
            index, mode="drop"
        )

        def transfer(part: Array, sums: Array) -> Array:
            rows = jax.lax.dynamic_slice(queue, [part * _MOVES_AT_ONCE], [_MOVES_AT_ONCE])
            products = jnp.where(side[rows, None] == side, gram[rows], 0)
            left, joined = (
                jnp.where((rows < n) & (g[rows] >= 0), g[rows] // sides, capacity)
                for g in (before, groups)
            )
            sums = sums.at[left].subtract(products, mode="drop")
            return sums.at[joined].add(products, mode="drop")

        sums = jax.lax.fori_loop(0, -(-batch_max(moved.sum()) // _MOVES_AT_ONCE), transfer, sums)
        own = jnp.stack([jnp.ones(n, gram.dtype), sums[groups // sides, index]], 1)
        sizes, totals = jax.ops.segment_sum(own, groups, len(seeds)).T[..., None]
        shares = 1 / jnp.maximum(sizes, 1)
        new = on_own_side(totals * shares**2 / 2) - sums * on_own_side(shares)
        return jnp.where(on_own_side(sizes) > 0, new, costs), sums, groups

    costs = on_own_side(gram[seeds, seeds, None] / 2 - gram[seeds])
    return (costs, jnp.zeros_like(costs), jnp.full_like(side, -1)), lambda state: state[0], move


def _on_own_side(side: Array, sides: int, values: Array) -> Array:
    """(groups, n or 1) values, as (capacity, n) by cluster of each row's side."""
    values = values.reshape(len(values) // sides, sides, -1)
    return jnp.where(side == 1, values[:, -1], values[:, 0])


def means(
    points: Features, groups: Array, total: int, *, in_loop: bool = False
) -> tuple[Array, Array]:
    """The (total, d) means of the groups, and their sizes. An empty group's mean is 0.

    Scattering dense rows beats a product only if the groups are many, or `in_loop`, where the
    compiler optimises it.
    """
    member = (groups == jnp.arange(total)[:, None]).astype(points.dtype)
    sizes = member.sum(1)
    is_cheap = not (in_loop or isinstance(points, Rows)) and total <= _FEW_GROUPS
    if is_cheap or not device.strategy().fast_scatter:
        sums = matmul(points.T, member.T).T if isinstance(points, Rows) else matmul(member, points)
    elif isinstance(points, Rows):
        segments = jnp.where(groups < 0, total, groups)[points.owners]
        sums = jnp.zeros((total, points.width), points.dtype)
        sums = sums.at[segments, points.columns].add(points.values, mode="drop")
    else:
        sums = jax.ops.segment_sum(points, groups, total)
    centres = sums / jnp.maximum(sizes, 1)[:, None]
    # Without the `where`, XLA fuses the product into the next, which is slower on a CPU.
    return jnp.where(sizes[:, None] > 0, centres, 0) if is_cheap else centres, sizes
