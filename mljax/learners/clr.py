"""Calibrated label ranking (Fürnkranz, Hüllermeier, Loza Mencía and Brinker, Machine Learning 73,
2008).

One linear SVM per pair of labels, on the rows where they differ. A virtual label, which ranks
between a row's true and false labels, is paired with each too: those SVMs are binary relevance.
The labels that win more votes than the virtual one are predicted.
"""

from operator import itemgetter
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax.learners import _svm_parts
from mljax.learners.arguments import (
    ClassWeight,
    Data,
    Labels,
    NonNegative,
    Optimizer,
    Positive,
    SizeOrZero,
    StepLimit,
    Unused,
)
from mljax.learners.contract import TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages.reprs import shown_by_shape
from mljax.ops.products import gram, shifted_product
from mljax.ops.rows import masked
from mljax.ops.sparse import Features
from mljax.runtime import budget, memory
from mljax.runtime.row_blocks import map_rows
from mljax.solvers import svm

__all__ = ["fit", "predict", "scores", "threshold"]


@shown_by_shape
class Params(NamedTuple):
    """The pairs j < k are in the order of `np.triu_indices`. A positive margin votes for j."""

    mean: Float[Array, " d"]
    machines: Annotated[svm.Machines, TiedAxes(L="L", inputs="d")]  # Against the virtual label.
    pair_weights: Float[Array, "pairs d"]
    pair_bias: Float[Array, " pairs"]
    steps: Int[Array, ""]  # Of the slowest SVM.
    objective: Float[Array, ""]  # Of all together.
    converged: Bool[Array, " L"]  # In all of a label's SVMs.
    history: Float[Array, " steps"] | None = None  # Of all together.


@learner(
    "clr",
    title="CLR",
    decide=above(0.0),
    nan_in="machines.bias",
    sequential=_svm_parts.SEQUENTIAL,
    convergence_advice=_svm_parts.CONVERGENCE_ADVICE,
    probabilities=False,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    c: Positive = 1.0,
    class_weight: ClassWeight = None,
    hinge_smoothing: NonNegative = 0.0,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    optimizer: Optimizer = None,
    history: History = False,
    solver: _svm_parts.SolverName = "optax",
    max_pairs: SizeOrZero = 50_000,
) -> Params:
    """Fit the SVMs on the rows in `where`. Their arguments are those of `br.fit`.

    Args:
        max_pairs: Refuse a job with more pairs of labels than this. The default allows 316 labels.
    """
    _refuse_too_many_pairs(x, y.shape[1], max_pairs)
    options = _svm_parts.options(
        c, class_weight, hinge_smoothing, tol, max_steps, optimizer, history, solver
    )
    labels = y.shape[1]
    first, second = np.triu_indices(labels, 1)
    # Column L + j is the negation of label j, so it differs from j on every row.
    columns, own = masked(jnp.hstack([y, ~y]), where), np.arange(labels)
    jobs = np.r_[own, first], np.r_[labels + own, second]
    counts = gram(columns.astype(x.dtype))
    sizes = jnp.diag(counts)[jobs[0]] + jnp.diag(counts)[jobs[1]] - 2 * counts[jobs]

    def of_pair(svms: svm.Solver, pair: tuple[Array, Array]) -> svm.Machines:
        one, other = columns.T[pair[0]], columns.T[pair[1]]
        return svms.among(one != other).machine(one)

    mean, every = svm.fit_each(of_pair, jobs, x, where, options, sizes=sizes)
    machines, pairs = (jax.tree.map(itemgetter(s), every) for s in (np.s_[:labels], np.s_[labels:]))
    converged = machines.converged & _table(pairs.converged, labels, True).all(-1)
    steps, objective = every.steps.max(), every.objective.sum()
    recorded = None if every.history is None else every.history.sum(0)
    return Params(mean, machines, pairs.weights, pairs.bias, steps, objective, converged, recorded)


def _refuse_too_many_pairs(x: Features, labels: int, max_pairs: int) -> None:
    if (pairs := labels * (labels - 1) // 2) > max_pairs:
        size = memory.shown(pairs * x.shape[1] * x.dtype.itemsize)
        raise budget.OverBudget(
            f"CLR fits an SVM for each pair of labels, and {labels:,} labels make {pairs:,} pairs, "
            f"with {size} of weights. That is more than max_pairs, {max_pairs:,}. Drop rare "
            "labels, use rank_svm or br, or raise max_pairs."
        )


def _table(of_pairs: Array, labels: int, diagonal: float) -> Array:
    """The last axis, which is over the pairs, as a symmetric labels × labels matrix."""
    number = np.zeros((labels, labels), np.int32)
    number[np.triu_indices(labels, 1)] = 1 + np.arange(of_pairs.shape[-1])
    filler = jnp.full((*of_pairs.shape[:-1], 1), diagonal, of_pairs.dtype)
    return jnp.concatenate([filler, of_pairs], -1)[..., number + number.T]


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's votes less the virtual label's, and under half a vote to settle ties."""
    machines, label = params.machines, jnp.arange(len(params.converged))

    def wins(x: Features) -> Array:
        margins = shifted_product(x, params.mean, params.pair_weights.T) + params.pair_bias
        # A pair that no training row tells apart has the margin 0, and so casts no vote.
        return (_table(margins, len(label), 0) * jnp.sign(label - label[:, None]) > 0).sum(-1)

    m = svm.scores(machines, shifted_product(x, params.mean, machines.weights.T) + machines.bias)
    votes = (m > 0) + (map_rows(wins, x, len(label) ** 2) if len(label) > 1 else 0)
    return votes - (m <= 0).sum(1, keepdims=True) + m / (2 * (1 + jnp.abs(m)))


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
