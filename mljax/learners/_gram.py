"""The Gram matrix that the splits of a linear regression share."""

from typing import Any

from mljax.ops import shared_gram
from mljax.runtime import budget


def share(x: Any, masks: Any, weight: Any, *, normalize: bool, centred: bool) -> Any:
    """That of all the training rows, if it saves work and is as accurate."""
    if (left_out := shared_gram.left_out(x, masks)) is None:
        return None
    static = {"left_out": left_out, "normalize": normalize, "centred": centred}
    total, is_accurate = budget.call(shared_gram.total, x, masks, weight, **static)
    return total if is_accurate else None
