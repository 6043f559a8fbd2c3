"""Linear SVMs for labels that share their features: fitting, derivatives and scores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.ops import sparse
from mljax.ops.loops import batch_max
from mljax.ops.products import shifted_product
from mljax.ops.rows import balanced, column_means, density, masked, with_weight
from mljax.ops.sparse import Features, Rows
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.svm import dual, hinge, implicit, optimality, platt
from mljax.solvers.svm.basis import basis_for, extended

_FEWEST_LABELS = 64  # That keep a matrix product at full speed.
# The dual is given up after about half of the time that L-BFGS would take for all the SVMs.
_PASSES_PER_SVM, _FEWEST_PASSES = 10, 60
# Fuller rows, such as embeddings, have a few dominant axes, which suit whitening and not the dual.
_DUAL_DENSITY = 0.3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Options:
    c: Any
    hinge_smoothing: Any
    tol: Any
    max_steps: Any
    probability: bool = field(metadata={"static": True})
    optimizer: optax.GradientTransformation | None = field(metadata={"static": True})
    balanced: bool = field(default=False, metadata={"static": True})
    originals: Array | None = None  # Of each row. Its copies share its fold for Platt's sigmoid.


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


class Solver(NamedTuple):
    """All that the SVMs on one set of features share."""

    z: Features
    mean: Array
    where: Array
    centred: Array | None  # For derivatives, which sparse features do not have.
    options: Options
    weight: Array | None
    # The first two to solve in the primal, or else the third to solve in the dual.
    basis: Any = None
    original: Any = None
    kernel: dual.Kernel | None = None

    def beside(self, columns: Array, used: Array) -> "Solver":
        """With further inputs: those of the centred `columns` that are `used`."""
        centred = None if self.centred is None else jnp.hstack([self.centred, columns * used])
        if self.kernel is not None:
            return self._replace(centred=centred, kernel=self.kernel.beside(columns * used))
        return self._replace(
            centred=centred,
            basis=extended(self.basis, columns, used),
            original=optimality.Extended(self.original, columns),
        )

    def among(self, rows: Array) -> "Solver":
        """For some of the training rows. Their axes are taken to be those of all."""
        if self.kernel is not None:
            return self._replace(where=rows & self.where)
        share = (rows & self.where).sum(dtype=self.mean.dtype) / self.where.sum()
        basis = self.basis._replace(variances=share * self.basis.variances)
        return self._replace(where=rows & self.where, basis=basis)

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
        return Machines(
            best.weights, best.bias, constant, sigmoid, best.steps, best.objective, best.converged
        )

    def _solve(self, t: Array) -> hinge.Solution:
        given, views = self.options, self.kernel or (self.basis, self.original)
        limits = given.tol, given.max_steps
        weight = self.weight
        if given.balanced:
            weight = balanced(t > 0, t < 0, jnp.ones_like(t) if weight is None else weight)
        inputs = self.centred, given.c, given.hinge_smoothing, weight
        return implicit.solve(given.optimizer, *inputs, views, t, limits)


def solver(z: Features, where: Array, options: Options) -> Solver:
    return _in_the_primal(_centred(z, where, options, None))


def _centred(z: Features, where: Array, options: Options, weight: Array | None) -> Solver:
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
    return Solver(z, mean, where, centred, options, weight)


def _in_the_primal(shared: Solver) -> Solver:
    z, mean, where, _, options, weight, *_ = shared
    basis = basis_for(z, mean, where, options.c * (1 if weight is None else weight.max()))
    return shared._replace(basis=basis, original=optimality.original(z, mean, where))


def fit(z: Features, y: Array, where: Array, options: Options) -> tuple[Array, Machines]:
    """The training mean of `z`, and an SVM for the label `y`."""
    shared = solver(z, where, options)
    return shared.mean, shared.machine(y)


def fit_each(
    machine: Callable[[Solver, Any], Machines],
    jobs: Any,
    z: Features,
    where: Array,
    options: Options,
    weight: Array | None = None,
) -> tuple[Array, Machines]:
    """The training mean of `z`, and `machine(solver, job)` for each of the stacked `jobs`."""
    shared, width = _centred(z, where, options, weight), max(z.shape)

    def side_by_side() -> Callable[[Any], Machines]:
        """For a block of jobs, which stops when its slowest has converged."""
        return jax.vmap(partial(machine, _in_the_primal(shared)))

    if shared.centred is None or options.optimizer is not None or not dual.suits(shared.centred):
        return shared.mean, map_rows(side_by_side(), jobs, width, _FEWEST_LABELS)
    total = len(jax.tree.leaves(jobs)[0])

    @jax.jit  # Traced once, for its shapes and as a branch.
    def in_the_dual(centred: Array) -> Machines:
        products = dual.products_of(centred)

        def one(passes: Array, job: Any) -> tuple[Array, Machines]:
            found = machine(shared._replace(kernel=dual.Kernel(products, passes)), job)
            left = jnp.where(found.converged, passes, passes // 2) - found.steps
            return jnp.maximum(left, 0), found

        return jax.lax.scan(one, jnp.int32(max(_PASSES_PER_SVM * total, _FEWEST_PASSES)), jobs)[1]

    unsolved = jax.tree.map(jnp.zeros_like, jax.eval_shape(in_the_dual, shared.centred))
    is_promising = batch_max(density(jax.lax.stop_gradient(z), where, None) < _DUAL_DENSITY)
    found = jax.lax.cond(is_promising, in_the_dual, lambda _: unsolved, shared.centred)

    def mended() -> Machines:
        in_the_primal = side_by_side()

        def block(numbers: Array) -> Machines:
            some, first = jax.tree.map(itemgetter(numbers), (jobs, found))
            return _unless_converged(first, lambda: in_the_primal(some))

        return map_rows(block, jnp.arange(total), width, _FEWEST_LABELS)

    return shared.mean, _unless_converged(found, mended)


def _unless_converged(found: Machines, otherwise: Callable[[], Machines]) -> Machines:
    return jax.lax.cond(batch_max(~found.converged.all()), otherwise, lambda: found)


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
