"""Keeping results apart from the caller's NumPy arrays.

JAX reads such an array in place, and only when the computation's turn comes, by when the caller
may have refilled it. So a plain call waits for its result, which costs no memory. Under `jit`,
`vmap` or `grad` there is no result to wait for, and the arrays are copied.
"""

from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

with jax.core.eval_context():  # This module may be first imported under a transformation.
    _UNTRACED = get_opaque_trace_state()


def is_traced() -> bool:
    """Whether any transformation is in force, even if it traces none of this call's arguments."""
    return get_opaque_trace_state() != _UNTRACED


def copied(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, tree)
