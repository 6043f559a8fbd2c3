"""A design matrix X, for least squares with one row of weights per label."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

from mljax.ops import linalg, sparse
from mljax.ops.loops import batch_max
from mljax.ops.products import gram, gram_pays, has_small_gram, matmul
from mljax.ops.rows import masked, row_squares, unit_rows
from mljax.ops.sparse import Features

_LANCZOS_STEPS = 64
_MOST_CG_STEPS = 2000
_MOST_PRECONDITIONED_STEPS = 50
_TOL = 1e-4
_WIDEST_BY_LABEL = 400  # Up to here, a Gram matrix for each label costs less than 100 gradients.


class Design(NamedTuple):
    """X is `x` and then `extra`. With many features XᵀX is never formed, and `gram` is None.

    With `known`, which is labels × rows, each label's X has only those rows.
    """

    x: Features
    extra: Array
    gram: Array | None
    known: Array | None = None

    def predict(self, w: Array) -> Array:
        """(XWᵀ)ᵀ"""
        d = self.x.shape[1]
        values = (matmul(self.x, w[:, :d].T) + matmul(self.extra, w[:, d:].T)).T
        return values if self.known is None else jnp.where(self.known, values, 0)

    def correlate(self, values: Array) -> Array:
        """`values` @ X"""
        return jnp.vstack([matmul(self.x.T, values.T), matmul(self.extra.T, values.T)]).T

    def column_squares(self) -> Array:
        return jnp.append(row_squares(self.x.T), row_squares(self.extra.T))

    def times_gram(self, w: Array) -> Array:
        if self.gram is None or self.known is not None:
            return self.correlate(self.predict(w))
        if gram_pays(self.x):
            return matmul(w, self.gram)
        # With the extra columns' part from the Gram matrix, nothing rewrites the n × L product.
        d = self.x.shape[1]
        through_rows = matmul(self.x.T, matmul(self.x, w[:, :d].T)).T
        return jnp.hstack(
            [through_rows + matmul(w[:, d:], self.gram[d:, :d]), matmul(w, self.gram[:, d:])]
        )


def design(x: Features, extra: Array, of_x: Array | None = None) -> Design:
    """`of_x` is xᵀx, if that is known."""
    matrix = Design(sparse.two_way(x), extra, None)
    if not has_small_gram(x):
        return matrix
    border = matrix.correlate(extra.T)
    top = jnp.hstack([gram(matrix.x) if of_x is None else of_x, border[:, : x.shape[1]].T])
    return matrix._replace(gram=jnp.vstack([top, border]))


def ridge(matrix: Design, targets: Array, gamma: Array) -> tuple[Array, Array]:
    """The transpose of (XᵀX + γI)⁻¹XᵀY for `targets` = Yᵀ, and whether it was reached."""
    if matrix.known is not None and matrix.x.shape[1] <= _WIDEST_BY_LABEL:

        def of_label(label: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, target = label
            own = design(masked(matrix.x, rows), masked(matrix.extra, rows))
            return ridge(own, target[None], gamma)

        w, reached = jax.lax.map(of_label, (matrix.known, targets))
        return w[:, 0], reached.all()
    problem = _Ridge(matrix, targets, gamma)
    return _by_iteration(problem) if matrix.gram is None else _by_factoring(problem, matrix.gram)


class _Ridge(NamedTuple):
    matrix: Design
    targets: Array
    gamma: Array

    def times(self, w: Array) -> Array:
        return self.matrix.correlate(self.matrix.predict(w)) + self.gamma * w

    def residual(self, w: Array) -> Array:
        return self.matrix.correlate(self.targets - self.matrix.predict(w)) - self.gamma * w

    def loss(self, w: Array) -> Array:
        errors = self.targets - self.matrix.predict(w)
        return jnp.square(errors).sum() + self.gamma * jnp.square(w).sum()

    def is_solved(self, w: Array, precondition: Callable[[Array], Array]) -> Array:
        """Whether a line search would gain little. The residual's norm overlooks small columns."""
        slope = self.residual(w)
        step = precondition(slope)
        curvature = row_squares(self.matrix.predict(step)) + self.gamma * row_squares(step)
        gain = jnp.where(curvature == 0, 0, (slope * step).sum(1) ** 2 / curvature).sum()
        return gain <= _TOL * self.loss(w) + jnp.finfo(w.dtype).eps * jnp.square(self.targets).sum()


def _by_iteration(problem: _Ridge) -> tuple[Array, Array]:
    matrix, targets, gamma = problem
    right, eps = matrix.correlate(targets), jnp.finfo(targets.dtype).eps
    w, _ = cg(problem.times, right, tol=eps, maxiter=_MOST_CG_STEPS)
    reached = jnp.linalg.norm(problem.residual(w)) <= eps**0.5 * jnp.linalg.norm(right)

    # No residual would show that the difference of two huge columns has been lost.
    squares = matrix.column_squares()
    typical = jnp.exp(jnp.mean(jnp.log(squares), where=squares > 0))
    lost = (eps * squares > jnp.maximum(typical, gamma)).sum() > 1
    return w, reached & ~lost & problem.is_solved(w, lambda slope: slope / (squares + gamma))


def _by_factoring(problem: _Ridge, gram: Array) -> tuple[Array, Array]:
    # Rounding can leave the Gram matrix indefinite by more than γ, so the factor is of a slightly
    # stiffer matrix. Refining against X itself removes that bias and the Gram matrix's rounding.
    gamma, eps = problem.gamma, jnp.finfo(gram.dtype).eps
    rounding = 4 * len(gram) ** 0.5 * eps * jnp.diag(gram)
    factor = linalg.cholesky(gram + jnp.diag(jnp.maximum(gamma, rounding)))

    def solve(slope: Array) -> Array:
        return linalg.solve_cholesky(factor, slope.T).T

    def refine(w: Array, _: None) -> tuple[Array, None]:
        return w + solve(problem.residual(w)), None

    if problem.matrix.known is None:
        zeros = jnp.zeros((len(problem.targets), len(gram)), gram.dtype)
        w = jax.lax.scan(refine, zeros, length=3)[0]
    else:  # Each label has a system of its own, to which that of all the rows is only near.
        right = problem.matrix.correlate(problem.targets)
        w, _ = cg(problem.times, right, tol=eps, M=solve, maxiter=_MOST_CG_STEPS)

    # Where the stiffness outweighs γ and the data, refining crawls, and conjugate gradients do not.
    def accelerated() -> tuple[Array, Array]:
        rest, _ = cg(
            problem.times, problem.residual(w), M=solve, maxiter=_MOST_PRECONDITIONED_STEPS
        )
        best = jnp.where(problem.loss(w + rest) < problem.loss(w), w + rest, w)
        return best, problem.is_solved(best, solve)

    solved = problem.is_solved(w, solve)
    w, solved = jax.lax.cond(batch_max(~solved), accelerated, lambda: (w, solved))

    # Refining cannot mend a column that the others give to within rounding, if that rounding hides
    # what it held, or if the added stiffness chose among many exact fits.
    dependent = (jnp.diag(factor) ** 2 < 100 * rounding) & (rounding > 100 * gamma)
    chose = (rounding * jnp.square(w)).sum() > 0.01 * problem.loss(w)
    lost = (dependent & (chose | (eps**2 * jnp.diag(gram) > gamma))).any()
    if problem.matrix.known is not None:  # With too few rows, any column follows from the others.
        lost |= (problem.matrix.known.sum(1) < len(gram)).any() & (rounding > 100 * gamma).any()
    return w, ~lost & solved


@jax.custom_jvp
def gram_norm(matrix: Design) -> Array:
    """‖XᵀX‖₂"""
    return linalg.spectral_norm(_reduced_gram(matrix)[0])


@gram_norm.defjvp
def _(primals: tuple[Design], tangents: tuple[Design]) -> tuple[Array, Array]:
    # It changes as ‖Xv‖² does at the top eigenvector v.
    reduced, basis = _reduced_gram(jax.lax.stop_gradient(*primals))
    top = unit_rows(matmul(linalg.outermost(reduced), basis)[None])
    change = jax.jvp(lambda matrix: jnp.square(matrix.predict(top)).sum(), primals, tangents)[1]
    return gram_norm(*primals), change


def _reduced_gram(matrix: Design) -> tuple[Array, Array]:
    """A small matrix with the extreme eigenvalues of XᵀX, and its basis as rows."""
    size = matrix.x.shape[1] + matrix.extra.shape[1]
    if matrix.gram is not None and size <= 2 * _LANCZOS_STEPS:
        return matrix.gram, jnp.eye(size, dtype=matrix.gram.dtype)
    start = jax.random.uniform(jax.random.key(0), (1, size), matrix.extra.dtype, -0.5, 1)
    return _lanczos(matrix.times_gram, start)


def _lanczos(times: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
    def step(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        vector, before = carry
        image = times(vector) - before
        along = (image * vector).sum()
        image -= along * vector
        across = jnp.linalg.norm(image)
        carry = image / jnp.where(across > 0, across, 1), across * vector
        return carry, (along, across, vector[0])

    carry = start / jnp.linalg.norm(start), 0 * start
    along, across, basis = jax.lax.scan(step, carry, length=_LANCZOS_STEPS)[1]
    return jnp.diag(along) + jnp.diag(across[:-1], 1) + jnp.diag(across[:-1], -1), basis
