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
    require_static,
    size,
    switch,
)
from mljax.checks.arrays import (
    counted_only,
    explain,
    features,
    is_concrete,
    label_matrix,
    labels,
    mask,
    matrix,
    model_width,
    numeric,
    numeric_labels,
    params_of,
    queries,
    row_mask,
    soft_labels,
    sparse_if_nearly_empty,
    training_rows,
    training_set,
    validity,
    void_unless,
)

__all__ = [
    "counted_only",
    "explain",
    "features",
    "function",
    "is_concrete",
    "label_matrix",
    "labels",
    "mask",
    "matrix",
    "model_width",
    "neighbourhood",
    "number",
    "numeric",
    "numeric_labels",
    "optimizer",
    "params_of",
    "queries",
    "random_key",
    "require_static",
    "row_mask",
    "size",
    "soft_labels",
    "sparse_if_nearly_empty",
    "switch",
    "training_rows",
    "training_set",
    "validity",
    "void_unless",
]
