"""When a matrix is better sparse. File readers ask too, so there is no JAX in here."""

from typing import Any

# A sparse matrix this full is quicker to work with when dense.
FULL_DENSITY = 0.05
# So are fewer labels or cells than these.
FEWEST_LABELS, FEWEST_CELLS = 256, 2**21


def are_many_labels(y: Any) -> bool:
    """Whether `y` is a large and nearly empty SciPy matrix."""
    if not hasattr(y, "tocsr") or y.ndim != 2:
        return False
    cells = y.shape[0] * y.shape[1]
    is_large = y.shape[1] >= FEWEST_LABELS and cells >= FEWEST_CELLS
    return is_large and y.nnz < FULL_DENSITY * cells
