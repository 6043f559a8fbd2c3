"""Checks at the public boundary.

Shapes are always checked. Values are checked when they are concrete, in NumPy, so that a check
compiles nothing and also works on a constant inside `jit`. The results are NumPy arrays or
tracers, ready to pass to a jitted function.
"""

from mljax.checks.arguments import (
    function,
    neighbourhood,
    number,
    optimizer,
    random_key,
    size,
    switch,
)
from mljax.checks.arrays import (
    explain,
    features,
    is_concrete,
    labels,
    mask,
    matrix,
    numeric,
    numeric_labels,
    queries,
    sparse_if_nearly_empty,
    training_set,
    validity,
    void_unless,
)

__all__ = [
    "explain",
    "features",
    "function",
    "is_concrete",
    "labels",
    "mask",
    "matrix",
    "neighbourhood",
    "number",
    "numeric",
    "numeric_labels",
    "optimizer",
    "queries",
    "random_key",
    "size",
    "sparse_if_nearly_empty",
    "switch",
    "training_set",
    "validity",
    "void_unless",
]
