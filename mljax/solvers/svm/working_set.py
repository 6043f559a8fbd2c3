"""An SVM's dual, solved on the rows near the margin and then checked on all.

The unknowns are β = α·t, so that w = Σ β_i x_i. Each lies between its `low` and its `high`, and
Σ β_i = 0. A round moves those that are off their bounds or nearest to leaving them, and holds the
rest. That is Joachims' decomposition (1999), with working sets that grow as they must.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul
from mljax.ops.rows import taken
from mljax.runtime import row_blocks

MOST_ROWS = 10_000
_SMALLEST_SET, _LARGEST_SET = 128, 2048
_SPARE = 1.15  # A set holds this many times the rows that are likely to move.
_ROUND_STEPS = 50
_ROUND_GAIN = 0.05  # A round leaves this share of the gap, since the next will move other rows.


class Point(NamedTuple):
    beta: Array
    slope: Array  # Of the dual objective: t − Kβ. It equals the bias at a row on the margin.
    low: Array
    high: Array
    bias: Array

    @property
    def is_free(self) -> Array:
        return (self.beta > self.low) & (self.beta < self.high)

    def movable_slopes(self) -> tuple[Array, Array]:
        """Of the β that may rise, and of those that may fall."""
        rising = jnp.where(self.beta < self.high, self.slope, -jnp.inf)
        return rising, jnp.where(self.beta > self.low, self.slope, jnp.inf)

    def middle(self) -> Array:
        """The bias that is halfway between what the worst rows in each direction ask for."""
        rising, falling = self.movable_slopes()
        middle = (rising.max() + falling.min()) / 2
        return jnp.where(jnp.isfinite(middle), middle, self.bias)

    def settled_bias(self) -> Array:
        """If no row is on the margin to fix the bias, it is the middle one, as in LIBSVM."""
        return jnp.where(self.is_free.any(), self.bias, self.middle())

    def gap(self, margin_tol: Array) -> Array:
        """The duality gap, if margins that are only `margin_tol` off count as right."""
        room = jnp.where(self.slope > self.bias, self.high - self.beta, self.beta - self.low)
        return (room * jnp.maximum(jnp.abs(self.slope - self.bias) - margin_tol, 0)).sum()


class Limits(NamedTuple):
    gap: Array
    margin: Array
    steps: Array

    def are_open(self, point: Point, steps: Array) -> Array:
        return (point.gap(self.margin) > self.gap) & (steps < self.steps)


# From a working set's kernel and its start to a better point, and the steps that it took. Its
# updates are so cheap that a step is all of them between two checks of the limits.
Method = Callable[[Array, Point, Limits], tuple[Point, Array]]


def kernel_fits(rows: int) -> bool:
    """Whether the inner products of so many rows fit in memory."""
    return rows <= MOST_ROWS and 32 * rows**2 <= row_blocks.byte_limit.value


def start(t: Array, c: Array) -> Point:
    """For the targets `t`: ±1, and 0 for a row to ignore. One class gives the bias ±1."""
    bias = jnp.where((t > 0).any() & (t < 0).any(), 0, jnp.sign(t.sum()))
    return Point(jnp.zeros_like(t), t, c * jnp.minimum(t, 0), c * jnp.maximum(t, 0), bias)


def solve(
    method: Method, kernel: Array, first: Point, softness: Array, limits: Limits
) -> tuple[Point, Array, Array]:
    """The point that it reaches, the steps that it took, and whether it has converged.

    A rounded hinge adds each row's `softness` to the kernel's diagonal. The gap in `limits` is a
    share of the objective.
    """
    t = jnp.sign(first.low + first.high)
    largest = min(max(1 << (len(t) // 4).bit_length(), 4 * _SMALLEST_SET), _LARGEST_SET)
    sizes = sorted({min(largest // share, len(t)) for share in (1, 2, 4)})

    def on_some(size: int, point: Point, priority: Array, goal: Limits) -> tuple[Point, Array]:
        _, rows = jax.lax.top_k(priority, size)
        own = taken(kernel.ravel(), rows[:, None] * len(t) + rows) + jnp.diag(softness[rows])
        before = Point._make([*(part[rows] for part in point[:-1]), point.bias])
        after, steps = method(own, before, goal)
        beta = point.beta.at[rows].set(after.beta, unique_indices=True)
        pull = matmul(after.beta - before.beta, taken(kernel, rows))
        slope = point.slope - pull - softness * (beta - point.beta)
        return point._replace(beta=beta, slope=slope, bias=after.bias), steps

    def objective(point: Point) -> Array:
        return (point.beta * (t + point.slope)).sum() / 2

    def absolute(point: Point) -> Limits:
        return limits._replace(gap=limits.gap * objective(point))

    def one_round(carry: tuple[Point, Array]) -> tuple[Point, Array]:
        point, steps = carry
        priority, wanted = _priorities(point, first_priority, sizes[-1])
        reached = jnp.where(point.beta.any(), objective(point), (point.high - point.low).max())
        gap = _ROUND_GAIN * jnp.minimum(point.gap(limits.margin), reached)
        gap = jnp.maximum(gap, 0.7 * absolute(point).gap)
        goal = Limits(gap, 0.7 * limits.margin, jnp.minimum(limits.steps - steps, _ROUND_STEPS))
        bucket = (wanted > jnp.array(sizes[:-1])).sum()
        branches = [partial(on_some, size) for size in sizes]
        point, more = jax.lax.switch(bucket, branches, point, priority, goal)
        return point, steps + jnp.maximum(more, 1)

    def unfinished(carry: tuple[Point, Array]) -> Array:
        return absolute(carry[0]).are_open(*carry)

    first_priority = _first_priorities(kernel, t)
    point, steps = jax.lax.while_loop(unfinished, one_round, (first, jnp.int32(0)))
    converged = point.gap(limits.margin) <= absolute(point).gap
    return point._replace(bias=point.settled_bias()), steps, converged


def _first_priorities(kernel: Array, t: Array) -> Array:
    """About as many of each class, beginning with those that lie furthest towards the other."""
    count = jnp.maximum(jnp.where(t > 0, (t > 0).sum(), (t < 0).sum()), 1).astype(t.dtype)

    def class_mean(values: Array) -> Array:
        return jnp.where(t > 0, values.sum(where=t > 0), values.sum(where=t < 0)) / count

    side = t * matmul(kernel, t / count)
    side -= class_mean(side)
    spread = jnp.sqrt(class_mean(side**2))
    # The sigmoid is near enough to a row's rank in its class, and takes no sorting.
    rank = count * jax.nn.sigmoid(1.7 * side / jnp.where(spread > 0, spread, 1))
    return jnp.where(t != 0, -rank, -jnp.inf)


def _priorities(point: Point, at_first: Array, largest: int) -> tuple[Array, Array]:
    """Which rows to move next, and how many."""
    (rising, falling), bias, is_free = point.movable_slopes(), point.settled_bias(), point.is_free
    violation, free = jnp.maximum(rising - bias, bias - falling), is_free.sum()
    wrong = (~is_free & (violation > 0)).sum()
    wanted = _SPARE * (free + jnp.minimum(wrong, free // 2 + 16))
    # A row can rise only as another falls, so the worst in each direction must take part.
    place = jnp.arange(len(is_free))
    is_worst = (place == rising.argmax()) | (place == falling.argmin())
    priority = jnp.where(point.beta.any(), violation, at_first)
    return jnp.where(is_worst | (is_free & (_SPARE * free < largest)), jnp.inf, priority), wanted
