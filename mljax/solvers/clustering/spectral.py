"""The spectral embeddings of both sides of a label, with no n × n matrix.

On each side of label c, W = Σ v[c′] S^{c′} and D_ii = Σ |v[c′]| Σ_j |S^{c′}_ij|, where S^{c′}_ij is
one of three connection values: for rows that share a cluster of c′, that share only a side of c′,
or that lie on its opposite sides. It is 0 if either row is on neither side of c′. The two sides of
c have no rows in common, so one n × m array holds the eigenvectors of both.

The Laplacian embedding takes those of D^−½ W D^−½. The singular one takes the left singular vectors
of W with unit columns, which are the eigenvectors of W diag(1/ν) W, where ν_i = Σ_j W_ij².
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg
from mljax.ops.loops import batch_max
from mljax.ops.products import matmul
from mljax.runtime import device, row_blocks
from mljax.solvers.clustering.tiles import Tiles, by_side

TOL = 0.01
MAX_CYCLES = 10
_KRYLOV_BLOCKS = 3
_SMALL_SUMS = 2**18


class Graph(NamedTuple):
    """One label's W. `groups` and `side` are numbered as in `kmeans`."""

    groups: Array  # (L, n), below 2·capacity.
    side: Array  # (n,)
    weights: Array  # (L,)
    connection: Array  # (3,)
    capacity: int


def product(graph: Graph, vectors: Array) -> Array:
    """W @ vectors: sum over each group, mix the sums, and hand them back."""
    by = _by_scattering if device.strategy().fast_scatter else _by_membership
    return jnp.where(graph.side[:, None] >= 0, by(graph, vectors), 0)


def _links(connection: Array, clusters: Array, weight: Array) -> Array:
    """What one label hands to a group's rows, from the groups' sums by (cluster, side of c′)."""
    same_cluster, same_side, opposite = connection
    sides = clusters.sum(0)
    links = (same_cluster - same_side) * clusters + same_side * sides + opposite * sides[::-1]
    return weight * links


def _by_scattering(graph: Graph, vectors: Array) -> Array:
    """In L·n·m operations, a label at a time."""
    spare = 4 * graph.capacity  # The segment of the rows that are in no group.
    rows = jnp.where((graph.groups < 0) | (graph.side < 0), spare, 2 * graph.groups + graph.side)
    shape = (graph.capacity, 2, 2, vectors.shape[1])  # Cluster, side of c′, side of c, column.

    def sums(segments: Array) -> Array:
        return jax.ops.segment_sum(vectors, segments, spare + 1, mode="clip")[:spare]

    def mixed(clusters: Array, weight: Array) -> Array:
        links = _links(graph.connection, clusters.reshape(shape), weight)
        return jnp.pad(links.reshape(spare, -1), ((0, 1), (0, 0)))

    # Small sums are mixed for all labels at once, since each operation has a fixed cost.
    at_once = len(rows) * math.prod(shape) <= _SMALL_SUMS
    lent = jax.vmap(mixed)(jax.lax.map(sums, rows), graph.weights) if at_once else graph.weights

    def add_label(total: Array, label: tuple[Array, Array]) -> tuple[Array, None]:
        segments, given = label
        table = given if at_once else mixed(sums(segments), given)
        return total + table.at[segments].get(mode="clip", wrap_negative_indices=False), None

    return jax.lax.scan(add_label, jnp.zeros_like(vectors), (rows, lent))[0]


def _by_membership(graph: Graph, vectors: Array) -> Array:
    """In two products with the 0/1 matrix of groups × rows, for as many labels as fit a block.

    That matrix is the same for every c, so a batch of labels only adds columns to the products.
    """
    (labels, n), groups = graph.groups.shape, jnp.arange(2 * graph.capacity)
    step = row_blocks.height(labels, len(groups) * n, fewest=1)
    on_side = graph.side[:, None, None] == jnp.arange(2)[:, None]
    apart = jnp.where(on_side, vectors[:, None], 0).reshape(n, -1)

    def add_labels(total: Array, some: tuple[Array, Array]) -> tuple[Array, None]:
        member = (some[0][:, None] == groups[:, None]).reshape(-1, n).astype(vectors.dtype)
        sums = matmul(member, apart).reshape(step, graph.capacity, 2, -1)
        links = jax.vmap(partial(_links, graph.connection))(sums, some[1])
        return total + matmul(member.T, links.reshape(len(member), -1)), None

    spare = -labels % step  # These labels have no weight.
    in_blocks = (
        jnp.pad(graph.groups, ((0, spare), (0, 0))).reshape(-1, step, n),
        jnp.pad(graph.weights, (0, spare)).reshape(-1, step),
    )
    total, _ = jax.lax.scan(add_labels, jnp.zeros_like(apart), in_blocks)
    return jnp.where(on_side, total.reshape(n, 2, -1), 0).sum(1)


def _tiled_product(graph: Graph, tiles: Tiles) -> Callable[[Array], Array]:
    """`product`, for vectors whose rows `tiles` has arranged."""
    if not device.strategy().fast_scatter:  # Arranging the groups would end their sharing.
        return lambda vectors: tiles.arrange(product(graph, tiles.restore(vectors)), 0)
    groups, side = tiles.arrange(graph.groups.T, -1).T, tiles.arrange(graph.side, -1)
    return partial(product, graph._replace(groups=groups, side=side))


def degrees(graph: Graph) -> Array:
    """The diagonal of D."""
    unsigned = graph._replace(weights=jnp.abs(graph.weights), connection=jnp.abs(graph.connection))
    return product(unsigned, (graph.side[:, None] >= 0).astype(graph.weights.dtype))[:, 0]


def squared_lengths(groups: Array, sides: Array, weights: Array, connection: Array) -> Array:
    """ν for every label, (L, n). A block of rows of each S gives those of each W by one product."""
    same_cluster, same_side, opposite = connection

    def of_rows(own: tuple[Array, Array]) -> Array:
        group, side = (part.T[:, :, None] for part in own)
        apart = jnp.where(group % 2 == groups[:, None] % 2, same_side, opposite)
        links = jnp.where(group == groups[:, None], same_cluster, apart)
        links = jnp.where((group < 0) | (groups[:, None] < 0), 0, links)
        w = matmul(weights, links.reshape(len(groups), -1)).reshape(links.shape)
        return jnp.where((side == sides[:, None]) & (side >= 0), jnp.square(w), 0).sum(2).T

    return row_blocks.map_rows(of_rows, (groups.T, sides.T), groups.size, fewest=1).T


def embed(
    graph: Graph,
    divisor: Array,
    start: Array,
    count: Array,
    width: int,
    tol: float = TOL,
    max_cycles: int = MAX_CYCLES,
    *,
    singular: Any = False,
) -> Array:
    """On each side, the `count` algebraically largest eigenvectors, as (n, width).

    `divisor` is ν if `singular`, and otherwise D's diagonal. `singular` may be traced, so that
    both embeddings share their compiled code.

    W is indefinite, so power iteration would drift to its large negative eigenvalues. This is a
    restarted block Krylov method, whose Rayleigh–Ritz step picks the right end of the spectrum. It
    starts from the indicators of the groups `start`, and stops when a cycle raises the mean Ritz
    value by under `tol` times the last one. Columns past `count` are zero.
    """
    tiles, dtype, wanted = by_side(graph.side), divisor.dtype, jnp.arange(width) < count
    # The noise gives an empty group a column, and reaches eigenvectors that symmetry would hide.
    first = (start[:, None] // 2 == jnp.arange(width)) + 1e-3 * _noise(graph.side, width, dtype)
    first = tiles.arrange(jnp.where(wanted, first, 0), 0)
    scale = tiles.arrange(jnp.where(divisor > 0, jax.lax.rsqrt(divisor), 0), 0)[:, None]
    times_w = _tiled_product(graph, tiles)
    outer = jnp.where(singular, 1, scale)

    def times_matrix(vectors: Array) -> Array:
        def factor(number: Array, vectors: Array) -> Array:
            return jnp.where(singular & (number == 0), scale**2, outer) * times_w(vectors)

        return jax.lax.fori_loop(0, jnp.where(singular, 2, 1), factor, outer * vectors)

    def cycle(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        vectors, done, cycles = carry

        # Ritz vectors are orthonormal already.
        basis, projected = _krylov(times_matrix, vectors, cycles > 0, tiles, count)
        values, rotation = jax.vmap(linalg.eigh)(projected)
        values, rotation = values[:, ::-1][:, :width], rotation[..., ::-1][..., :width]
        ritz = tiles.times(basis, rotation * wanted)

        before = jnp.diagonal(projected, axis1=1, axis2=2)[:, :width]
        gain = jnp.where(wanted, values - before, 0).sum(1) / count
        # The last wanted eigenvalue may be 0, and no gain is below the rounding error.
        unit = jnp.maximum(jnp.abs(values[:, count - 1]), 1e-3 * jnp.abs(values[:, 0]))
        small = (gain <= tol * unit).all()
        return jnp.where(done, vectors, ritz), done | small, cycles + 1

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        return batch_max(~carry[1]) & (carry[2] < max_cycles)

    carry = first, count <= 1, jnp.zeros((), jnp.int32)
    return tiles.restore(jax.lax.while_loop(unfinished, cycle, carry)[0])


def _krylov(
    times_matrix: Callable[[Array], Array],
    first: Array,
    is_orthonormal: Array,
    tiles: Tiles,
    count: Array,
) -> tuple[Array, Array]:
    """An orthonormal basis B of `first` and its images, and each side's BᵀAB.

    Each block takes two passes of Cholesky QR. A shift keeps the factor finite, and shrinks a
    dependent column, which is then dropped. The products of a block's image with the basis are both
    that block's part of BᵀAB, and what the next block's first pass takes away.
    """
    limits, (rows, width) = jnp.finfo(first.dtype), first.shape
    identity, size = jnp.eye(width, dtype=first.dtype), _KRYLOV_BLOCKS * width

    def overlaps_with(known: int, basis: Array, block: Array) -> Array:
        if not known:
            return jnp.zeros((2, size, width), block.dtype)
        found = tiles.gram(basis[:, : known * width], block)
        return jnp.pad(found, ((0, 0), (0, size - known * width), (0, 0)))

    def without(known: int, basis: Array, block: Array, overlaps: Array) -> Array:
        if not known:
            return block
        return block - tiles.times(basis[:, : known * width], overlaps[:, : known * width])

    def by_blocks(function: Callable, known: Array, most: int, *operands: Array) -> Array:
        """So that the blocks which are still empty cost nothing."""
        return jax.lax.switch(known, [partial(function, i) for i in range(most + 1)], *operands)

    def add_block(carry: Any, known: Array) -> tuple[Any, tuple[Array, Array]]:
        basis, block, overlaps = carry
        rounding = (300 * limits.eps) ** 2 * tiles.sums(block**2) + limits.tiny**0.5

        def one_pass(number: Array, block: Array) -> Array:
            left = by_blocks(overlaps_with, known * number, _KRYLOV_BLOCKS - 1, basis, block)
            left = jnp.where(number == 0, overlaps, left)
            block = by_blocks(without, known, _KRYLOV_BLOCKS - 1, basis, block, left)
            gram = tiles.gram(block, block)
            relative = limits.eps * (20 + 4 * count.astype(block.dtype))
            wide = relative * jnp.diagonal(gram, axis1=1, axis2=2) + rounding
            shift = jnp.where(number == 0, wide, 30 * limits.eps)[:, None] * identity
            return tiles.times(block, jax.vmap(linalg.inverse_root)(gram + shift))

        block = jax.lax.fori_loop(
            0, jnp.where((known == 0) & is_orthonormal, 0, 2), one_pass, block
        )
        kept = tiles.sums(block**2) > 1 - 3 * limits.eps**0.5
        block = tiles.keep(block, kept)
        basis = jax.lax.dynamic_update_slice_in_dim(basis, block, known * width, 1)
        image = times_matrix(block)
        overlaps = by_blocks(overlaps_with, known + 1, _KRYLOV_BLOCKS, basis, image)
        return (basis, image, overlaps), (overlaps, kept)

    start = jnp.zeros((rows, size), first.dtype), first, jnp.zeros((2, size, width), first.dtype)
    (basis, *_), (columns, kept) = jax.lax.scan(add_block, start, jnp.arange(_KRYLOV_BLOCKS))
    upper = jnp.triu(jnp.concatenate(columns, 2))
    # No eigenvalue is below −1, so an empty column at −2 is never picked.
    empty = jax.vmap(jnp.diag)(jnp.where(jnp.hstack(kept), 0, -2).astype(first.dtype))
    return basis, upper + jnp.triu(upper, 1).mT + empty


def _noise(side: Array, width: int, dtype: jnp.dtype) -> Array:
    """Numbers within ±1, hashed from the column and from the row's rank among the training rows."""
    rank = jnp.cumsum(side >= 0).astype(jnp.uint32)[:, None]
    bits = (rank * jnp.uint32(2654435761) + jnp.arange(width, dtype=jnp.uint32)) ** 2
    bits = (bits ^ (bits >> 15)) * jnp.uint32(2246822519)
    return (bits >> 16).astype(dtype) / 2**15 - 1
