"""Linear SVMs for labels that share their features: fitting, derivatives and scores."""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.ops import histories, sparse
from mljax.ops.products import shifted_product
from mljax.ops.rows import balanced, column_means, masked, with_weight
from mljax.ops.sparse import Features, Rows
from mljax.solvers.svm import dual, hinge, implicit, optimality, platt
from mljax.solvers.svm.basis import basis_for, extended


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Options:
    c: Any  # One number, or one for each label until `of_label` picks it.
    hinge_smoothing: Any
    tol: Any
    max_steps: Any
    probability: bool = field(metadata={"static": True})
    optimizer: optax.GradientTransformation | None = field(metadata={"static": True})
    balanced: bool = field(default=False, metadata={"static": True})
    solver: str = field(default="optax", metadata={"static": True})
    originals: Array | None = None  # Of each row. Its copies share its fold for Platt's sigmoid.
    history: int = field(default=0, metadata={"static": True})  # The steps to record.

    def of_label(self, label: Array) -> "Options":
        return replace(self, c=self.c[label]) if jnp.ndim(self.c) else self


class Machines(NamedTuple):
    """One SVM per label. A margin is weights·(z − mean) + bias, with `mean` as `fit` returns it."""

    weights: Float[Array, "L inputs"]
    bias: Float[Array, " L"]
    constant: Int[Array, " L"]  # +1 or −1 for a label with one class in the training rows, else 0.
    sigmoid: Float[Array, "L 2"] | None  # Platt's slope and intercept.
    steps: Int[Array, " L"]
    objective: Float[Array, " L"]
    converged: Bool[Array, " L"]
    history: Float[Array, "L steps"] | None = None


class Diagnostics:
    """Shows each label's steps, objective, convergence and history on params with `machines`."""

    __slots__ = ()

    steps = property(attrgetter("machines.steps"))
    objective = property(attrgetter("machines.objective"))
    converged = property(attrgetter("machines.converged"))
    history = property(attrgetter("machines.history"))


class Solver(NamedTuple):
    """All that the SVMs on one set of features share."""

    z: Features
    mean: Array
    where: Array
    centred: Array | None  # For derivatives, which sparse features do not have.
    options: Options
    weight: Array | None
    original: Any = None
    view: Any = None  # A basis, to solve in the primal, or a `dual.Kernel`.

    def in_the_primal(self) -> "Solver":
        c = self.options.c.max() * (1 if self.weight is None else self.weight.max())
        return self._replace(view=basis_for(self.z, self.mean, self.where, c))

    def of_label(self, label: Array) -> "Solver":
        return self._replace(options=self.options.of_label(label))

    def in_the_dual(self) -> "Solver":
        return self._replace(view=dual.kernel_of(self.original))

    def beside(self, columns: Array, used: Array) -> "Solver":
        """With further inputs: those of the centred `columns` that are `used`."""
        centred = None if self.centred is None else jnp.hstack([self.centred, columns * used])
        if isinstance(self.view, dual.Kernel):
            columns *= used
            view: Any = self.view.beside(columns)
        else:
            view = extended(self.view, columns, used)
        original = optimality.Extended(self.original, columns)
        return self._replace(centred=centred, original=original, view=view)

    def among(self, rows: Array) -> "Solver":
        """For some of the training rows. Their axes are taken to be those of all."""
        if isinstance(self.view, dual.Kernel):
            return self._replace(where=rows & self.where)
        share = (rows & self.where).sum(dtype=self.mean.dtype) / self.where.sum()
        basis = self.view._replace(variances=share * self.view.variances)
        return self._replace(where=rows & self.where, view=basis)

    def machine(self, label: Array) -> Machines:
        t = jnp.where(self.where, jnp.where(label, 1, -1), 0).astype(self.mean.dtype)
        counted = jnp.where(with_weight(self.where, self.weight), t, 0)
        constant = (counted > 0).any().astype(jnp.int32) - (counted < 0).any().astype(jnp.int32)
        if not self.options.probability:
            best, sigmoid = self._solve(t), None
        else:
            fold = platt.folds(counted, self.options.originals)
            # No row is in the last fold, so that one is the SVM on all rows.
            held_out = fold == jnp.arange(platt.FOLDS + 1)[:, None]
            fits = jax.vmap(self._solve)(jnp.where(held_out, 0, t))
            margins = shifted_product(self.z, self.mean, fits.weights.T).T + fits.bias[:, None]
            sigmoid = platt.fit(jnp.where(held_out, margins, 0).sum(0), t, self.weight)
            best = jax.tree.map(lambda leaf: leaf[-1], fits)
            best = best._replace(converged=fits.converged.all())
        diagnostics = best.steps, best.objective, best.converged, best.history
        return Machines(best.weights, best.bias, constant, sigmoid, *diagnostics)

    def _solve(self, t: Array) -> hinge.Solution:
        given, views = self.options, (self.view, self.original)
        limits = given.tol, given.max_steps, histories.empty(given.history, t.dtype)
        weight = self.weight
        if given.balanced:
            weight = balanced(t > 0, t < 0, jnp.ones_like(t) if weight is None else weight)
        inputs = self.centred, given.c, given.hinge_smoothing, weight
        method = given.solver if isinstance(self.view, dual.Kernel) else given.optimizer
        return implicit.solve(method, *inputs, views, t, limits)


def solver(z: Features, where: Array, options: Options, weight: Array | None = None) -> Solver:
    """The centred features. `in_the_primal` or `in_the_dual` then makes it ready to solve."""
    z = sparse.two_way(masked(z, where))
    mean = jax.lax.stop_gradient(column_means(z, where))
    centred = None if isinstance(z, Rows) else masked(z - mean, where)
    options = replace(
        options,
        c=jnp.asarray(options.c, z.dtype),
        hinge_smoothing=jnp.asarray(options.hinge_smoothing, z.dtype),
        tol=jnp.asarray(options.tol, z.dtype),
        max_steps=jnp.asarray(options.max_steps, jnp.int32),
    )
    return Solver(z, mean, where, centred, options, weight, optimality.original(z, mean, where))


def fit(z: Features, y: Array, where: Array, options: Options) -> tuple[Array, Machines]:
    """The training mean of `z`, and an SVM for the label `y`."""
    shared = solver(z, where, options).in_the_primal()
    return shared.mean, shared.machine(y)


def scores(machines: Machines, margins: Array) -> Array:
    """Margins or probabilities, (rows, L), with constant labels above or below all the others."""
    if machines.sigmoid is None:
        return constants_outermost(margins, machines.constant)
    limits, constant = jnp.finfo(margins.dtype), machines.constant
    p = jax.nn.sigmoid(machines.sigmoid[:, 0] * margins + machines.sigmoid[:, 1])
    ranked = jnp.where(constant == 0, jnp.clip(p, limits.tiny, 1 - limits.epsneg), constant > 0)
    return jnp.where(jnp.isnan(margins), jnp.nan, ranked)


def constants_outermost(margins: Array, constant: Array) -> Array:
    """`margins`, with the labels whose `constant` is ±1 above or below all the others."""
    reach = 2 * jnp.abs(margins).max(1, keepdims=True)
    ranked = jnp.where(constant == 0, margins, constant * reach)
    return jnp.where(jnp.isnan(margins), jnp.nan, ranked)
