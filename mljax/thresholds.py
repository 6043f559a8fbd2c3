"""Rules that turn any learner's scores into label sets.

A rule is `rule(y, scores, *, where=None, ...) -> Cut`. Fit it on validation or leave-one-out
scores, never on test rows, and use it with `apply(cut, scores)`.
"""

from mljax.evaluation.thresholds import Cut, apply, best, fixed, pcut, rcut, scut

__all__ = ["Cut", "apply", "best", "fixed", "pcut", "rcut", "scut"]
