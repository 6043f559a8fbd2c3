"""Linear SVMs for labels that share their features: fitting, derivatives and scores."""

from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.ops import hinge, optimality, platt, principal, sparse
from mljax.ops.basis import principal_axes
from mljax.ops.blocks import map_rows
from mljax.ops.loops import batch_max
from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features, Rows

_FEWEST_LABELS = 64  # That keep a matrix product at full speed.
_NEGLIGIBLE = 3  # Beside the penalty on the weights, a variance of this over c hardly counts.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Options:
    c: Any
    hinge_smoothing: Any
    tol: Any
    max_steps: Any
    probability: bool = field(metadata={"static": True})
    optimizer: optax.GradientTransformation | None = field(metadata={"static": True})


class Machines(NamedTuple):
    """One SVM per label. A margin is weights·(z − mean) + bias, with `mean` as `fit` returns it."""

    weights: Float[Array, "L inputs"]
    bias: Float[Array, " L"]
    constant: Int[Array, " L"]  # +1 or −1 for a label with one class in the training rows, else 0.
    sigmoid: Float[Array, "L 2"] | None  # Platt's slope and intercept.
    steps: Int[Array, " L"]
    objective: Float[Array, " L"]
    converged: Bool[Array, " L"]


class Diagnostics:
    """Shows each label's steps, objective and convergence on params that have `machines`."""

    __slots__ = ()

    steps = property(attrgetter("machines.steps"))
    objective = property(attrgetter("machines.objective"))
    converged = property(attrgetter("machines.converged"))


def fit(z: Features, y: Array, where: Array, options: Options) -> tuple[Array, Machines]:
    """The training mean of `z`, and an SVM for `y`, which is one label (n,) or several (L, n)."""
    z = sparse.two_way(masked(z, where))
    mean = jax.lax.stop_gradient(column_means(z, where))
    centred = None if isinstance(z, Rows) else masked(z - mean, where)
    c, smoothing, tol = (
        jnp.asarray(value, z.dtype) for value in (options.c, options.hinge_smoothing, options.tol)
    )
    # The largest c of a batch stands for all, so that they share one basis.
    basis = principal_axes(z, mean, where, _NEGLIGIBLE / batch_max(jax.lax.stop_gradient(c)))
    views = basis, optimality.original(z, mean, where)
    limits = (tol, jnp.asarray(options.max_steps, jnp.int32))

    def solve(t: Array) -> hinge.Solution:
        return _solve(options.optimizer, centred, c, smoothing, views, t, limits)

    def machine(label: Array) -> Machines:
        t = jnp.where(where, jnp.where(label, 1, -1), 0).astype(z.dtype)
        constant = (t > 0).any().astype(jnp.int32) - (t < 0).any().astype(jnp.int32)
        if not options.probability:
            best, sigmoid = solve(t), None
        else:
            fold = platt.folds(t)
            # No row is in the last fold, so that one is the SVM on all rows.
            held_out = fold == jnp.arange(platt.FOLDS + 1)[:, None]
            fits = jax.vmap(solve)(jnp.where(held_out, 0, t))
            margins = shifted_product(z, mean, fits.weights.T).T + fits.bias[:, None]
            sigmoid = platt.fit(jnp.where(held_out, margins, 0).sum(0), t)
            best = jax.tree.map(lambda leaf: leaf[-1], fits)
            best = best._replace(converged=fits.converged.all())
        return Machines(
            best.weights, best.bias, constant, sigmoid, best.steps, best.objective, best.converged
        )

    if y.ndim == 1:
        return mean, machine(y)
    # Each block of labels stops when its own slowest has converged.
    return mean, map_rows(jax.vmap(machine), y, max(z.shape), _FEWEST_LABELS)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solve(
    optimizer: Any, z: Array, c: Array, smoothing: Array, views: Any, t: Array, limits: Any
) -> hinge.Solution:
    (basis, original), (tol, max_steps) = views, limits
    return hinge.solve(basis, original, t, c, smoothing, tol, max_steps, optimizer)


@_solve.defjvp
def _implicit_derivative(optimizer: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Differentiate the optimality conditions, in place of the solver's steps.

    With β = α·t they are w = Σ β_i z_i and Σ β_i = 0, where a free row (0 < α < c) stays on the
    margin, w·z_i + b = t_i − β_i·smoothing/c, and every other α is 0 or c.
    """
    z, c, smoothing, _, t, _ = primals
    dz, dc, dsmoothing, *_ = tangents
    if z is None:
        raise ValueError("Differentiating through an SVM's fit needs dense features.")
    best = _solve(optimizer, *primals)
    beta, free = best.duals * t, (best.duals > 0) & (best.duals < c)
    share = free / jnp.maximum(free.sum(), 1).astype(z.dtype)

    # How w and the free rows' margins would move if each α/c were held fixed...
    drift = matmul(beta, dz) + dc / c * best.weights
    slip = matmul(dz, best.weights) + dsmoothing / c * beta
    # ...and the change in the free α that puts those rows back.
    centre = matmul(share, z)
    sizes, eps = jnp.linalg.norm(masked(z, free), axis=0), jnp.finfo(z.dtype).eps
    negligible = eps * jnp.min(sizes, where=sizes > 0, initial=jnp.inf) ** 2
    axes, coordinates, variances = principal.axes(masked(z - centre, free), negligible)
    spanned = variances > (30 * eps * matmul(sizes, jnp.abs(axes))) ** 2  # More than rounding.
    along = matmul(drift, axes)
    pushed = smoothing / c * along - matmul(jnp.where(free, slip, 0), coordinates)
    along = jnp.where(spanned, pushed / jnp.where(spanned, variances + smoothing / c, 1), along)
    for _ in range(3):  # What a projection leaves by rounding still counts in a dwarfing column.
        drift -= matmul(axes, matmul(drift, axes))
    dweights = drift + matmul(axes, along)
    dbias = -(centre * dweights).sum() - (share * slip).sum()

    loss = best.objective - jnp.square(best.weights).sum() / 2
    dobjective = dc / c * loss - (beta * (slip - dsmoothing / c * beta / 2)).sum()
    still = jax.tree.map(jax.custom_derivatives.zero_from_primal, best)
    return best, still._replace(weights=dweights, bias=dbias, objective=dobjective)


def scores(machines: Machines, margins: Array) -> Array:
    """Margins or probabilities, (rows, L), with constant labels above or below all the others."""
    constant = machines.constant
    if machines.sigmoid is not None:
        limits = jnp.finfo(margins.dtype)
        p = jax.nn.sigmoid(machines.sigmoid[:, 0] * margins + machines.sigmoid[:, 1])
        values = jnp.clip(p, limits.tiny, 1 - limits.epsneg)
        low, high = jnp.zeros_like(p), jnp.ones_like(p)
    else:
        reach = 2 * jnp.abs(margins).max(1, keepdims=True)
        values, low, high = margins, -reach, reach
    ranked = jnp.where(constant > 0, high, jnp.where(constant < 0, low, values))
    return jnp.where(jnp.isnan(margins), jnp.nan, ranked)
