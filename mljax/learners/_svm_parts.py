"""What the learners that end in linear SVMs share: their arguments, and their decision."""

from dataclasses import replace
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from mljax.learners.decisions import above
from mljax.ops import copies
from mljax.solvers import svm

SolverName = Literal["optax", "smo"]

TOL = 1e-4
MAX_STEPS = 3000
# Side by side, their values would all take as many steps as the slowest.
SEQUENTIAL = ("c", "hinge_smoothing", "tol", "max_steps")
CONVERGENCE_ADVICE = "Scale the features, raise max_steps, or lower c."


def options(
    c: Any,
    class_weight: str | None,
    smoothing: Any,
    tol: Any,
    max_steps: Any,
    optimizer: Any,
    history: int,
    solver: str = "optax",
) -> svm.Options:
    if solver == "smo" and (optimizer is not None or history):
        other = "history" if history else "optimizer"
        raise ValueError(f'solver="smo" takes no {other}. Leave out one of the two.')
    is_balanced = class_weight == "balanced"
    return svm.Options(
        c, smoothing, tol, max_steps, False, optimizer, is_balanced, solver, history=history
    )


def calibrated(options: svm.Options, x: Any, where: Array, hold_out_copies: bool) -> svm.Options:
    """With Platt's probabilities."""
    originals = copies.originals(x, where) if hold_out_copies else None
    return replace(options, probability=True, originals=originals)


def threshold(params: Any) -> float:
    """The score above which a label is predicted: 0 for margins, 0.5 for probabilities."""
    return 0.0 if params.machines.sigmoid is None else 0.5


DECISION = above(threshold)


def void_unless(valid: Array, machines: svm.Machines) -> svm.Machines:
    """A traced argument that is out of range cannot raise, so it makes the scores NaN."""
    bias = jnp.where(valid, machines.bias, jnp.nan)
    return machines._replace(bias=bias, converged=machines.converged & valid)
