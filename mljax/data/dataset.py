"""What `load` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mljax.data.columns.encoding import Encoding

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Features and labels, with their names."""

    x: Any
    """(n, d) float64: a NumPy array, or a SciPy CSR array if loaded with `sparse` or `text`."""
    y: Any
    """(n, L) int32 of 0 and 1, as a CSR array with `sparse_labels`; None if it is unlabelled."""
    feature_names: tuple[str, ...]
    label_names: tuple[str, ...]
    name: str
    train: "np.ndarray | None" = None
    """(n,) booleans, True on the training rows of the set's own cut; None if it has no cut."""
    encoding: Encoding | None = None
    """Plain JSON data. `load(other, encoding=...)` gives another file the same columns."""
    groups: "np.ndarray | None" = field(default=None, kw_only=True)
    """(n,) texts: each row's group, if loaded with `groups=`."""
    known: "np.ndarray | None" = field(default=None, kw_only=True)
    """(n, L) booleans, False where a label is unknown and `y` holds 0; None if all are known."""
    kept: dict[str, list[str]] | None = field(default=None, kw_only=True)
    """Each row's text in the columns that `keep=` named."""

    def __repr__(self) -> str:
        labels = "unlabelled" if self.y is None else f"labels={self.y.shape[1]}"
        return (
            f"Dataset({self.name!r}, rows={self.x.shape[0]}, features={self.x.shape[1]}, {labels})"
        )
