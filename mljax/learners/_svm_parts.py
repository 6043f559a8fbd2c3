"""What the learners that end in linear SVMs share: their arguments, and their decision."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from mljax import checks
from mljax.checks import row_weights
from mljax.learners._decisions import above
from mljax.solvers import svm

TOL = 1e-4
MAX_STEPS = 3000
TRACED = ("c", "hinge_smoothing", "tol", "max_steps")
CONVERGENCE_ADVICE = "Scale the features, raise max_steps, or lower c."


def options(
    c: Any,
    smoothing: Any,
    tol: Any,
    max_steps: Any,
    probability: Any,
    optimizer: Any,
    class_weight: Any = None,
) -> svm.Options:
    """The SVM's arguments, checked."""
    return svm.Options(
        checks.number(c, "c", above=0),
        checks.number(smoothing, "hinge_smoothing", at_least=0),
        checks.number(tol, "tol", at_least=0),
        checks.number(max_steps, "max_steps", at_least=0, at_most=2**31 - 1, whole=True),
        checks.switch(probability, "probability"),
        checks.optimizer(optimizer),
        row_weights.is_balanced(class_weight),
    )


def threshold(params: Any) -> float:
    """The score above which a label is predicted: 0 for margins, 0.5 for probabilities."""
    return 0.0 if params.machines.sigmoid is None else 0.5


def predict_from_scores(params: Any, scores: Array) -> Array:
    return above(scores, threshold(params))


def void_unless(valid: Array, machines: svm.Machines) -> svm.Machines:
    """A traced argument that is out of range cannot raise, so it makes the scores NaN."""
    bias = jnp.where(valid, machines.bias, jnp.nan)
    return machines._replace(bias=bias, converged=machines.converged & valid)
