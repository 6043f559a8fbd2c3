"""Principal axes that stay accurate when some columns dwarf the others.

A factorisation errs by a share of the largest entry, and so loses the small columns beside, say, a
timestamp. Ordinary data takes one factorisation, and only such data takes the further steps.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg
from mljax.ops.loops import batch_max, vmap_as_loop
from mljax.ops.products import gram, has_small_gram, matmul
from mljax.runtime import shards

# One pass settles the axes whose variance is within this many eps of the largest.
_SETTLED = 1e3
# Each shrinks what the settled axes have leaked into the others by at least that factor.
_CORRECTIONS = 4
_FEW_ROWS = 256, 640
_KERNEL_ROUNDING = 8  # The error of an eigenvalue, in eps times the largest.


class Axes(NamedTuple):
    axes: Array  # (d, r), orthonormal.
    coordinates: Array  # (n, r), with orthogonal columns.
    variances: Array  # Their sums of squares.


def axes(z: Array, negligible: Array) -> Axes:
    """At most as many axes as rows, unless sharded. Variances below `negligible` may be mixed."""
    if z.shape[1] <= z.shape[0] or (shards.axes(len(z)) and has_small_gram(z)):
        return tall_axes(z, negligible)
    graded = batch_max(is_blurred(jnp.square(z).sum(), 0, negligible))
    span, square = jax.lax.cond(graded, _graded_span, _span, z)
    found = tall_axes(square, negligible)
    return found._replace(axes=matmul(span, found.axes))


def of_some_rows(z: Array, rows: Array, negligible: Array) -> Axes:
    """As `axes`, for a `z` that is 0 outside the mask `rows`. Spare axes are 0.

    If those are far fewer than the columns, only they are factored.
    """
    rank = min(z.shape)
    sizes = [size for size in _FEW_ROWS if 3 * size <= 2 * rank]
    if not sizes or shards.axes(len(z)):
        return axes(z, negligible)

    def of_few(size: int, z: Array, rows: Array, negligible: Array) -> Axes:
        numbers = jax.lax.top_k(rows.astype(z.dtype), size)[1]
        few = axes(z[numbers], negligible)
        coordinates = jnp.zeros((len(z), size), z.dtype)
        coordinates = coordinates.at[numbers].set(few.coordinates, unique_indices=True)
        spare = (0, 0), (0, rank - size)
        padded = jnp.pad(few.axes, spare), jnp.pad(coordinates, spare)
        return Axes(*padded, jnp.pad(few.variances, spare[1]))

    @jax.jit
    def of_enough(given: tuple[Array, Array, Array], _: None) -> Axes:
        branches: list = [partial(of_few, size) for size in sizes]
        branches.append(lambda z, _, negligible: axes(z, negligible))
        bucket = batch_max((given[1].sum() > jnp.array(sizes)).sum())
        return jax.lax.switch(bucket, branches, *given)

    return vmap_as_loop(of_enough, (z, rows, negligible), None)


def of_kernel(kernel: Array, where: Array) -> Axes:
    """From the rows' inner products. Each axis is a combination of the centred rows in `where`."""
    share, both = where / where.sum(dtype=kernel.dtype), where[:, None] & where
    kernel = jnp.where(both, kernel, 0)
    to_mean = matmul(kernel, share)
    centred = kernel - to_mean - to_mean[:, None] + matmul(to_mean, share)
    values, vectors = linalg.eigh(jnp.where(both, centred, 0))
    largest = jnp.maximum(values[-1], jnp.diag(kernel).max())
    kept = values > _KERNEL_ROUNDING * jnp.finfo(kernel.dtype).eps * largest
    vectors = jnp.where(where[:, None] & kept, vectors, 0)
    vectors -= share[:, None] * vectors.sum(0)
    lengths = jnp.sqrt(jnp.where(kept, values, 1))
    return Axes(vectors / lengths, vectors * lengths, values * kept)


def is_blurred(largest: Array, least: Array | float, negligible: Array) -> Array:
    """Whether rounding in a Gram matrix, whose size is `largest`, rivals the variance `least`."""
    return jnp.finfo(largest.dtype).eps * largest > least + negligible


def tall_axes(z: Array, negligible: Array) -> Axes:
    """As many axes as columns. Each pass settles the largest, and the next factors the rest."""
    index, eps = jnp.arange(z.shape[1]), jnp.finfo(z.dtype).eps

    def measured(axes: Array) -> Axes:
        coordinates = matmul(z, axes)  # Small eigenvalues are lost to rounding, and these are not.
        return Axes(axes, coordinates, jnp.square(coordinates).sum(0))

    def still_open(values: Array, open_: Array) -> Array:
        """Of the axes just factored, whose eigenvalues rise, those that need another pass."""
        largest = jnp.where(open_, values, 0).max()
        small = open_ & (values < _SETTLED * eps * largest)
        return small & is_blurred(largest, jnp.maximum(values[0], 0), negligible)

    def refine(carry: tuple[Axes, Array]) -> tuple[Axes, Array]:
        found, open_ = carry
        leaking = (~open_ & (found.variances > 0))[:, None] & open_

        def correct(_: Array, found: Axes) -> Axes:
            leak = jnp.where(leaking, gram(found.coordinates) / found.variances[:, None], 0)
            leak = jnp.where(jnp.abs(leak) < 1, leak, 0)
            return measured(found.axes + matmul(found.axes, leak.T - leak))

        found = jax.lax.fori_loop(0, _CORRECTIONS, correct, found)
        # The settled axes stand aside, with eigenvalues above all the others.
        block, identity = open_[:, None] & open_, (index[:, None] == index).astype(z.dtype)
        total = jnp.where(open_, found.variances, 0).sum() + jnp.finfo(z.dtype).tiny
        values, turn = linalg.eigh(jnp.where(block, gram(found.coordinates) / total, 2 * identity))
        turned = measured(matmul(found.axes, jnp.where(block, turn, identity)))
        return turned, still_open(values * total, open_)

    values, first = linalg.eigh(gram(z))
    start = measured(first), still_open(values, index >= 0)
    return jax.lax.while_loop(lambda carry: batch_max(carry[1].any()), refine, start)[0]


def _span(z: Array) -> tuple[Array, Array]:
    """An orthonormal basis that holds the rows, and the rows in it."""
    span, triangle = linalg.qr(z.T)
    return span, triangle.T


def _graded_span(z: Array) -> tuple[Array, Array]:
    """As `_span`, with each column's error in proportion to that column.

    Householder's QR has that property if it meets the large entries first. Sorting the columns
    and making the matrix triangular puts them there.
    """
    _, order = jax.lax.top_k(jnp.square(z).sum(0), z.shape[1])
    span = linalg.qr(linalg.qr(z[:, order])[1].T)[0]
    span = jnp.zeros_like(span).at[order].set(span, unique_indices=True)
    return span, matmul(z, span)
