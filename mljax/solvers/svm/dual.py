"""The SVM of `hinge`, from the n × n side, for rows that have about as many features or more.

Few such rows end near the margin, and a step in the dual visits only two. The duality gap of its
solution is then measured on the features themselves, so no rounding in the kernel goes unseen.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import vmap_as_loop
from mljax.ops.products import inner, matmul
from mljax.runtime import device
from mljax.runtime.stages import stage
from mljax.solvers.svm import hinge, multipliers, smo

_FEWEST_ENTRIES = 2**19  # That repay the compilation.
_MOST_ROWS_PER_FEATURE = 2
_MARGIN_TOL = 0.4  # Times `tol`. It leaves a gap of about half of `tol`.
_MEASURED_TOL = 5  # Times `tol`, for the gap on the features, which rounding widens.
_STRETCHES = (0, 0.1, 0.2, 0.3, 0.5, 1, 2)  # Of w, times `tol`, to take rows out of the margin.


class Kernel(NamedTuple):
    """The centred rows' inner products, and the most passes that one SVM may take."""

    products: Array
    passes: Array

    def beside(self, columns: Array) -> "Kernel":
        return self._replace(products=self.products + products_of(columns))


def products_of(rows: Array) -> Array:
    rows = _padded(jax.lax.stop_gradient(rows))
    return inner(rows, rows)


def _padded(rows: Array) -> Array:
    return jnp.pad(rows, [(0, -len(rows) % smo.VECTOR)] + [(0, 0)] * (rows.ndim - 1))


def suits(z: Array) -> bool:
    """Whether to try it first. An accelerator is quicker at the products of L-BFGS."""
    n, d = z.shape
    if not device.strategy().prefers_loops:
        return False
    return smo.kernel_fits(n) and n * d >= _FEWEST_ENTRIES and n <= _MOST_ROWS_PER_FEATURE * d


def solve(
    kernel: Kernel,
    z: Array,
    t: Array,
    weight: Array | None,
    c: Array,
    smoothing: Array,
    tol: Array,
    max_steps: Array,
) -> hinge.Solution:
    """As `hinge.solve`, for the centred `z`. Its steps are passes, each of n steps in the dual."""
    t, n = _padded(t), len(t)
    each = c * jnp.where(t != 0, 1 if weight is None else _padded(weight), 1)
    problem = t, each, smoothing, _MARGIN_TOL * tol, jnp.minimum(kernel.passes, max_steps)
    found = vmap_as_loop(_on_all_rows, problem, kernel.products)
    t, each, beta = t[:n], each[:n], found.beta[:n]

    weights, duals = matmul(beta, z), beta * t
    penalty, margins = jnp.square(weights).sum() / 2, t * (matmul(z, weights) + found.bias)
    stretch = 1 + tol * jnp.array(_STRETCHES, z.dtype)
    losses = multipliers.loss(stretch[:, None] * margins, each * jnp.abs(t), smoothing)
    objectives = stretch**2 * penalty + losses
    objective, best = objectives.min(), stretch[objectives.argmin()]
    bound = (duals * (1 - smoothing / each * duals / 2)).sum() - penalty
    is_close = jnp.abs(objective - bound) <= _MEASURED_TOL * tol * objective
    converged = found.converged & is_close & (c > 0) & (smoothing >= 0)
    return hinge.Solution(
        best * weights, best * found.bias, duals, found.passes, objective, converged
    )


@partial(stage, elementwise=True)
def _on_all_rows(problem: tuple[Array, ...], products: Array) -> smo.Solution:
    return smo.solve(products, None, *problem)
