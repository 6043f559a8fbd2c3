"""Checks of sparse labels, and of whether many can be made dense."""

from typing import Any

import numpy as np

from mljax.ops import sparse
from mljax.runtime import budget, memory
from mljax.runtime.sparsity import are_many_labels

_BYTES_PER_CELL = 32  # In dense labels, scores and the work on them.


class TooManyLabels(budget.OverBudget):
    """Something needs a rows × labels array, and that would not fit."""


def stay_sparse(y: Any) -> bool:
    """Whether `y` is many labels for `ones` to take, or to refuse by name.

    Any other values are left to the checks of dense labels, which allow more, if those fit.
    """
    return are_many_labels(y) and (is_binary(y) or _dense_bytes(y) > budget.total())


def is_binary(y: Any) -> bool:
    return bool(np.isin(y.tocsr().data, (0, 1)).all())


def ones(y: Any, name: str = "y") -> Any:
    """A SciPy matrix of 0 and 1, as a CSR array that stores only the ones."""
    from scipy.sparse import csr_array

    y = csr_array(y, copy=True)
    y.sum_duplicates()
    y.eliminate_zeros()
    if (y.data != 1).any():
        found = ", ".join(f"{value:g}" for value in np.unique(y.data)[:6])
        raise ValueError(f"A sparse {name} must hold 0 and 1, but has the values 0, {found}.")
    return y.astype(bool)


def as_rows(y: Any, name: str = "y") -> sparse.Rows:
    return sparse.from_scipy(ones(y, name).astype(np.float32))


def require_room(y: Any, who: str, cure: str) -> None:
    """Refuse to make many labels dense for `who`, if that and its scores would not fit."""
    if are_many_labels(y) and (size := _dense_bytes(y)) > budget.total():
        raise TooManyLabels(
            f"{who} needs the labels as a dense {y.shape[0]:,} × {y.shape[1]:,} matrix. With the "
            f"scores that takes about {memory.shown(size)} of memory, and the budget is "
            f"{memory.shown(budget.total())}. {cure} Or raise the budget with "
            "mljax.memory_budget, --memory or MLJAX_MEMORY."
        )


def _dense_bytes(y: Any) -> int:
    return _BYTES_PER_CELL * y.shape[0] * y.shape[1]
