"""An SVM for each of many pairs of label columns, on the rows where the two differ."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.ops.loops import batch_max
from mljax.ops.products import gram, inner, matmul
from mljax.runtime import device, row_blocks
from mljax.solvers import svm
from mljax.solvers.svm import basis, smo

# Most pairs differ on fewer rows than there are features, and are far cheaper in the dual.
_FEW_ROWS = (32, 96, 192, 320, 512, 768, 1024)
_FEWEST_PAIRS = 50  # That repay the compilation.
_BLOCK = 20
_MOST_PASSES = 20  # Where it takes more steps than this for each row, L-BFGS is quicker.
# Margins may be off by this many times `tol`. At the default that is LIBSVM's own rule.
_MARGIN_TOL = 10


def fit(solver: svm.Solver, columns: Array, first: np.ndarray, second: np.ndarray) -> svm.Machines:
    """The SVMs for `first` against `second`. `columns` is False outside the training rows.

    Derivatives pass only through those that use every training row.
    """
    labels, few = columns.T, _few_rows(solver, len(first))
    counts = gram(columns.astype(solver.mean.dtype))
    sizes = counts[first, first] + counts[second, second] - 2 * counts[first, second]
    uses_all = sizes == solver.where.sum()
    is_plain = basis.is_plain(solver.basis, jax.lax.stop_gradient(solver.options.c))
    sizes = batch_max(jnp.where(uses_all | ~is_plain, len(columns), sizes))

    def on_all_rows(j: Array, k: Array) -> svm.Machines:
        return solver.among(labels[j] != labels[k]).machine(labels[j])

    fixed = jax.lax.stop_gradient(solver)
    rows = fixed.z if fixed.centred is None else fixed.centred
    in_the_dual = partial(_in_the_dual, fixed, inner(rows, rows) if few else None, labels)

    def block(pairs: tuple[Array, Array, Array]) -> svm.Machines:
        j, k, size = pairs
        if not few:
            return jax.vmap(on_all_rows)(j, k)
        shortcuts = [jax.vmap(partial(in_the_dual, size)) for size in few]
        unsolved = jax.tree.map(jnp.zeros_like, jax.eval_shape(shortcuts[0], j, k))
        bucket = (size.max() > jnp.array(few, size.dtype)).sum()
        found = jax.lax.switch(bucket, [*shortcuts, lambda *_: unsolved], j, k)
        missed = batch_max(~found.converged.all())
        return jax.lax.cond(missed, jax.vmap(on_all_rows), lambda *_: found, j, k)

    _, order = jax.lax.top_k(sizes, len(sizes))
    pairs = jnp.asarray(first)[order], jnp.asarray(second)[order], sizes[order]
    # Small blocks keep pairs of unlike sizes apart. L-BFGS holds 25 numbers a weight.
    width = 5 * len(columns) + 25 * len(solver.basis.variances)
    machines = row_blocks.map_rows(block, pairs, width, _BLOCK)
    return jax.tree.map(lambda leaf: leaf[jnp.argsort(order)], machines)


def _few_rows(solver: svm.Solver, pairs: int) -> list[int]:
    """The static numbers of rows for which the dual is tried first."""
    n, d = solver.z.shape
    suits = device.strategy().prefers_loops and solver.options.optimizer is None
    suits = suits and not solver.options.balanced
    if not (smo.kernel_fits(n) and suits and pairs >= _FEWEST_PAIRS):
        return []
    return [size for size in _FEW_ROWS if size < n and size <= 1.1 * d]


def _in_the_dual(
    solver: svm.Solver, kernel: Any, labels: Array, size: int, j: Array, k: Array
) -> svm.Machines:
    differs, rows = jax.lax.top_k((labels[j] != labels[k]).astype(kernel.dtype), size)
    t, given = jnp.where(labels[j, rows], differs, -differs), solver.options
    limits = _MARGIN_TOL * given.tol, jnp.minimum(given.max_steps, _MOST_PASSES)
    found = smo.solve(kernel, rows, t, given.c, given.hinge_smoothing, *limits)
    beta = jnp.zeros(len(kernel), t.dtype).at[rows].set(found.beta, unique_indices=True)
    if solver.centred is None:
        weights = matmul(solver.z.T, beta)
        bias = found.bias + matmul(solver.mean, weights)
    else:
        weights, bias = matmul(beta, solver.centred), found.bias
    constant = (t > 0).any().astype(jnp.int32) - (t < 0).any().astype(jnp.int32)
    sound = (given.c > 0) & (given.hinge_smoothing >= 0)
    return svm.Machines(
        weights, bias, constant, None, found.passes, found.objective, found.converged & sound
    )
