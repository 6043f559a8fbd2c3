"""Permutation importance (Breiman, Machine Learning 45, 2001), for each label."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mljax import metrics
from mljax.data.errors import counted

MOST_ROWS, MOST_FEATURES = 2000, 2000


class Rows(NamedTuple):
    x: Any  # CSR.
    y: np.ndarray
    known: np.ndarray


def of(
    scores: Callable[[Any], np.ndarray],
    rows: Rows,
    widths: list[int],
    labels: list[int],
    repeats: int,
    seed: int,
    progress: Callable[[int, int], None] | None,
) -> tuple[np.ndarray, str]:
    """Features × `labels`: the mean fall in AUC as a feature is shuffled. And how it was measured.

    Each feature is a run of so many columns, by `widths`. One that is not tried gets NaN.
    """
    rng, total = np.random.default_rng(seed), len(rows.y)
    sample = np.sort(rng.permutation(total)[:MOST_ROWS])
    x, y, known = rows.x[sample], rows.y[sample][:, labels], rows.known[sample][:, labels]
    orders, plain = [rng.permutation(len(y)) for _ in range(repeats)], scores(x)[:, labels]

    def auc(values: np.ndarray) -> np.ndarray:
        """Each label is a data set of its own, along a first axis."""
        true, values, cells = (part.T[..., None] for part in (y, values, known))
        return np.asarray(metrics.macro_auc(true, values, known=cells))

    if np.isnan(before := auc(plain)).all():
        raise ValueError("Importance needs a label that is true in some rows and false in others.")
    starts, by_column = np.cumsum([0, *widths]), x.tocsc()
    tried = _likeliest(x, plain[:, ~np.isnan(before)], starts)
    falls = np.full((len(widths), y.shape[1]), np.nan)
    for done, feature in enumerate(tried, start=1):
        start, stop = starts[feature : feature + 2]
        part = by_column[:, start:stop].tocsr()
        own = csr_array((part.data, part.indices + start, part.indptr), x.shape)
        falls[feature] = 0
        for order in orders:
            # Of a sparse feature, few rows change, and only those are scored again.
            changed, after = np.flatnonzero(np.diff((own[order] != own).indptr)), plain.copy()
            if len(changed):
                after[changed] = scores(x[changed] - own[changed] + own[order[changed]])[:, labels]
            falls[feature] += (before - auc(after)) / repeats
        if progress is not None:
            progress(done, len(tried))

    text = f"The mean of {counted(repeats, 'shuffle')} of {counted(len(y), 'row')}"
    text += f", drawn from {total:,}." if total > len(y) else "."
    if len(tried) < len(widths):
        text += f" Only the {len(tried):,} features that go most with the scores were tried."
    if constant := np.isnan(before).sum():
        text += f" Not measured, for lack of true or of false rows: {counted(constant, 'label')}."
    return falls, text


def _likeliest(x: Any, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The features to try. Of too many, the labels take turns to pick their best correlated."""
    if len(starts) - 1 <= MOST_FEATURES:
        return np.arange(len(starts) - 1)
    x = x.astype(float)
    spreads = np.sqrt(np.maximum((x * x).mean(0) - x.mean(0) ** 2, 0))
    varying, places = np.flatnonzero(spreads), np.full(x.shape[1], np.inf)
    columns = x[:, varying].T
    for own in scores.T.astype(float):
        order = varying[np.argsort(-np.abs(columns @ (own - own.mean())) / spreads[varying])]
        places[order] = np.minimum(places[order], np.arange(len(order)))
    return np.argsort(np.minimum.reduceat(places, starts[:-1]), kind="stable")[:MOST_FEATURES]
