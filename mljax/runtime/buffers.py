"""Keeping results apart from the caller's NumPy arrays.

JAX reads such an array in place, and only when the computation's turn comes, by when the caller
may have refilled it. So a plain call waits for its result, which costs no memory. Under `jit`,
`vmap` or `grad` there is no result to wait for, and the arrays are copied. Those that the
transformation itself was given arrive here as tracers, and are out of our reach.
"""

from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

with jax.core.eval_context():  # This module may be first imported under a transformation.
    _UNTRACED = get_opaque_trace_state()

# A trace embeds each array object once, so calls on the same array must share one copy of it.
_copies: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()


def is_traced() -> bool:
    """Whether any transformation is in force, even if it traces none of this call's arguments."""
    return get_opaque_trace_state() != _UNTRACED


def copied(tree: Any) -> Any:
    """`tree` with a read-only copy in place of each NumPy array."""
    return jax.tree.map(lambda leaf: _copy(leaf) if isinstance(leaf, np.ndarray) else leaf, tree)


def _copy(array: np.ndarray) -> np.ndarray:
    copy = _copies.get(_key(array))
    if copy is array or (copy is not None and np.array_equal(copy, array, equal_nan=True)):
        return copy
    copy = array.copy()
    copy.flags.writeable = False
    _copies[_key(array)] = _copies[_key(copy)] = copy
    return copy


def _key(array: np.ndarray) -> Hashable:
    # JAX remembers the type that it gave an array, even if x64 has been switched since.
    x64 = jax.config.values["jax_enable_x64"]
    return array.ctypes.data, array.shape, array.strides, array.dtype, x64
