"""What people would run without mljax, at its best: sparse input for sparse data, and all cores.

Each function takes (x, y, splits) and gives its mean micro F1 and its seconds for the whole work.
A slow one runs part of its loop and scales the time up; its docstring says so.
"""

import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from joblib import Parallel, delayed
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

KS = range(3, 22, 2)
PENALTIES = [2.0**exponent for exponent in range(-10, 0, 2)]
WIDTHS, RIDGES = (0.5, 1.0, 2.0), [2.0**exponent for exponent in range(-7, 3)]

Array = np.ndarray
Timed = tuple[float, float]


def best_form(x: Array) -> Any:
    return scipy.sparse.csr_matrix(x) if (x != 0).mean() < 0.3 else x


def micro_f1(y: Array, predicted: Array) -> float:
    return 2 * (y * predicted).sum() / (y.sum() + predicted.sum())


def timed(values: Iterable[float], scale: float = 1) -> Timed:
    started = time.perf_counter()
    mean = np.mean(list(values))
    return mean, scale * (time.perf_counter() - started)


def on_all_cores(function: Callable, items: Iterable) -> list:
    """Worker processes, so that scikit-learn's Python overhead runs in parallel too."""
    with threadpool_limits(1):
        return Parallel(-1)(delayed(function)(item) for item in items)


def start_workers() -> None:
    on_all_cores(best_form, [np.ones((1, 1))] * 16)


def each_label(predict: Callable, y: Array, train: Array) -> float:
    """Micro F1 of `predict(label)`, which is asked only about labels that vary."""
    varying = np.flatnonzero(np.ptp(y[train], axis=0))
    predicted = np.tile(y[train][0], ((~train).sum(), 1))
    predicted[:, varying] = np.transpose(on_all_cores(predict, varying))
    return micro_f1(y[~train], predicted)


def multilearn(x: Array, y: Array, splits: Array) -> Timed:
    """Two of the 50 fits, side by side, with no metric but micro F1."""
    from skmultilearn.adapt import MLkNN

    x, train = best_form(x), splits[0]

    def one(k: int) -> float:
        model = MLkNN(k=k).fit(x[train], y[train])
        return micro_f1(y[~train], model.predict(x[~train]).toarray())

    on_all_cores(lambda k: MLkNN(k=k).k, [1] * 16)  # Imports stay off the clock.
    return timed((np.mean(on_all_cores(one, ks)) for ks in [(11, 13)]), len(KS) * len(splits) / 2)


def _mlknn_cells(own: Array, asked: Array, known: Array, truth: Array) -> Iterable[float]:
    """Micro F1 for each K, from the labels of the training and the test rows' neighbours."""
    own, asked = own.cumsum(1, dtype=np.int8), asked.cumsum(1, dtype=np.int8)
    labels = np.arange(known.shape[1])
    for k in KS:
        bins = (known.astype(int) * len(labels) + labels) * (k + 1) + own[:, k - 1]
        counts = np.bincount(bins.ravel(), minlength=2 * len(labels) * (k + 1))
        counts = counts.reshape(2, len(labels), k + 1)
        sizes = counts.sum(2, keepdims=True)
        negative, positive = (1 + sizes) * (1 + counts) / (k + 1 + sizes)
        yield micro_f1(truth, (positive >= negative)[labels, asked[:, k - 1]])


def numpy_mlknn(x: Array, y: Array, splits: Array) -> Timed:
    """With no metric but micro F1."""
    x = best_form(x.astype(np.float32))

    def cells(train: Array) -> Iterable[float]:
        search = NearestNeighbors(n_neighbors=max(KS), algorithm="brute", n_jobs=-1).fit(x[train])
        known = y[train].astype(np.int8)
        own, asked = (known[search.kneighbors(q, return_distance=False)] for q in (None, x[~train]))
        return _mlknn_cells(own, asked, known, y[~train])

    return timed(value for train in splits for value in cells(train))


def one_search_mlknn(x: Array, y: Array, splits: Array) -> Timed:
    """With no metric but micro F1. The search is only wide enough for most of the rows to train."""
    x, labels = best_form(x.astype(np.float32)), y.astype(np.int8)

    def cells() -> Iterable[float]:
        search = NearestNeighbors(n_neighbors=2 * max(KS), algorithm="brute", n_jobs=-1).fit(x)
        near = search.kneighbors(return_distance=False)
        for train in splits:
            usable = train[near]
            usable &= usable.cumsum(1, dtype=np.int8) <= max(KS)
            votes = labels[near[usable].reshape(len(y), max(KS))]
            yield from _mlknn_cells(votes[train], votes[~train], labels[train], y[~train])

    return timed(cells())


def eigh_kernel_ridge(x: Array, y: Array, splits: Array) -> Timed:
    """With no leave-one-out scores, second stage or choice of a threshold, and only micro F1."""

    def cells() -> Iterable[float]:
        squares = metrics.pairwise.euclidean_distances(x.astype(np.float32), squared=True)
        for train, width in itertools.product(splits, WIDTHS):
            kernel = np.exp(-width / np.median(squares[train][::5, train]) * squares[:, train])
            values, vectors = scipy.linalg.eigh(kernel[train], driver="evd")
            means = y[train].mean(0, dtype=np.float32)
            targets, asked = vectors.T @ (y[train] - means).astype(np.float32), kernel[~train]
            for ridge in RIDGES:
                scores = asked @ (vectors @ (targets / (values + ridge)[:, None])) + means
                yield micro_f1(y[~train], scores > 0.5)

    return timed(cells())


def _br(machine: Callable, x: Array, y: Array, splits: Array, scale: float = 1) -> Timed:
    x = best_form(x)

    def split(train: Array) -> float:
        known, asked = x[train], x[~train]
        return each_label(lambda c: machine().fit(known, y[train, c]).predict(asked), y, train)

    return timed(map(split, splits), scale)


def svc(x: Array, y: Array, splits: Array) -> Timed:
    """The first split."""
    return _br(lambda: SVC(kernel="linear"), x, y, splits[:1], len(splits))


def linear_svc(x: Array, y: Array, splits: Array) -> Timed:
    return _br(lambda: LinearSVC(loss="hinge"), x, y, splits)


def numpy_llsf(x: Array, y: Array, splits: Array) -> Timed:
    """The first split."""
    x = np.column_stack([normalize(x), np.ones(len(x))]).astype(np.float32)

    def cells(train: Array) -> Iterable[float]:
        known, labels = x[train], y[train].astype(np.float32)
        gram, target, unit = known.T @ known, known.T @ labels, normalize(labels, axis=0)
        r = 1 - unit.T @ unit
        np.fill_diagonal(r, 0)
        start = np.linalg.solve(gram + 0.01 * np.eye(len(gram), dtype=np.float32), target)
        gram_norm, r_norm = (float(np.abs(np.linalg.eigvalsh(m)).max()) for m in (gram, r))
        for alpha, beta in itertools.product(PENALTIES, repeat=2):
            step = (2 * (gram_norm**2 + (alpha * r_norm) ** 2)) ** -0.5
            w, before, b, b_before = start, start, 1.0, 1.0
            for _ in range(100):
                ahead = w + (b_before - 1) / b * (w - before)
                moved = ahead - step * (gram @ ahead - target + alpha * ahead @ r)
                before, w = w, moved - np.clip(moved, -step * beta, step * beta)
                b_before, b = b, (1 + (1 + 4 * b**2) ** 0.5) / 2
            yield micro_f1(y[~train], x[~train] @ w >= 0.5)

    return timed(cells(splits[0]), len(splits))


def _kmeans(rows: Any, side: Array) -> Array:
    """Each row's group, numbered over both sides."""
    count, groups = -(-np.bincount(side).min() // 10), np.zeros(len(side), int)
    for value in (0, 1):
        found = KMeans(count, random_state=0).fit_predict(rows(side == value, count))
        groups[side == value] = 2 * found + value
    return np.unique(groups, return_inverse=True)[1]


def _classify(x: Any, side: Array, train: Array, groups: Array) -> Array:
    members = normalize(scipy.sparse.csr_matrix(np.eye(groups.max() + 1)[groups].T), "l1")
    z = metrics.pairwise.euclidean_distances(x, members @ x[train])
    return SVC(kernel="linear").fit(z[train], side).predict(z[~train])


def lift(x: Array, y: Array, splits: Array) -> Timed:
    """The first split."""
    x, train = best_form(x), splits[0]
    known = x[train]

    def predict(label: int) -> Array:
        side = y[train, label]
        return _classify(x, side, train, _kmeans(lambda rows, _: known[rows], side))

    return timed((each_label(predict, y, train) for train in splits[:1]), len(splits))


def liftpnl(x: Array, y: Array, splits: Array) -> Timed:
    """K = 11 on the first split. The first k-means and the neighbours count once per split."""
    started = time.perf_counter()
    x, train = best_form(x), splits[0]
    varying = np.flatnonzero(np.ptp(y[train], axis=0))
    known, labels = x[train], y[train][:, varying]
    first = on_all_cores(lambda side: _kmeans(lambda rows, _: known[rows], side), labels.T)
    nearest = NearestNeighbors(n_neighbors=max(KS), n_jobs=-1).fit(known).kneighbors()[1]
    clusters = np.hstack([np.eye(groups.max() + 1, dtype=np.float32)[groups] for groups in first])
    owner = np.repeat(np.arange(len(first)), [groups.max() + 1 for groups in first])
    left = np.hstack([clusters, labels, 1 - labels]).astype(np.float32)
    right = np.hstack([clusters, labels - 1, -labels]).astype(np.float32)
    owner = np.r_[owner, np.tile(np.arange(len(first)), 2)]
    shared = time.perf_counter() - started

    def predict(label: int) -> Array:
        eta = labels + labels[nearest[:, :11]].mean(1)
        v = (1 - labels.mean(0)) * np.nan_to_num(np.corrcoef(eta.T))[varying.searchsorted(label)]
        v = v[owner].astype(np.float32)

        def embedding(rows: Array, count: int) -> Array:
            if count == 1:
                return np.ones((rows.sum(), 1))
            scale = ((left[rows] * np.abs(v)) @ np.abs(right[rows]).sum(0))[:, None] ** -0.5
            w = (scale * left[rows] * v) @ (scale * right[rows]).T
            return normalize(scipy.linalg.eigh(w, subset_by_index=(len(w) - count, len(w) - 1))[1])

        return _classify(x, y[train, label], train, _kmeans(embedding, y[train, label]))

    quality, seconds = timed((each_label(predict, y, train) for train in splits[:1]), len(KS))
    return quality, len(splits) * (shared + seconds)


def score_matrices(y: Array, splits: Array) -> tuple[Array, Array]:
    """The first split's test labels, and 50 noisy score matrices for them."""
    y = y[~splits[0]]
    return y, (y - 0.5 + np.random.default_rng(0).normal(0, 0.4, (50, *y.shape))).astype(np.float32)


def scikit_metrics(x: Array, y: Array, splits: Array) -> Timed:
    """Ten of the 50 matrices."""
    y, matrices = score_matrices(y, splits)

    def eleven(scores: Array) -> float:
        predicted = scores > 0
        for overlap in (metrics.jaccard_score, metrics.f1_score):
            for average in ("samples", "macro"):
                overlap(y, predicted, average=average, zero_division=0)
        metrics.accuracy_score(y, predicted)
        metrics.hamming_loss(y, predicted)
        np.take_along_axis(y, scores.argmax(1)[:, None], 1).mean()
        metrics.coverage_error(y, scores)
        metrics.label_ranking_loss(y, scores)
        metrics.label_ranking_average_precision_score(y, scores)
        return metrics.f1_score(y, predicted, average="micro")

    return timed((np.mean(on_all_cores(eleven, some)) for some in [matrices[:10]]), 5)
