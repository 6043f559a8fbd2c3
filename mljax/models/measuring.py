"""The standard metrics of a batch, without a compilation for each number of rows."""

from typing import Any

import jax
import numpy as np

from mljax.metrics import registry

_FEWEST_ROWS = 1024


def standard_metrics(y: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Most metrics do not add up over blocks, so the rows are padded to a power of two."""
    rows = len(y)
    height = max(1 << (rows - 1).bit_length(), _FEWEST_ROWS)
    padded = (np.pad(part, ((0, height - rows), (0, 0))) for part in (y > 0, scores, predicted))
    with jax.enable_x64(scores.dtype == np.float64):
        values = _measure(*padded, np.arange(height) < rows)
    return dict(zip(registry.STANDARD, map(float, values), strict=True))


@jax.jit
def _measure(y: Any, scores: Any, predicted: Any, where: Any) -> list[Any]:
    return [
        metric.function(y, scores if metric.takes_scores else predicted, where=where)
        for metric in map(registry.resolve, registry.STANDARD)
    ]
