"""How good a model's predictions are, added up batch by batch."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax.checks import sparse_labels
from mljax.data.batches import MOST_ROWS, WIDE_LABELS, Batch
from mljax.evaluation.engine.many_labels import tallied
from mljax.metrics import _formulas, _tally, registry
from mljax.metrics.totals import Totals
from mljax.runtime.padding import pad_rows

METRICS = (*registry.STANDARD, "micro_precision", "micro_recall")
AT_K = ("precision@1", "precision@3", "precision@5", "ndcg@5")  # Added above `WIDE_LABELS`.


def measures(labels: int) -> "Measures":
    return (_Tallied if labels > WIDE_LABELS else Measures)(labels)


class Measures:
    def __init__(self, labels: int) -> None:
        self.rows, self.has_unknown = 0, False
        self._totals: Totals | None = None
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
        self._is_float64 = scores.dtype == np.float64
        self._add(batch.y, scores, (predicted > 0) & known, known)

    def _add(self, y: Any, scores: np.ndarray, predicted: np.ndarray, known: np.ndarray) -> None:
        y = (y > 0) & known
        kinds = y & predicted, ~y & predicted, y & ~predicted, known & ~y & ~predicted
        self._counts += [cells.sum(0) for cells in kinds]
        # Every batch has one shape, so that this compiles once.
        y, scores, predicted, known = (
            pad_rows(a, MOST_ROWS) for a in (y, scores, predicted, known)
        )
        with jax.enable_x64(self._is_float64):
            self._totals = (self._totals or Totals.empty(y.shape[1], METRICS)).update(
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


class _Tallied(Measures):
    """With many labels, each pass over a batch costs as much as a part of the model. So this keeps
    a few numbers for each row and each true label."""

    def __init__(self, labels: int) -> None:
        super().__init__(labels)
        self._parts: list[tuple[Any, ...]] = []

    def _add(self, y: Any, scores: np.ndarray, predicted: np.ndarray, known: np.ndarray) -> None:
        rows, columns = np.nonzero(sparse.csr_array(y))
        rows, columns = rows[known[rows, columns]], columns[known[rows, columns]]
        scores = scores if known.all() else np.where(known, scores, -np.inf)
        rank = [
            np.count_nonzero(scores[i] >= scores[i, j]) for i, j in zip(rows, columns, strict=True)
        ]
        is_found = predicted[rows, columns]
        guessed_rows, guessed_columns = np.divmod(np.flatnonzero(predicted), y.shape[1])
        hits, true, guessed = (
            np.bincount(labels, minlength=y.shape[1])
            for labels in (columns[is_found], columns, guessed_columns)
        )
        self._counts += _tally.counts(hits, true, guessed, known.sum(0, dtype=np.int32))
        true = sparse.csr_array((np.ones(len(rows)), (rows, columns)), y.shape)
        per_row = np.bincount(guessed_rows, minlength=len(known))
        self._parts.append(
            (true, np.array(rank, int), is_found, per_row, np.count_nonzero(known, 1))
        )

    def overall(self) -> dict[str, float]:
        parts, *lists = zip(*self._parts, strict=True)
        y, counts = sparse_labels.as_rows(sparse.vstack(parts)), _formulas.Counts(*self._counts)
        rank, is_found, per_row, cells = map(np.concatenate, lists)
        rank, is_found = (pad_rows(array, len(y.values)) for array in (rank, is_found))
        known = cells, self._counts.sum(0)
        tally = _tally.Tally(rank, is_found, per_row, counts.tp + counts.fp, known)
        metrics = tuple(map(registry.resolve, (*METRICS, *AT_K)))
        with jax.enable_x64(self._is_float64):
            values = tallied(metrics, y, tally, _formulas.Counted(cells > 0), {})
        return {
            metric.name: float(value)
            for metric, value in zip(metrics, np.asarray(values), strict=True)
        }
