"""k-means on both sides of a label at once.

A row belongs to group 2·j + side: cluster j of the negative (0) or positive (1) rows. That number
does not depend on the room that was made for the clusters. Rows to ignore have side and group −1.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.distances import Features, matmul, row_squares, tall_inner
from mljax.ops.lanes import largest
from mljax.ops.sparse import Rows, dense_rows

LLOYD_STEPS = 300
_MOST_CANDIDATES = 16


def draws(key: Array, capacity: int) -> Array:
    """(capacity, side, candidate) uniform numbers, of which none depends on `capacity`."""

    def for_centre(centre: Array) -> Array:
        shape = (2, _MOST_CANDIDATES)
        return jax.random.uniform(jax.random.fold_in(key, centre), shape, jnp.float32)

    return jax.vmap(for_centre)(jnp.arange(capacity))


def cluster(points: Features, side: Array, count: Array, uniforms: Array) -> Array:
    """Each row's group, with `count` centres a side: greedy k-means++, and then Lloyd's steps."""
    centres = seed(points, side, count, uniforms)
    return lloyd(points, side, count, centres)


def seed(points: Features, side: Array, count: Array, uniforms: Array) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), as (2·room, d) centres."""
    room, rows = len(uniforms), len(points)
    tries = 2 + int(math.log(room))
    allowed = jnp.arange(tries) < 2 + jnp.floor(jnp.log(jnp.maximum(count, 1)))
    member, index = side == jnp.arange(2)[:, None], jnp.arange(rows, dtype=jnp.int32)
    squares = row_squares(points)

    def add_centre(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        chosen, nearest = carry
        # A side whose rows all sit on centres repeats one, and that group ends empty.
        uniform = (j == 0) | ~(nearest > 0).any(1, keepdims=True)
        weights = jnp.where(uniform, member, nearest)
        # Drawing from the running total makes a draw independent of rows that have no weight.
        totals = jnp.where(weights > 0, jnp.cumsum(weights, 1), -1)
        targets = uniforms[j, :, :tries] * totals.max(1, keepdims=True)
        candidates = jnp.where(totals[:, None] >= targets[..., None], index, rows - 1).min(2)

        products = tall_inner(dense_rows(points, candidates.ravel()), points).reshape(
            2, tries, rows
        )
        distances = jnp.maximum(squares[candidates][..., None] + squares - 2 * products, 0)
        distances = jnp.minimum(distances, nearest[:, None])
        counted = jnp.where(j == 0, jnp.arange(tries) == 0, allowed)
        best = jnp.argmin(jnp.where(counted, distances.sum(2), jnp.inf), 1)
        sides = jnp.arange(2)
        return chosen.at[j].set(candidates[sides, best]), distances[sides, best]

    start = jnp.zeros((room, 2), jnp.int32), jnp.where(member, jnp.inf, 0).astype(points.dtype)
    chosen, _ = jax.lax.fori_loop(0, jnp.minimum(largest(count), room), add_centre, start)
    return dense_rows(points, chosen.ravel())


def lloyd(points: Features, side: Array, count: Array, centres: Array) -> Array:
    """Each row's group when Lloyd's steps from `centres` move no row. A tie goes to the lower."""
    room = len(centres) // 2
    number = jnp.arange(room, dtype=jnp.int32)[:, None]

    def step(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        centres, before, _, steps = carry
        costs = jnp.square(centres).sum(1, keepdims=True) / 2 - tall_inner(centres, points)
        costs = costs.reshape(room, 2, -1)
        costs = jnp.where(number < count, jnp.where(side == 1, costs[:, 1], costs[:, 0]), jnp.inf)
        # Two minima are far quicker than one argmin on a CPU.
        nearest = jnp.where(costs == costs.min(0), number, room - 1).min(0)
        groups = jnp.where(side < 0, -1, 2 * nearest + side)
        moved, sizes = means(points, groups, room)
        return (
            jnp.where(sizes[:, None] > 0, moved, centres),
            groups,
            (groups != before).any(),
            steps + 1,
        )

    def moving(carry: tuple[Array, ...]) -> Array:
        return largest(carry[2]) & (carry[3] <= LLOYD_STEPS)

    # With one centre a side there is nothing to move.
    start: tuple[Array, ...] = (centres, side, count > 1, jnp.zeros((), jnp.int32))
    return jax.lax.while_loop(moving, step, start)[1]


def means(points: Features, groups: Array, room: int) -> tuple[Array, Array]:
    """The (2·room, d) means of the groups, and their sizes. An empty group's mean is 0."""
    member = (groups == jnp.arange(2 * room)[:, None]).astype(points.dtype)
    sizes = member.sum(1)
    # A scatter is many times quicker on a CPU. On a GPU its order of addition varies between runs.
    on_cpu = jax.default_backend() == "cpu"
    if isinstance(points, Rows):
        segments = jnp.where(groups < 0, 2 * room, groups)[points.owners]
        sums = jnp.zeros((2 * room, points.width), points.dtype)
        sums = sums.at[segments, points.columns].add(points.values, mode="drop")
    elif on_cpu:
        sums = jax.ops.segment_sum(points, groups, 2 * room)
    else:
        sums = matmul(member, points)
    return sums / jnp.maximum(sizes, 1)[:, None], sizes
