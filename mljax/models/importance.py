"""Permutation importance (Breiman, Machine Learning 45, 2001), for each label.

The measure is the correlation between a label and its score. It needs no threshold and suits scores
of any scale. Unlike AUC, it still tells features apart where a label is ranked perfectly.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from mljax.data.errors import counted
from mljax.models.scoring import HEIGHTS
from mljax.runtime import budget

MOST_ROWS, MOST_FEATURES = 2000, 2000
_BYTES_PER_CELL = 100  # Of the sample's rows × the labels to explain.


class Rows(NamedTuple):
    x: Any  # CSR.
    y: Any  # CSR booleans.
    known: np.ndarray | None


class Shuffle(NamedTuple):
    """Of a sparse feature, few rows change, and only those are scored again."""

    feature: int
    changed: np.ndarray
    x: Any  # Those rows.


def of(
    scores: Callable[[Any], np.ndarray],
    rows: Rows,
    widths: list[int],
    labels: list[int],
    repeats: int,
    seed: int,
    progress: Callable[[int, int], None] | None,
) -> tuple[np.ndarray, str]:
    """Features × `labels`: the mean fall as a feature is shuffled. And how it was measured.

    `scores` gives those labels alone. Each feature is a run of so many columns, by `widths`.
    One that is not tried gets NaN.
    """
    rng, total = np.random.default_rng(seed), rows.y.shape[0]
    sample = np.sort(rng.permutation(total)[:MOST_ROWS])
    job = f"Explaining {len(labels):,} labels, of which only= (--only) can choose fewer,"
    budget.require(_BYTES_PER_CELL * len(sample) * len(labels), job)
    x, y = rows.x[sample], rows.y[sample][:, labels].toarray()
    known = np.ones_like(y) if rows.known is None else rows.known[sample][:, labels]
    orders, plain = [rng.permutation(len(y)) for _ in range(repeats)], scores(x)
    varies = (y & known).any(0) & (~y & known).any(0)
    if not varies.any():
        raise ValueError("Importance needs a label that is true in some rows and false in others.")
    counts, centres = np.maximum(known.sum(0), 1), plain.mean(0, dtype=float)
    targets = known * (y - (y & known).sum(0) / counts)
    target_squares = np.square(targets).sum(0)

    def sums(values: np.ndarray, some: Any) -> np.ndarray:
        values = known[some] * (values - centres)
        return np.array([values.sum(0), np.square(values).sum(0), (values * targets[some]).sum(0)])

    def correlation(sums: np.ndarray) -> np.ndarray:
        squares = (sums[1] - sums[0] ** 2 / counts) * target_squares
        return sums[2] / np.sqrt(np.where(squares > 0, squares, np.inf))

    starts, before = np.cumsum([0, *widths]), sums(plain, slice(None))
    tried, unshuffled = _likeliest(x, plain[:, varies], starts), correlation(before)
    falls = np.full((len(widths), len(labels)), np.nan)
    falls[np.ix_(tried, varies)] = 0
    for done, block in _shuffles(x, starts, tried, orders):
        values = scores(vstack([shuffle.x for shuffle in block]))
        ends = np.cumsum([len(shuffle.changed) for shuffle in block])
        for (feature, changed, _), new in zip(block, np.split(values, ends[:-1]), strict=True):
            after = before + (sums(new, changed) - sums(plain[changed], changed))
            falls[feature] += (unshuffled - correlation(after)) / repeats
        if progress is not None:
            progress(done, len(tried))

    text = f"The mean of {counted(repeats, 'shuffle')} of {counted(len(y), 'row')}"
    text += f", drawn from {total:,}." if total > len(y) else "."
    if len(tried) < len(widths):
        text += f" Only the {len(tried):,} features that go most with the scores were tried."
    if constant := (~varies).sum():
        text += f" Not measured, for lack of true or of false rows: {counted(constant, 'label')}."
    return falls, text


def _shuffles(
    x: Any, starts: np.ndarray, features: np.ndarray, orders: list[np.ndarray]
) -> Iterator[tuple[int, list[Shuffle]]]:
    """Enough at a time to fill a few blocks of rows, after the number of features so far."""
    by_column, block = x.tocsc(), []
    for done, feature in enumerate(features, start=1):
        start, stop = starts[feature : feature + 2]
        part = by_column[:, start:stop].tocsr()
        own = csr_array((part.data, part.indices + start, part.indptr), x.shape)
        for order in orders:
            changed = np.flatnonzero(np.diff((own[order] != own).indptr))
            block.append(Shuffle(feature, changed, x[changed] - own[changed] + own[order[changed]]))
        if done == len(features) or sum(len(each.changed) for each in block) > 4 * HEIGHTS[-1]:
            yield done, block
            block = []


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
