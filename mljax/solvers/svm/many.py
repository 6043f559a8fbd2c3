"""Many SVMs on one set of features: which go to the dual, and which to the primal.

In the primal they run side by side, and share each matrix product. In the dual they run one by one,
each on its own rows near the margin, and for only as long as it needs.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.ops.loops import batch_max
from mljax.ops.rows import density
from mljax.ops.sparse import Features, Rows
from mljax.runtime import device, shards, stages
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.svm import linear, working_set
from mljax.solvers.svm.linear import Machines, Options, Solver

Machine = Callable[[Solver, Any], Machines]

_FEWEST_LABELS = 64  # That keep a matrix product at full speed.
_FEWEST_MENDED = 16  # The block for those that the dual leaves.

# The dual is tried on wide data of so many entries, which repay its compilation...
_FEWEST_ENTRIES, _MOST_ROWS_PER_FEATURE = 2**19, 2
# ...that are mostly zeros. Fuller rows have a few dominant axes, which suit whitening instead.
_DUAL_DENSITY = 0.3
# It is also tried on any SVM with few rows, if there are so many SVMs and features.
_FEW_ROWS, _FEWEST_SMALL, _FEWEST_FEATURES = 1024, 50, 32
# It is given up after about the time that the primal would take for all the SVMs.
_STEPS_PER_SVM, _MOST_STEPS = 200, 1500


def fit_each(
    machine: Machine,
    jobs: Any,
    z: Features,
    where: Array,
    options: Options,
    weight: Array | None = None,
    sizes: Array | None = None,
) -> tuple[Array, Machines]:
    """The training mean of `z`, and `machine(solver, job)` for each of the stacked `jobs`.

    `sizes` has the number of rows of each job, if they differ widely.
    """
    given, total = (z, where, options, weight), len(jax.tree.leaves(jobs)[0])
    if options.solver == "smo":
        _require_kernel(len(z))
        return stages.local_stage("svm.smo", partial(_by_smo, machine), jobs, given)
    # An accelerator is quicker at the primal's products, and only its steps have an objective.
    may = device.strategy().prefers_loops and options.optimizer is None and not options.history
    may = may and working_set.kernel_fits(len(z)) and not shards.axes(len(z))
    (n, d), primal = z.shape, partial(_in_the_primal, machine)
    is_wide = n * d >= _FEWEST_ENTRIES and n <= _MOST_ROWS_PER_FEATURE * d
    is_wide = is_wide and not isinstance(z, Rows)
    has_small = sizes is not None and total >= _FEWEST_SMALL and d >= _FEWEST_FEATURES
    if not (may and (is_wide or has_small)):
        return stages.local_stage("svm.primal", primal, jobs, given, sizes, None)
    attempt = partial(_in_the_dual, machine, is_wide)
    found = stages.local_stage("svm.dual", attempt, jobs, given, sizes if has_small else None)
    return stages.local_stage("svm.rest", primal, jobs, given, sizes, found, is_fallback=True)


def _require_kernel(rows: int) -> None:
    if not working_set.kernel_fits(rows):
        raise ValueError(
            f'solver="smo" holds the inner products of all rows, and {rows:,} are more than '
            f"{working_set.MOST_ROWS:,}, or than the memory budget allows. Leave solver out."
        )


def _by_smo(machine: Machine, jobs: Any, given: tuple[Any, ...]) -> tuple[Array, Machines]:
    solver = linear.solver(*given).in_the_dual()
    return solver.mean, jax.lax.map(partial(machine, solver), jobs)


def _in_the_dual(
    machine: Machine, is_wide: bool, jobs: Any, given: tuple[Any, ...], sizes: Array | None
) -> Machines:
    """The SVMs that it suits and can finish soon. The others have not `converged`.

    They have no derivative, which needs the primal's closer solution. So a differentiated fit takes
    only those here that lack some of the rows.
    """
    solver, total = linear.solver(*jax.lax.stop_gradient(given)), len(jax.tree.leaves(jobs)[0])
    suits = jnp.full(total, is_wide) & ~_is_differentiated(given)
    suits &= density(solver.z, solver.where, None) < _DUAL_DENSITY
    if sizes is not None:
        suits |= (sizes <= min(_FEW_ROWS, 1.1 * solver.z.shape[1])) & (sizes < solver.where.sum())
    suits = batch_max(suits)

    def attempt(solver: Solver) -> Machines:
        solver = solver.in_the_dual()

        def one(left: Array, job: tuple[Any, Array]) -> tuple[Array, Machines]:
            steps = jnp.minimum(jnp.minimum(left, _MOST_STEPS), solver.options.max_steps)
            options = replace(solver.options, max_steps=jnp.where(job[1], steps, 0))
            found = machine(solver._replace(options=options), job[0])
            return jnp.maximum(left - found.steps, 0), found

        allowed = (_STEPS_PER_SVM * suits.sum()).clip(2 * _MOST_STEPS).astype(jnp.int32)
        return jax.lax.scan(one, allowed, (jobs, suits))[1]

    attempt = jax.jit(attempt)  # Traced once, for its shapes and as a branch.
    unsolved = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, solver))
    return jax.lax.cond(suits.any(), attempt, lambda _: unsolved, solver)


@jax.custom_jvp
def _is_differentiated(given: Any) -> Array:
    return jnp.array(False)


@_is_differentiated.defjvp
def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
    return jnp.array(True), np.zeros((), jax.dtypes.float0)


def _in_the_primal(
    machine: Machine, jobs: Any, given: tuple[Any, ...], sizes: Array | None, found: Machines | None
) -> tuple[Array, Machines]:
    """The SVMs, or those that were not `found`. A block stops when its slowest has converged."""
    solver = linear.solver(*given)
    if found is None and sizes is None:
        side_by_side = jax.vmap(partial(machine, solver.in_the_primal()))
        return solver.mean, map_rows(side_by_side, jobs, max(solver.z.shape), _FEWEST_LABELS)
    total = len(jax.tree.leaves(jobs)[0])
    # Those that are left come first, and those of like size share a block.
    is_left = True if found is None else batch_max(~found.converged)
    rank = jnp.where(is_left, 1 + (0 if sizes is None else batch_max(sizes)), 0)
    order = jax.lax.top_k(rank.astype(jnp.float32), total)[1]

    def in_order() -> Machines:
        side_by_side = jax.vmap(partial(machine, solver.in_the_primal()))

        def block(numbers: Array) -> Machines:
            some, first = jax.tree.map(itemgetter(numbers), (jobs, found))
            return _unless_converged(first, lambda: side_by_side(some))

        # L-BFGS holds 25 numbers for each weight.
        width = 5 * len(solver.z) + 25 * solver.z.shape[1]
        machines = map_rows(block, order, width, _FEWEST_MENDED)
        return jax.tree.map(itemgetter(jnp.argsort(order)), machines)

    return solver.mean, _unless_converged(found, in_order)


def _unless_converged(found: Machines | None, otherwise: Callable[[], Machines]) -> Machines:
    if found is None:
        return otherwise()
    return jax.lax.cond(batch_max(~found.converged.all()), otherwise, lambda: found)
