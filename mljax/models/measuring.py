"""How good a model's predictions are, added up batch by batch."""

import jax
import numpy as np

from mljax.data.batches import MANY_LABELS, Batch, most_rows
from mljax.metrics import _formulas, registry
from mljax.metrics.totals import Totals
from mljax.runtime.padding import pad_rows

METRICS = (*registry.STANDARD, "micro_precision", "micro_recall")
# With many labels, those that sort a whole row give way to those of its best labels.
_SORTING = ("ranking_loss", "average_precision")
_AT_K = ("precision@1", "precision@3", "precision@5", "recall@5", "ndcg@5")
_FOR_MANY = (*(name for name in METRICS if name not in _SORTING), *_AT_K)


class Measures:
    def __init__(self, labels: int) -> None:
        self.rows, self.has_unknown = 0, False
        self._totals: Totals | None = None
        self._metrics = _FOR_MANY if labels > MANY_LABELS else METRICS
        self._is_float64 = False
        self._counts = np.zeros((4, labels), int)  # Each label's TP, FP, FN and TN.

    def add(self, batch: Batch, scores: np.ndarray, predicted: np.ndarray) -> None:
        if batch.y is None:
            return
        known = np.ones(batch.y.shape, bool) if batch.known is None else batch.known
        self.rows += int(batch.is_measured.sum())
        self.has_unknown |= not known[batch.is_measured].all()
        if not (known := known & batch.is_measured[:, None]).any():
            return
        y, predicted = (batch.y > 0) & known, (predicted > 0) & known
        kinds = y & predicted, ~y & predicted, y & ~predicted, known & ~y & ~predicted
        self._counts += [cells.sum(0) for cells in kinds]
        # Every batch has one shape, so that this compiles once.
        y, scores, predicted, known = (
            pad_rows(a, most_rows(y.shape[1])) for a in (y, scores, predicted, known)
        )
        self._is_float64 = scores.dtype == np.float64
        with jax.enable_x64(self._is_float64):
            self._totals = (self._totals or Totals.empty(y.shape[1], self._metrics)).update(
                y, scores=scores, predicted=predicted, where=known.any(1), known=known
            )

    @property
    def are_telling(self) -> bool:
        """False if some cells are unknown and no other is false: all yeses would be perfect."""
        counts = _formulas.Counts(*self._counts)
        return not self.has_unknown or bool((counts.fp + counts.tn).any())

    def overall(self) -> dict[str, float]:
        assert self._totals is not None
        with jax.enable_x64(self._is_float64):
            return {name: float(value) for name, value in self._totals.compute().items()}

    def by_label(self) -> dict[str, np.ndarray]:
        """Precision, recall, F1 and support. 0/0 is 0, or NaN if no cell is known."""
        counts, values = _formulas.Counts(*self._counts), {}
        for fraction in (_formulas.precision, _formulas.recall, _formulas.f1):
            part, whole = fraction(counts)
            values[fraction.__name__] = np.where(
                self._counts.any(0), part / np.maximum(whole, 1), np.nan
            )
        return values | {"support": np.asarray(counts.tp + counts.fn)}
