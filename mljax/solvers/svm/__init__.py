"""Linear SVMs. Learners call `linear`, and the other files are its solvers."""

from mljax.solvers.svm.linear import (
    Diagnostics,
    Machines,
    Options,
    Solver,
    constants_outermost,
    fit,
    fit_each,
    scores,
    solver,
)

__all__ = [
    "Diagnostics",
    "Machines",
    "Options",
    "Solver",
    "constants_outermost",
    "fit",
    "fit_each",
    "scores",
    "solver",
]
