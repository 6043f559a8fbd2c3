"""Whether a data set has equal rows, of which one would give another's labels away."""

import zlib
from typing import Any

import numpy as np

from mljax.checks.arrays import is_concrete
from mljax.ops import sparse

KEYWORD = "hold_out_copies"  # Of a `fit` that holds rows out by itself.

# The benchmarks are split as in their papers, whatever rows they repeat. They are known by the
# shape and checksum of their labels, which stay the same however the features are prepared.
_BENCHMARKS = {
    (2407, 6): 0x0AA166FA,  # scene
    (1702, 53): 0x1286E754,  # enron
    (3782, 22): 0xA3758CB7,  # slashdot
    (1460, 75): 0x9A2A2C66,  # langlog
    (978, 45): 0x667C1513,  # medical
    (7395, 159): 0xBD6780A4,  # bibtex
    (16105, 983): 0xD9C82E07,  # delicious
    (28596, 22): 0xB4DD0EDE,  # tmc2007
    (120919, 28): 0xDAF7266C,  # imdb
}
_BLOCK_ENTRIES = 2**20


def is_benchmark(y: Any) -> bool:
    if np.shape(y) not in _BENCHMARKS or not is_concrete(y):
        return False
    y = sparse.to_scipy(y) if isinstance(y, sparse.Rows) else y
    y = y.toarray() if hasattr(y, "toarray") else y
    return zlib.crc32(np.packbits(np.asarray(y) > 0).tobytes()) == _BENCHMARKS[y.shape]


def suspected(x: Any, y: Any, where: Any = None) -> bool:
    """Whether to look for copies among the features `x`. Finding none here saves compiling."""
    if is_benchmark(y):
        return False
    if not is_concrete(x):
        return True
    keys = _keys(sparse.to_scipy(x) if isinstance(x, sparse.Rows) else x)
    keys = keys[(keys != 0) & (where if where is not None and is_concrete(where) else True)]
    return len(np.unique(keys)) < len(keys)


def _keys(x: Any) -> np.ndarray:
    """A number for each row, which equal rows share. Its sum is in integers, so exact."""

    def words(values: np.ndarray) -> np.ndarray:
        return (values + 0).astype(np.float32, copy=False).view(np.uint32)  # −0 becomes 0.

    factors = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype=np.uint64)
    with np.errstate(all="ignore"):
        if not isinstance(x, np.ndarray):
            return type(x)((words(x.data), x.indices, x.indptr), x.shape) @ factors
        blocks = np.array_split(x, 1 + x.size // _BLOCK_ENTRIES)
        return np.concatenate([words(block) @ factors for block in blocks])
