"""The SVM of `hinge`, from the n × n side, for rows that have about as many features or more.

Few such rows end near the margin, and a step in the dual visits only those. The duality gap of its
solution is then measured on the features themselves, so no rounding in the kernel goes unseen.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.loops import vmap_as_loop
from mljax.ops.products import inner, matmul
from mljax.ops.sparse import Rows
from mljax.runtime.cache import jit
from mljax.solvers.svm import hinge, multipliers, projected, smo, working_set
from mljax.solvers.svm.optimality import Extended, Original

_METHODS = {"optax": projected.solve, "smo": smo.solve}
# Times `tol`. Together they leave a gap of about `tol`.
_GAP_TOL, _MARGIN_TOL = 0.5, 0.2
# The same for the gap on the features, which rounding widens: to stop at, and to accept.
_GOOD_TOL, _MEASURED_TOL, _ATTEMPTS = 2, 5, 3
_STRETCHES = (0, 0.1, 0.2, 0.3, 0.5, 1, 2)  # Of w, times `tol`, to take rows out of the margin.


class Kernel(NamedTuple):
    """The centred rows' inner products."""

    products: Array

    def beside(self, columns: Array) -> "Kernel":
        columns = jax.lax.stop_gradient(columns)
        return Kernel(self.products + inner(columns, columns))


def kernel_of(original: Original) -> Kernel:
    products = inner(original.z, original.z)
    if not isinstance(original.z, Rows):
        return Kernel(products)
    to_mean = matmul(original.z, original.mean)
    return Kernel(products - to_mean - to_mean[:, None] + jnp.square(original.mean).sum())


def solve(
    method: str,
    kernel: Kernel,
    original: Original | Extended,
    t: Array,
    weight: Array | None,
    c: Array,
    smoothing: Array,
    tol: Array,
    max_steps: Array,
    margin_tol: float | None = None,
) -> hinge.Solution:
    """As `hinge.solve`, by the `method` "optax" or "smo"."""
    each = c * jnp.where(t != 0, 1 if weight is None else weight, jnp.ones_like(t))
    limits = working_set.Limits(_GAP_TOL * tol, _MARGIN_TOL * tol, max_steps)
    if margin_tol is not None:
        limits = limits._replace(gap=0 * tol, margin=jnp.asarray(margin_tol, t.dtype))

    def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, before, attempts, _ = carry
        problem = point, smoothing / each, limits._replace(steps=max_steps - before.steps)
        point, steps, converged = vmap_as_loop(on_kernel, problem, kernel.products)
        weights, duals = original.combined(point.beta), point.beta * t
        outputs = original.outputs(weights, 0 * c)
        penalty, margins = jnp.square(weights).sum() / 2, t * (outputs + point.bias)

        stretch = 1 + tol * jnp.array(_STRETCHES if margin_tol is None else [0], t.dtype)
        losses = multipliers.loss(stretch[:, None] * margins, each * jnp.abs(t), smoothing)
        objectives = stretch**2 * penalty + losses
        objective, best = objectives.min(), stretch[objectives.argmin()]
        bound = (duals * (1 - smoothing / each * duals / 2)).sum() - penalty
        gap = jnp.where(objective == bound, 0, jnp.abs(objective - bound) / (tol * objective))

        is_sound = converged & (gap <= _MEASURED_TOL) & (c > 0) & (smoothing >= 0)
        scaled = best * weights, best * point.bias
        found = hinge.Solution(*scaled, duals, before.steps + steps, objective, is_sound)
        # The next attempt starts from the true slopes, and so mends the kernel's rounding.
        point = point._replace(slope=t - outputs - smoothing / each * point.beta)
        again = converged & (gap > _GOOD_TOL) & (attempts + 1 < _ATTEMPTS)
        return point, found, attempts + 1, again

    on_kernel, first = partial(_on_kernel, method=method), working_set.start(t, each)
    none = hinge.Solution(0 * original.mean, 0 * c, t, jnp.int32(0), 0 * c, jnp.array(False))
    start: tuple[Any, ...] = first, none, jnp.int32(0), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[-1], attempt, start)[1]


@partial(jit, static_argnames="method")
def _on_kernel(problem: tuple, products: Array, method: str) -> tuple[Any, ...]:
    return working_set.solve(_METHODS[method], products, *problem)
