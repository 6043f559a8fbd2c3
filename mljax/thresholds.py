"""Rules that turn any learner's scores into label sets.

A rule is `rule(y, scores, *, where=None, ...) -> Cut`, and broadcasts over leading axes. Fit it on
validation or leave-one-out scores, never on test rows, and use it with `apply(cut, scores)`.
`expected_f1` gives a cut of its own kind. `sample_weight` and `known` are as in `mljax.metrics`.
"""

from mljax.metrics.threshold_rules import (
    Cut,
    apply,
    best,
    expected_f1,
    fixed,
    pcut,
    precision,
    rcut,
    recall,
    scut,
)

__all__ = [
    "Cut",
    "apply",
    "best",
    "expected_f1",
    "fixed",
    "pcut",
    "precision",
    "rcut",
    "recall",
    "scut",
]
