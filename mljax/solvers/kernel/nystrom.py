"""Kernel ridge regression on m landmark rows, with that model's exact leave-one-out residuals.

With K_mm = C Cᵀ, a row's features are φ = C⁻¹ k(landmarks, row), and the Nyström kernel is Φ Φᵀ.
A ridge regression on Φ takes two passes over the rows, a block at a time: one sums ΦᵀΦ and Φᵀy,
and one finds each row's residual and leverage.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.ops import linalg
from mljax.ops.products import matmul
from mljax.ops.rows import masked
from mljax.ops.sparse import Features
from mljax.runtime import row_blocks
from mljax.solvers.kernel import kernels


class Problem(NamedTuple):
    rows: Features
    targets: Array  # 0 outside `where`.
    where: Array
    landmarks: Features
    picked: Array  # The landmarks' row numbers.
    used: Array  # False for the spare landmarks, when there are fewer training rows.
    roots: Array | None  # Of the rows' weights. The targets and the residuals are scaled by them.


class _Inverse(NamedTuple):
    """M = (K_mn K_nm + λ K_mm)⁻¹ as basis · diag(scale) · basisᵀ, with a scale for each ridge."""

    basis: Array
    scales: Array
    ridges: Array
    moments: Array  # basisᵀ K_mn y


def problem(
    rows: Features, targets: Array, where: Array, landmarks: int, roots: Array | None = None
) -> Problem:
    """The regression on that many landmarks, taken at even steps through the training rows."""
    picked, used = kernels.even_steps(where, landmarks)
    return Problem(rows, targets, where, masked(rows[picked], used), picked, used, roots)


def solve(problem: Problem, power: Array, width: Array, ridge: Array) -> tuple[Array, Array]:
    """The landmarks' coefficients, and the rows' leave-one-out residuals. Differentiable."""
    own, root, gram, moments = _first_pass(problem, power, width)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    vectors = linalg.solve_lower(_cholesky(gram, ridge), identity, transposed=True)
    basis = linalg.solve_lower(root, vectors, transposed=True)
    inverse = _Inverse(basis, jnp.ones_like(gram[:1]), ridge[None], matmul(vectors.T, moments))
    return matmul(basis, inverse.moments), _second_pass(problem, power, width, own, inverse)[:, 0]


def errors(problem: Problem, power: Array, width: Array, ridges: Array) -> Array:
    """The sum of squared leave-one-out residuals at each ridge. Not to be differentiated.

    In the eigenvectors of ΦᵀΦ every ridge's system is diagonal, so all share both passes.
    """
    own, root, gram, moments = _first_pass(problem, power, width)
    values, vectors = linalg.eigh(gram)
    basis = linalg.solve_lower(root, vectors, transposed=True)
    scales = 1 / (jnp.maximum(values, 0) + ridges[:, None])
    inverse = _Inverse(basis, scales, ridges, matmul(vectors.T, moments))
    return jnp.square(_second_pass(problem, power, width, own, inverse)).sum((0, 2))


def _first_pass(problem: Problem, power: Array, width: Array) -> tuple[Array, ...]:
    """K_mm, C, ΦᵀΦ and Φᵀy."""
    landmarks, used = problem.landmarks, problem.used
    own = kernels.kernel(kernels.log_distances(landmarks, landmarks), power, width)
    own = jnp.where(used[:, None] & used, own, jnp.eye(len(used), dtype=own.dtype))
    root = _cholesky(own, linalg.batched_if_small(_jitter)(lax.stop_gradient(own)))

    def block(sums: tuple[Array, Array], kernel: Array, targets: Array) -> tuple[Any, None]:
        # Whitening K_mn K_nm afterwards would square the condition number.
        columns = linalg.solve_lower(root, kernel.T)
        return (sums[0] + matmul(columns, columns.T), sums[1] + matmul(columns, targets)), None

    zeros = jnp.zeros_like(root), jnp.zeros((len(used), problem.targets.shape[1]), root.dtype)
    return own, root, *_scan(block, zeros, problem, power, width)[0]


def _second_pass(
    problem: Problem, power: Array, width: Array, own: Array, inverse: _Inverse
) -> Array:
    """The leave-one-out residuals, as rows × ridges × labels.

    For a row with the residual e and the leverage h = kᵀMk, that is e / (1 − h). But a new row
    is never a landmark, so landmark j must also lose its coefficient a_j. With g = (Mk)_j, that
    gives (M_jj e + g a_j) / (M_jj (1 − h) + g²).
    """
    basis, scales, ridges, moments = inverse
    weights = (scales.T[:, :, None] * moments[:, None]).reshape(len(basis), -1)

    def fitted(features: Array) -> Array:
        return matmul(features, weights).reshape(len(features), len(ridges), -1)

    def form(a: Array, b: Array) -> Array:
        return matmul(a * b, scales.T)[:, :, None]

    def residual_and_slack(features: Array, targets: Array) -> tuple[Array, Array]:
        # As ‖φ‖² is at most the weight, only rounding can take 1 − h below λ / (weight + λ).
        heaviest = 1 if problem.roots is None else problem.roots.max() ** 2
        slack = jnp.maximum(1 - form(features, features), (ridges / (heaviest + ridges))[:, None])
        return targets[:, None] - fitted(features), slack

    def block(_: None, kernel: Array, targets: Array) -> tuple[None, Array]:
        return None, jnp.divide(*residual_and_slack(matmul(kernel, basis), targets))

    rows = _scan(block, None, problem, power, width)[1]
    rows = rows.reshape(-1, *rows.shape[2:])[: len(problem.where)]

    features = _scaled(matmul(own, basis), problem, problem.picked)
    residual, slack = residual_and_slack(features, problem.targets[problem.picked])
    diagonal, g = form(basis, basis), form(basis, features)
    landmarks = (diagonal * residual + g * fitted(basis)) / (diagonal * slack + g**2)
    return rows.at[problem.picked].set(landmarks, unique_indices=True)


def _scaled(values: Array, problem: Problem, rows: Array) -> Array:
    return values if problem.roots is None else values * problem.roots[rows, None]


def _jitter(kernel: Array) -> Array:
    """What to add to the diagonal of the landmarks' kernel, which close rows make singular.

    Rounded distances can even make it indefinite. Twice an amount that lets it be factored keeps
    the least eigenvalue clear of 0.
    """

    def fails(jitter: Array) -> Array:
        return (jitter < 1) & jnp.isnan(_cholesky(kernel, jitter)[-1, -1])

    least = jnp.asarray(jnp.finfo(kernel.dtype).eps ** 0.75, kernel.dtype)
    return 2 * lax.while_loop(fails, lambda jitter: 4 * jitter, least)


def _cholesky(matrix: Array, shift: Array) -> Array:
    return linalg.cholesky(matrix + shift * jnp.eye(len(matrix), dtype=matrix.dtype))


def _scan(
    block: Callable[[Any, Array, Array], Any],
    state: Any,
    problem: Problem,
    power: Array,
    width: Array,
) -> tuple[Any, Any]:
    """`lax.scan` of `block(state, kernel, targets)` over blocks of rows, zero outside `where`."""
    n = len(problem.where)
    height = row_blocks.height(n, len(problem.used))

    @jax.checkpoint  # Or a gradient would keep every block.
    def step(state: Any, first: Array) -> Any:
        place = first + jnp.arange(height)
        index = place % n  # The last block wraps round, and those rows count as masked.
        real = (place < n) & problem.where[index]
        logs = kernels.log_distances(problem.rows[index], problem.landmarks)
        kernel = jnp.where(real[:, None] & problem.used, kernels.kernel(logs, power, width), 0)
        return block(state, _scaled(kernel, problem, index), masked(problem.targets[index], real))

    return lax.scan(step, state, jnp.arange(0, n, height))
