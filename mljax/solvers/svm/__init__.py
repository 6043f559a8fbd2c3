"""Linear SVMs. Learners call `linear` and `many`, and the other files are its solvers."""

from mljax.solvers.svm.linear import (
    Diagnostics,
    Machines,
    Options,
    Solver,
    constants_outermost,
    fit,
    scores,
)
from mljax.solvers.svm.many import fit_each

__all__ = [
    "Diagnostics",
    "Machines",
    "Options",
    "Solver",
    "constants_outermost",
    "fit",
    "fit_each",
    "scores",
]
